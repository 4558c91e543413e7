"""Orrery and a real PostgreSQL 15 must give the same rows, types, names, command tags and SQLSTATEs.

ORRERY_POSTGRES_STATEMENTS sets how many statements are generated, and ORRERY_POSTGRES_SEED which.
"""

import os
from pathlib import Path

from .clients import answer
from .statements import KEYS, PLACEMENTS, Generator


def differences(db, oracle, statements):
    found = []
    for statement in statements:
        ours, theirs = answer(db, statement), answer(oracle, statement)
        if ours != theirs:
            found.append(f"{statement}\n  Orrery:     {str(ours)[:600]}\n  PostgreSQL: {str(theirs)[:600]}")
    return found


def test_written_cases(db, oracle):
    lines = (Path(__file__).parent / "cases.sql").read_text().splitlines()
    found = differences(db, oracle, [line for line in lines if line and not line.startswith("--")])
    assert not found, "\n".join(found)


def test_generated_statements(db, oracle):
    generator = Generator(int(os.environ.get("ORRERY_POSTGRES_SEED", 1)))
    count = int(os.environ.get("ORRERY_POSTGRES_STATEMENTS", 2000))
    assert not differences(db, oracle, generator.setup())
    # Statistics that arrive in the middle of a run would change PostgreSQL's plans from one run to the next.
    for table in KEYS:
        oracle.execute(f"ALTER TABLE {table} SET (autovacuum_enabled = false)")
    for placement in PLACEMENTS:
        db.execute(placement)
    found = []
    for zone in ["UTC", "America/New_York"]:
        statements = [generator.statement() for _ in range(count // 2)]
        found += differences(db, oracle, [f"SET TIME ZONE '{zone}'", *statements])
    assert not found, f"{len(found)} differ:\n" + "\n".join(sorted(found, key=len)[:20])


def test_scans_that_are_served_from_memory(db, oracle):
    """The third scan for the same columns is, and it fills the same few rows again and again."""
    scans = [
        "SELECT count(*), sum(cost), avg(id), max(note) FROM t WHERE kind >= 3",
        "SELECT note, count(*), sum(cost) FROM t WHERE cost < 300 GROUP BY note",
        "SELECT id, note FROM t WHERE kind <> 1 ORDER BY cost DESC, id LIMIT 20",
        "SELECT id, note FROM t WHERE kind <> 1 ORDER BY note || kind, id LIMIT 20",
        "SELECT note, cost, id FROM t WHERE note > 'x'",
        "SELECT DISTINCT kind, note FROM t",
    ]
    writes = [
        "CREATE TABLE t (id int PRIMARY KEY, kind int, cost float8, note text)",
        """INSERT INTO t SELECT n, nullif(n % 7, 5), nullif(n * 37 % 500, 111) / 2.0, repeat('x', nullif(n % 6, 4) * 9)
           FROM generate_series(1, 600) n""",
        "UPDATE t SET cost = NULL, note = 'y' WHERE id % 50 = 0",
        "DELETE FROM t WHERE id % 64 = 0",
    ]
    assert not differences(db, oracle, [writes[0]] + [step for write in writes[1:] for step in [write, *scans * 3]])
