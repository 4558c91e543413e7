"""Limits that are reached by waiting: for minutes, but at little cost."""

import json
import signal
import time

import pytest

from safety.targets.common import fill_container
from safety.wires import Cql, Mongo, NoSql, cql_query
from sql.rest import QUERY

WARM_QUERIES, WARM_SECONDS = 32, 20
CQL_SECONDS, READ_TIMEOUT = 120, b"\0\0\x12\0"
CURSOR_SECONDS = 600


@pytest.fixture
def server(start_server):
    return start_server("--ephemeral")


def sleep_until(moment):
    time.sleep(max(0, moment - time.monotonic()))


def test_warm_queries_of_nosql(server):
    """A warm query stays on its snapshot, so a later write tells it from one that went on from its token."""

    def page(number, token=""):
        query = {"query": f"SELECT VALUE [c.n, MAX(c.age), {number}] FROM c WHERE IS_STRING(c.age) GROUP BY c.n"}
        paging = {"x-ms-max-item-count": "1", "x-ms-continuation": token}
        _, headers, body = wire.send("POST", "/dbs/d/colls/c/docs", query, QUERY | paging)
        return json.loads(body)["Documents"][0][:2], headers["x-ms-continuation"]

    def write(age, count):
        rest.load("dbs/d/colls/c", [{"id": str(n), "pk": "p", "n": n, "age": age} for n in range(count)])

    rest = fill_container(server)
    write("old", 2500)
    with NoSql(server) as wire:
        tokens = [page(number, page(number)[1])[1] for number in range(WARM_QUERIES + 1)]
        kept = time.monotonic()
        write("new", 10)
        assert page(1, tokens[1])[0] == [2, "old"]
        assert page(0, tokens[0])[0] == [2, "new"]
        sleep_until(kept + WARM_SECONDS - 5)
        assert page(WARM_QUERIES, tokens[-1])[0] == [2, "old"]
        sleep_until(kept + WARM_SECONDS + 2)
        assert page(WARM_QUERIES - 1, tokens[-2])[0] == [2, "new"]


def test_time_for_a_cassandra_query(server):
    """The server is suspended for most of the time, so that a query of minutes is endless on any machine."""
    rows = "".join(f"INSERT INTO t (k, c) VALUES (0, {c}); " for c in range(2000))
    table = "CREATE TABLE t (k int, c varint, PRIMARY KEY (k, c))"
    products = ", ".join([f"max((c + {'7' * 4000}) * {'9' * 4000} % {'8' * 4000})"] * 100)
    with Cql(server, table, f"BEGIN BATCH {rows} APPLY BATCH") as wire:
        wire.exchange(cql_query(f"SELECT {products} FROM t"), lambda: None)
        sent = time.monotonic()
        time.sleep(3)
        server.process.send_signal(signal.SIGSTOP)
        try:
            sleep_until(sent + CQL_SECONDS - 3)
        finally:
            server.process.send_signal(signal.SIGCONT)
        reply = wire.send(b"")
        assert reply[4] == Cql.ERROR and READ_TIMEOUT in reply
        assert CQL_SECONDS - 1 < time.monotonic() - sent < CQL_SECONDS + 30
        assert wire.send(cql_query("SELECT count(*) FROM t"))[4] == Cql.RESULT


@pytest.mark.timeout(CURSOR_SECONDS * 2)
def test_idle_cursors_of_mongodb(server):
    def find(**options):
        return wire.run({"find": "c", "batchSize": 1} | options)["cursor"]["id"]

    def more(cursor):
        return wire.run({"getMore": cursor, "collection": "c", "batchSize": 1}).get("codeName", "open")

    with Mongo(server) as wire:
        wire.run({"insert": "c", "documents": [{}] * 9})
        used, idle, patient = find(), find(), find(noCursorTimeout=True)
        time.sleep(CURSOR_SECONDS - 15)
        assert more(used) == "open"
        time.sleep(30)
        assert [more(used), more(idle), more(patient)] == ["open", "CursorNotFound", "open"]
