"""cqlsh over TLS: DESCRIBE recreates a schema, and COPY round-trips every type."""

from .clients import REPLICATION, connect, cqlsh, rows

VALUES = {
    "ascii": "'plain'",
    "bigint": "-9223372036854775808",
    "blob": "0x00ff",
    "boolean": "true",
    "date": "'2024-02-29'",
    "decimal": "-12345678901234567890.000000001",
    "double": "0.1234567",
    "float": "-1.5",
    "inet": "'2001:db8::1'",
    "int": "2147483647",
    "smallint": "-32768",
    "text": """'東京, "it''s"'""",
    "time": "'08:12:54.123456789'",
    "timestamp": "'2011-02-03 04:05:06.789+0000'",
    "timeuuid": "a4a70900-24e1-11df-8924-001ff3591711",
    "tinyint": "127",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
    "varint": "123456789012345678901234567890",
    "list<int>": "[3, 1, 3]",
    "set<text>": "{'b', 'a'}",
    "map<int, frozen<list<text>>>": "{1: ['x'], 2: ['y', 'z']}",
    "tuple<int, text>": "(1, 'one')",
    "frozen<address>": "{street: 'Main', zip: 12345}",
    "vector<float, 3>": "[1, 0.5, -2]",
}

SCHEMA = f"""
CREATE KEYSPACE "Shop" WITH {REPLICATION} AND cosmosdb_provisioned_throughput = 400;
USE "Shop";
CREATE TYPE zone (name text);
CREATE TYPE address (street text, "Zone" frozen<zone>);
CREATE TABLE orders (region text, day date, id timeuuid, "select" int static, home address, tags map<text, int>,
    total decimal, shape vector<float, 2>, PRIMARY KEY ((region, day), id))
    WITH CLUSTERING ORDER BY (id DESC) AND comment = 'it''s' AND default_time_to_live = 60;
CREATE INDEX ON orders (KEYS(tags));
CREATE INDEX near ON orders (shape) USING 'sai' WITH OPTIONS = {{'similarity_function': 'euclidean'}};
CREATE TABLE users (id int PRIMARY KEY, email text, age int) WITH cosmosdb_cell_level_timestamp = true;
CREATE MATERIALIZED VIEW by_email AS SELECT id, email FROM users WHERE email IS NOT NULL AND id > 0
    PRIMARY KEY (email, id);
"""


def test_describe_recreates_the_schema(server):
    described = cqlsh(server, f'{SCHEMA} DESCRIBE KEYSPACE "Shop";')
    assert described.count("CREATE ") == 8 and "comment = 'it''s'" in described
    assert cqlsh(server, f'DROP KEYSPACE "Shop"; {described} DESCRIBE KEYSPACE "Shop";') == described
    with connect(server) as cql:
        orders = cql.cluster.metadata.keyspaces["Shop"].tables["orders"]
        assert [column.name for column in orders.primary_key] == ["region", "day", "id"]
        assert orders.columns["id"].is_reversed and orders.columns["select"].is_static and len(orders.indexes) == 2


def test_copy_round_trips_every_type(server, cql, tmp_path):
    names = [f"c{at}" for at in range(len(VALUES))]
    columns = ", ".join(f"{name} {kind}" for name, kind in zip(names, VALUES, strict=True))
    cql.execute("CREATE TYPE address (street text, zip int)")
    script = f"USE {cql.keyspace};\n"
    tables = {"everything": columns, "counts": "n counter", "spans": "d duration"}
    for table, definition in tables.items():
        cql.execute(f"CREATE TABLE {table} (k int PRIMARY KEY, {definition})")
        cql.execute(f"CREATE TABLE {table}_again (k int PRIMARY KEY, {definition})")
        options = f"'{tmp_path}/{table}.csv' WITH NUMPROCESSES = 1"
        # cqlsh cannot bind a duration, whatever the server.
        binding = f"AND PREPAREDSTATEMENTS = {table != 'spans'}"
        script += f"COPY {table} TO {options};\nCOPY {table}_again FROM {options} {binding};\n"
    cql.execute(f"INSERT INTO everything (k, {', '.join(names)}) VALUES (1, {', '.join(VALUES.values())})")
    cql.execute("INSERT INTO everything (k) VALUES (2)")
    cql.execute("UPDATE counts SET n = n - 5 WHERE k = 1")
    cql.execute("INSERT INTO spans (k, d) VALUES (1, 1y2mo3d4h5m6s7ms)")
    cqlsh(server, script)
    for table in tables:
        assert rows(cql, f"SELECT JSON * FROM {table}_again") == rows(cql, f"SELECT JSON * FROM {table}") != []
