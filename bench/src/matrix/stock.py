"""Answers each line `read|insert ID FIELDS` through one API's stock client. A read tells whether the fields agree."""

import functools
import json
import sys
from collections.abc import Callable, Mapping
from typing import Any

HOST = "127.0.0.1"
API, OWNER, PORT, ACCOUNT, KEY = sys.argv[1:]
IS_ORRERY = OWNER == "orrery"

Fields = dict[str, Any]
ReadAndInsert = tuple[Callable[[str, Fields], Mapping[str, Any]], Callable[[str, Fields], object]]


def sql() -> ReadAndInsert:
    from azure.cosmos import CosmosClient

    client = CosmosClient(f"http://{HOST}:{PORT}/", KEY, enable_endpoint_discovery=False)
    items = client.get_database_client("bench").get_container_client("items")
    return lambda key, _: items.read_item(key, key), lambda key, fields: items.create_item({"id": key} | fields)


def mongo() -> ReadAndInsert:
    from pymongo import MongoClient

    user = f"localhost:{KEY}@" if IS_ORRERY else ""
    client: MongoClient[Fields] = MongoClient(f"mongodb://{user}{HOST}:{PORT}/?directConnection=true&journal=true")
    items = client["bench"]["items"]
    return lambda key, _: items.find_one(key) or {}, lambda key, fields: items.insert_one({"_id": key} | fields)


def cassandra() -> ReadAndInsert:
    from cassandra.auth import PlainTextAuthProvider
    from cassandra.cluster import Cluster

    session = Cluster([HOST], int(PORT), auth_provider=PlainTextAuthProvider("localhost", KEY)).connect("bench")
    prepare = functools.cache(session.prepare)

    def read(key: str, fields: Fields) -> Fields:
        select = prepare('SELECT * FROM items WHERE "batch" = ? AND cost = ? AND id = ?')
        return dict(session.execute(select, [fields["batch"], fields["cost"], key]).one()._asdict())

    def insert(key: str, fields: Fields) -> None:
        names = '", "'.join(fields)
        statement = prepare(f'INSERT INTO items (id, "{names}") VALUES (?{", ?" * len(fields)})')
        session.execute(statement, [key, *fields.values()])

    return read, insert


def gremlin() -> ReadAndInsert:
    from gremlin_python.driver.driver_remote_connection import DriverRemoteConnection
    from gremlin_python.process.anonymous_traversal import traversal
    from gremlin_python.process.traversal import T

    remote = DriverRemoteConnection(f"ws://{HOST}:{PORT}/gremlin", "g", username="localhost", password=KEY, pool_size=1)
    g = traversal().with_(remote)

    def insert(key: str, fields: Fields) -> None:
        vertex = g.add_v("item").property(T.id, key)
        for name, value in fields.items():
            vertex = vertex.property(name, value)
        vertex.iterate()

    return lambda key, _: g.V(key).element_map().next(), insert


def table() -> ReadAndInsert:
    from azure.core.credentials import AzureNamedKeyCredential
    from azure.data.tables import TableClient

    items = TableClient(f"http://{HOST}:{PORT}/{ACCOUNT}", "items", credential=AzureNamedKeyCredential(ACCOUNT, KEY))
    return (
        lambda key, fields: items.get_entity(f"p{fields['batch']:08}", key),
        lambda key, fields: items.create_entity({"PartitionKey": f"p{fields['batch']:08}", "RowKey": key} | fields),
    )


def postgres() -> ReadAndInsert:
    import psycopg
    from psycopg.rows import dict_row

    user = "citus" if IS_ORRERY else "postgres"
    connection = psycopg.connect(
        host=HOST, port=PORT, user=user, password=KEY, sslmode="disable", autocommit=True, row_factory=dict_row
    )
    return (
        lambda key, _: connection.execute("SELECT * FROM items WHERE id = %s", [key]).fetchone() or {},
        lambda key, fields: connection.execute(
            f"INSERT INTO items VALUES (%s{', %s' * len(fields)})", [key, *fields.values()]
        ),
    )


def main() -> None:
    read, insert = {api.__name__: api for api in [sql, mongo, cassandra, gremlin, table, postgres]}[API]()
    for line in sys.stdin:
        verb, key, text = line.split(" ", 2)
        fields = json.loads(text)
        if verb == "insert":
            insert(key, fields)
        sys.stdout.write(f"{verb == 'insert' or fields.items() <= read(key, fields).items()}\n")
        sys.stdout.flush()


main()
