"""A COPY that is larger than a transaction's memory."""

import psycopg
import pytest

from harness import Server
from harness.postgres import ENGINE

from .clients import answer, connect, load, new_database, rows

TABLE = "CREATE TABLE t (id int PRIMARY KEY, code text UNIQUE, kind int, pad text); CREATE INDEX ON t (kind)"
SUMMARY = "SELECT count(*), sum(id), sum(kind), min(code), max(code), sum(length(pad)) FROM t"
embedded = pytest.mark.skipif(ENGINE != "embedded", reason="other engines load into a copy of the table")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A transaction has 4 MB here."""
    started = Server(tmp_path_factory.mktemp("loads"), "--memory", "32MB").start()
    yield started
    started.finish()


def lines(numbers):
    return "".join(f"{number}\tc{number}\t{number % 7}\t{'x' * 2000}\n" for number in numbers).encode()


def scattered(start, count=2400):
    return lines(start + number * 7919 % count for number in range(count))


def outcome(connection, step):
    """A step is a statement, or the data of a COPY."""
    if isinstance(step, str):
        return answer(connection, step)
    try:
        load(connection, "COPY t FROM STDIN", step)
    except psycopg.Error as error:
        return error.sqlstate, error.diag.message_detail, error.diag.context.split(":")[0]


READS = [
    SUMMARY,
    "SELECT count(*) FROM t",
    "SELECT id, code FROM t WHERE id IN (-1, 5, 2399, 2400)",
    "SELECT id FROM t WHERE code = 'c77'",
    "SELECT id FROM t WHERE kind = 3 AND id < 50",
    "SELECT id FROM t WHERE id < 1500 ORDER BY id DESC LIMIT 20",
]
SCRIPTS = {
    "a bad row": [
        scattered(0) + b"x\ty\t1\tz\n",
        scattered(0) + b"-1\ty\t1\tz\n",
        scattered(0) + b"9000\tfirst\t1\tz\n",
        scattered(0) + b"9000\tc5\t1\tz\n8\ty\t1\tz\n",
        scattered(0) + b"9000\ty\t1\tz\r\n",
    ],
    "read and changed in its block": [
        "BEGIN",
        scattered(0),
        *READS,
        "UPDATE t SET code = 'changed', kind = 3 WHERE id = 5",
        "DELETE FROM t WHERE id = 77",
        "INSERT INTO t VALUES (9000, 'c77', 3, '')",
        "INSERT INTO t VALUES (6, 'six', 3, '') ON CONFLICT (id) DO UPDATE SET pad = ''",
        scattered(2400),
        *READS,
        "COMMIT",
    ],
    "in place of rows that its block deleted": [
        "INSERT INTO t VALUES (5, 'five', 1, ''), (-2, 'c77', 3, '')",
        "BEGIN",
        "DELETE FROM t WHERE id <> -1",
        scattered(0),
        "COMMIT",
    ],
    "rolled back to a savepoint": [
        "BEGIN",
        "SAVEPOINT s",
        scattered(0) + b"9000\tc5\t1\tz\n",
        "ROLLBACK TO s",
        scattered(100),
        "ROLLBACK TO s",
        SUMMARY,
        scattered(0),
        "COMMIT",
    ],
    "among definitions": [
        "BEGIN",
        "TRUNCATE t",
        scattered(0),
        "COMMIT",
        "BEGIN",
        scattered(2400),
        "UPDATE t SET code = 'other' WHERE id = 2405",
        "ALTER TABLE t ADD COLUMN more int DEFAULT 1",
        "SAVEPOINT s",
        "ALTER TABLE t ADD UNIQUE (kind)",
        "ROLLBACK TO s",
        "UPDATE t SET more = 2 WHERE id = 5",
        "COMMIT",
    ],
    "serializable": [
        "BEGIN ISOLATION LEVEL SERIALIZABLE",
        "SELECT code FROM t WHERE id = 5",
        scattered(0),
        "SELECT code FROM t WHERE id = 6",
        SUMMARY,
        "COMMIT",
    ],
}


@pytest.mark.parametrize("script", [pytest.param(name, marks=embedded) for name in SCRIPTS])
def test_a_load_behaves_as_in_postgresql(db, oracle, script):
    for step in [TABLE, "INSERT INTO t VALUES (-1, 'first', 3, '')", *SCRIPTS[script], *READS]:
        assert outcome(db, step) == outcome(oracle, step), step[-50:]


@pytest.mark.parametrize("key", ["", "PRIMARY KEY"])
def test_rows_are_numbered_in_the_order_of_their_lines(db, key):
    db.execute(f"CREATE TABLE t (number serial {key}, id int, code text, kind int, pad text)")
    load(db, "COPY t (id, code, kind, pad) FROM STDIN", lines(range(1, 2400)))
    assert rows(db, "SELECT number, id FROM t") == [(number, number) for number in range(1, 2400)]


@embedded
def test_others_may_write_meanwhile(db, other):
    db.execute(f"{TABLE}; CREATE TABLE counter (n int); INSERT INTO counter VALUES (0)")
    db.execute("BEGIN")
    load(db, "COPY t FROM STDIN", scattered(0))
    other.execute("INSERT INTO t VALUES (-1, 'meanwhile', 0, '')")
    assert rows(other, "SELECT id FROM t") == [(-1,)]
    db.execute("COMMIT")
    loaded = rows(other, SUMMARY)
    assert loaded[0][0] == 2401

    for rival, state in [
        ("INSERT INTO t VALUES (3000, 'rival')", "23505"),
        ("INSERT INTO t VALUES (-2, 'c3000')", "23505"),
        ("UPDATE counter SET n = n + 1", "40001"),
    ]:
        db.execute("BEGIN; UPDATE counter SET n = n + 1")
        load(db, "COPY t FROM STDIN", scattered(2400))
        other.execute(rival)
        assert answer(db, "COMMIT") == state
        other.execute("DELETE FROM t WHERE pad IS NULL")
        assert rows(other, SUMMARY) == loaded
    other.execute("INSERT INTO t VALUES (3000, 'c3001')")

    # This block has not seen the row that the load brings.
    other.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; INSERT INTO t VALUES (6000, 'late')")
    load(db, "COPY t FROM STDIN", scattered(5000))
    assert answer(other, "COMMIT") == "40001"


@embedded
@pytest.mark.parametrize(("scanned", "state"), [("t", "40001"), ("notes", None)])
def test_a_load_conflicts_with_a_scan_of_its_own_table_only(db, other, scanned, state):
    db.execute(f"{TABLE}; CREATE TABLE notes (n int)")
    other.execute(f"BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT * FROM {scanned}; INSERT INTO notes VALUES (1)")
    load(db, "COPY t FROM STDIN", lines(range(600)))
    assert answer(other, "COMMIT") == (state or (b"COMMIT", [], []))


def test_a_load_that_is_not_committed_leaves_nothing(server):
    url = new_database(server.ready["postgres"])
    with connect(url) as db:
        db.execute(TABLE)
        load(db, "COPY t FROM STDIN", scattered(0))
        db.execute("BEGIN")
        load(db, "COPY t FROM STDIN", scattered(2400))
        server.crash_and_restart()
        db.close()
    with connect(url) as db:
        assert rows(db, "SELECT count(*), max(id) FROM t WHERE kind >= 0") == [(2400, 2399)]
