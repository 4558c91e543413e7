"""Bad requests get a clear error, write nothing, and leave the server as it was."""

import contextlib
import json
import socket
import struct

import aiohttp
import pytest
from gremlin_python.driver.protocol import GremlinServerError

from harness import Server

from .util import MODERN, Scripts, Socket

BINARY = b"\x20application/vnd.graphbinary-v1.0"
BINARY_HEAD = BINARY + b"\x81" + bytes(16) + b"\0\0\0\4eval\0\0\0\0"
JSON = b"\x21application/vnd.gremlin-v2.0+json"
JSON_HEAD = JSON + b'{"requestId": "00000000-0000-0000-0000-000000000000", "op": "eval", "args": '


@pytest.fixture(scope="module")
def small_server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("server"), "--ephemeral", "--memory", "64MiB").start()
    with Scripts(server, "localhost") as scripts:
        scripts(MODERN)
    yield server
    server.finish()


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (b"", 498),
        (b"\x05text/" + b"{}", 498),
        (JSON + b"{not json", 498),
        (JSON_HEAD + b"{}}", 499),
        (JSON_HEAD + b'{"gremlin": "1", "bindings": 5}}', 499),
        (JSON_HEAD + b'{"gremlin": {"@type": "g:Nothing", "@value": 1}}}', 498),
        (JSON_HEAD + b'{"gremlin": ' + b"[" * 5000 + b"]" * 5000 + b"}}", 498),
        (BINARY_HEAD + b"\x7f\xff\xff\xff", 498),
        (BINARY_HEAD + b"\0\0\0\1" + b"\x09\0\0\0\0\1" * 5000, 499),
    ],
    ids=range(9),
)
def test_a_malformed_request_gets_an_error_and_the_connection_goes_on(server, message, code):
    with Socket(server).sign_in("localhost") as connection:
        connection.send_bytes(message)
        answer = connection.message().data
        found = (
            struct.unpack(">i", answer[18:22])[0]
            if message.startswith(BINARY)
            else json.loads(answer)["status"]["code"]
        )
        assert found == code
        assert connection.responses("'fine'")[0]["result"]["data"] == ["fine"]


def test_an_oversized_message_closes_the_connection_with_the_reason(server):
    with Socket(server) as connection:
        with contextlib.suppress(ConnectionError):
            connection.send_bytes(bytes(11 << 20))
        closing = connection.message()
    assert (closing.type, closing.data) == (aiohttp.WSMsgType.CLOSE, 1009)


def test_plain_http_is_told_what_the_port_speaks(server):
    with socket.create_connection((server.host, server.port("gremlin"))) as plain:
        plain.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert b"speaks WebSocket" in plain.recv(1000)


@pytest.mark.parametrize(
    "script",
    [
        "g.V()" + ".map(__" * 3000 + ")" * 3000,
        "[" * 3000 + "]" * 3000,
        "- " * 3000 + "1",
        "x = 1; for (i in 1..3000) x = [x]",
        "p = gt(1); for (i in 1..3000) p = p.negate()",
        "g.inject(1).repeat(fold()).times(3000)",
        "g.inject(1).repeat(project('a')).times(3000)",
        "g.inject(1).repeat(constant(1)).times(3000).tree()",
    ],
    ids=range(8),
)
def test_nesting_is_limited(scripts, script):
    with pytest.raises(GremlinServerError, match="nest at most 100"):
        scripts(script)


@pytest.mark.parametrize("step", ["map", "union", "repeat", "local", "where", "coalesce", "group().by"])
def test_nesting_within_the_limit_works(scripts, step):
    closing = ").times(1)" if step == "repeat" else ")"
    assert scripts("g.inject(1)" + f".{step}(__" * 90 + ".identity()" + closing * 90 + ".count()") == [1]


@pytest.mark.parametrize(
    "script",
    [
        "g.addV('temporary').repeat(identity())",
        "g.inject(1).repeat(union(identity(), identity())).count()",
        "g.addV().next(); while (true) 1",
    ],
)
def test_an_endless_request_is_stopped_and_rolled_back(scripts, script):
    with pytest.raises(GremlinServerError, match="598"):
        scripts(script, {"evaluationTimeout": 200})
    assert scripts("g.V().count()") == [0]


def test_a_traversal_can_set_its_own_time_limit(scripts):
    with pytest.raises(GremlinServerError, match="598"):
        scripts("g.with('evaluationTimeout', 100).inject(1).repeat(identity())", {"evaluationTimeout": 0})


@pytest.mark.parametrize(
    "script",
    [
        "g.V().property('seen', true).repeat(both()).until(hasId('nobody')).path()",
        "g.inject(1).repeat(constant(1)).path()",
        "g.inject(1).repeat(project('a', 'b')).times(60)",
        "g.inject('x').repeat(concat(identity())).times(60)",
        "g.V().repeat(both()).times(40).fold()",
        "g.V().repeat(both()).times(40).aggregate('x').cap('x').unfold()",
        "g.inject(1..20000).product(1..20000)",
        "g.V(1).repeat(addV().property('text', 'x' + (1..100)))",
        "1..9000000000",
    ],
)
def test_an_exploding_request_is_stopped_by_the_memory_limit(small_server, script):
    with Scripts(small_server, "localhost") as scripts:
        with pytest.raises(GremlinServerError, match="more memory"):
            scripts(script)
        assert scripts("g.V().not(has('seen')).count()") == [6]
