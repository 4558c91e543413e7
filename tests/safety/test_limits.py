"""Limits that no API's own tests reach, each just below and far above. The slow ones are in `tests/long/safety`."""

import contextlib
import json
import time

import psycopg
import pytest

from gremlin.util import Socket
from harness import WRONG_KEY

from .clients import manage
from .util import eventually
from .wires import Http, Postgres, Stream, Table, converse, http_request, quote

VERSION = "/_explorer/api/version"


@pytest.mark.parametrize(
    "path, headers, status",
    [
        (VERSION, {"pad": "x" * 255_000}, 200),
        (VERSION, {"pad": "x" * 2_000_000}, 431),
        (VERSION, {f"h{n}": "x" for n in range(97)}, 200),
        (VERSION, {f"h{n}": "x" for n in range(5000)}, 431),
        (f"{VERSION}?{'x' * 65_000}", {}, 200),
        (f"{VERSION}?{'x' * 200_000}", {}, 414),
    ],
    ids=range(6),
)
def test_the_head_of_an_http_request(server, path, headers, status):
    with Http(server) as wire, wire.connect() as connection:
        # The server need not read all that it refuses.
        with contextlib.suppress(ConnectionError):
            connection.sendall(wire.request("GET", path, b"", headers))
        assert int(connection.makefile("rb").read(12)[9:]) == status


def test_an_http_connection_may_rest_anywhere(server):
    """At rest it gives up its buffers, and must not lose what is in them."""
    body = json.dumps({"grammar": "json", "text": "1"})
    with Http(server) as wire:
        request = wire.request("POST", "/_explorer/api/drawing/code", body)
        first = wire.exchange(request, wire.read_reply)
        for piece in [b"", request + request[:20], request[20:-5]]:
            wire.socket.sendall(piece)
            time.sleep(0.15)
        replies = [first, wire.exchange(request[-5:], wire.read_reply), wire.read_reply()]
    assert [(status, body) for status, _, body in replies] == [(200, first[2])] * 3


def test_a_full_server_refuses_new_connections_and_keeps_those_that_signed_in(start_server):
    server = start_server("--ephemeral", "--max-connections", "4")
    with contextlib.ExitStack() as cleanup:
        users = [cleanup.enter_context(Http(server)) for _ in range(4)]
        assert [user.send("GET", VERSION)[0] for user in users] == [200] * 4
        assert converse(Stream(server, "sql").connect(), http_request("GET", "/ready")) == b""
        sockets = [user.socket for user in users]
        assert [user.send("GET", VERSION)[0] for user in users] == [200] * 4
        assert sockets == [user.socket for user in users]
    assert eventually(lambda: manage(server, "GET", "version")).ok


def test_guessing_keys_gets_slow_and_backups_are_few(start_server):
    server = start_server("--ephemeral")
    with Http(server) as wire:
        start = time.monotonic()
        refusals = [wire.send("GET", VERSION, b"", {"authorization": f"Bearer {WRONG_KEY}"})[0] for _ in range(13)]
        assert refusals == [401] * 13 and time.monotonic() - start >= 0.05 + 0.1 + 0.2
        begun = [wire.send("POST", "/_explorer/api/backups", {"history": False})[0] for _ in range(20)]
    assert begun == [200] * 4 + [503] * 16


def test_nesting_of_table_filters(server):
    def ask(depth):
        return wire.send("GET", "/Tables?$filter=" + quote(f"{'(' * depth}TableName eq 'none'{')' * depth}"))[0]

    with Table(server) as wire:
        assert (ask(250), ask(10_000)) == (200, 400)


def test_nesting_of_postgresql_expressions(server):
    with psycopg.connect(server.ready["postgres"], autocommit=True) as connection:
        assert connection.execute(f"SELECT {'(' * 60}1{')' * 60}").fetchone() == (1,)
        with pytest.raises(psycopg.errors.StatementTooComplex):
            connection.execute(f"SELECT {'(' * 20_000}1{')' * 20_000}")


def test_portals_of_a_postgresql_transaction(server):
    binds = [(b"B", f"p{n}\0\0".encode() + bytes(6)) for n in range(1500)]
    with Postgres(server) as wire:
        replies = wire.send((b"P", b"\0SELECT 1\0\0\0"), *binds)
    assert b"".join(letter for letter, _ in replies) == b"1" + b"2" * 1000 + b"EZ"
    assert b"1000 portals" in replies[-2][1]


def test_sessions_of_a_gremlin_connection(server):
    with Socket(server) as connection:
        connection.sign_in("/dbs/gremlin-tests/colls/sessions")
        statuses = [connection.responses("1", processor="session", session=str(n))[0]["status"] for n in range(300)]
    assert [status["code"] == 200 for status in statuses] == [True] * 256 + [False] * 44
    assert "at most 256 sessions" in statuses[-1]["message"]
