"""What a client can send before it has signed in: framing, compression, handshakes and credentials."""

import base64
import contextlib
import io
import json
import struct
import zlib

import bson
import lz4.block
from cassandra.connection import segment_codec_lz4
from gremlin_python.driver.request import RequestMessage
from gremlin_python.driver.serializer import GraphBinarySerializersV1

from ..wires import NoSql, Stream, Table, converse, cql_frame, cql_query, http_request, mongo_message, sized
from ..wires import postgres_message as message
from .common import target


def sender(server, api):
    """Sends messages on a connection of their own. The first `awaited` of them each wait for some answer."""
    stream = Stream(server, api)

    def send(messages, awaited=0):
        with stream.connect_as_stranger() as connection, contextlib.suppress(ConnectionError):
            for request in messages[:awaited]:
                connection.sendall(request)
                connection.recv(1 << 16)
            converse(connection, b"".join(messages[awaited:]))

    return send


@target
def http_credentials(server, chance):
    signature = "sv=2019-02-02&tn=t&sp=raud&st=2020-01-01&se=2099-01-01&sip=127.0.0.0-127.9.9.9&spk=a&sig=AA%3D%3D"
    account_signature = "sv=2019-02-02&ss=t&srt=sco&sp=rwl&se=2099-01-01T00:00Z&spr=https,http&sig=AA%3D%3D"
    preflight = {"origin": "http://localhost", "access-control-request-method": "GET"}
    seeds = {
        "sql": [NoSql(server).request("GET", "/dbs/d/colls/c"), http_request("GET", "/_explorer/index.html")],
        "table": [
            Table(server).request("GET", "/localhost/Tables?comp=acl"),
            *(http_request("GET", f"/t()?{query}") for query in [signature, account_signature]),
            http_request("OPTIONS", "/t", headers=preflight),
        ],
    }
    senders = {api: sender(server, api) for api in seeds}

    def make():
        api = chance.choice(list(seeds))
        return api, chance.bytes(seeds[api])

    yield make, lambda request: senders[request[0]]([request[1]])


@target
def mongo_handshakes(server, chance):
    def command(**fields):
        return bytes(5) + bson.encode(fields | {"$db": "admin"})

    hello = {"isMaster": 1, "compression": ["zlib"], "client": {"driver": {"name": "a"}}, "saslSupportedMechs": "a.b"}
    legacy = bytes(4) + b"admin.$cmd\0" + struct.pack("<ii", 0, -1) + bson.encode(hello)
    packed = [(0, command(**hello)), (2, zlib.compress(command(**hello))), (1, b"\4\x0cabcd"), (3, b"\x28\xb5\x2f\xfd")]
    seeds = [(legacy, 2004), (command(**hello), 2013)]
    seeds += [(struct.pack("<iiB", 2013, len(command(**hello)), kind) + body, 2012) for kind, body in packed]

    def make():
        if chance.random() < 0.6:
            body, opcode = chance.choice(seeds)
            return [mongo_message(chance.bytes([body]), opcode)]
        first, last = chance.one_of([b"n,,n=localhost,r=nonce", b"c=biws,r=nonce,p=AAAA"])
        start = command(saslStart=1, mechanism=chance.choice(["SCRAM-SHA-1", "SCRAM-SHA-256", "PLAIN"]), payload=first)
        return [mongo_message(start), mongo_message(command(saslContinue=1, conversationId=1, payload=last))]

    yield make, sender(server, "mongo")


@target
def cql_handshakes(server, chance):
    options, token = b"\0\2\0\x0bCQL_VERSION\0\x053.0.0\0\x0bCOMPRESSION\0\3lz4", sized(b"\0localhost\0" + b"a" * 300)
    compressed = struct.pack(">i", len(token)) + lz4.block.compress(token, store_size=False)

    def segment(payload):
        segment_codec_lz4.encode(buffer := io.BytesIO(), payload)
        return buffer.getvalue()

    def make():
        if chance.random() < 0.4:
            return chance.one_of([cql_frame(1, options), cql_frame(15, compressed, flags=1), cql_query("USE d")])
        envelope = cql_frame(15, token, version=5)
        damaged = segment(chance.bytes([envelope])) if chance.random() < 0.7 else chance.bytes([segment(envelope)])
        return [cql_frame(1, options, version=5), damaged]

    yield make, sender(server, "cassandra")


@target
def gremlin_handshakes(server, chance):
    def frame(first_byte, payload):
        return struct.pack(">BBH4x", first_byte, 0xFE, min(len(payload), 0xFFFF)) + payload

    def sign_in(credentials):
        arguments = {"sasl": base64.b64encode(credentials).decode()}
        return json.dumps({"requestId": request_id, "op": "authentication", "args": arguments}).encode()

    headers = {"connection": "Upgrade", "upgrade": "websocket", "sec-websocket-version": "13", "user-agent": "a 3.7.1"}
    upgrade = http_request("GET", "/gremlin", headers=headers | {"sec-websocket-key": base64.b64encode(bytes(16))})
    request_id, credentials = "00000000-0000-0000-0000-000000000001", b"\0/dbs/d/colls/g\0key"
    script = bytes(
        GraphBinarySerializersV1().serialize_message(request_id, RequestMessage("", "eval", {"gremlin": "1"}))
    )
    frames = [frame(0x02, script[:9]), frame(0x89, b"ping"), frame(0x80, script[9:]), frame(0x81, sign_in(credentials))]

    def make():
        if chance.random() < 0.3:
            return [upgrade, *frames[:3], frame(0x81, sign_in(chance.bytes([credentials])))]
        return [upgrade, *chance.one_of(frames)]

    send = sender(server, "gremlin")
    yield make, lambda messages: send(messages, awaited=1)


@target
def postgres_handshakes(server, chance):
    settings = b"user\0localhost\0database\0citus\0options\0-c search_path=a,b --TimeZone=UTC\0DateStyle\0ISO\0\0"
    openings = [struct.pack(">i", 196608) + settings] * 4 + [struct.pack(">iii", 80877102, 1, 2)]

    def make():
        parts = [chance.choice(openings), b"n,,n=,r=nonce", b"c=biws,r=nonce,p=AAAA"]
        opening, first, last = chance.one_of(parts)
        messages = [message(b"", opening), message(b"p", b"SCRAM-SHA-256\0" + sized(first)), message(b"p", last)]
        return messages if chance.random() < 0.8 else chance.one_of(messages)

    yield make, sender(server, "postgres")
