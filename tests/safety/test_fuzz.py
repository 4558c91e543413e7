"""Damaged requests, over real connections that have signed in. The server must answer or hang up, and go on serving.

It needs no instrumented build, and so has no coverage to steer by. The debug build also catches integer overflow.
"""

import base64
import contextlib
import hashlib
import hmac
import json
import os
import re
import socket
import struct
import time
import urllib.parse
import uuid
from pathlib import Path

import bson
import psycopg
import pytest
import requests
from cassandra.protocol import BatchMessage, ProtocolHandler, QueryMessage, RegisterMessage
from cassandra.query import BatchType
from gremlin_python.driver.request import RequestMessage
from gremlin_python.driver.serializer import GraphBinarySerializersV1, GraphSONSerializersV3d0
from gremlin_python.process.graph_traversal import __
from gremlin_python.process.traversal import P, T, TextP

from gremlin.util import MODERN, Socket
from harness import Server
from mongo.generated.answers import rounds
from sql.rest import QUERY, Rest, key
from sql.test_batches import BATCH, hybrid_row_stream, operation_row
from sql.test_connections import OPENING
from table.clients import Rest as TableRest

from .mutation import Mutator, strings_in_tests
from .util import SEED, count

PATIENCE_SECONDS = 60
# Four times --memory: far above what the budgets allow, and far below a runaway allocation.
MOST_MEMORY_BYTES = 1 << 30
ITEM = {"id": "a", "pk": "p", "n": 1.5, "name": "é\n", "tags": ["x", None, True], "address": {"city": "c", "zip": [1]}}
TARGETS = {}


def target(function):
    """A target sets up, and then yields how to make an input and how to send it."""
    TARGETS[function.__name__] = contextlib.contextmanager(function)
    return function


class Stream:
    """A socket that opens again, with `greet`, after the server has hung up."""

    def __init__(self, server, api, greet):
        self.address, self.greet, self.socket = (server.host, server.port(api)), greet, None

    def ask(self, request, header_bytes, rest_bytes):
        if not self.socket:
            self.socket = socket.create_connection(self.address, PATIENCE_SECONDS)
            self.input = self.socket.makefile("rb")
            self.greet(self)
        with contextlib.suppress(ConnectionError):
            self.socket.sendall(request)
            if len(header := self.input.read(header_bytes)) == header_bytes:
                return header + self.input.read(rest_bytes(header))
        self.close()

    def close(self):
        if self.socket:
            self.input.close(), self.socket.close()
        self.socket = None


def nosql(server):
    rest = Rest(server.ready["sql"], server.key)
    rest.expect("POST", "dbs", {"id": "d"})
    rest.expect("POST", "dbs/d/colls", {"id": "c", "partitionKey": {"paths": ["/pk"]}})
    rest.load("dbs/d/colls/c", [ITEM | {"id": str(n), "n": n} for n in range(5)] + [ITEM])
    return rest


@target
def nosql_query(server, chance):
    rest, seeds = nosql(server), strings_in_tests("sql", "(?i)select ")
    seeds += [f"SELECT VALUE {call} FROM c" for call in strings_in_tests("sql", r"[A-Z]\w+\(.*\)$")]
    yield lambda: chance.text(seeds), lambda text: chance.choice([rest.ask, rest.ask, rest.plan])("dbs/d/colls/c", text)


@target
def nosql_json(server, chance):
    rest, seeds = nosql(server), [json.dumps(ITEM, ensure_ascii=escapes).encode() for escapes in [True, False]]
    headers = key("p") | {"x-ms-documentdb-is-upsert": "true"}
    yield lambda: chance.bytes(seeds), lambda body: rest.send("POST", "dbs/d/colls/c/docs", body, headers)


@target
def nosql_resources(server, chance):
    rest = nosql(server)
    policy = {
        "includedPaths": [{"path": "/*"}, {"path": '/"a b"/[]/c/?'}],
        "excludedPaths": [{"path": "/tags/*"}],
        "compositeIndexes": [[{"path": "/n", "order": "descending"}, {"path": "/name"}]],
    }
    container = {
        "id": "other",
        "partitionKey": {"paths": ["/pk", "/a/b"], "kind": "MultiHash", "version": 2},
        "indexingPolicy": policy,
        "defaultTtl": 10,
        "uniqueKeyPolicy": {"uniqueKeys": [{"paths": ["/n"]}]},
        "computedProperties": [{"name": "lower", "query": "SELECT VALUE LOWER(c.name) FROM c"}],
    }
    steps = [{"op": "incr", "path": "/n", "value": 1}, {"op": "add", "path": "/tags/0", "value": {}}]
    patch = {"operations": [*steps, {"op": "move", "from": "/name", "path": "/a~1b"}], "condition": "FROM c WHERE c.n"}
    batch = [{"operationType": "Patch", "id": "a", "resourceBody": patch}, {"operationType": "Read", "id": "a"}]

    def send(body):
        if isinstance(body, list):
            return rest.send("POST", "dbs/d/colls/c/docs", body, BATCH | key("p"))
        rest.send("POST", "dbs/d/colls", body)
        rest.send("DELETE", "dbs/d/colls/other")

    yield lambda: chance.tree([container, batch]), send


@target
def nosql_headers(server, chance):
    rest, query = nosql(server), {"query": "SELECT DISTINCT c.n FROM c ORDER BY c.n"}
    paged = QUERY | {"x-ms-max-item-count": "1"}
    first = rest.send("POST", "dbs/d/colls/c/docs", query, paged).headers
    seeds = [
        paged | {"x-ms-continuation": first["x-ms-continuation"], "x-ms-session-token": first["x-ms-session-token"]},
        paged | key("p") | {"x-ms-start-epk": "00", "x-ms-end-epk": "FF", "x-ms-documentdb-partitionkeyrangeid": "0"},
        {"a-im": "Incremental feed", "if-none-match": '"1"', "x-ms-max-item-count": "2"},
    ]

    def make():
        headers = chance.choice(seeds)
        name = chance.choice(list(headers))
        return headers | {name: re.sub(rb"[\0-\x1f\x7f]", b"", chance.bytes([headers[name].encode()])).strip()}

    def send(headers):
        with contextlib.suppress(requests.ConnectionError):
            rest.send("GET" if "a-im" in headers else "POST", "dbs/d/colls/c/docs", query, headers)

    yield make, send


@target
def nosql_hybrid_row(server, chance):
    rest, rows = (
        nosql(server),
        [operation_row(20, body={"id": "b", "pk": "p"}, sparse=b"\x03\x0c"), operation_row(2, "a")],
    )

    def make():
        whole = hybrid_row_stream(*rows)
        return chance.bytes([whole]) if chance.random() < 0.2 else hybrid_row_stream(chance.bytes(rows))

    yield make, lambda body: rest.send("POST", "dbs/d/colls/c/docs", body, BATCH | key("p"))


@target
def nosql_direct(server, chance):
    rest, date = nosql(server), time.strftime("%a, %d %b %Y %H:%M:%S GMT", time.gmtime())
    signed = urllib.parse.unquote(rest.authorization("GET", "dbs/d/colls/c/docs/a", date))

    def tokens(texts):
        return b"".join(struct.pack("<HBH", id, 8, len(text)) + text.encode() for id, text in texts.items())

    head = struct.pack("<HH16x", 3, 3) + tokens({0x01: signed, 0x03: date, 0x15: "d", 0x16: "c", 0x17: "a"})

    def send(head):
        # A payload that is announced and never sent would rightly be waited for.
        connection = socket.create_connection((server.host, server.port("sql")), PATIENCE_SECONDS)
        with connection, contextlib.suppress(ConnectionError):
            connection.sendall(OPENING + struct.pack("<I", 4 + len(head)) + head)
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_WR)
            connection.makefile("rb").read()

    # The signed part is left alone, because each wrong signature would make the next refusal wait longer.
    others = [tokens({0x2B: '["p"]', 0x05: "0:-1#1", 0x08: '"etag"'}) + struct.pack("<HBiHBB", 4, 2, -1, 0x10, 0, 2)]
    yield lambda: head + chance.bytes(others), send


def ask_mongo(stream, sections):
    header = struct.pack("<iiiiI", 20 + len(sections), 1, 0, 2013, 0)
    return stream.ask(header + sections, 4, lambda header: struct.unpack("<i", header)[0] - 4)


def mongo(server):
    def sign_in(stream):
        def step(**command):
            return bson.decode(ask_mongo(stream, b"\0" + bson.encode(command | {"$db": "admin"}))[21:])["payload"]

        first = b"n=localhost,r=nonce"
        challenge = step(saslStart=1, mechanism="SCRAM-SHA-256", payload=b"n,," + first)
        nonce, salt, iterations = (part[2:] for part in challenge.split(b","))
        salted = hashlib.pbkdf2_hmac("sha256", server.key.encode(), base64.b64decode(salt), int(iterations))
        client_key, last = hmac.digest(salted, b"Client Key", "sha256"), b"c=biws,r=" + nonce
        signature = hmac.digest(hashlib.sha256(client_key).digest(), b",".join([first, challenge, last]), "sha256")
        proof = bytes(left ^ right for left, right in zip(client_key, signature, strict=True))
        step(saslContinue=1, conversationId=1, payload=last + b",p=" + base64.b64encode(proof))

    stream, (documents, _, commands) = Stream(server, "mongo", sign_in), next(rounds(SEED, 1))
    name = next(iter(commands[0].values()))
    index = {"key": {"a": 1, "b": -1}, "name": "i", "partialFilterExpression": {"a": {"$gt": 1}}}
    commands += [{"insert": name, "documents": documents[:2]}, {"createIndexes": name, "indexes": [index]}] * 3
    ask_mongo(stream, b"\0" + bson.encode({"insert": name, "documents": documents[:10], "$db": "d"}))
    return stream, commands


@target
def mongo_commands(server, chance):
    stream, seeds = mongo(server)

    def send(command):
        with contextlib.suppress(bson.errors.InvalidDocument):
            ask_mongo(stream, b"\0" + bson.encode(command | {"maxTimeMS": 1000, "$db": "d"}))

    with contextlib.closing(stream):
        yield lambda: chance.tree(seeds), send


@target
def mongo_bson(server, chance):
    stream, commands = mongo(server)
    seeds = [b"\0" + bson.encode(command | {"maxTimeMS": 1000, "$db": "d"}) for command in commands]
    sequence = b"documents\0" + bson.encode(ITEM)
    seeds += [
        b"\0" + bson.encode({"insert": "c", "$db": "d"}) + struct.pack("<Bi", 1, 4 + len(sequence)) + sequence
    ] * 9
    with contextlib.closing(stream):
        yield lambda: chance.bytes(seeds), lambda sections: ask_mongo(stream, sections)


def ask_cql(stream, opcode, body):
    request = struct.pack(">BBhBi", 4, 0, 1, opcode, len(body)) + body
    while (reply := stream.ask(request, 9, lambda header: struct.unpack(">i", header[5:])[0])) and reply[4] == 12:
        request = b""
    return reply


def cql_query(text):
    return struct.pack(">i", len(text.encode())) + text.encode() + b"\0\x01\0"


CQL_TYPES = "v text, n int, d decimal, b varint, l list<int>, m map<text, frozen<set<int>>>, u tuple<int, duration>"


def cql(server):
    def sign_in(stream):
        token = f"\0localhost\0{server.key}".encode()
        ask_cql(stream, 1, b"\0\x01\0\x0bCQL_VERSION\0\x053.0.0")
        assert ask_cql(stream, 15, struct.pack(">i", len(token)) + token)[4] == 16
        for statement in [
            "CREATE KEYSPACE IF NOT EXISTS d WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}",
            "USE d",
            f"CREATE TABLE IF NOT EXISTS t (k int, c int, {CQL_TYPES}, PRIMARY KEY (k, c))",
        ]:
            ask_cql(stream, 7, cql_query(statement))

    return Stream(server, "cassandra", sign_in)


@target
def cql_statements(server, chance):
    seeds = (
        strings_in_tests("cassandra", "(SELECT|INSERT|UPDATE|DELETE|BEGIN|CREATE|ALTER) ")
        + [
            "INSERT INTO t (k, c, v, d, b, l, m, u) VALUES (1, 2, 'a', 1.5e3, 7, [1], {'a': {1}}, (1, 1mo2d))",
            "UPDATE t USING TIMESTAMP 5 SET l = l + [1], l[0] = 2, m['a'] = {2} WHERE k = 1 AND c IN (1, 2)",
            "SELECT k, avg(d), d * 2 / b, cast(n AS text), ttl(v) FROM t WHERE token(k) > 0 GROUP BY k LIMIT 3",
            """INSERT INTO t JSON '{"k": 1, "c": 1, "d": 1.5, "m": {"a": [1]}, "u": [1, "1h"]}'""",
        ]
        * 20
    )
    with contextlib.closing(cql(server)) as stream:
        yield lambda: chance.text(seeds), lambda text: ask_cql(stream, 7, cql_query(text))


@target
def cql_frames(server, chance):
    insert = "INSERT INTO t (k, c, d, l, m, u) VALUES (?, ?, ?, ?, ?, ?)"
    one, sized = struct.pack(">i", 1), lambda data: struct.pack(">i", len(data)) + data
    listed = one + sized(one)
    values = [one, one, one + b"\x07", listed, one + sized(b"a") + sized(listed), sized(one) + sized(b"\2\2\2")]
    with_values = QueryMessage(insert, 1, timestamp=5)
    with_values.query_params = values
    messages = [
        with_values,
        QueryMessage("SELECT * FROM t", 1, fetch_size=1, paging_state=b"\x01\x02\x03"),
        BatchMessage(BatchType.LOGGED, [(False, insert, values)], 1),
        RegisterMessage(["SCHEMA_CHANGE"]),
    ]
    frames = [ProtocolHandler.encode_message(message, 1, 4, None, False) for message in messages]

    def make():
        frame = chance.choice(frames)
        return frame[4] if chance.random() < 0.9 else chance.randrange(17), chance.bytes([frame[9:]])

    with contextlib.closing(cql(server)) as stream:
        yield make, lambda frame: ask_cql(stream, *frame)


@contextlib.contextmanager
def gremlin(server):
    """Gives a way to send a message and wait for its last reply."""
    with contextlib.ExitStack() as cleanup:

        def connect():
            cleanup.close()
            return cleanup.enter_context(Socket(server)).sign_in("/dbs/d/colls/g")

        def send(message):
            nonlocal connection
            connection.send_bytes(message)
            while isinstance(reply := connection.run(connection.socket.receive(PATIENCE_SECONDS)).data, bytes | str):
                is_json = reply[:1] in (b"{", "{")
                if (json.loads(reply)["status"]["code"] if is_json else int.from_bytes(reply[18:22], "big")) != 206:
                    return
            connection = connect()

        connection = connect()
        connection.responses(MODERN)
        yield send, connection.prefix


@target
def gremlin_scripts(server, chance):
    # A script that sets its own time limit may rightly run for ever.
    seeds = strings_in_tests("gremlin", r"(?s)g\.(?!tx|.*Timeout)")
    with gremlin(server) as (send, prefix):

        def make():
            arguments = {"gremlin": chance.text(seeds), "evaluationTimeout": 200}
            return prefix + json.dumps({"requestId": str(uuid.UUID(int=1)), "op": "eval", "args": arguments}).encode()

        yield make, send


@target
def gremlin_formats(server, chance):
    values = [1.5, 2**40, "é", uuid.UUID(int=7), {"a": [1, None]}, {1, 2}, b"bytes", True]
    traversals = [
        __.V().has("age", P.between(1, 40).or_(P.within([1]))).has("name", TextP.containing("a")).value_map(True),
        __.inject(*values).fold(),
        __.V(1).repeat(__.out()).times(2).path().by(T.id).order().limit(2),
    ]
    arguments = [{"gremlin": it.bytecode, "aliases": {"g": "g"}, "evaluationTimeout": 200} for it in traversals]
    requests = [RequestMessage("traversal", "bytecode", dict(it)) for it in arguments]
    writers = [GraphBinarySerializersV1(), GraphSONSerializersV3d0()]
    seeds = [
        bytes(writer.serialize_message(str(uuid.UUID(int=1)), request._replace(args=dict(request.args))))
        for writer in writers
        for request in requests
    ]
    with gremlin(server) as (send, _):
        yield lambda: chance.bytes(seeds), send


ENTITY = {"PartitionKey": "p", "RowKey": "r", "n": "1", "n@odata.type": "Edm.Int64", "t": "2020-01-01T00:00:00Z"}
ENTITY |= {"t@odata.type": "Edm.DateTime", "b": "AQ==", "b@odata.type": "Edm.Binary", "d": 1.5}


def table(server):
    rest = TableRest(server)
    rest("POST", "/Tables", json={"TableName": "things"}).raise_for_status()
    rest("POST", "/things", json=ENTITY).raise_for_status()
    return rest


@target
def table_filters(server, chance):
    rest, seeds = table(server), strings_in_tests("table", r".* (eq|ne|gt|ge|lt|le) ")
    paths = ["things(PartitionKey='p',RowKey='a''b')", "Tables('things')", "things()"]

    def make():
        return (chance.text(paths), "") if chance.random() < 0.2 else ("things()", chance.text(seeds))

    def send(request):
        with contextlib.suppress(requests.ConnectionError):
            rest("GET", "/" + urllib.parse.quote(request[0]), params={"$filter": request[1]})

    yield make, send


@target
def table_bodies(server, chance):
    rest = table(server)
    operation = (
        f"PUT {rest.url}/things(PartitionKey='p',RowKey='r') HTTP/1.1\r\nIf-Match: *\r\n\r\n{json.dumps(ENTITY)}"
    )
    batch = rest.batch(operation).request
    policy = "<Id>a</Id><AccessPolicy><Start>2020-01-01T00:00:00Z</Start><Permission>r</Permission></AccessPolicy>"
    policies = f"<SignedIdentifiers><SignedIdentifier>{policy}</SignedIdentifier></SignedIdentifiers>"
    kinds = [
        ("POST", "/$batch", batch.headers["Content-Type"], batch.body),
        ("PUT", "/things(PartitionKey='p',RowKey='r')", "application/json", json.dumps(ENTITY).encode()),
        ("PUT", "/things?comp=acl", "application/xml", policies.encode()),
    ]

    def make():
        *head, body = chance.choice(kinds)
        return *head, chance.bytes([body])

    yield make, lambda request: rest(*request[:2], {"Content-Type": request[2]}, data=request[3])


def postgres(server):
    """Gives a way to send messages on a connection of their own, and to read until the server has ended it."""
    options = {"autocommit": True, "sslmode": "disable", "options": "-c statement_timeout=500"}
    with psycopg.connect(server.ready["postgres"], **options) as connection:
        connection.execute("CREATE TABLE t (k int PRIMARY KEY, v text, n numeric, at timestamptz, j jsonb)")

    def send(messages):
        connection = psycopg.connect(server.ready["postgres"], **options)
        bare = socket.socket(fileno=os.dup(connection.fileno()))
        with contextlib.closing(connection), bare, contextlib.suppress(ConnectionError):
            bare.settimeout(PATIENCE_SECONDS)
            framed = [kind + struct.pack(">i", 4 + len(body)) + body for kind, body in [*messages, (b"X", b"")]]
            bare.sendall(b"".join(framed))
            while bare.recv(1 << 16):
                pass

    return send


@target
def postgres_statements(server, chance):
    cases = (Path(__file__).parents[1] / "postgres/cases.sql").read_text().splitlines()
    seeds = [
        line for line in cases if re.match("(?i)(select|with|insert|update|delete|create|alter) (?!.*timeout)", line)
    ]
    yield lambda: [(b"Q", chance.text(seeds).encode() + b"\0") for _ in range(5)], postgres(server)


@target
def postgres_messages(server, chance):
    values = [bytes(4), b"a", struct.pack(">hhhhh", 1, 0, 0, 2, 7), bytes(8), b'\1{"a": [1]}']
    bound = struct.pack(">hhh", 1, 1, len(values)) + b"".join(struct.pack(">i", len(it)) + it for it in values)
    insert = b"INSERT INTO t VALUES ($1, $2, $3, $4, $5) ON CONFLICT (k) DO UPDATE SET n = $3 RETURNING *"
    extended = [(b"P", b"s\0" + insert + bytes(3)), (b"B", b"\0s\0" + bound + b"\0\1\0\1"), (b"D", b"P\0")]
    extended += [(b"E", bytes(5)), (b"S", b"")]
    rows = {b"": b"1\t\\\\a\t1.5\t2020-01-01 00:00+01\t\\N\n", b" CSV": b'2,"a""b",1e3,,"{}"\r\n'}
    copies = [[(b"Q", b"COPY t FROM STDIN" + form + b"\0"), (b"d", row), (b"c", b"")] for form, row in rows.items()]

    def make():
        messages = chance.choice([extended, extended, *copies])
        damaged = chance.choice([1, 1, chance.randrange(len(messages))])
        return [(kind, chance.bytes([body]) if at == damaged else body) for at, (kind, body) in enumerate(messages)]

    yield make, postgres(server)


def peak_memory_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status")
    return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) << 10 if status.exists() else 0


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_requests_harm_nothing(tmp_path, name):
    server, chance = Server(tmp_path, "--ephemeral", "--quiet", "--memory", "256MB").start(), Mutator(f"{SEED} {name}")
    log, sent = server.folder / "output.log", 0
    until = time.monotonic() + float(os.environ.get("ORRERY_TEST_FUZZ_SECONDS", 0))
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(server.finish)
        make, send = cleanup.enter_context(TARGETS[name](server, chance))
        while sent < count("FUZZ_INPUTS", 50) or time.monotonic() < until:
            request, sent = make(), sent + 1
            try:
                send(request)
                assert b"panicked" not in log.read_bytes() and server.process.poll() is None
                assert peak_memory_bytes(server) < MOST_MEMORY_BYTES
            except BaseException:
                print(f"input {sent}: {request!r:.3000}\n{server.output[-1000:]}")
                raise
    print(f"{name}: {sent} inputs")
