"""Changes to tables and types, and Cosmos DB's additions."""

import struct

import pytest
from cassandra import AlreadyExists, InvalidRequest
from cassandra.protocol import ConfigurationException, SyntaxException
from cassandra.query import SimpleStatement

from .clients import rows


def test_a_dropped_column_comes_back_empty(cql):
    cql.execute("CREATE TABLE t (k int PRIMARY KEY, a int, b set<int>)")
    cql.execute("INSERT INTO t (k, a, b) VALUES (1, 2, {3})")
    cql.execute("ALTER TABLE t DROP b")
    cql.execute("ALTER TABLE t ADD b set<int>")
    assert rows(cql, "SELECT * FROM t") == [(1, 2, None)]


def test_a_renamed_key_frees_its_old_name(cql):
    cql.execute("CREATE TABLE t (k int PRIMARY KEY)")
    cql.execute("INSERT INTO t (k) VALUES (1)")
    cql.execute("ALTER TABLE t RENAME k TO id")
    cql.execute("ALTER TABLE t ADD k text")
    cql.execute("UPDATE t SET k = 'new' WHERE id = 1")
    assert rows(cql, "SELECT JSON * FROM t") == [('{"id": 1, "k": "new"}',)]


def test_a_type_grows_inside_keys_and_collections(cql):
    cql.execute("CREATE TYPE u (a int)")
    cql.execute("CREATE TABLE t (k int, c frozen<u>, s set<frozen<u>>, PRIMARY KEY (k, c))")
    cql.execute("INSERT INTO t (k, c, s) VALUES (1, {a: 1}, {{a: 2}})")
    cql.execute("ALTER TYPE u ADD b text")
    cql.execute("ALTER TYPE u RENAME a TO z")
    cql.execute("UPDATE t SET s = s + {{z: 2}, {z: 2, b: 'x'}} WHERE k = 1 AND c = {z: 1}")
    assert rows(cql, "SELECT toJson(s) FROM t") == [('[{"z": 2, "b": null}, {"z": 2, "b": "x"}]',)]


def test_prepared_statements_follow_their_table(cql):
    cql.execute("CREATE TABLE t (k int PRIMARY KEY)")
    select, insert = cql.prepare("SELECT * FROM t WHERE k = ?"), cql.prepare("INSERT INTO t (k) VALUES (?)")
    assert select.routing_key_indexes == [0]
    cql.execute(insert, [1])
    cql.execute("TRUNCATE t")
    cql.execute("ALTER TABLE t ADD v int")
    cql.execute(insert, [2])
    assert [[tuple(row) for row in cql.execute(select, [k])] for k in [1, 2]] == [[], [(2, None)]]


@pytest.mark.parametrize(
    ("statement", "error", "text"),
    [
        ("CREATE TABLE t (k int PRIMARY KEY)", AlreadyExists, "t"),
        ("SELECT *\nFORM t", SyntaxException, "line 2:0"),
        ("SELECT v FROM t", InvalidRequest, "Undefined column name v"),
        ("ALTER TABLE t WITH speed = 1", SyntaxException, "Unknown property"),
        ("ALTER TABLE t WITH cosmosdb_provisioned_throughput = 399", ConfigurationException, "400"),
    ],
)
def test_each_fault_has_its_own_error(cql, statement, error, text):
    cql.execute("CREATE TABLE t (k int PRIMARY KEY)")
    with pytest.raises(error, match=text):
        cql.execute(statement)


def test_every_reply_carries_its_request_charge(cql):
    def charge(statement):
        return struct.unpack(">d", cql.execute(statement).response_future.custom_payload["RequestCharge"])[0]

    cql.execute("CREATE TABLE t (k int PRIMARY KEY) WITH cosmosdb_autoscale_max_throughput = 4000")
    assert charge("INSERT INTO t (k) VALUES (1)") > charge("SELECT * FROM t WHERE k = 1") == 1


def test_the_change_feed_gives_latest_versions_in_order_and_resumes(cql):
    def page(where="", state=None):
        feed = f"SELECT k, v FROM t WHERE {where} COSMOS_CHANGEFEED_START_TIME() = '2020-01-01 00:00:00'"
        result = cql.execute(SimpleStatement(feed, fetch_size=2), paging_state=state)
        return [tuple(row) for row in result.current_rows], result.paging_state

    cql.execute("CREATE TABLE t (k int PRIMARY KEY, v int)")
    for k, v in [(1, 1), (2, 1), (3, 1), (4, 1), (1, 2)]:
        cql.execute(f"INSERT INTO t (k, v) VALUES ({k}, {v})")
    cql.execute("DELETE FROM t WHERE k = 3")
    state = None
    for expected in [[(2, 1), (4, 1)], [(1, 2)], []]:
        found, state = page(state=state)
        assert found == expected
    cql.execute("UPDATE t SET v = 9 WHERE k = 2")
    assert page(state=state)[0] == page("k = 2 AND")[0] == [(2, 9)]
    assert not cql.execute("SELECT * FROM t WHERE COSMOS_CHANGEFEED_START_TIME() = '2999-01-01T00:00:00Z'").current_rows
