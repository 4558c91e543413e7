"""What becomes of a request whose client has gone."""

import contextlib
import struct
import uuid

import bson

from gremlin.util import Socket
from sql.rest import QUERY, Rest

from .clients import manage
from .util import eventually
from .wires import Cql, Mongo, NoSql, Postgres, cql_query, mongo_message, postgres_message

# NoSQL would end its query by itself after this long, and Cassandra later.
TIME_LIMIT_MS = 30_000


def send_only(wire, request):
    wire.exchange(request, lambda: None)


def mongo_command(command, flags=0):
    return mongo_message(struct.pack("<IB", flags, 0) + bson.encode(command | {"$db": "d"}))


def endless_nosql(server, cleanup):
    rest = Rest(server.ready["sql"], server.key)
    rest.expect("POST", "dbs", {"id": "documents"})
    rest.expect("POST", "dbs/documents/colls", {"id": "c", "partitionKey": {"paths": ["/id"]}})
    rest.load("dbs/documents/colls/c", [{"id": "a", "l": list(range(1000))}])
    query = "SELECT VALUE SUM(w * x + y * z) FROM c " + " ".join(f"JOIN {name} IN c.l" for name in "wxyz")
    wire = cleanup.enter_context(NoSql(server))
    send_only(wire, wire.request("POST", "/dbs/documents/colls/c/docs", {"query": query}, QUERY))


def endless_mongo(server, cleanup):
    wire = cleanup.enter_context(Mongo(server))
    wire.run({"insert": "c", "documents": [{}]})
    pipeline = [{"$set": {"l": {"$range": [0, 1000]}}}, {"$unwind": "$l"}] * 4 + [{"$count": "n"}]
    send_only(wire, mongo_command({"aggregate": "c", "pipeline": pipeline, "cursor": {}}))


def endless_cassandra(server, cleanup):
    """CQL has no endless query, but this one takes minutes."""
    rows = "".join(f"INSERT INTO t (k, c) VALUES (0, {c}); " for c in range(2000))
    table = "CREATE TABLE t (k int, c varint, PRIMARY KEY (k, c))"
    wire = cleanup.enter_context(Cql(server, table, f"BEGIN BATCH {rows} APPLY BATCH"))
    products = ", ".join([f"max((c + {'7' * 4000}) * {'9' * 4000} % {'8' * 4000})"] * 100)
    send_only(wire, cql_query(f"SELECT {products} FROM t"))


def endless_gremlin(server, cleanup):
    connection = cleanup.enter_context(Socket(server)).sign_in("/dbs/d/colls/g")
    connection.responses("g.addV()")
    connection.send(gremlin="g.V().repeat(identity())", evaluationTimeout=0)


def endless_postgres(server, cleanup):
    wire = cleanup.enter_context(Postgres(server))
    wire.send((b"Q", b"CREATE TABLE t (n int); INSERT INTO t VALUES (1)\0"))
    query = b"SELECT sum(n + m) FROM t, generate_series(1, 9000000000000) m\0"
    send_only(wire, postgres_message(b"Q", query) + postgres_message(b"X"))


def test_endless_queries_end_with_their_clients(start_server):
    """Each request is slow here, and so is listed once it has ended."""
    server = start_server("--ephemeral", "--slow-request", "1ns")
    apis = {"sql", "mongo", "cassandra", "gremlin", "postgres"}
    # A query whose client leaves before it reaches its container is never listed. A fault counts those that have.
    for api in apis:
        manage(
            server, "POST", "faults", {"kind": "delay", "delayMs": 1, "operation": "read", "api": api}
        ).raise_for_status()

    def all_have_begun():
        assert {fault["api"] for fault in manage(server, "GET", "faults").json()["faults"] if fault["matched"]} == apis

    with contextlib.ExitStack() as cleanup:
        for start in [endless_nosql, endless_mongo, endless_cassandra, endless_gremlin, endless_postgres]:
            start(server, cleanup)
        eventually(all_have_begun)

    def ended():
        slow = manage(server, "GET", "slow-requests").json()["requests"]
        reads = {request["api"]: request["ms"] for request in reversed(slow) if request["operation"] == "read"}
        assert set(reads) == apis
        return reads

    print(ended_ms := eventually(ended))
    assert ended_ms["sql"] < TIME_LIMIT_MS


def test_work_that_does_not_need_the_connection_goes_on(start_server):
    server, session = start_server("--ephemeral"), {"lsid": {"id": bson.Binary.from_uuid(uuid.uuid4())}}
    documents, more_to_come = [{"_id": n} for n in range(1000)], 2
    with Mongo(server) as wire:
        wire.run({"insert": "c", "documents": documents})
        cursor = wire.run({"find": "c", "batchSize": 1} | session)["cursor"]["id"]
        # The first write is held back until the server has seen the client go.
        delay = {"kind": "delay", "delayMs": 1200, "count": 1, "operation": "write"}
        manage(server, "POST", "faults", delay).raise_for_status()
        for name in ["first", "second"]:
            unacknowledged = {"insert": name, "documents": documents, "writeConcern": {"w": 0}}
            send_only(wire, mongo_command(unacknowledged, more_to_come))

    def all_are_written():
        assert wire.run({"count": "second"})["n"] == 1000

    with Mongo(server) as wire:
        eventually(all_are_written)
        assert wire.run({"getMore": cursor, "collection": "c"} | session)["cursor"]["nextBatch"] == documents[1:]
