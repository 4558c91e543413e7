"""What people type in the console, and sessions."""

import uuid

import pytest
from gremlin_python.driver.protocol import GremlinServerError

from .util import Scripts, source

ANSWERS = {
    "1 + 2 * 3": [7],
    "7 / 2 == 3.5 ? 'exact' : 'whole'": ["exact"],
    "''": [""],
    "[a: 1, 'b c': [2L, -3.5d]]": [{"a": 1}, {"b c": [2, -3.5]}],
    'def n = 2; "n is $n, ${n + 1} and $unknown"': ["n is 2, 3 and $unknown"],
    "'\\u00e9\\n' + '''it's''' // comment": ["é\nit's"],
    "total = 0\nfor (int i = 1; i <= 4; i++) { if (i % 2 == 0) total += i }\ntotal": [6],
    "marko = g.V().has('name', 'marko').next(); g.V(marko).out('knows').count().next() + 1": [3],
    "g.V(1).next().value('name').toUpperCase()": ["MARKO"],
    "g.V().values('age').toList()[-1]": [35],
    "g.V().values('name').next(2)": ["marko", "vadas"],
    "g.V(1).valueMap().next().name[0]": ["marko"],
    "g.V(99).hasNext()": [False],
    "g.V(99).tryNext().orElse('nobody')": ["nobody"],
    "g.V().iterate()": [],
    "t = g.V().id(); t.next(); t.next()": ["2"],
    "g.V()\n  .has('age', org.apache.tinkerpop.gremlin.process.traversal.P.gt(33))\n  .id()": ["6"],
    "graph.traversal().V(1).valueMap('age').with(WithOptions.tokens, WithOptions.none)": [{"age": [29]}],
}


@pytest.mark.parametrize("script", ANSWERS)
def test_answer(modern, script):
    assert modern(script) == ANSWERS[script]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("g.V().\n  has('name' 'marko')", "line 2, column 14"),
        ("g.V().has('name", "the string never ends"),
        ("g.V().outt()", r"Unknown step outt\(\)"),
        ("g.V().limit('ten')", r"limit\(\) cannot take the arguments \(String ten\)"),
        ("g.V().out().by('name')", r"out\(\) does not take a by\(\)"),
        ("g.V().repeat(both()).times(200).count()", "than a long can count"),
        ("g.V(nobody)", "No such property: nobody"),
        ("g.V(99).next()", "NoSuchElementException"),
        ("g.V().filter { it.get().label() == 'person' }", "Closures"),
        ("g.V().map({ v -> v.get() })", "Closures"),
        ("System.getProperty('user.dir')", "No such property: System"),
        ("new File('notes.txt').text", "Unknown step or function File"),
        ("'date'.execute()", "no method execute"),
        ("g.io('graph.json').read()", r"io\(\) is not supported"),
        ("g.V().pageRank()", "graph computer"),
    ],
)
def test_a_mistake_is_named(modern, script, message):
    with pytest.raises(GremlinServerError, match=message) as error:
        modern(script)
    assert error.value.status_code == 597


def test_the_structure_api_writes(scripts):
    scripts(
        "a = graph.addVertex(label, 'cat', 'name', 'Tom'); a.addEdge('chases', graph.addVertex('mouse'), 'laps', 3)"
    )
    assert scripts("g.V().outE().inV().path().by(label).by('laps').unfold()") == ["cat", 3, "mouse"]


def test_only_a_session_keeps_variables(server, user, scripts):
    with Scripts(server, user, session=str(uuid.uuid4())) as session:
        session("v = g.addV().property('n', 1).next(); limit = 5")
        scripts("g.V().property('n', 2); kept = g.V().property('n', 3).iterate()")
        assert session("v.value('n') + limit") == [8]
    with pytest.raises(GremlinServerError, match="No such property: kept"):
        scripts("kept")


def test_a_transaction_is_seen_only_after_its_commit(server, user):
    with source(server, user) as g:
        for end, expected in [("rollback", 0), ("commit", 2)]:
            transaction = g.tx()
            inside = transaction.begin()
            first = inside.add_v().next()
            inside.add_v().add_e("to").to(first).iterate()
            assert (inside.V(first).in_().count().next(), g.V().count().next()) == (1, 0)
            getattr(transaction, end)()
            assert g.V().count().next() == expected


def test_the_later_of_two_conflicting_transactions_is_told_to_retry(server, user):
    with source(server, user) as g:
        vertex = g.add_v().next()
        transaction = g.tx()
        transaction.begin().V(vertex).property("by", "transaction").iterate()
        g.V(vertex).property("by", "other").iterate()
        with pytest.raises(GremlinServerError, match="596"):
            transaction.commit().all().result()
        assert g.V().values("by").to_list() == ["other"]


def test_a_transaction_in_scripts_cannot_commit_half_a_traversal(server, user, scripts):
    with Scripts(server, user, session=str(uuid.uuid4())) as session:
        session("g.tx().begin(); g.addV('first')")
        with pytest.raises(GremlinServerError, match="595"):
            session("g.addV('half').fail()")
        for script in ["g.V()", "g.tx().commit()"]:
            with pytest.raises(GremlinServerError, match="rolled back"):
                session(script)
        session("g.tx().begin(); g.addV('kept')")
        assert scripts("g.V().label()") == []
        session("g.tx().commit()")
    assert scripts("g.V().label()") == ["kept"]
