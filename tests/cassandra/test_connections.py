"""Sign-in, protocol versions, TLS, forwarded ports, and input that no driver would send."""

import ssl
import struct
import time

import pytest
from cassandra import AuthenticationFailed, InvalidRequest
from cassandra.cluster import NoHostAvailable
from cassandra.protocol import SyntaxException

from harness import EMULATOR_KEY, WRONG_KEY

from .clients import (
    OPTIONS,
    PATIENCE_SECONDS,
    QUERY,
    REPLICATION,
    RESULT,
    STARTUP,
    SUPPORTED,
    Wire,
    connect,
    cqlsh,
    envelope,
    query,
    rows,
)

PROTOCOL_ERROR, INVALID = 0x000A, 0x2200
VERSION = "SELECT release_version FROM system.local"


@pytest.mark.parametrize("credentials", [{"password": WRONG_KEY}, {"password": EMULATOR_KEY}, {"user": "cassandra"}])
def test_wrong_credentials_are_an_authentication_error(server, credentials):
    with pytest.raises(NoHostAvailable) as refusal, connect(server, **credentials):
        pass
    assert all(isinstance(error, AuthenticationFailed) for error in refusal.value.errors.values())


def test_nothing_runs_before_sign_in(server):
    with Wire(server) as wire:
        assert wire.error(query(VERSION))[0] == PROTOCOL_ERROR
        assert wire.start().error(query(VERSION))[0] == PROTOCOL_ERROR


@pytest.mark.parametrize(("version", "compression"), [(3, False), (4, "lz4"), (5, False), (5, "lz4")])
def test_large_values_cross_every_framing(server, cql, version, compression):
    cql.execute("CREATE TABLE t (k int PRIMARY KEY, v text)")
    text = "".join(str(number) for number in range(60_000))
    with connect(server, cql.keyspace, protocol_version=version, compression=compression) as other:
        other.execute(other.prepare("INSERT INTO t (k, v) VALUES (?, ?)"), [1, text])
        assert rows(other, "SELECT v FROM t") == [(text,)]


def test_the_driver_settles_on_version_5(shared_session):
    assert shared_session.cluster.protocol_version == 5


def test_tls_with_the_generated_certificate(server):
    context = ssl.create_default_context(cafile=server.certificate)
    with connect(server, ssl_context=context, ssl_options={"server_hostname": "localhost"}) as cql:
        assert rows(cql, VERSION) == [("5.0.0",)]


def test_through_a_forwarded_port(server, cql, forward):
    cql.execute("CREATE TABLE t (k int PRIMARY KEY, v text)")
    forwarder = forward(server.port("cassandra"))
    with connect(server, cql.keyspace, port=forwarder.port) as far:
        far.execute(far.prepare("INSERT INTO t (k, v) VALUES (?, ?)"), [1, "x" * 50_000])
    assert forwarder.bytes_to_server > 0 and rows(cql, "SELECT k FROM t") == [(1,)]


def test_the_emulators_published_settings(start_server):
    server = start_server("--ephemeral", "--emulator")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with connect(server, password=EMULATOR_KEY, ssl_context=context) as cql:
        cql.execute("CREATE KEYSPACE cosmicworks WITH replication = {'class': 'SimpleStrategy'}")
    assert "cosmicworks" in cqlsh(server, "DESCRIBE KEYSPACES;", password=EMULATOR_KEY)


def test_many_requests_are_in_flight_on_one_connection(server, cql):
    cql.execute("CREATE TABLE t (k int PRIMARY KEY, n counter)")
    with Wire(server) as wire:
        update = f"UPDATE {cql.keyspace}.t SET n += 1 WHERE k = 0"
        wire.sign_in().socket.sendall(b"".join(query(update, stream) for stream in range(1500)))
        assert sorted(wire.reply()[:2] for _ in range(1500)) == [(stream, RESULT) for stream in range(1500)]
    assert rows(cql, "SELECT n FROM t") == [(1500,)]


def test_schema_changes_reach_other_clients(server, shared_session):
    def arrival(known, name):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while name not in known and time.monotonic() < deadline:
            time.sleep(0.02)
        return known[name]

    with connect(server, schema_event_refresh_window=0) as watcher:
        # The driver handles events on several threads, and forgets a table that overtakes its keyspace.
        shared_session.execute(f"CREATE KEYSPACE announced WITH {REPLICATION}")
        keyspace = arrival(watcher.cluster.metadata.keyspaces, "announced")
        shared_session.execute("CREATE TABLE announced.t (k int PRIMARY KEY)")
        assert list(arrival(keyspace.tables, "t").columns) == ["k"]


@pytest.mark.parametrize(
    ("request_bytes", "code"),
    [
        (envelope(OPTIONS, version=0x42), PROTOCOL_ERROR),
        (envelope(OPTIONS, version=0x84), PROTOCOL_ERROR),
        (struct.pack(">BBhBi", 4, 0, 7, STARTUP, -1), INVALID),
        (struct.pack(">BBhBi", 4, 0, 7, STARTUP, 1 << 20), INVALID),
        (b"GET / HTTP/1.1\r\n\r\n", PROTOCOL_ERROR),
    ],
)
def test_a_bad_frame_ends_only_its_connection(server, cql, request_bytes, code):
    with Wire(server) as wire:
        assert wire.error(request_bytes)[0] == code
        assert wire.reply() is None
    assert rows(cql, VERSION)


def test_a_false_size_after_compression_ends_the_connection(server):
    with Wire(server) as wire:
        bomb = envelope(QUERY, struct.pack(">i", 2**31 - 1) + b"\0" * 16, flags=1)
        assert wire.sign_in(COMPRESSION="lz4").error(bomb)[0] == PROTOCOL_ERROR
        assert wire.reply() is None


@pytest.mark.parametrize(
    "body", [b"", b"\x7f\xff\xff\xffSELECT", b"\0\0\0\x01\xff\0\x01\0", b"\0\0\0\0\0\x01\x01\xff\xff"]
)
def test_a_body_that_lies_is_refused(server, body):
    with Wire(server) as wire:
        assert wire.sign_in().error(envelope(QUERY, body))[0] == PROTOCOL_ERROR
        assert wire.ask(envelope(OPTIONS))[1] == SUPPORTED


def test_an_oversized_request_is_refused(server):
    with Wire(server) as wire:
        code, message = wire.sign_in().error(struct.pack(">BBhBi", 4, 0, 7, QUERY, 17 << 20))
        assert code == INVALID and "too big" in message


def test_deep_nesting_is_refused(cql):
    with pytest.raises(SyntaxException, match="nests deeper"):
        cql.execute(f"SELECT {'(' * 100_000}key{')' * 100_000} FROM system.local")
    assert rows(cql, f"SELECT {'abs(' * 60}rpc_port - rpc_port{')' * 60} FROM system.local") == [(0,)]


def test_a_short_statement_cannot_ask_for_endless_work(cql):
    cql.execute("CREATE TABLE t (k int PRIMARY KEY, v blob)")
    cql.execute(cql.prepare("INSERT INTO t (k, v) VALUES (1, ?)"), [bytes(1 << 20)])
    with pytest.raises(InvalidRequest, match="too many calls"):
        cql.execute(f"SELECT {'blobAsBlob(' * 60}unknown(?){')' * 60} FROM t")
    with pytest.raises(InvalidRequest, match="at most"):
        cql.execute(f"SELECT [{'v, ' * 10_000}v] FROM t")


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE FUNCTION f(a int) CALLED ON NULL INPUT RETURNS int LANGUAGE java AS 'return a;'",
        "CREATE TRIGGER t ON t USING 'Audit'",
        "CREATE ROLE r",
        "GRANT SELECT ON ALL KEYSPACES TO r",
    ],
)
def test_functions_triggers_and_roles_are_refused(cql, statement):
    with pytest.raises(InvalidRequest, match="not supported"):
        cql.execute(statement)
