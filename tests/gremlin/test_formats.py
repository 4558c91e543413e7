"""Every wire format carries values, elements and bytecode."""

import uuid
from datetime import datetime, timedelta, timezone

import pytest
from gremlin_python.driver.serializer import GraphBinarySerializersV1, GraphSONSerializersV2d0, GraphSONSerializersV3d0
from gremlin_python.process.graph_traversal import __
from gremlin_python.process.strategies import ReadOnlyStrategy, SubgraphStrategy
from gremlin_python.process.traversal import Bindings, Column, Order, P, Scope, T, TextP
from gremlin_python.statics import SingleChar, bigint, long

from .util import Scripts, Socket, source

VALUES = [
    'Zürich "東京" \\ \n',
    True,
    -7,
    long(2**53 + 1),
    bigint(10**40 + 1),
    0.1,
    float("inf"),
    uuid.UUID(int=5),
    SingleChar("é"),
    timedelta(hours=2, seconds=3),
    datetime(2024, 2, 29, 1, 2, 3, 456000, timezone(timedelta(hours=-7))),
    [1, ["two"]],
    {"nested": {"deeper": [1.5]}},
]


class AsStrings(GraphBinarySerializersV1):
    """Asks for what the console asks for."""

    def serialize_message(self, request_id, request):
        message, mime_type = super().serialize_message(request_id, request), self.version + b"-stringd"
        return bytes([len(mime_type)]) + mime_type + message[len(self.version) + 1 :]


@pytest.fixture(params=[GraphBinarySerializersV1, GraphSONSerializersV3d0, GraphSONSerializersV2d0])
def options(request):
    return {"message_serializer": request.param()}


def test_property_values_come_back_as_they_went(server, user, options):
    with source(server, user, **options) as g:
        vertex = g.add_v().property({f"p{at}": value for at, value in enumerate(VALUES)}).next()
        assert g.V(vertex).values().to_list() == VALUES


def test_elements_carry_their_properties(server, modern_user, options):
    with source(server, modern_user, **options) as g:
        vertex, edge = g.V(1).next(), g.E(7).next()
        path = g.V(1).as_("a").out_e("created").in_v().path().next()
        bare = g.with_("materializeProperties", "tokens").V(1).next()
    assert (vertex.id, vertex.label) == ("1", "person")
    assert {stored.label: stored.value for stored in vertex.properties} == {"name": "marko", "age": 29}
    assert (edge.outV.id, edge.label, edge.inV.id, edge.inV.label) == ("1", "knows", "2", "person")
    assert [(stored.key, stored.value) for stored in edge.properties] == [("weight", 0.5)]
    assert ([element.id for element in path.objects], list(path.labels[0])) == (["1", "9", "3"], ["a"])
    assert not bare.properties


def test_bytecode_carries_predicates_tokens_bindings_and_strategies(server, modern_user, options):
    with source(server, modern_user, **options) as g:
        people = g.with_strategies(SubgraphStrategy(vertices=__.has_label("person")))
        assert people.V().both().count().next() == 4
        assert g.with_strategies(ReadOnlyStrategy()).without_strategies(ReadOnlyStrategy).V(0).drop().to_list() == []
        assert g.V().has("age", P.between(27, 30).or_(P.within(35, 36))).count().next() == 3
        assert g.V().has("name", TextP.starting_with("m")).id_().to_list() == ["1"]
        assert g.V(Bindings.of("wanted", 4)).values("name").to_list() == ["josh"]
        labels = g.V().group_count().by(T.label).order(Scope.local).by(Column.values, Order.asc).select(Column.keys)
        assert labels.unfold().to_list() == ["software", "person"]
        assert g.V().out().out("created").barrier().values("lang").to_list() == ["java", "java"]
        assert [step["name"] for step in g.V().out().profile().next()["metrics"]] == ["V()", "out()"]


def test_an_older_driver_gets_plain_dates(server, user):
    with Scripts(server, user, enable_user_agent_on_connect=False) as scripts:
        [date] = scripts("datetime('2024-01-01T12:00:00+02:00')")
    assert date.replace(tzinfo=None) == datetime(2024, 1, 1, 10)


@pytest.mark.parametrize("mime_type", ["v3.0+json;types=false", "v2.0+json;types=false", "v1.0+json"])
def test_untyped_graphson(server, mime_type):
    with Socket(server, f"application/vnd.gremlin-{mime_type}").sign_in("localhost") as socket:
        [response] = socket.responses("g.inject([a: [1L, 2.0], (T.id): true])")
    assert response["result"]["data"] == [{"a": [1, 2.0], "id": True}]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("g.V(1)", "v[1]"),
        ("g.E(7)", "e[7][1-knows->2]"),
        ("g.V(1).properties('name')", "vp[name->marko]"),
        ("g.E(8).properties()", "p[weight->1.0]"),
        ("g.V(1).valueMap()", "{name=[marko], age=[29]}"),
        ("g.V(6).out().path()", "path[v[6], v[3]]"),
        ("g.V(1).valueMap('age').unfold()", "age=[29]"),
        ("g.inject([1.0e10, null, 0.5f])", "[1.0E10, null, 0.5]"),
    ],
)
def test_the_console_gets_results_as_java_prints_them(server, modern_user, script, expected):
    with Scripts(server, modern_user, message_serializer=AsStrings()) as scripts:
        assert scripts(script) == [expected]
