"""COPY in and out."""

import psycopg
import pytest

from .clients import connect, load, rows

AWKWARD = ["", None, "a,b", 'say "x"', "two\nlines\r", "tab\t\\N\\", "\\.", "é|;'", "NULL", " "]
OPTIONS = [
    "",
    "CSV HEADER",
    "CSV DELIMITER ';' QUOTE '!'",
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
    ("WITH DELIMITER AS ';' CSV HEADER ENCODING 'utf8' QUOTE '|' FORCE NULL value", b"x\n1;||\n2;|a;b|\n"),
    ("(FORMAT 'csv', HEADER on, FREEZE off)", b"x\n1,a\n"),
    ("(FORMAT csv, HEADER 0)", b"1,a\n"),
    ("(FORMAT csv, HEADER match)", b'id,"value"\n1,a\n'),
    ("(FORMAT csv, HEADER match)", b"value,id\n1,a\n"),
    ("CSV ENCODING 'win1252'", b"1,caf\xe9 \x80\n"),
    ("(ENCODING latin1)", b"1\tcaf\xe9 \x80\n"),
    ("(HEADER match)", b"id\n1\ta\n"),
]


def dump(connection, statement):
    with connection.cursor().copy(statement) as copy:
        return b"".join(copy)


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


def test_a_refusal_names_what_is_odd_about_the_file(db):
    db.execute("CREATE TABLE t (id int, born date)")
    for data, cause in [
        (b"1;2020-01-02\n", "DELIMITER ';'"),
        (b"ID,Born\n1,2020-01-02\n", "Give HEADER"),
        (b"People of 2020\n1,2020-01-02\n", "title"),
        (b"1,2020-01-02\n\n", "empty"),
        (b"1,31/01/2020\n", "datestyle"),
        (b"1,f\xe9v\n", "WIN1252"),
        ("1,2020-01-02\n".encode("utf-8-sig"), "byte order mark"),
        ("1,2020-01-02\r\n".encode("utf-16"), "UTF-16"),
    ]:
        with pytest.raises(psycopg.Error) as caught:
            load(db, "COPY t FROM STDIN CSV", data)
        assert cause in caught.value.diag.message_hint
