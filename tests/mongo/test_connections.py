"""The ways to reach the server, and what bad input does to it."""

import socket
import struct
from urllib.parse import quote_plus

import bson
import pytest
from bson.raw_bson import RawBSONDocument
from pymongo import MongoClient
from pymongo.server_api import ServerApi

from harness import EMULATOR_KEY, WRONG_KEY, free_port

from .clients import connect, ids, refused


def exercise(client):
    with client:
        items = client.connections.items
        items.drop()
        items.insert_many({"_id": number, "text": "abc" * 100} for number in range(5))
        assert ids(items.find(batch_size=2)) == list(range(5))


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-1", "SCRAM-SHA-256"])
def test_only_the_account_and_its_key_sign_in(server, mechanism):
    def sign_in(user, key):
        return MongoClient(server.host, server.port("mongo"), username=user, password=key, authMechanism=mechanism)

    exercise(sign_in("localhost", server.key))
    for user, key in [("localhost", WRONG_KEY), ("stranger", server.key)]:
        with refused(18):
            exercise(sign_in(user, key))


def test_without_signing_in_only_the_handshake_works(server):
    with MongoClient(server.host, server.port("mongo")) as client:
        assert client.admin.command("hello")["setName"] == "globaldb"
        with refused(13):
            client.list_database_names()


def test_a_strict_client_gets_only_the_commands_of_the_stable_api(server):
    exercise(connect(server, server_api=ServerApi("1", strict=True)))
    with connect(server, server_api=ServerApi("1", strict=True)) as client, refused(323, "distinct"):
        client.connections.items.distinct("text")
    with connect(server, server_api=ServerApi("1", strict=False)) as client:
        assert client.connections.items.distinct("text") == ["abc" * 100]


def test_over_tls(server):
    exercise(connect(server, tls=True, tlsCAFile=server.certificate))


def test_through_a_port_forwarder(server, forward):
    forwarder = forward(server.port("mongo"))
    exercise(MongoClient(server.ready["mongo"].replace(f":{server.port('mongo')}/", f":{forwarder.port}/")))
    assert forwarder.bytes_to_server > 1500


def test_a_replica_set_client_follows_the_advertised_address(start_server, forward):
    port = free_port()
    forwarder = forward(port)
    server = start_server("--ephemeral", "--mongo-port", port, "--advertise", f"mongo=127.0.0.1:{forwarder.port}")
    exercise(MongoClient(server.host, forwarder.port, username="localhost", password=server.key, replicaSet="globaldb"))
    assert forwarder.bytes_to_server > 1500


def test_published_settings_work_only_under_the_emulator_flag(server, start_server):
    def published(server):
        uri = f"mongodb://localhost:{quote_plus(EMULATOR_KEY)}@localhost:{server.port('mongo')}/admin?ssl=true"
        return MongoClient(uri + "&retrywrites=false", tlsCAFile=server.certificate)

    exercise(published(start_server("--ephemeral", "--emulator")))
    with refused(18):
        exercise(published(server))


def test_an_azure_connection_string_needs_only_another_host(start_server):
    server = start_server("--ephemeral", "--account", "shop")
    options = "ssl=true&replicaSet=globaldb&retrywrites=false&maxIdleTimeMS=120000&appName=@shop@"
    uri = f"mongodb://shop:{quote_plus(server.key)}@localhost:{server.port('mongo')}/?{options}"
    exercise(MongoClient(uri, tlsCAFile=server.certificate))


def test_compression(server, forward):
    forwarder = forward(server.port("mongo"))
    uri = server.ready["mongo"].replace(f":{server.port('mongo')}/", f":{forwarder.port}/")
    with MongoClient(uri, compressors="zlib") as client:
        client.connections.compressed.replace_one({"_id": 1}, {"text": "a" * 1_000_000}, upsert=True)
        assert client.connections.compressed.find_one()["text"] == "a" * 1_000_000
    assert forwarder.bytes_to_server < 50_000


def message(body, opcode=2013, length=None):
    return struct.pack("<iiii", length or 16 + len(body), 1, 0, opcode) + body


def command(document):
    return message(bytes(5) + document)


def nested(depth):
    document = bson.encode({})
    for _ in range(depth):
        document = struct.pack("<i", len(document) + 8) + b"\x03a\0" + document + b"\0"
    return document


def exchange(server, request):
    """The reply's document, or None if the server closed the connection."""
    with socket.create_connection((server.host, server.port("mongo")), timeout=10) as connection:
        connection.sendall(request)
        with connection.makefile("rb") as replies:
            header = replies.read(21)
            return bson.decode(replies.read(struct.unpack_from("<i", header)[0] - 21)) if header else None


PING = bson.encode({"ping": 1, "$db": "admin", "a": "text"})


@pytest.mark.parametrize(
    ("request_bytes", "code"),
    [
        pytest.param(message(b"", length=2**31 - 1), None, id="over the size limit"),
        pytest.param(message(b"", length=4), None, id="shorter than its header"),
        pytest.param(message(bytes(20), opcode=7), None, id="unknown opcode"),
        pytest.param(command(PING[:-3]), None, id="document longer than the message"),
        pytest.param(message(struct.pack("<iiB", 2013, 2**30, 2), opcode=2012), None, id="decompresses too far"),
        pytest.param(command(PING.replace(b"text", b"\xff\xfe\xfd\xfc")), 22, id="not UTF-8"),
        pytest.param(command(PING.replace(b"\x02a\0", b"\x55a\0")), 22, id="unknown type"),
        pytest.param(command(bson.encode({"ping": RawBSONDocument(nested(1500))})), 15, id="too deep"),
        pytest.param(command(bson.encode({"nonsense": 1, "$db": "admin"})), 59, id="unknown command"),
    ],
)
def test_a_bad_message_harms_nobody(server, client, request_bytes, code):
    reply = exchange(server, request_bytes)
    assert (reply and reply["code"]) == code
    assert client.admin.command("ping")["ok"] == 1


def test_documents_have_limits_of_depth_and_size(items):
    items.insert_one({"_id": 1, "deep": RawBSONDocument(nested(170))})
    with refused(15):
        items.insert_one({"_id": 2, "deep": RawBSONDocument(nested(5000))})
    items.insert_one({"_id": 3, "a": "x" * 9_000_000})
    with refused(17419):
        items.update_one({"_id": 3}, [{"$set": {"b": "$a"}}])
    assert ids(items.find({"b": {"$exists": False}}, {"_id": 1})) == [1, 3]


@pytest.mark.parametrize(
    ("expression", "code"),
    [
        ({"$range": [0, 2**31 - 1]}, 146),
        ({"$reduce": {"input": {"$range": [0, 99]}, "initialValue": "a", "in": {"$concat": ["$$value"] * 2}}}, 146),
        ({"$reduce": {"input": {"$range": [0, 99_999]}, "initialValue": 0, "in": ["$$value"]}}, 15),
        ({"$regexMatch": {"input": "a" * 80, "regex": r"^(a|a|aa)*\1(?=b)"}}, 51156),
    ],
)
def test_a_runaway_expression_is_stopped(db, expression, code):
    with refused(code):
        db.aggregate([{"$documents": [{}]}, {"$project": {"result": expression}}])


def test_the_longest_pipeline_runs(items):
    items.insert_one({"_id": 1, "n": 0})
    stages = [{"$set": {"n": {"$add": ["$n", 1]}}}, {"$sort": {"n": 1}}, {"$group": {"_id": 1, "n": {"$max": "$n"}}}]
    assert list(items.aggregate(stages * 333)) == [{"_id": 1, "n": 333}]
    with refused(7749501):
        items.aggregate(stages * 400)
