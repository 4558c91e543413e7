"""Cosmos DB's dialect."""

import time
from unittest.mock import ANY

import pytest
from azure.cosmos import CosmosClient, PartitionKey
from gremlin_python.driver.protocol import GremlinServerError

from .util import Socket, cosmos


@pytest.fixture
def app(server, user):
    with cosmos(server, user) as scripts:
        yield scripts


@pytest.fixture
def container(server, user):
    """The user's graph, made as in Azure: through the NoSQL API, with a partition key."""
    if "sql" not in server.apis:
        pytest.skip("the binary was built without the NoSQL API")
    _, _, database, _, graph = user.split("/")
    database = CosmosClient(server.ready["sql"], server.key).create_database_if_not_exists(database)
    return database.create_container(graph, PartitionKey("/pk"))


def cosmos_code(app, script):
    with pytest.raises(GremlinServerError) as error:
        app(script)
    return error.value.status_code, error.value.status_attributes["x-ms-status-code"]


def test_results_are_untyped(app):
    [vertex] = app("g.addV('person').property('id', 'a').property('age', 30).property('city', 'Oslo', 'since', 2001)")
    assert vertex == {
        "id": "a",
        "label": "person",
        "type": "vertex",
        "properties": {
            "age": [{"id": ANY, "value": 30}],
            "city": [{"id": ANY, "value": "Oslo", "properties": {"since": 2001}}],
        },
    }
    app("g.addV('cat').property('id', 'b')")
    [edge] = app("g.V('a').addE('feeds').to(g.V('b')).property('id', 'e').property('daily', true)")
    assert edge == {
        "id": "e",
        "label": "feeds",
        "type": "edge",
        "inVLabel": "cat",
        "outVLabel": "person",
        "inV": "b",
        "outV": "a",
        "properties": {"daily": True},
    }
    assert app("g.V('a').properties('age')") == [{"id": ANY, "value": 30, "label": "age"}]
    assert app("g.E().properties()") == [{"key": "daily", "value": True}]
    assert app("g.V('a').valueMap(true, 'age')") == [{"id": "a", "label": "person", "age": [30]}]
    assert app("g.V('a').as('x').out().path().by('id')") == [{"labels": [["x"], []], "objects": ["a", "b"]}]
    assert app("g.V('a').out().tree()") == [{"a": {"key": vertex, "value": {"b": {"key": ANY, "value": {}}}}}]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("g.V().has('id', '2').values('name')", ["vadas"]),
        ("g.V().has('label', 'software').values('id')", ["3", "5"]),
        ("g.V().hasLabel('person').order().by('age', decr).limit(1).id()", ["6"]),
        ("g.V(1).out().store('x').by('name').cap('x')", [["vadas", "josh", "lop"]]),
        ("g.V().has('age', __.is(gt(33))).id()", ["6"]),
        ("g.V().id().fold().limit(local, 1)", ["1"]),
        ("g.V().choose(label()).option('software', id())", ["3", "5"]),
        ('g.inject("$5 for ${x}")', ["$5 for ${x}"]),
        (
            "g.withStrategies(PartitionStrategy.build().partitionKey('lang').readPartitions('java').create()).V().id()",
            ["3", "5"],
        ),
    ],
)
def test_older_spellings_and_rules(server, modern_user, script, expected):
    with cosmos(server, modern_user) as app:
        assert app(script) == expected


def test_every_response_reports_its_charge(server, modern_user):
    with Socket(server).sign_in(modern_user) as socket:
        responses = socket.responses("g.V()", batchSize=4)
        [empty] = socket.responses("g.V('nobody')")
    attributes = [response["status"]["attributes"] for response in responses]
    assert [each["x-ms-status-code"] for each in attributes] == [206, 200]
    assert attributes[0]["x-ms-activity-id"] == attributes[1]["x-ms-activity-id"]
    assert sum(each["x-ms-request-charge"] for each in attributes) == attributes[1]["x-ms-total-request-charge"] >= 1
    assert all(isinstance(value, float) for name, value in attributes[1].items() if name.endswith(("charge", "ms")))
    assert (empty["status"]["code"], empty["result"]["data"]) == (200, [])


def test_failures_have_cosmos_codes(app):
    app("g.addV().property('id', 'a')")
    assert cosmos_code(app, "g.V(") == (597, 400)
    assert cosmos_code(app, "g.V().project('x').by('absent')") == (597, 1002)
    assert cosmos_code(app, "g.addV().property('id', 'a')") == (500, 409)
    with pytest.raises(
        GremlinServerError, match="ActivityId : .*\nExceptionType : .*\nExceptionMessage : Unknown step"
    ):
        app("g.V().nothing()")


def test_every_statement_of_a_script_runs(app):
    assert app("g.addV('a'); g.addV('label', 'b', 'n', 1); g.V().label()") == ["a", "b"]


def test_the_last_value_wins_unless_the_cardinality_is_list(app):
    app("g.addV().property('k', 1).property('k', 2).property(list, 'k', 3)")
    assert app("g.V().values('k')") == [2, 3]


def test_an_etag_guards_a_write(app):
    g = "g.withStrategies(ProjectionStrategy.build().IncludeSystemProperties('_etag').create())"
    app("g.addV().property('id', 'a')")
    [etag] = app(f"{g}.V('a').values('_etag')")
    update = f"{g}.V('a').has('_etag', etag).property('n', n).values('n')"
    assert (app(update, etag=etag, n=1), app(update, etag=etag, n=2)) == ([1], [])
    assert app("g.V('a').valueMap()") == [{"n": [1]}]


def test_an_element_expires_by_its_ttl(app):
    app("g.addV('stays').addE('e').to(addV('goes').property('ttl', 1))")
    deadline = time.monotonic() + 20
    while app("g.V().label()") != ["stays"] and time.monotonic() < deadline:
        time.sleep(0.2)
    assert (app("g.V().label()"), app("g.V().out()"), app("g.E()")) == (["stays"], [], [])


def test_execution_profile(server, modern_user):
    with cosmos(server, modern_user) as app:
        [profile] = app("g.V('1').out().executionProfile()")
    counts = [(metric["name"], metric["counts"]["resultCount"]) for metric in profile["metrics"]]
    assert counts == [("GetVertices", 1), ("GetNeighborVertices", 3)]
    assert profile["metrics"][0]["storeOps"][0]["count"] == 1
    assert sum(metric["annotations"]["percentTime"] for metric in profile["metrics"]) == pytest.approx(100)


def test_partition_key_rules(container, app):
    with pytest.raises(GremlinServerError, match="partition key property has value 'null'.*'pk'"):
        app("g.addV('person').property('id', 'a')")
    app("g.addV().property('id', 'a').property('pk', 'x').addV().property('id', 'a').property('pk', 'y')")
    assert app("g.V('a').values('pk')") == ["x", "y"]
    assert app("g.V(['y', 'a']).properties('pk')") == [{"id": "a|pk", "value": "y", "label": "pk"}]
    assert app("g.V(['x', 'a'], ['z', 'a']).values('pk')") == app("g.V('a').has('pk', 'x').values('pk')") == ["x"]
    app("g.V(['x', 'a']).addE('e').to(g.V(['y', 'a']))")
    assert app("g.V(['y', 'a']).in().values('pk')") == ["x"]
    for script in ["g.V('a').property('pk', 'z')", "g.V('a').properties('pk').drop()"]:
        with pytest.raises(GremlinServerError, match="partition key property 'pk'"):
            app(script)


def test_elements_are_items_in_azures_form(container, app):
    container.create_item({"id": "b", "label": "cat", "pk": "y", "name": "Tom", "toys": ["ball"], "none": None})
    app("g.addV('person').property('id', 'a').property('pk', 'x').property('name', 'Ann', 'source', 'form')")
    app("g.V('a').addE('feeds').to(g.V('b')).property('id', 'e').property('since', 2017).inV().property('name', 'T')")

    def fields(id, partition):
        system = ("_rid", "_self", "_etag", "_ts", "_attachments")
        return {name: value for name, value in container.read_item(id, partition).items() if name not in system}

    name = [{"id": ANY, "_value": "Ann", "_meta": {"source": "form"}}]
    assert fields("a", "x") == {"id": "a", "label": "person", "pk": "x", "name": name}
    assert fields("b", "y") == {"id": "b", "label": "cat", "pk": "y", "name": "T", "toys": ["ball"], "none": None}
    ends = {"_vertexId": "a", "_vertexLabel": "person", "_sink": "b", "_sinkLabel": "cat", "_sinkPartition": "y"}
    assert fields("e", "x") == {"id": "e", "label": "feeds", "pk": "x", "since": 2017, "_isEdge": True, **ends}
    assert app("g.V().has('name', within('Ann', 'T')).id()") == ["b", "a"]
    container.delete_item("b", "y")
    assert app("g.E()") == []
