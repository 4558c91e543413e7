"""Signing in, the ways to reach the server, and the shape of the conversation."""

import base64
import json
import ssl
import uuid

import pytest
from gremlin_python.driver.protocol import GremlinServerError

from harness import EMULATOR_KEY, WRONG_KEY

from .util import Scripts, Socket, cosmos


@pytest.mark.parametrize(("user", "has_key"), [("localhost", False), ("/dbs/a/colls/b", False), ("/dbs/a", True)])
def test_wrong_credentials_get_401(server, user, has_key):
    password = server.key if has_key else WRONG_KEY
    with Scripts(server, user, password=password) as scripts, pytest.raises(GremlinServerError) as refusal:
        scripts("g.addV()")
    assert refusal.value.status_code == 401


def test_the_user_picks_the_graph_and_the_first_write_creates_it(server, user):
    with Scripts(server, user) as first, Scripts(server, user + "-other") as second:
        assert first("g.V().count()") == [0]
        first("g.addV('here')")
        assert (first("g.V().label()"), second("g.V().label()")) == (["here"], [])
        assert second("g.V().label()", {"aliases": {"g": user}}) == ["here"]
        assert second("x.V().label()", {"aliases": {"x": user.rsplit("/", 1)[1]}}) == ["here"]


def test_localhost_has_a_default_graph(server):
    with Scripts(server, "localhost") as default, Scripts(server, "/dbs/gremlin/colls/g") as named:
        [vertex] = default("g.addV()")
        assert named("g.V(wanted)", wanted=vertex.id) == [vertex]


def test_through_a_port_forwarder(server, forward, modern_user):
    forwarder = forward(server.port("gremlin"))
    with Scripts(server, modern_user, url=f"ws://127.0.0.1:{forwarder.port}/gremlin") as scripts:
        assert scripts("g.V().count()") == [6]
    assert forwarder.bytes_to_server > 0


def test_over_tls(server, modern_user):
    trust = ssl.create_default_context(cafile=server.certificate)
    with Scripts(server, modern_user, url=f"wss://localhost:{server.port('gremlin')}/", ssl_options=trust) as scripts:
        assert scripts("g.V().count()") == [6]


def test_with_the_settings_of_microsofts_emulator(start_server):
    server = start_server("--ephemeral", "--emulator")
    url = f"ws://localhost:{server.port('gremlin')}/"
    with cosmos(server, "/dbs/db1/colls/coll1", url=url, password=EMULATOR_KEY) as scripts:
        scripts("g.V().drop()")
        scripts(
            "g.addV('product').property('id', prop_id).property('name', prop_name)", prop_id="68", prop_name="Kiama"
        )
        assert scripts("g.V('68').values('name')") == ["Kiama"]


def test_the_published_key_needs_the_emulator_flag(server):
    with Scripts(server, "localhost", password=EMULATOR_KEY) as scripts, pytest.raises(GremlinServerError, match="401"):
        scripts("1")


def test_start_up_writes_settings_for_the_console(start_server):
    server = start_server()
    settings = server.data / "remote.yaml"
    assert f":remote connect tinkerpop.server {settings}" in server.output
    assert f"port: {server.port('gremlin')}\n" in settings.read_text()
    assert f'password: "{server.key}"' in settings.read_text()
    assert settings.stat().st_mode & 0o077 == 0


def test_requests_wait_for_the_sign_in_and_keep_their_ids(server):
    with Socket(server) as socket:
        expected = {socket.send(gremlin=f"'{word}'"): [word] for word in ("one", "two", "three")}
        assert socket.receive()["status"]["code"] == 407
        socket.send("authentication", sasl=base64.b64encode(f"\0localhost\0{server.key}".encode()).decode())
        responses = [socket.receive() for _ in expected]
    assert {response["requestId"]: response["result"]["data"] for response in responses} == expected


def test_a_slow_request_does_not_hold_up_the_next_on_its_socket(server, modern_user):
    with Socket(server).sign_in(modern_user) as socket:
        slow = socket.send(gremlin="g.V(1).repeat(identity())", evaluationTimeout=6000)
        quick = socket.send(gremlin="g.V().count()")
        assert [socket.receive()["requestId"] for _ in range(2)] == [quick, slow]


@pytest.mark.parametrize(
    ("count", "args", "expected"),
    [
        (64, {}, [(200, 64)]),
        (130, {}, [(206, 64), (206, 64), (200, 2)]),
        (4, {"batchSize": 3}, [(206, 3), (200, 1)]),
    ],
)
def test_results_come_in_batches(server, count, args, expected):
    with Socket(server).sign_in("localhost") as socket:
        responses = socket.responses(f"1..{count}", **args)
    assert [(response["status"]["code"], len(response["result"]["data"])) for response in responses] == expected


def test_a_large_result_streams_whole_and_in_order(scripts):
    numbers = scripts("g.inject(0..<3000).unfold().asString().concat(padding)", padding="." * 500)
    assert [number.rstrip(".") for number in numbers] == [str(number) for number in range(3000)]


def test_results_leave_before_the_traversal_ends(server, user):
    with Socket(server).sign_in(user) as socket:
        socket.send(gremlin="g.inject('x' + (1..200)).repeat(identity()).emit()", evaluationTimeout=20000)
        assert socket.receive()["status"]["code"] == 206


def test_no_results_is_204(server):
    with Socket(server).sign_in("localhost") as socket:
        [response] = socket.responses("g.inject(1).is(2)")
    assert (response["status"]["code"], response["result"]["data"]) == (204, None)


def test_a_text_message_is_answered_in_text(server):
    with Socket(server).sign_in("localhost") as socket:
        request = {"requestId": str(uuid.uuid4()), "op": "eval", "processor": "", "args": {"gremlin": "1L"}}
        socket.run(socket.socket.send_str(json.dumps(request)))
        answer = socket.message().data
    assert isinstance(answer, str)
    assert json.loads(answer)["result"]["data"] == {"@type": "g:List", "@value": [{"@type": "g:Int64", "@value": 1}]}
