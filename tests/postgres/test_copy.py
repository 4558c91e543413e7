"""COPY in and out."""

import psycopg
import pytest

from .clients import connect, new_database, rows

AWKWARD = ["", None, "a,b", 'say "x"', "two\nlines\r", "tab\t\\N\\", "\\.", "é|;'", "NULL", " "]
OPTIONS = [
    "",
    "CSV HEADER",
    "(DELIMITER '|', NULL 'nil')",
    "(FORMAT csv, DELIMITER ';', QUOTE '''', ESCAPE '\\', NULL 'NULL', HEADER)",
]
INPUTS = [
    ("", b"1\ta\\101\\x41\\q\\\tb\r\n2\t\\N\r\n\\.\r\nignored"),
    ("", b"1\ta\r2\tb"),
    ("", b"1\ta\n2\tb\r\n"),
    ("", b"1\ta\n\n"),
    ("", b"1\ta\tb\n"),
    ("", b"1\t\xff\n"),
    ("", b"1\t\\000\n"),
    ("CSV", b'1,a"b,"c\n2,""\n3,\n"4", x '),
    ("CSV", b'1,"open\n'),
    ("CSV", b"1,a\n2\n"),
    ("CSV", b"1,a\nx,b\n"),
    ("CSV", b"1,a\n2,b\n1,c\n"),
    ("CSV", b"1,a\n,b\n"),
    ("(FORMAT csv, FORCE_NULL (value))", b'1,""\n'),
    ("CSV FORCE NOT NULL value", b"1,\n"),
]


def load(connection, statement, data, piece=1 << 16):
    with connection.cursor().copy(statement) as copy:
        for start in range(0, len(data), piece):
            copy.write(data[start : start + piece])


def dump(connection, statement):
    with connection.cursor().copy(statement) as copy:
        return b"".join(copy)


def numbered(numbers):
    return "".join(f"{number}\t{'x' * 900}\n" for number in numbers).encode()


@pytest.mark.parametrize("options", OPTIONS)
def test_awkward_values_go_out_and_come_back(db, oracle, options):
    for connection in [db, oracle]:
        connection.execute("CREATE TABLE t (id int PRIMARY KEY, value text, other int DEFAULT 7)")
        connection.cursor().executemany("INSERT INTO t VALUES (%s, %s)", enumerate(AWKWARD))
    data = dump(db, f"COPY t (id, value) TO STDOUT {options}")
    assert data == dump(oracle, f"COPY (SELECT id, value FROM t ORDER BY id) TO STDOUT {options}")
    db.execute("TRUNCATE t")
    load(db, f"COPY t (id, value) FROM STDIN {options}", data, piece=1)
    assert rows(db, "SELECT * FROM t") == [(number, value, 7) for number, value in enumerate(AWKWARD)]


def test_odd_input_is_read_as_postgresql_reads_it(db, oracle):
    def outcome(connection, options, data):
        connection.execute("DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, value text)")
        try:
            load(connection, f"COPY t FROM STDIN {options}", data, piece=3)
            failure = None
        except psycopg.Error as error:
            failure = error.sqlstate, error.diag.context.split(":")[0].split(",")[:2]
        return failure, rows(connection, "SELECT * FROM t ORDER BY id")

    for options, data in INPUTS:
        assert outcome(db, options, data) == outcome(oracle, options, data), data


def test_a_sequence_gives_no_number_twice(start_server):
    server = start_server()
    with connect(server.ready["postgres"]) as db:
        db.execute("CREATE TABLE t (id serial PRIMARY KEY, value text)")
        load(db, "COPY t (value) FROM STDIN", b"x\n" * 100)
        assert rows(db, "DELETE FROM t WHERE id > 99 RETURNING id") == [(100,)]
    server.crash_and_restart()
    with connect(server.ready["postgres"]) as db:
        assert rows(db, "INSERT INTO t DEFAULT VALUES RETURNING id > 100") == [(True,)]


def test_a_load_larger_than_the_memory_is_all_or_nothing(start_server):
    server = start_server("--memory", "64MiB")
    url = new_database(server.ready["postgres"])
    with connect(url) as db, connect(url) as other:
        db.execute("CREATE TABLE t (id int PRIMARY KEY, value text); INSERT INTO t VALUES (-1, 'first')")
        data = numbered(range(10_000))
        for last, complaint in [(b"x\ty\n", "invalid input syntax"), (b"-1\ty\n", "duplicate key")]:
            with pytest.raises(psycopg.Error, match=complaint) as caught:
                load(db, "COPY t FROM STDIN", data + last)
            assert "line 10001" in caught.value.diag.context
            assert rows(db, "SELECT * FROM t") == [(-1, "first")]

        with pytest.raises(psycopg.errors.SerializationFailure), db.transaction():
            load(db, "COPY t FROM STDIN", data)
            other.execute("INSERT INTO t VALUES (-2, 'meanwhile')")
        with db.transaction():
            db.execute("DELETE FROM t WHERE id = -1")
            load(db, "COPY t FROM STDIN", data)
            db.execute("UPDATE t SET value = 'changed' WHERE id = 5")
            assert rows(other, "SELECT id FROM t") == [(-2,), (-1,)]
        assert rows(other, "SELECT id, value FROM t WHERE length(value) < 900") == [(-2, "meanwhile"), (5, "changed")]
        assert rows(other, "SELECT id FROM t ORDER BY value DESC, id DESC OFFSET 9998") == [(0,), (-2,), (5,)]

        db.execute("BEGIN")
        load(db, "COPY t FROM STDIN", numbered(range(10_000, 20_000)))
        server.crash_and_restart()
        db.close()
    with connect(url) as db:
        assert rows(db, "SELECT count(*), max(id) FROM t") == [(10_001, 9_999)]
