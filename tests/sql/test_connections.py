"""Keys, TLS, forwarded ports, the emulator's settings, restarts, and input that is malformed or too large."""

import email.utils
import socket
import struct
import time

import pytest
from azure.cosmos import CosmosClient, PartitionKey

from harness import EMULATOR_KEY, WRONG_KEY

from .rest import Rest, key


def round_trip(client, name):
    container = client.create_database(name).create_container("c", PartitionKey("/id"))
    container.create_item({"id": "a", "n": 1})
    return container.read_item("a", "a")["n"]


@pytest.mark.parametrize("wrong", [WRONG_KEY, EMULATOR_KEY])
def test_a_wrong_key_is_refused(server, refused, wrong):
    with refused(401):
        CosmosClient(server.ready["sql"], wrong)


def test_a_signature_is_for_one_request_and_time(rest):
    now = email.utils.formatdate(usegmt=True)
    assert rest.send("GET", "dbs", date=now.lower()).status_code == 200
    assert (
        rest.send("GET", "offers", None, {"authorization": rest.authorization("GET", "dbs", now)}, now).status_code
        == 401
    )
    assert rest.send("GET", "dbs", None, {"authorization": ""}).status_code == 401
    assert rest.send("GET", "dbs", date=email.utils.formatdate(time.time() - 3600, usegmt=True)).status_code == 403


def test_tls(server):
    client = CosmosClient(f"https://localhost:{server.port('sql')}/", server.key, connection_verify=server.certificate)
    assert round_trip(client, "sql-tls") == 1
    assert (
        client.get_database_account().WritableLocations[0]["databaseAccountEndpoint"].startswith("https://localhost:")
    )


def test_a_client_stays_on_its_forwarded_port(server, forward):
    forwarder = forward(server.port("sql"))
    client = CosmosClient(f"http://127.0.0.1:{forwarder.port}/", server.key)
    before = forwarder.bytes_to_server
    assert round_trip(client, "sql-forwarded") == 1
    assert forwarder.bytes_to_server > before


def test_the_emulator_s_connection_string(start_server):
    server = start_server("--ephemeral", "--emulator")
    published = f"AccountEndpoint=https://localhost:{server.port('sql')}/;AccountKey={EMULATOR_KEY};"
    assert round_trip(CosmosClient.from_connection_string(published), "emulated") == 1


@pytest.mark.parametrize(
    "query",
    [
        "SELECT VALUE c.n FROM c",
        "SELECT VALUE c.n FROM c ORDER BY c.id",
        "SELECT VALUE c.n FROM c ORDER BY c.n",
        "SELECT DISTINCT VALUE c.n FROM c",
        "SELECT VALUE MAX(c.n) FROM c GROUP BY c.id",
    ],
)
def test_a_continuation_survives_a_restart(start_server, query):
    server, link = start_server(), "dbs/d/colls/c"
    rest = Rest(server.ready["sql"], server.key)
    rest.expect("POST", "dbs", {"id": "d"})
    rest.expect("POST", "dbs/d/colls", {"id": "c", "partitionKey": {"paths": ["/id"]}})
    rest.load(link, [{"id": str(n), "n": n} for n in range(10)])
    pages = rest.pages(link, query, headers={"x-ms-max-item-count": "3"})
    rows = next(pages) + next(pages)
    server.crash_and_restart()
    rest.session.close()
    assert rows + [row for page in pages for row in page] == list(range(10))


def nested(depth):
    return b'{"id": "a", "pk": 1, "x": ' + b"[" * depth + b"]" * depth + b"}"


@pytest.mark.parametrize(
    "body, status",
    [
        (b"", 400),
        (b'{"id": "a", "pk": 1', 400),
        (b"[]", 400),
        (b'{"id": 1, "pk": 1}', 400),
        (b'{"id": "a/b", "pk": 1}', 400),
        (b'{"id": "\xff", "pk": 1}', 400),
        (nested(120), 201),
        (nested(100_000), 400),
        (b'{"id": "a", "pk": 1, "x": "' + b"x" * 2_000_000 + b'"}', 201),
        (b'{"id": "a", "pk": 1, "x": "' + b"x" * 2_100_000 + b'"}', 413),
        (b" " * 5_000_000, 413),
    ],
    ids=lambda value: str(value)[:30],
)
def test_item_bodies(container, rest, body, status):
    assert rest.send("POST", f"{container.container_link}/docs", body, key(1)).status_code == status
    assert len(list(container.read_all_items())) == (status == 201)


@pytest.mark.parametrize(
    "header",
    [
        {"x-ms-continuation": "not a token"},
        {"x-ms-continuation": "AQE"},
        {"x-ms-max-item-count": "many"},
        {"x-ms-documentdb-partitionkey": "1"},
        {"x-ms-documentdb-partitionkey": "[1, 2]"},
        {"x-ms-start-epk": "XYZ"},
        {"x-ms-session-token": "0:nonsense"},
        {"x-ms-consistency-level": "Strong"},
    ],
    ids=str,
)
def test_bad_headers(container, rest, header):
    assert rest.ask(container.container_link, "SELECT * FROM c", headers=header).status_code == 400


def test_a_session_from_the_future_is_not_available(container, rest):
    reply = rest.ask(container.container_link, "SELECT * FROM c", headers={"x-ms-session-token": "0:-1#999999999"})
    assert (reply.status_code, reply.headers["x-ms-substatus"]) == (404, "1002")


SHAPES = [
    ("(", "1", ")"),
    ("[", "c.n", "]"),
    ("{a: ", "c.n", "}"),
    ("ABS(", "c.n", ")"),
    ("NOT ", "c.n", ""),
    ("", "c.n", " + c.n"),
    ("", "c", ".a"),
    ("c.n ? 1 : ", "2", ""),
    ("(SELECT VALUE ", "c.n", ")"),
    ("EXISTS(SELECT 1 FROM (SELECT VALUE 1) x WHERE ", "c.n = 1", ")"),
]


@pytest.mark.parametrize("opening, middle, closing", SHAPES)
def test_nesting_is_answered_up_to_its_limit_and_refused_beyond(container, rest, opening, middle, closing):
    container.create_item({"id": "a", "n": 1})

    def is_answered(depth):
        query = f"SELECT VALUE {opening * depth}{middle}{closing * depth} FROM c ORDER BY c.n"
        replies = [send(container.container_link, query) for send in (rest.ask, rest.plan)]
        assert all(reply.ok or "nesting depth" in reply.text for reply in replies)
        return replies[0].ok

    answered = [is_answered(depth) for depth in (10, 20, 24, 60, 120, 125, 130, 5_000)]
    assert answered[0] and not answered[-1]


def test_a_long_chain_of_alternatives_is_not_nesting(container, rest):
    container.create_item({"id": "1999", "pk": 1999})
    chain = " OR ".join(f"(c.id = '{n}' AND c.pk = {n})" for n in range(2_000))
    assert rest.query(container.container_link, f"SELECT VALUE c.id FROM c WHERE {chain}") == ["1999"]


def test_a_short_query_cannot_become_a_huge_program(container, rest):
    reply = rest.ask(container.container_link, f"SELECT VALUE [{'[@x, @x], ' * 20_000} 1]", {"@x": "x" * 500_000})
    assert reply.status_code == 400 and "too complex" in reply.text


def test_a_query_that_outgrows_its_memory_is_stopped(start_server):
    server, link = start_server("--ephemeral", "--memory", "64MiB"), "dbs/d/colls/c"
    rest = Rest(server.ready["sql"], server.key)
    rest.expect("POST", "dbs", {"id": "d"})
    rest.expect("POST", "dbs/d/colls", {"id": "c"})
    rest.load(link, [{"id": "a", "text": "x" * 100_000, "list": list(range(100))}])
    for selection in ("VALUE MAKELIST(c.text)", "DISTINCT a, b, c.text", f"VALUE [{', '.join(['c'] * 1000)}]"):
        reply = rest.ask(link, f"SELECT {selection} FROM c JOIN a IN c.list JOIN b IN c.list OFFSET 5000 LIMIT 1")
        assert reply.status_code == 400 and ("memory" in reply.text or "bytes" in reply.text)
    assert rest.query(link, "SELECT VALUE COUNT(1) FROM c JOIN a IN c.list JOIN b IN c.list") == [10_000]


OPENING = struct.pack("<IHH16x", 24, 0, 0)


@pytest.mark.parametrize(
    "sent",
    [
        b"\x01\x02 garbage\r\n\r\n",
        struct.pack("<IHH16x", 2**31, 0, 0),
        OPENING + struct.pack("<IHH16xHB", 27, 3, 3, 1, 0x7F),
        OPENING + struct.pack("<IHH16xHBBI", 28, 3, 1, 2, 0, 1, 2**31),
    ],
)
def test_malformed_frames_end_only_their_connection(server, rest, sent):
    with socket.create_connection((server.host, server.port("sql")), timeout=10) as connection:
        connection.sendall(sent)
        while connection.recv(4096):
            pass
    assert rest.send("GET", "dbs").ok


def test_direct_mode_needs_a_key(server):
    names = struct.pack("<HBH1sHBH1s", 0x15, 8, 1, b"d", 0x16, 8, 1, b"c")
    with socket.create_connection((server.host, server.port("sql")), timeout=10) as connection:
        connection.sendall(OPENING + struct.pack("<IHH16x", 24 + len(names), 3, 4) + names)
        replies = connection.makefile("rb")
        statuses = []
        for _ in range(2):
            length, status = struct.unpack("<II", replies.read(8))
            replies.read(length - 8)
            statuses.append(status)
    assert statuses == [200, 401]
