"""A container of any key shape works as a table, and a CQL table of any key shape in every API."""

import uuid

import pytest
from azure.core.exceptions import HttpResponseError, ResourceNotFoundError
from azure.cosmos import PartitionKey

from .apis import Home, new_name

GUID = uuid.UUID(int=5)


def by_paths(*paths):
    def create(api):
        key = PartitionKey(list(paths), kind="MultiHash") if len(paths) > 1 else PartitionKey(paths[0])
        return api("sql").database.create_container(new_name(), key).id

    return create


def by_columns(columns, primary_key):
    def create(api):
        name = new_name()
        api("cassandra").session.execute(f"CREATE TABLE {name} ({columns}, age int, PRIMARY KEY ({primary_key}))")
        return name

    return create


SHAPES = {
    "the id": (by_paths("/id"), "a", "a", {}),
    "a number": (by_paths("/n"), "~int(7)", "a", {"n": 7}),
    "missing": (by_paths("/n"), "~record()", "a", {}),
    "nested": (by_paths("/address/city"), "Oslo", "a", {"address": {"city": "Oslo"}}),
    "hierarchical": (by_paths("/tenant", "/n"), "~seq(str(eu),int(7))", "a", {"tenant": "eu", "n": 7}),
    "one column": (by_columns("k text", "k"), "a", "a", {"k": "a"}),
    "a uuid column": (by_columns("k uuid", "k"), f"~uuid({GUID})", f"~uuid({GUID})", {"k": str(GUID)}),
    "four columns": (
        by_columns("a text, b int, c bigint, d text", "(a, b), c, d"),
        "~seq(str(x),int(1))",
        "~seq(long(2),str(y))",
        {"a": "x", "b": 1, "c": 2, "d": "y"},
    ),
}


@pytest.mark.parametrize(("create", "partition_key", "row_key", "fields"), SHAPES.values(), ids=SHAPES)
def test_entity_operations(api, create, partition_key, row_key, fields):
    home = Home(create(api), None)
    table, keys = api("table").table(home), {"PartitionKey": partition_key, "RowKey": row_key}
    table.create_entity(keys | {"age": 1})
    table.submit_transaction([("update", keys | {"age": 2}, {"mode": "replace"})])

    [document] = api("sql").all(home)
    assert {name: value for name, value in document.items() if name[0] != "_"} == {"id": row_key, "age": 2} | fields
    entity = table.get_entity(partition_key, row_key)
    assert entity.items() >= keys.items()
    for name, key in keys.items():
        assert list(table.query_entities(f"{name} eq @key and age gt 1", parameters={"key": key})) == [entity]

    table.delete_entity(entity)
    assert api("sql").all(home) == []


@pytest.mark.parametrize("shape", ["the id", "hierarchical", "one column", "four columns"])
def test_keys_that_do_not_fit_are_refused(api, shape):
    table = api("table").table(Home(SHAPES[shape][0](api), None))
    with pytest.raises(HttpResponseError) as caught:
        table.upsert_entity({"PartitionKey": "one", "RowKey": "another"})
    assert caught.value.status_code == 400
    with pytest.raises(ResourceNotFoundError):
        table.get_entity("one", "another")


def test_a_property_cannot_contradict_the_partition_key(api):
    home = api("sql").create()
    with pytest.raises(HttpResponseError, match="/pk"):
        api("table").insert(home, "ann", {"pk": "elsewhere"})


def test_a_container_in_insertion_order_is_paged_without_gaps(api):
    home = api("sql").create()
    for number in range(20):
        api("mongo").insert(home, number, {"age": number, "pk": str(number % 3)})
    found = api("table").table(home).query_entities("age ge 5", results_per_page=4)
    assert [entity["RowKey"] for entity in found] == [f"~int({number})" for number in range(5, 20)]


@pytest.mark.parametrize("name", ["sql", "mongo", "gremlin", "table"])
def test_a_row_with_typed_keys_is_changed_and_deleted_by_what_shows(api, name):
    cassandra, other = api("cassandra"), api(name)
    home = cassandra.create(key_types=("uuid", "timestamp"))
    cassandra.session.execute(f"INSERT INTO {home.name} (pk, id, name, age) VALUES ({GUID}, 1234, 'Ann', 1)")
    other.write_back(home, other.all(home)[0], "age", 2)
    assert [(row["name"], row["age"]) for row in cassandra.all(home)] == [("Ann", 2)]
    other.delete(home, other.all(home)[0])
    assert cassandra.all(home) == []


def test_mongodb_updates_a_row_whose_id_is_an_array(api):
    name = SHAPES["four columns"][0](api)
    api("cassandra").session.execute(f"INSERT INTO {name} (a, b, c, d, age) VALUES ('x', 1, 2, 'y', 1)")
    assert api("mongo").database[name].update_many({}, {"$inc": {"age": 1}}).modified_count == 1
    assert api("cassandra").session.execute(f"SELECT age FROM {name}").one()["age"] == 2


@pytest.mark.parametrize("wanted", [0, -0.0])
def test_a_filter_on_zero_finds_both_of_nosql_s_partitions(api, wanted):
    container = api("sql").database.create_container(new_name(), PartitionKey("/k"))
    for name, zero in [("plus", 0), ("minus", -0.0)]:
        container.create_item({"id": name, "k": zero})
    collection = api("mongo").database[container.id]
    assert collection.count_documents({"k": wanted}) == 2
    assert all(collection.find_one({"_id": name, "k": wanted}) for name in ["plus", "minus"])
