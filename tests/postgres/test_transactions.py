"""What two sessions see of each other."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from .clients import connect, refusal, rows


@pytest.fixture(autouse=True)
def accounts(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, n int, code text UNIQUE); INSERT INTO t VALUES (1, 0), (2, 0)")


@pytest.mark.parametrize(("level", "seen"), [("READ COMMITTED", 5), ("REPEATABLE READ", 0), ("SERIALIZABLE", 0)])
def test_what_a_block_sees(db, other, level, seen):
    db.execute(f"BEGIN ISOLATION LEVEL {level}; UPDATE t SET n = 1 WHERE id = 1")
    other.execute("UPDATE t SET n = 5 WHERE id = 2")
    assert rows(db, "SELECT n FROM t") == [(1,), (seen,)]
    assert rows(other, "SELECT n FROM t") == [(0,), (5,)]
    db.execute("ROLLBACK")


def test_read_committed_applies_a_write_to_the_newer_row(db, other):
    db.execute("BEGIN; UPDATE t SET n = n + 1; SELECT n FROM t WHERE id = 2")
    other.execute("UPDATE t SET n = n + 10 WHERE id = 1")
    db.execute("COMMIT")
    assert rows(db, "SELECT n FROM t WHERE id = 1") == [(11,)]


@pytest.mark.parametrize(
    "block",
    [
        "BEGIN; UPDATE t SET n = n + 1 WHERE id = 1 RETURNING n",
        "BEGIN; UPDATE t SET n = n + 1 WHERE id = 1; SELECT n FROM t",
        "BEGIN; UPDATE t SET n = 1 WHERE id = 1 AND n = 0",
        "BEGIN ISOLATION LEVEL REPEATABLE READ; UPDATE t SET n = n + 1 WHERE id = 1",
        "BEGIN ISOLATION LEVEL SERIALIZABLE; UPDATE t SET n = (SELECT sum(n) FROM t) WHERE id = 2",
        "BEGIN; CREATE INDEX ON t (n)",
    ],
)
def test_a_block_that_was_told_something_stale_fails(db, other, block):
    db.execute(block)
    other.execute("UPDATE t SET n = n + 10 WHERE id = 1")
    assert refusal(db, "COMMIT").sqlstate == "40001"
    assert rows(db, "SELECT n FROM t") == [(10,), (0,)]


def test_a_key_that_another_takes_first(db, other):
    db.execute("BEGIN; INSERT INTO t VALUES (3, 0, 'x')")
    other.execute("INSERT INTO t VALUES (4, 0, 'x')")
    said = refusal(db, "COMMIT")
    assert (said.sqlstate, said.constraint_name) == ("23505", "t_code_key")
    assert said.message_detail == "Key (code)=(x) already exists."


def test_transfers_lose_nothing(url, db):
    def transfer(_):
        with connect(url) as connection:
            for _ in range(15):
                with connection.transaction():
                    connection.execute("UPDATE t SET n = n - %s WHERE id = 1", [1])
                    connection.execute("UPDATE t SET n = n + %s WHERE id = 2", [1])
                connection.execute("INSERT INTO t VALUES (3, 1) ON CONFLICT (id) DO UPDATE SET n = t.n + 1")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(transfer, range(4)))
    assert rows(db, "SELECT n FROM t") == [(-60,), (60,), (60,)]


def test_definitions_show_at_the_commit(db, other):
    db.execute("BEGIN; CREATE TABLE u (id int); INSERT INTO u SELECT id FROM t; DROP TABLE t")
    assert rows(other, "SELECT tablename FROM pg_tables") == [("t",)]
    db.execute("COMMIT")
    assert rows(other, "SELECT tablename FROM pg_tables") == [("u",)]
    assert rows(other, "SELECT * FROM u") == [(1,), (2,)]


def test_a_snapshot_keeps_its_definitions(db, other):
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    before = rows(db, "SELECT * FROM t")
    other.execute("ALTER TABLE t ADD COLUMN more int DEFAULT 1; CREATE TABLE u (id int)")
    assert rows(db, "SELECT * FROM t") == before
    db.execute("SAVEPOINT s")
    for statement, state in [("* FROM u", "40001"), ("more FROM t", "40001"), ("* FROM absent", "42P01")]:
        assert refusal(db, f"SELECT {statement}").sqlstate == state
        db.execute("ROLLBACK TO s")
    db.execute("UPDATE t SET n = 5")
    assert refusal(db, "COMMIT").sqlstate == "40001"
    assert rows(db, "SELECT n, more FROM t") == [(0, 1), (0, 1)]
