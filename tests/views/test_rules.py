"""Indexes, unique keys, validators, column types, expiry and change feeds see every API's writes."""

import contextlib
import time

import pytest

from ..throughput.clients import Management
from .apis import APIS

UNIQUE_NAME = {"uniqueKeys": [{"paths": ["/name"]}]}


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def keys(api, items):
    return sorted(map(api.key, items))


def write_three_and_leave_two(writer, home):
    for key in ["kept", "changed", "deleted"]:
        writer.insert(home, key, {"name": key, "age": 1})
    writer.update(home, writer.get(home, "changed"), "age", 2)
    writer.delete(home, writer.get(home, "deleted"))


def test_a_mongodb_index(api, writer):
    mongo = api("mongo")
    home = mongo.create()
    collection = mongo.database[home.name]
    collection.create_index("age")
    write_three_and_leave_two(writer, home)
    found = [keys(mongo, collection.find({"age": age}).hint("age_1")) for age in (1, 2)]
    assert found == [["kept"], ["changed"]]


def test_a_cql_index(api, writer):
    cassandra = api("cassandra")
    home = cassandra.create()
    cassandra.session.execute(f"CREATE INDEX ON {home.name} (age)")
    write_three_and_leave_two(writer, home)
    found = [keys(cassandra, cassandra.select(home, f"WHERE age = {age}")) for age in (1, 2)]
    assert found == [["kept"], ["changed"]]


def with_unique_index(api):
    home = api("mongo").create()
    api("mongo").database[home.name].create_index("name", unique=True, name="one_per_name")
    return home, "one_per_name"


def with_unique_key(api):
    return api("sql").create(unique_key_policy=UNIQUE_NAME), "/name"


@pytest.mark.parametrize("declare", [with_unique_index, with_unique_key])
def test_a_unique_key(api, writer, declare):
    home, rule = declare(api)
    api("table").insert(home, "first", {"name": "Ann"})
    with pytest.raises(writer.refusal, match=rule):
        writer.insert(home, "second", {"name": "Ann"})
    writer.insert(home, "second", {"name": "Bo"})
    with pytest.raises(writer.refusal, match=rule):
        writer.update(home, writer.get(home, "second"), "name", "Ann")
    writer.delete(home, writer.get(home, "first"))
    writer.update(home, writer.get(home, "second"), "name", "Ann")
    assert keys(api("table"), api("table").find(home, "name", "Ann")) == ["second"]


def test_a_validator(api, writer):
    home = api("mongo").create(validator={"age": {"$gte": 0}})
    with pytest.raises(writer.refusal, match="(?i)validat"):
        writer.insert(home, "ann", {"age": -1})
    writer.insert(home, "ann", {"age": 1})
    with pytest.raises(writer.refusal, match="(?i)validat"):
        writer.update(home, writer.get(home, "ann"), "age", -1)
    assert writer.value(writer.get(home, "ann"), "age") == 1


@pytest.mark.parametrize(("field", "value"), [("age", "old"), ("age", 1.5), ("name", True), ("height", 2)])
def test_columns(api, writer, field, value):
    home = api("cassandra").create()
    with pytest.raises(writer.refusal, match=field):
        writer.insert(home, "ann", {field: value})
    assert writer.all(home) == []


def test_expiry(start_server):
    server = start_server("--ephemeral", embedded=True)
    with contextlib.ExitStack() as cleanup:
        apis = {name: connect(server, cleanup) for name, connect in APIS.items()}
        homes = [
            apis["sql"].create(default_ttl=600),
            apis["cassandra"].create(options="WITH default_time_to_live = 600"),
        ]
        for home in homes:
            for writer in apis.values():
                writer.insert(home, writer.name, {"age": 1})
                assert writer.get(home, writer.name) is not None
        Management(server)("POST", "clock", {"advanceSeconds": 601})
        for home in homes:
            assert all(reader.all(home) == [] for reader in apis.values())


def test_an_items_own_time_to_live(api):
    apis = [api(name) for name in ["sql", "mongo", "cassandra", "gremlin", "table"]]
    home = api("sql").create(default_ttl=-1)
    for writer in apis:
        writer.insert(home, f"{writer.name} brief", {"ttl": 1})
        writer.insert(home, writer.name, {})
    eventually(lambda: keys(api("sql"), api("sql").all(home)) == sorted(writer.name for writer in apis))


def test_the_change_feed(api, writer, other):
    sql, home = api("sql"), other.create()
    write_three_and_leave_two(writer, home)
    changes = sql.container(home).query_items_change_feed(start_time="Beginning")
    assert [(item["id"], sql.value(item, "age")) for item in changes] == [("kept", 1), ("changed", 2)]


def test_a_change_stream(api, writer, other):
    mongo, home = api("mongo"), other.create()
    with mongo.database[home.name].watch() as stream:
        write_three_and_leave_two(writer, home)
        events = [stream.next() for _ in range(5)]
    seen = [(event["operationType"].replace("replace", "update"), event["documentKey"]["_id"]) for event in events]
    inserts = [("insert", key) for key in ["kept", "changed", "deleted"]]
    assert seen == [*inserts, ("update", "changed"), ("delete", "deleted")]


def test_deleting_a_vertex_deletes_its_edges(api, writer):
    gremlin = api("gremlin")
    home = gremlin.create()
    for key in "abc":
        writer.insert(home, key, {"age": 1})
    gremlin.run(home, "g.V('a').addE('knows').to(V('b')).V('a').addE('knows').to(V('c'))")
    writer.write_back(home, writer.get(home, "a"), "age", 2)
    writer.delete(home, writer.get(home, "b"))
    assert gremlin.run(home, "g.V('a').out().id()") == ["c"]
    assert gremlin.run(home, "g.E().count()") == [1]
