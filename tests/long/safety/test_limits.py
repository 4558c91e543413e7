"""The limits that take long to reach, each just below and far above."""

import contextlib
import json
import struct
import time
import urllib.parse
import uuid
from concurrent.futures import ThreadPoolExecutor

import bson
import pytest

from gremlin.util import Socket
from safety.clients import manage
from safety.targets.common import fill_container
from safety.util import memory_bytes
from safety.wires import (
    Cql,
    Http,
    Mongo,
    NoSql,
    Postgres,
    Stream,
    Table,
    converse,
    cql_frame,
    cql_query,
    postgres_message,
    sized,
    this_minute,
)
from sql.rest import QUERY, key
from sql.test_connections import OPENING

MIB = 1 << 20
DOCS = "/dbs/d/colls/c/docs"
GIGABYTE = 10**9


@pytest.fixture
def server(start_server):
    return start_server("--ephemeral", "--memory", "1GB")


def test_requests_just_below_the_size_limit(server):
    fill_container(server)
    with NoSql(server) as wire:
        assert wire.send("POST", DOCS, {"id": "large", "pk": "p", "pad": "x" * 2_090_000}, key("p"))[0] == 201
        assert wire.send("POST", DOCS, {"id": "larger", "pk": "p", "pad": "x" * 20 * MIB}, key("p"))[0] == 413
    with Table(server) as wire:
        padded = json.dumps({"TableName": "padded"}).ljust(4 * MIB)
        assert wire.send("POST", "/Tables", padded, {"content-type": "application/json"})[0] == 201
        assert wire.send("POST", "/Tables", padded * 10, {"content-type": "application/json"})[0] == 413
    with Socket(server) as connection:
        [reply] = connection.sign_in("localhost").responses("1", bindings={"pad": "x" * (10 * MIB - 1000)})
        assert reply["status"]["code"] == 200
    with Cql(server) as wire:
        assert wire.send(cql_query("SELECT key FROM system.local".ljust(16 * MIB - 100)))[4] == Cql.RESULT
    with Mongo(server) as wire:
        sequence = b"documents\0" + bson.encode({"pad": "x" * 999_000}) * 48
        command = b"\0" + bson.encode({"insert": "large", "$db": "d"})
        assert (
            bson.decode(wire.send_sections(command + struct.pack("<Bi", 1, 4 + len(sequence)) + sequence)[21:])["n"]
            == 48
        )
    with Postgres(server) as wire:
        bind = b"\0\0" + struct.pack(">hh", 0, 1) + sized(b"x" * (64 * MIB - 100)) + bytes(2)
        replies = wire.send((b"P", b"\0SELECT $1::text IS NULL\0\0\0"), (b"B", bind), (b"E", bytes(5)))
        assert b"".join(letter for letter, _ in replies) == b"12DCZ"


def test_announcing_a_gigabyte_is_refused_before_any_of_it_is_sent(server):
    fill_container(server)
    announced = {"content-length": GIGABYTE} | key("p")
    for wire, path in [(NoSql(server), DOCS), (Table(server), "/Tables")]:
        with wire:
            assert wire.send("POST", path, b"", announced)[0] == 413
    with Cql(server) as wire:
        assert b"too big" in wire.send(struct.pack(">BBhBi", 4, 0, 1, 7, GIGABYTE))
    with Mongo(server) as wire:
        assert wire.send(struct.pack("<iiii", GIGABYTE, 1, 0, 2013)) is None
    with Postgres(server) as wire:
        assert b"08P01" in converse(wire.connect(), struct.pack(">ci", b"Q", GIGABYTE))
    assert memory_bytes(server) < 200 * MIB


def test_gremlin_requests_beyond_those_in_flight_wait_their_turn(server):
    with Socket(server) as connection:
        connection.sign_in("localhost")
        sent = {connection.send(gremlin="g.inject(1).repeat(identity()).times(2000)") for _ in range(1000)}
        replies = [connection.receive() for _ in sent]
    assert {reply["requestId"] for reply in replies if reply["status"]["code"] == 200} == sent


def test_direct_mode_requests_beyond_those_in_flight_wait_unread(server):
    """A delay holds back only the answer, so the items show how many requests have been read."""

    def create(id):
        signed = urllib.parse.unquote(rest.authorization("POST", DOCS, date := this_minute()))
        texts = {0x01: signed, 0x03: date, 0x15: "d", 0x16: "c", 0x2B: '["p"]'}
        tokens = b"".join(struct.pack("<HBH", name, 8, len(text)) + text.encode() for name, text in texts.items())
        body = json.dumps({"id": id, "pk": "p", "isNew": True}).encode()
        return struct.pack("<IHH16xHBB", 28 + len(tokens), 3, 1, 2, 0, 1) + tokens + struct.pack("<I", len(body)) + body

    def status():
        length, code = struct.unpack("<II", wire.read(8))
        wire.read(length - 8)
        if code == 201:
            wire.read(int.from_bytes(wire.read(4), "little"))
        return code

    def created():
        return rest.expect("POST", DOCS, {"query": "SELECT VALUE COUNT(1) FROM c WHERE c.isNew"}, QUERY)["Documents"][0]

    rest = fill_container(server)
    with Stream(server, "sql") as wire:
        assert wire.exchange(OPENING + create("first"), lambda: [status(), status()]) == [200, 201]
        manage(server, "POST", "faults", {"kind": "delay", "delayMs": 6000, "operation": "write"}).raise_for_status()
        wire.exchange(b"".join(create(f"new {number}") for number in range(100)), lambda: time.sleep(3))
        assert created() == 1 + 64
        assert [status() for _ in range(100)] == [201] * 100
    assert created() == 1 + 100


def test_a_client_that_only_stops_sending_gets_all_its_short_requests_done(server):
    insert = postgres_message(b"Q", b"INSERT INTO t SELECT generate_series(1, 1000)\0")
    with Postgres(server) as wire:
        wire.send((b"Q", b"CREATE TABLE t (n int)\0"))
        manage(server, "POST", "faults", {"kind": "delay", "delayMs": 200, "operation": "write"}).raise_for_status()
        assert converse(wire.connect(), insert * 20).count(b"INSERT 0 1000") == 20


def pipelined(wire, commands):
    """The replies to very many MongoDB commands."""
    replies = []
    for start in range(0, len(commands), 200):
        bodies = [bytes(5) + bson.encode(command | {"$db": "d"}) for command in commands[start : start + 200]]
        messages = b"".join(struct.pack("<iiii", 16 + len(body), 1, 0, 2013) + body for body in bodies)
        replies += [bson.decode(wire.send(b"" if at else messages)[21:]) for at in range(len(bodies))]
    return replies


def test_open_cursors(server):
    with Mongo(server) as wire:
        wire.run({"insert": "c", "documents": [{}, {}]})
        replies = pipelined(wire, [{"find": "c", "batchSize": 1}] * 101_000)
        assert [reply["ok"] for reply in replies] == [1] * 100_000 + [0] * 1000
        assert "100000 open cursors" in replies[-1]["errmsg"]
        wire.run({"killCursors": "c", "cursors": [replies[0]["cursor"]["id"]]})
        assert wire.run({"find": "c", "batchSize": 1})["ok"]
    assert memory_bytes(server) < GIGABYTE


def in_new_transaction(command):
    session = {"id": bson.Binary.from_uuid(uuid.uuid4())}
    return command | {"lsid": session, "txnNumber": bson.Int64(1), "autocommit": False, "startTransaction": True}


def test_sessions_with_a_transaction(server):
    with Mongo(server) as wire:
        replies = pipelined(wire, [in_new_transaction({"find": "c", "filter": {"_id": 1}}) for _ in range(101_000)])
    assert [reply["ok"] for reply in replies] == [1] * 100_000 + [0] * 1000
    assert "100000 sessions" in replies[-1]["errmsg"] and memory_bytes(server) < GIGABYTE


def test_prepared_statements_of_cassandra(server):
    def prepare(number):
        reply = wire.send(cql_frame(9, sized(f"SELECT key AS k{number} FROM system.local".ljust(10_000).encode())))
        return reply[13 : 15 + int.from_bytes(reply[13:15], "big")]

    def outcomes(ids):
        replies = [wire.send(cql_frame(10, id + b"\0\1\0")) for id in ids]
        return {"rows" if reply[4] == Cql.RESULT else reply[9:13].hex() for reply in replies}

    with Cql(server) as wire:
        assert outcomes([prepare(number) for number in range(250)]) == {"rows"}
        assert outcomes([prepare(number) for number in range(4000)]) == {"rows", "00002500"}


def test_prepared_statements_of_postgresql(server):
    with Postgres(server) as wire:
        text = f"SELECT 1 -- {'x' * (MIB - 4096)}"
        firsts = [wire.send((b"P", f"s{number}\0{text}\0\0\0".encode()))[0] for number in range(160)]
    assert [letter for letter, _ in firsts] == [b"1"] * 128 + [b"E"] * 32
    assert b"too many prepared statements" in firsts[-1][1]


def test_memory_of_one_request_and_of_all(server):
    def write(wire, name, megabytes):
        start = in_new_transaction({"insert": name, "documents": [{"pad": "x" * 999_000}] * 10})
        more = {field: value for field, value in start.items() if field != "startTransaction"}
        for command in [start] + [more] * (megabytes // 10 - 1):
            reply = wire.run(command)
            if failure := reply.get("errmsg") or reply.get("writeErrors"):
                return str(failure)

    with Mongo(server) as wire:
        assert "memory" in write(wire, "a", 500)
        assert [write(wire, name, 100) for name in "bc"] == [None, None]
        assert "other requests hold the memory" in write(wire, "d", 100)
        assert wire.run({"insert": "e", "documents": [{}]})["n"] == 1


def test_memory_of_a_script(server):
    rest = fill_container(server)
    body = "function (size) { getContext().getResponse().setBody(new Uint8Array(size).length); }"
    rest.expect("POST", "dbs/d/colls/c/sprocs", {"id": "s", "body": body})
    assert rest.expect("POST", "dbs/d/colls/c/sprocs/s", [60 * MIB], key("p")) == 60 * MIB
    assert "memory" in rest.send("POST", "dbs/d/colls/c/sprocs/s", [GIGABYTE], key("p")).text


def test_idle_http_connections_are_small(server):
    with contextlib.ExitStack() as cleanup:
        before = memory_bytes(server, "VmRSS")
        for _ in range(800):
            assert cleanup.enter_context(Http(server)).send("GET", "/_explorer/api/version")[0] == 200
            time.sleep(0.005)
        assert memory_bytes(server, "VmRSS") - before < 800 * 10_000


def test_limits_of_time(server):
    """Each waits for half a minute or more, so they run side by side."""

    def silent_stranger():
        with Stream(server, "cassandra").connect() as connection:
            assert connection.recv(1) == b""

    def stalled_body():
        with NoSql(server) as wire:
            assert wire.send("POST", DOCS, b"{", {"content-length": 100} | key("p"))[0] == 400

    def nosql_page():
        query = "SELECT VALUE SUM(w * x + y * z) FROM c " + " ".join(f"JOIN {name} IN c.l" for name in "wxyz")
        with NoSql(server) as wire:
            assert wire.send("POST", DOCS, {"query": query}, QUERY)[0] == 408

    def gremlin_script():
        with Socket(server) as connection:
            assert (
                connection.sign_in("localhost").responses("g.inject(1).repeat(identity())")[0]["status"]["code"] == 598
            )

    def mongo_transaction():
        start = in_new_transaction({"find": "c"})
        more = {field: value for field, value in start.items() if field != "startTransaction"}
        with Mongo(server) as wire:
            assert wire.run(start)["ok"]
            while (reply := wire.run(more))["ok"]:
                time.sleep(0.5)
            assert reply["codeName"] == "NoSuchTransaction"

    def seconds_for(wait):
        start = time.monotonic()
        wait()
        return time.monotonic() - start

    fill_container(server).load("dbs/d/colls/c", [{"id": "list", "pk": "p", "l": list(range(1000))}])
    limits = {silent_stranger: 30, stalled_body: 30, nosql_page: 30, gremlin_script: 30, mongo_transaction: 60}
    with ThreadPoolExecutor(len(limits)) as pool:
        for (wait, limit), seconds in zip(limits.items(), pool.map(seconds_for, limits), strict=True):
            assert limit - 1 < seconds < limit * 1.5, wait.__name__
