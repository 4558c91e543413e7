"""Signing in, the extended protocol, cancelling, and messages that make no sense."""

import datetime
import decimal
import socket
import struct
import threading
import uuid

import psycopg
import pytest
from psycopg.types.json import Jsonb

from harness.server import WRONG_KEY

from .clients import connect, refusal, rows

FOREVER = "SELECT count(*) FROM generate_series(1, 9000000000000)"
VALUES = {
    "int2": -7,
    "int4": 2**31 - 1,
    "int8": -(2**63),
    "numeric": decimal.Decimal("-123456789012345678901.000120"),
    "real": 1.5,
    "float8": 0.1,
    "bool": True,
    "text": "Łódź 'x'",
    "bytea": b"\0\xff",
    "uuid": uuid.uuid4(),
    "date": datetime.date(1, 1, 1),
    "timestamp": datetime.datetime(9999, 12, 31, 23, 59, 59, 999999),
    "timestamptz": datetime.datetime(1960, 2, 3, 4, 5, 6, 7, datetime.timezone.utc),
    "jsonb": {"a": [1, None, "é"]},
}


def message(letter, *fields):
    body = b"".join(field.encode() + b"\0" if isinstance(field, str) else field for field in fields)
    return letter + struct.pack("!i", len(body) + 4) + body


def exchange(url, *messages):
    """Sends messages on a signed-in connection. Gives the letters of the replies, and an error as its SQLSTATE."""
    with (
        connect(url, sslmode="disable") as connection,
        socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as raw,
    ):
        raw.settimeout(60)
        raw.sendall(b"".join(messages))
        file, replies = raw.makefile("rb"), []
        while replies[-1:] != ["Z"] and (letter := file.read(1)):
            body = file.read(struct.unpack("!i", file.read(4))[0] - 4)
            replies.append(body.split(b"\0C")[1][:5].decode() if letter == b"E" else letter.decode())
        return " ".join(replies)


@pytest.mark.parametrize("user", ["citus", "localhost"])
def test_tls_and_both_users(server, user):
    options = {"user": user, "host": "localhost", "sslmode": "verify-full", "sslrootcert": server.certificate}
    with connect(server.ready["postgres"], **options) as connection:
        assert connection.pgconn.ssl_in_use
        assert rows(connection, "SELECT current_user, current_database()") == [(user, "citus")]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"password": WRONG_KEY}, "password authentication failed"),
        ({"user": "stranger"}, "password authentication failed"),
        ({"dbname": "nowhere"}, 'database "nowhere" does not exist'),
        ({"client_encoding": "latin1"}, "not supported"),
    ],
)
def test_refused_connections(server, options, complaint):
    with pytest.raises(psycopg.OperationalError, match=complaint):
        connect(server.ready["postgres"], **options)


@pytest.mark.parametrize("placeholder", ["%t", "%b"])
@pytest.mark.parametrize("binary", [False, True])
def test_every_type_in_both_formats(db, placeholder, binary):
    db.execute(f"CREATE TABLE t ({', '.join(f'c_{name} {name}' for name in VALUES)})")
    values = [Jsonb(value) if isinstance(value, dict) else value for value in VALUES.values()]
    for row in [values, [None] * len(values)]:
        db.execute(f"INSERT INTO t VALUES ({', '.join([placeholder] * len(row))})", row)
    assert db.execute("SELECT * FROM t", binary=binary).fetchall() == [tuple(VALUES.values()), (None,) * len(VALUES)]
    more = [
        datetime.timedelta(days=-3, microseconds=5),
        [1, None, 3],
        decimal.Decimal("0.00001"),
        decimal.Decimal(10**8),
    ]
    assert db.execute(f"SELECT {', '.join([placeholder] * 4)}", more, binary=binary).fetchall() == [tuple(more)]


def test_a_prepared_statement_follows_its_table(db, other):
    def read(column):
        return db.execute(f"SELECT {column} FROM t WHERE id = ANY(%s) LIMIT %s", [[1, 2], 5], prepare=True).fetchall()

    db.execute("CREATE TABLE t (id int PRIMARY KEY, name text); INSERT INTO t VALUES (1, 'old')")
    assert (read("name"), read("*")) == ([("old",)], [(1, "old")])
    other.execute("DROP TABLE t; CREATE TABLE t (name text, id int); INSERT INTO t VALUES ('new', 2)")
    assert read("name") == [("new",)]
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="cached plan"):
        read("*")


def test_a_pipeline_is_one_transaction(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    with pytest.raises(psycopg.errors.UniqueViolation):
        db.cursor().executemany("INSERT INTO t VALUES (%s)", [[1], [2], [1], [3]])
    assert rows(db, "SELECT * FROM t") == []
    db.cursor().executemany("INSERT INTO t VALUES (%s)", [[number] for number in range(300)])
    assert rows(db, "SELECT sum(id) FROM t") == [(44850,)]


@pytest.mark.parametrize(
    "statement", ["SELECT generate_series(1, 3)", "INSERT INTO t VALUES (1), (2), (3) RETURNING id"]
)
def test_a_portal_gives_its_rows_in_parts(db, url, statement):
    db.execute("CREATE TABLE t (id int)")
    start = [message(b"P", "", statement, bytes(2)), message(b"B", "p", "", bytes(6))]
    fetch = message(b"E", "p", struct.pack("!i", 2))
    assert exchange(url, *start, fetch, fetch, message(b"S")) == "1 2 D D s D C Z"


@pytest.mark.parametrize(
    ("messages", "replies"),
    [
        ([message(b"Q", b"SELECT '\xff'\0")], "22021 Z"),
        ([message(b"Q", b"no end")], "08P01 Z"),
        ([message(b"Q", " -- nothing")], "I Z"),
        ([message(b"B", "", "none", bytes(6)), message(b"E", "", bytes(4)), message(b"S")], "26000 Z"),
        ([message(b"P", "", "SELECT $1", bytes(2)), message(b"B", "", "", bytes(6)), message(b"S")], "1 08P01 Z"),
        ([message(b"P", "", "SELECT $2 + 1", bytes(2)), message(b"D", b"S", ""), message(b"S")], "1 t T Z"),
        ([message(b"P", "", "SELECT 1; SELECT 2", bytes(2)), message(b"S")], "42601 Z"),
        ([message(b"?")], "08P01"),
        ([b"Q\x7f\xff\xff\xff"], "08P01"),
        ([b"Q\0\0\0\1"], "08P01"),
    ],
)
def test_odd_messages(url, messages, replies):
    assert exchange(url, *messages) == replies


def test_cancel_and_timeout(db):
    def cancel_until_it_ends():
        while not has_ended.wait(0.05):
            db.cancel()

    has_ended = threading.Event()
    canceller = threading.Thread(target=cancel_until_it_ends)
    canceller.start()
    stopped = refusal(db, FOREVER)
    has_ended.set()
    canceller.join()
    assert (stopped.sqlstate, stopped.message_primary) == ("57014", "canceling statement due to user request")
    db.execute("SET statement_timeout = '20ms'")
    assert "timeout" in refusal(db, FOREVER).message_primary


def test_an_endless_result_streams(db):
    stream = db.cursor().stream("SELECT n FROM generate_series(1, 9000000000000) n")
    assert [next(stream) for _ in range(20_000)][-1] == (20_000,)
    stream.close()
    assert rows(db, "SELECT 1") == [(1,)]
