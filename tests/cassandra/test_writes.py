"""Cells, tombstones, collections, counters, batches and lightweight transactions."""

import time

import pytest
from cassandra import InvalidRequest
from cassandra.concurrent import execute_concurrent_with_args
from cassandra.query import UNSET_VALUE, BatchStatement

from .clients import rows


@pytest.fixture
def run(cql):
    cql.execute("""CREATE TABLE t (p int, c int, s int static, v int, l list<int>, m map<text, int>, e set<int>,
        PRIMARY KEY (p, c))""")
    return lambda script: [rows(cql, statement) for statement in script.strip().splitlines()][-1]


def test_the_later_write_time_wins_whatever_came_first(run):
    assert run("""
        INSERT INTO t (p, c, v, m) VALUES (1, 1, 20, {'a': 2}) USING TIMESTAMP 20
        INSERT INTO t (p, c, v, m) VALUES (1, 1, 10, {'b': 1}) USING TIMESTAMP 10
        UPDATE t USING TIMESTAMP 30 SET m['c'] = 3 WHERE p = 1 AND c = 1
        SELECT v, writetime(v), m, writetime(m) FROM t
    """) == [(20, 20, {"a": 2, "c": 3}, [20, 30])]


def test_a_range_delete_also_hides_older_writes_that_come_later(run):
    assert run("""
        INSERT INTO t (p, c, s) VALUES (1, 1, 7) USING TIMESTAMP 1
        INSERT INTO t (p, c) VALUES (1, 2) USING TIMESTAMP 30
        DELETE FROM t USING TIMESTAMP 20 WHERE p = 1 AND c < 5
        INSERT INTO t (p, c) VALUES (1, 3) USING TIMESTAMP 20
        INSERT INTO t (p, c) VALUES (1, 5) USING TIMESTAMP 2
        SELECT c, s FROM t
    """) == [(2, 7), (5, 7)]


def test_only_an_insert_keeps_a_row_without_cells(run):
    assert run("""
        INSERT INTO t (p, c, v) VALUES (1, 1, 1)
        UPDATE t SET v = 1 WHERE p = 1 AND c = 2
        UPDATE t SET v = null WHERE p = 1 AND c IN (1, 2)
        UPDATE t SET s = 5 WHERE p = 2
        SELECT p, c, s FROM t
    """) == [(1, 1, None), (2, None, 5)]


def test_each_cell_expires_by_itself(run):
    run("""
        INSERT INTO t (p, c, v, e) VALUES (1, 1, 1, {1}) USING TTL 1
        INSERT INTO t (p, c, v) VALUES (1, 2, 1) USING TTL 1
        UPDATE t USING TTL 1000 SET e = e + {2} WHERE p = 1 AND c = 1
    """)
    time.sleep(1.1)
    [(c, v, elements, [ttl])] = run("SELECT c, v, e, ttl(e) FROM t")
    assert (c, v, list(elements)) == (1, None, [2]) and 900 < ttl < 1000


def test_lists_are_edited_by_position_and_by_value(run):
    assert run("""
        UPDATE t SET l = [2, 3, 2] WHERE p = 1 AND c = 1
        UPDATE t SET l = [0, 1] + l, l = l + [4] WHERE p = 1 AND c = 1
        UPDATE t SET l = l - [2], l[0] = 9 WHERE p = 1 AND c = 1
        DELETE l[1] FROM t WHERE p = 1 AND c = 1
        SELECT l FROM t
    """) == [([9, 3, 4],)]


def test_unset_leaves_a_cell_alone_and_null_deletes_it(cql, run):
    insert = cql.prepare("INSERT INTO t (p, c, v, l) VALUES (1, 1, ?, ?)")
    cql.execute(insert, [1, [1]])
    cql.execute(insert, [UNSET_VALUE, None])
    assert run("SELECT v, l FROM t") == [(1, None)]


def test_a_batch_is_all_or_nothing(cql, run):
    batch = BatchStatement()
    batch.add(cql.prepare("INSERT INTO t (p, c) VALUES (?, ?)"), [1, 1])
    batch.add("UPDATE t SET l[3] = 1 WHERE p = 2 AND c = 1")
    with pytest.raises(InvalidRequest, match="list which is null"):
        cql.execute(batch)
    assert run("SELECT * FROM t") == []


def test_a_large_batch_across_partitions_gets_a_warning(cql, run):
    inserts = "".join(f"INSERT INTO t (p, c, l) VALUES ({p}, 0, {[0] * 50});" for p in range(30))
    assert "exceeding specified" in cql.execute(f"BEGIN BATCH {inserts} APPLY BATCH").response_future.warnings[0]


def test_a_refused_condition_shows_what_it_saw(run):
    assert run("INSERT INTO t (p, c, v) VALUES (1, 1, 5) IF NOT EXISTS") == [(True,)]
    assert run("INSERT INTO t (p, c) VALUES (1, 1) IF NOT EXISTS") == [(False, 1, 1, None, None, None, None, 5)]
    assert run("UPDATE t SET v = 6 WHERE p = 1 AND c = 1 IF v > 5") == [(False, 5)]
    assert run("DELETE FROM t WHERE p = 1 AND c = 2 IF EXISTS") == [(False,)]


def test_a_refused_static_condition_shows_the_first_row_that_was_read(run):
    run("UPDATE t SET s = 2, v = 1 WHERE p = 1 AND c = 1")
    guard, write = "UPDATE t SET s = 3 WHERE p = 1 IF s = 1", "UPDATE t SET v = 9 WHERE p = 1 AND c = 5"
    assert run(f"BEGIN BATCH {guard} APPLY BATCH") == [(False, 1, None, 2)]
    assert run(f"BEGIN BATCH {guard}; {write} APPLY BATCH") == [(False, 1, 1, 2)]


def test_of_concurrent_conditional_writes_one_wins(cql, run):
    claim = cql.prepare("UPDATE t SET v = ? WHERE p = 1 AND c = 1 IF v = null")
    results = execute_concurrent_with_args(cql, claim, [[number] for number in range(64)], concurrency=64)
    winners = [(number,) for number, (_, result) in enumerate(results) if result.was_applied]
    assert winners == run("SELECT v FROM t")


def test_a_value_that_does_not_fit_writes_nothing(cql, run):
    for values in ["(1, 1, 2147483648)", "(1, 1, 'one')", "(1, null, 1)", "(1, 1, blobAsInt(0x00))"]:
        with pytest.raises(InvalidRequest):
            cql.execute(f"INSERT INTO t (p, c, v) VALUES {values}")
    assert run("SELECT * FROM t") == []
