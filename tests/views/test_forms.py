"""The forms that docs/views.md promises."""

import datetime
import decimal
import json
import subprocess
import sys
import uuid
from pathlib import Path

import bson
import pytest
from azure.data.tables import EdmType, EntityProperty
from gremlin_python.process.traversal import T

from ..cassandra.clients import PATIENCE_SECONDS

BORN = datetime.datetime(1987, 6, 5, tzinfo=datetime.timezone.utc)
BORN_TEXT = "1987-06-05T00:00:00.0000000Z"
OID = "65f1c0ffee0ddba11c0de001"


def without_system_fields(document):
    return {name: value for name, value in document.items() if not name.startswith("_")}


def test_one_item_in_five_forms(api):
    home = api("mongo").create()
    plain = {"name": "Ann", "tags": ["a", "b"]}
    document = {"_id": bson.ObjectId(OID), "id": 7, "visits": bson.Int64(3), "born": BORN} | plain
    api("mongo").database[home.name].insert_one(document)
    key = f"~oid({OID})"

    as_json = {"id": key, "~id": 7, "visits": 3, "born": BORN_TEXT} | plain
    assert without_system_fields(api("sql").get(home, key)) == as_json
    assert api("cassandra").get(home, key) == as_json
    assert api("gremlin").get(home, key) == {T.id: key, T.label: "vertex", "id": 7, "visits": 3, "born": BORN} | plain
    assert api("table").get(home, key) == {
        "PartitionKey": "",
        "RowKey": key,
        "id": 7,
        "name": "Ann",
        "visits": EntityProperty(3, EdmType.INT64),
        "born": BORN,
        "tags": '["a","b"]',
    }


def test_a_vertex_has_azures_form_in_documents_and_is_plain_in_a_table(api):
    gremlin, table = api("gremlin"), api("table")
    home = gremlin.create()
    gremlin.run(home, "g.addV('person').property(T.id, 'ann').property('name', 'Ann')")
    query = "SELECT c.label, c.name[0]._value AS name FROM c"
    found = api("sql").container(home).query_items(query, enable_cross_partition_query=True)
    assert list(found) == [{"label": "person", "name": "Ann"}]
    [before] = api("mongo").get(home, "ann")["name"]

    assert table.get(home, "ann") == {"PartitionKey": "", "RowKey": "ann", "label": "person", "name": "Ann"}
    table.update(home, table.get(home, "ann"), "name", "Anna")
    assert api("mongo").get(home, "ann")["name"] == [before | {"_value": "Anna"}]


def test_json_text_that_is_edited_in_a_table_stays_a_document(api):
    mongo, table = api("mongo"), api("table")
    home = mongo.create()
    mongo.insert(home, "ann", {"address": {"city": "Oslo", "owner": bson.ObjectId(OID)}, "spouse": None})
    entity = table.get(home, "ann")
    assert "spouse" not in entity
    table.write_back(home, entity, "address", entity["address"].replace("Oslo", "Bergen"))
    expected = {"_id": "ann", "address": {"city": "Bergen", "owner": bson.ObjectId(OID)}, "spouse": None}
    assert mongo.get(home, "ann") == expected


@pytest.mark.parametrize("name", ["sql", "table"])
def test_a_filter_finds_a_value_by_the_form_that_it_shows_in(api, name):
    home = api("table").create()
    api("mongo").insert(home, "ann", {"owner": bson.ObjectId(OID)})
    api("mongo").insert(home, "bo", {"owner": OID})
    assert sorted(map(api(name).key, api(name).find(home, "owner", OID))) == ["ann", "bo"]


def test_columns_take_the_plain_forms_of_their_types(api, writer):
    cassandra, guid = api("cassandra"), uuid.uuid4()
    home = cassandra.create("born timestamp, day date, guid uuid, small tinyint, price decimal")
    writer.insert(
        home,
        "ann",
        {"born": "1987-06-05T00:00:00.000Z", "day": "1987-06-05", "guid": str(guid), "small": 1, "price": 0.1},
    )
    row = cassandra.session.execute(f"SELECT born, day, guid, small, price FROM {home.name}").one()
    assert list(row.values()) == [BORN.replace(tzinfo=None), BORN.date(), guid, 1, decimal.Decimal("0.1")]


def test_cqlsh_lists_and_selects_a_container_without_a_schema(api, server, tmp_path):
    home = api("sql").create()
    api("sql").insert(home, "ann", {"name": "Ann"})
    columns = api("cassandra").session.execute(
        "SELECT column_name, kind FROM system_schema.columns WHERE keyspace_name = 'TablesDB' AND table_name = %s",
        [home.name],
    )
    assert {("pk", "partition_key"), ("id", "clustering")} <= {tuple(row.values()) for row in columns}

    cqlsh = [Path(sys.executable).with_name("cqlsh"), server.host, str(server.port("cassandra"))]
    statement = f'SELECT JSON * FROM "TablesDB".{home.name}'
    patience = [f"--{kind}-timeout={PATIENCE_SECONDS}" for kind in ["connect", "request"]]
    command = [*cqlsh, *patience, "-u", "localhost", "-p", server.key, "-e", statement]
    output = subprocess.run(
        command, env=server.env | {"HOME": str(tmp_path)}, capture_output=True, text=True, check=True
    ).stdout
    assert json.loads(output[output.index("{") : output.rindex("}") + 1]) == {"id": "ann", "pk": "p", "name": "Ann"}


def test_cql_orders_the_booleans_of_a_container_without_a_schema(api):
    home = api("sql").create()
    api("sql").insert(home, "ann", {"paid": True})
    api("sql").insert(home, "bo", {"paid": False})
    rows = api("cassandra").session.execute(f"SELECT id FROM {home.name} WHERE paid > false ALLOW FILTERING")
    assert [row["id"] for row in rows] == ["ann"]


def test_the_ids_that_a_graph_does_not_index_can_be_queried(api):
    home = api("gremlin").create()
    api("gremlin").run(home, "g.addV().property(T.id, 'v').property(single, 'name', 'Ann', T.id, 'p')")
    vertices = api("mongo").database[home.name]
    vertices.insert_one({"_id": "flat", "name": {"id": "p"}})
    assert [item["_id"] for item in vertices.find({"name.id": "p"})] == ["v", "flat"]
