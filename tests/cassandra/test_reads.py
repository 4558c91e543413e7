"""SELECT: slices, paging, grouping, functions, indexes, views and vector search."""

import itertools
import operator
import random

import pytest
from cassandra import InvalidRequest
from cassandra.metadata import Murmur3Token
from cassandra.query import SimpleStatement

from .clients import connect, rows

KEYS = list(itertools.product(range(4), range(3), range(3)))
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def token(p):
    return Murmur3Token.hash_fn(p.to_bytes(4, "big"))


@pytest.fixture
def stored(cql):
    """Each row's p, a, b and v, in the order of the table."""
    cql.execute("CREATE TABLE t (p int, a int, b int, v int, PRIMARY KEY (p, a, b)) WITH CLUSTERING ORDER BY (a DESC)")
    inserts = (f"INSERT INTO t (p, a, b, v) VALUES ({p}, {a}, {b}, {p + a + b});" for p, a, b in KEYS)
    cql.execute(f"BEGIN UNLOGGED BATCH {''.join(inserts)} APPLY BATCH")
    return [(*key, sum(key)) for key in sorted(KEYS, key=lambda key: (token(key[0]), -key[1], key[2]))]


def test_tuple_slices_in_mixed_order_at_any_page_size(cql, stored):
    rng = random.Random(3)
    for (symbol, holds), bound in itertools.product(COMPARISONS.items(), [(0, 2), (1, 1), (2, 0)]):
        expected = [row for row in stored if row[0] == 1 and holds(row[1:3], bound)]
        select = f"SELECT * FROM t WHERE p = 1 AND (a, b) {symbol} {bound}"
        assert rows(cql, select, page_size=rng.randint(1, 4)) == expected
        assert rows(cql, f"{select} ORDER BY a ASC", page_size=rng.randint(1, 4)) == expected[::-1]


@pytest.mark.parametrize("page_size", [1, 4, 100])
def test_limits_and_groups_hold_across_pages(cql, stored, page_size):
    partitions = [list(group) for _, group in itertools.groupby(stored, operator.itemgetter(0))]
    firsts = [row for partition in partitions for row in partition[:2]]
    assert rows(cql, "SELECT * FROM t PER PARTITION LIMIT 2 LIMIT 7", page_size=page_size) == firsts[:7]
    assert rows(cql, "SELECT DISTINCT p FROM t", page_size=page_size) == [partition[0][:1] for partition in partitions]
    sums = [(*key, sum(row[3] for row in group)) for key, group in itertools.groupby(stored, lambda row: row[:2])]
    assert rows(cql, "SELECT p, a, sum(v) FROM t GROUP BY p, a", page_size=page_size) == sums
    later = [row for row in stored if token(row[0]) > token(1)]
    assert rows(cql, "SELECT * FROM t WHERE token(p) > token(1)", page_size=page_size) == later


def test_lone_static_cells_sort_where_their_partition_starts(cql):
    cql.execute("CREATE TABLE t (p int, c int, s int static, PRIMARY KEY (p, c)) WITH CLUSTERING ORDER BY (c DESC)")
    cql.execute("INSERT INTO t (p, c) VALUES (1, 5)")
    cql.execute("INSERT INTO t (p, s) VALUES (2, 0)")
    for order, expected in [("DESC", [(2,), (1,)]), ("ASC", [(1,), (2,)])]:
        assert rows(cql, f"SELECT p FROM t WHERE p IN (1, 2) ORDER BY c {order}", page_size=None) == expected


def test_a_repeated_aggregate_sees_each_write(cql, stored):
    total = sum(row[3] for row in stored if row[2] == 0)
    for added in range(1, 5):
        cql.execute(f"INSERT INTO t (p, a, b, v) VALUES (9, {added}, 0, 1) USING TTL {added % 2 * 1000}")
        assert rows(cql, "SELECT sum(v) FROM t WHERE b = 0 ALLOW FILTERING") == [(total + added,)]
        assert rows(cql, "SELECT count(*) FROM t") == [(len(stored) + added,)]
    cql.execute("DELETE FROM t WHERE p = 9")
    assert rows(cql, "SELECT count(*) FROM t") == [(len(stored),)]


def test_a_paging_state_works_on_another_connection(server, cql, stored):
    select = SimpleStatement("SELECT * FROM t", fetch_size=10)
    with connect(server, cql.keyspace, protocol_version=4) as other:
        rest = other.execute(select, paging_state=cql.execute(select).paging_state)
        assert [tuple(row) for row in rest] == stored[10:]


def test_filtering_needs_permission_or_an_index(cql, stored):
    threes, large = [row for row in stored if row[3] == 3], [row for row in stored if row[3] > 4 and row[2] == 2]
    with pytest.raises(InvalidRequest, match="ALLOW FILTERING"):
        cql.execute("SELECT * FROM t WHERE v = 3")
    assert rows(cql, "SELECT * FROM t WHERE v = 3 ALLOW FILTERING") == threes
    cql.execute("CREATE INDEX ON t (v)")
    assert rows(cql, "SELECT * FROM t WHERE v = 3", page_size=2) == threes
    cql.execute("CREATE INDEX ON t (v) USING 'sai'")
    cql.execute("CREATE INDEX ON t (b) USING 'sai'")
    assert rows(cql, "SELECT * FROM t WHERE v > 4 AND b = 2", page_size=2) == large


def test_an_index_can_overlook_case_and_accents(cql):
    cql.execute("CREATE TABLE t (k int PRIMARY KEY, city text)")
    cql.execute("CREATE INDEX ON t (city) USING 'sai' WITH OPTIONS = {'case_sensitive': 'false', 'ascii': 'true'}")
    cql.execute("INSERT INTO t (k, city) VALUES (1, 'Zürich')")
    cql.execute("INSERT INTO t (k, city) VALUES (2, 'Zug')")
    assert rows(cql, "SELECT city FROM t WHERE city = 'ZURICH'") == [("Zürich",)]


def test_a_view_follows_its_table(cql, stored):
    cql.execute("""CREATE MATERIALIZED VIEW by_v AS SELECT * FROM t
        WHERE v IS NOT NULL AND p IS NOT NULL AND a IS NOT NULL AND b = 0 PRIMARY KEY (v, p, a, b)""")
    cql.execute("UPDATE t SET v = 2 WHERE p = 3 AND a = 0 AND b IN (0, 1)")
    cql.execute("DELETE v FROM t WHERE p = 1 AND a = 1 AND b = 0")
    assert rows(cql, "SELECT p, a FROM by_v WHERE v = 2", page_size=1) == [(0, 2), (2, 0), (3, 0)]


def test_a_view_keeps_the_order_of_long_keys(cql):
    cql.execute("CREATE TABLE t (k int PRIMARY KEY, v text)")
    cql.execute("CREATE MATERIALIZED VIEW by_v AS SELECT * FROM t WHERE v IS NOT NULL AND k > 0 PRIMARY KEY (v, k)")
    for k in range(1, 9):
        cql.execute("INSERT INTO t (k, v) VALUES (%s, %s)", [k, "x" * 2000])
    found = rows(cql, "SELECT k FROM by_v WHERE v = %s AND k < 7 ORDER BY k DESC", ["x" * 2000], page_size=2)
    assert found == [(k,) for k in range(6, 0, -1)]


def test_nearest_vectors_come_first(cql):
    cql.execute("CREATE TABLE t (k int PRIMARY KEY, e vector<float, 2>)")
    cql.execute("CREATE INDEX ON t (e) USING 'sai' WITH OPTIONS = {'similarity_function': 'euclidean'}")
    for k in range(20):
        cql.execute(cql.prepare("INSERT INTO t (k, e) VALUES (?, ?)"), [k, [k, 0] if k != 8 else None])
    found = rows(cql, "SELECT k, similarity_euclidean(e, [7, 0]) FROM t ORDER BY e ANN OF [7.2, 0] LIMIT 2")
    assert found == [(7, 1.0), (6, 0.5)]


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("n * 2 + 1", 15),
        ("n / 2", 3),
        ("CAST(n AS double) / 2", 3.5),
        ("CAST(at - 1mo AS text)", "2024-02-29T10:30:00.000Z"),
        ("toJson(floor(at, 1h))", '"2024-03-31 10:00:00.000Z"'),
        ("toUnixTimestamp(maxTimeuuid(at))", 1711881000000),
        ("m['b'..]", {"b": 2}),
        ("collection_sum(map_values(m))", 3),
        ("mask_inner(CAST(n * 1111 AS text), 1, 1)", "7**7"),
        ("blobAsInt(intAsBlob(n))", 7),
        ("(n, m['a'])", (7, 1)),
    ],
)
def test_functions_and_operators(cql, selector, expected):
    cql.execute("CREATE TABLE t (n int PRIMARY KEY, at timestamp, m map<text, int>)")
    cql.execute("""INSERT INTO t JSON '{"n": 7, "at": "2024-03-31 12:30+0200", "m": {"b": 2, "a": 1}}'""")
    assert rows(cql, f"SELECT {selector} FROM t") == [(expected,)]
