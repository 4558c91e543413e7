"""Libraries and tools that ask the catalog much more than psycopg does."""

import asyncio
import decimal
import subprocess
import uuid

import asyncpg
import sqlalchemy

from harness.postgres import program

from .clients import connect, rows

TABLE = """
CREATE TABLE t (id serial, part int, name varchar(30) NOT NULL UNIQUE, born timestamptz DEFAULT now(),
    cost numeric(8, 2), more jsonb, country char(2) DEFAULT 'x', PRIMARY KEY (part, id));
CREATE INDEX ON t (born DESC, cost)
"""


def test_sqlalchemy_reflects_a_table_as_on_postgresql(url, oracle_url):
    def reflected(url):
        engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=lambda: connect(url))
        with engine.connect() as connection:
            connection.exec_driver_sql(TABLE)
            parts = ["columns", "pk_constraint", "indexes", "unique_constraints", "foreign_keys", "table_options"]
            found = [repr(getattr(sqlalchemy.inspect(connection), f"get_{part}")("t")) for part in parts]
        engine.dispose()
        return found

    assert reflected(url) == reflected(oracle_url)


def test_asyncpg_sends_and_reads_arrays(server):
    arrays = [1, None, 3], [uuid.UUID(int=1)], [decimal.Decimal("1.50")]

    async def echo():
        connection = await asyncpg.connect(server.ready["postgres"])
        try:
            return await connection.fetchrow("SELECT $1::int[], $2::uuid[], $3::numeric[], 3 = ANY ($1)", *arrays)
        finally:
            await connection.close()

    assert tuple(asyncio.run(echo())) == (*arrays, True)


def test_pgbench_fills_its_tables_and_keeps_their_balance(url, db):
    def pgbench(*flags):
        done = subprocess.run([program("pgbench"), *flags, url], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    pgbench("--initialize")
    pgbench("--transactions=20", "--protocol=prepared", "--random-seed=1")
    assert rows(db, "SELECT count(*) FROM pgbench_accounts") == [(100_000,)]
    assert rows(db, "SELECT filler FROM pgbench_accounts WHERE aid = 1") == [(" " * 84,)]
    assert rows(db, "SELECT count(*), sum(delta) FROM pgbench_history") == rows(
        db, "SELECT 20, sum(tbalance) FROM pgbench_tellers"
    )
