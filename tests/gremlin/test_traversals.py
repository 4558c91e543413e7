"""What traversals give and change. TinkerPop's own scenarios, in tests/long, go through every step."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from gremlin_python.driver.protocol import GremlinServerError

from .util import MODERN, Scripts, Socket

ANSWERS = {
    "g.V(1).out('knows').values('name')": ["vadas", "josh"],
    "g.V().has('age', inside(27, 35)).values('name')": ["marko", "josh"],
    "g.V().where(has('name', 'lop').or().has('age', 35)).id()": ["3", "6"],
    "g.V(3).inE().has('weight', lt(0.3)).otherV().id()": ["6"],
    "g.V().order().by('age', desc).range(1, 3).values('age')": [32, 29],
    "g.V().repeat(both()).times(20).count()": [231683790],
    "g.V(2).repeat(both().simplePath()).until(hasId(5)).limit(1).path().by('name').unfold()": [
        "vadas",
        "marko",
        "josh",
        "ripple",
    ],
    "g.V(1).emit().repeat(out().limit(1)).times(2).id()": ["1", "2"],
    "g.V().group().by(label).by(outE().values('weight').sum())": [{"person": 3.5}],
    "g.V().as('a').out('knows').as('b').where('a', lt('b')).by('age').select('a', 'b').by('name')": [
        {"a": "marko", "b": "josh"}
    ],
    "g.V().match(as('a').out('knows').as('b'), as('b').out().as('c'), as('a').out().as('c')).select('c').id()": ["3"],
    "g.V(1).out().aggregate('x').out().where(without('x')).values('name')": ["ripple"],
    "g.withSack(1.0).V(1).repeat(outE().sack(mult).by('weight').inV()).times(2).sack()": [1.0, 0.4],
    "g.V(1, 3).choose(label).option('person', values('age')).option(none, constant(0))": [29, 0],
    "g.V(1, 3).coalesce(values('age'), values('lang'))": [29, "java"],
    "g.V(1).format('%{name} is %{_}').by(math('_ + 1').by('age').asNumber(GType.INT)).toUpper()": ["MARKO IS 30"],
    "g.V().values('lang').fold().merge(['rust']).order(local)": [["java", "rust"]],
    "g.inject('2024-02-28').asDate().dateAdd(day, 2).asString()": ["2024-03-01T00:00:00Z"],
    "g.V().repeat(both()).times(200).dedup().count()": [6],
    "g.V().group().by(label).by(out('created').dedup().count())": [{"person": 2, "software": 0}],
    "g.V().sample(4).dedup().count()": [4],
    "g.withStrategies(new SubgraphStrategy(edges: has('weight', 1.0))).V(1).out().path().count(local)": [2],
}


@pytest.mark.parametrize("script", ANSWERS)
def test_answer(modern, script):
    assert modern(script) == ANSWERS[script]


def test_merged_hops_agree_with_a_plain_walk(scripts):
    rng = random.Random(3)
    edges = [(rng.randrange(40), rng.choice("ab"), int(40 * rng.random() ** 3)) for _ in range(400)]
    scripts("for (n in 0..<40) g.addV().property(id, n).iterate()")
    scripts("for (e in edges) g.V(e[0]).addE(e[1]).to(V(e[2])).iterate()", edges=[list(edge) for edge in edges])
    for _ in range(25):
        reached, script = Counter(range(40)), "g.V()"
        for _ in range(rng.randint(1, 4)):
            direction, label = rng.choice(["out", "in", "both"]), rng.choice(["", "a"])
            step = f"{direction}({label and repr(label)})"
            script += rng.choice([f".{step}", f".{step.replace('(', 'E(')}.otherV()", f".repeat({step}).times(1)"])
            links = [(a, b) for a, own, b in edges if label in own and direction != "in"]
            links += [(b, a) for a, own, b in edges if label in own and direction != "out"]
            reached = sum((Counter({last: reached[first]}) for first, last in links), Counter())
            if rng.random() < 0.3:
                reached, script = Counter(set(reached)), script + ".dedup()"
        assert scripts(script + ".groupCount().by(id)") == [{str(at): count for at, count in reached.items()}], script
        assert scripts(script + ".count()") == [reached.total()], script


@pytest.mark.parametrize(
    "predicate",
    ["eq(1)", "eq(0.1)", "eq(0.1m)", "gt(0.1)", "between(1, 2.5)", "within(2L, 'b')", "lte('b')", "startingWith('a')"],
)
def test_an_index_changes_no_answer(scripts, predicate):
    scripts("""
        for (value in [1, 1L, 1.0, 1n, 0.1, 0.1f, 0.1m, 2, 2.5, 'a', 'ab', 'b', true, [1], [a: 1]])
            g.addV().property('k', value).property(list, 'k', 'z').iterate()
        for (n in 1..300) g.addV().iterate()
    """)
    found = scripts(f"g.V().has('k', {predicate}).id().order()")
    assert found
    assert found == scripts(f"g.V().filter(values('k').is({predicate})).id().order()")


@pytest.mark.parametrize(("label", "size", "count"), [("rare", 1, 1), ("common", 1, 300), ("common", 2, 1)])
def test_a_label_and_a_value_select_together(scripts, label, size, count):
    scripts("""
        for (n in 1..300) g.addV('common').property('size', 1).iterate()
        g.addV('rare').property('size', 1).addV('common').property('size', 2).iterate()
    """)
    assert scripts(f"g.V().has('{label}', 'size', {size}).count()") == [count]
    assert scripts(f"g.V().has('{label}', 'size', {size}).limit(5).label()") == [label] * min(count, 5)


def test_a_traversal_that_fails_writes_nothing(scripts):
    with pytest.raises(GremlinServerError, match="enough"):
        scripts("g.addV('a').addV('b').fail('enough')")
    assert scripts("g.V().count()") == [0]


def test_a_traversal_does_not_find_what_it_adds(scripts):
    scripts(MODERN)
    assert scripts("g.V().addV('copy').count()") == [6]
    assert scripts("g.V(1).as('a').out().addE('again').from('a').count()") == [3]


def test_dropping_a_vertex_drops_its_edges(scripts):
    scripts(MODERN)
    scripts("g.V(4).drop()")
    assert sorted(scripts("g.E().id()")) == ["12", "7", "9"]
    assert scripts("g.V(3).in().id()") == ["1", "6"]


def test_multi_properties_and_meta_properties(scripts):
    scripts("g.addV().property(id, 'v').property('city', 'Oslo', 'since', 2001).property(list, 'city', 'Rome')")
    scripts("g.V('v').property(set, 'city', 'Rome').properties().hasValue('Rome').property('since', 2010)")
    assert scripts("g.V().properties('city').project('at', 'since').by(value).by('since')") == [
        {"at": "Oslo", "since": 2001},
        {"at": "Rome", "since": 2010},
    ]
    scripts("g.V().properties().has('since', 2001).drop()")
    assert scripts("g.V().values('city')") == ["Rome"]
    assert scripts("g.V().property('city', 'Bern').valueMap()") == [{"city": ["Bern"]}]


@pytest.mark.parametrize("key", ["id", "label", "_isEdge", "_sink", "_etag", "ttl", "a.b"])
def test_any_word_can_be_a_property_key(scripts, key):
    scripts("g.addV('thing').property(k, 'a').addE('self').property(k, 'b')", k=key)
    assert scripts("g.V().has('thing', k, 'a').valueMap()", k=key) == [{key: ["a"]}]
    assert scripts("g.E().has('self', k, 'b').valueMap()", k=key) == [{key: "b"}]


def test_a_vertex_and_an_edge_may_share_an_id_but_two_vertices_may_not(scripts):
    scripts("g.addV().property(id, 1).addE('a').property(id, 1).outV().addE('b').property(id, 2)")
    scripts("g.addV('late').property(id, 2).addE('c').to(V(1))")
    assert scripts("g.E(1, 2).label()") == ["a", "b"]
    assert scripts("g.V().hasId(2).outE().asString().split('[').tail(local).unfold()") == ["2-c->1]"]
    for script in ["g.addV().property(id, 1)", "g.addV().property(id, 2)", "g.V(1).addE('x').property(id, 1)"]:
        with pytest.raises(GremlinServerError, match="already exists"):
            scripts(script)


def test_merge_creates_once_and_then_matches(scripts):
    merge = """
        g.mergeV([(id): 'a']).option(onCreate, [seen: 1]).option(onMatch, [seen: 2]).as('v').
          mergeE([(label): 'self', (from): outV, (to): inV]).option(outV, select('v')).option(inV, select('v')).
          outV().values('seen')
    """
    assert (scripts(merge), scripts(merge), scripts("g.E().count()")) == ([1], [2], [1])


def test_concurrent_updates_lose_nothing(server, user, scripts):
    def add_ten(_):
        with Scripts(server, user) as own:
            for _ in range(10):
                own("g.mergeV([(id): 'n']).property('n', union(values('n'), constant(1)).sum())")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add_ten, range(6)))
    assert scripts("g.V().values('n')") == [60]


@pytest.mark.parametrize(
    "upsert", ["g.mergeV([n: n])", "g.V().has('n', n).fold().coalesce(unfold(), addV().property('n', n))"]
)
def test_concurrent_upserts_create_one_vertex(start_server, upsert):
    server = start_server()
    with Socket(server).sign_in("localhost") as socket:
        sent = [socket.send(gremlin=upsert, bindings={"n": number // 8}) for number in range(160)]
        assert {socket.receive()["status"]["code"] for _ in sent} == {200}
    with Scripts(server, "localhost") as scripts:
        assert scripts("g.V().values('n').order()") == list(range(20))


def test_a_chain_of_thousands_of_steps(scripts):
    assert scripts("g" + ".addV().property('n', 1)" * 3000 + ".V().count()") == [3000]
