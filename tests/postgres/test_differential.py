"""Orrery and a real PostgreSQL 15 must give the same rows, types, names, command tags and SQLSTATEs.

ORRERY_POSTGRES_STATEMENTS sets how many statements are generated, and ORRERY_POSTGRES_SEED which.
"""

import os
from pathlib import Path

from .clients import answer
from .statements import PLACEMENTS, Generator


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
    for placement in PLACEMENTS:
        db.execute(placement)
    found = []
    for zone in ["UTC", "America/New_York"]:
        statements = [generator.statement() for _ in range(count // 2)]
        found += differences(db, oracle, [f"SET TIME ZONE '{zone}'", *statements])
    assert not found, f"{len(found)} differ:\n" + "\n".join(sorted(found, key=len)[:20])
