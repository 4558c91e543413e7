"""Each level keeps its promise under lag, pauses and failovers; and the checker can tell when one does not."""

import os

import pytest

from .account import NAMES
from .history import LEVELS, History, Read, Write, stale_reads, violations
from .workload import record

ROUNDS = int(os.environ.get("ORRERY_HISTORY_ROUNDS", "3"))
BOUNDS = {"max_versions": 8, "max_seconds": 0.5}


@pytest.mark.parametrize("level", LEVELS)
def test_a_level_keeps_its_promise(account, level):
    account.set(consistency=level, lagMs=20, stalenessVersions=8, stalenessMs=500)
    history = record(account, lambda round: account.fail_over(NAMES[(round + 1) % 3]), rounds=ROUNDS)
    print(f"{len(history.order)} writes, {len(history.reads)} reads, {len(stale_reads(history))} stale")
    assert history.order and len(history.reads) > 20
    assert violations(history, level, **BOUNDS) == []
    if level in ["eventual", "consistent-prefix", "session"]:
        assert stale_reads(history) and violations(history, "strong")
    if level in ["eventual", "consistent-prefix"]:
        assert violations(history, "session")


def two_writes(*reads, outcome="done", order=(1, 2)):
    writes = [Write(0, 0, 1, 1, ("a", "b")), Write(0, 2, 3, 2, ("a", "b"), outcome)]
    return History(writes, list(reads), list(order))


ALL_BUT_EVENTUAL = set(LEVELS[1:])
ANOMALIES = {
    "none": (two_writes(Read(1, 2.5, 2.6, {"a": 1}), Read(1, 4, 5, {"a": 2, "b": 2})), set()),
    "an unknown write that was not applied": (two_writes(Read(1, 4, 5, {"a": 1}), outcome="unknown", order=[1]), set()),
    "a stale read": (two_writes(Read(1, 4, 5, {"a": 1})), {"strong"}),
    "a read that misses its own write": (two_writes(Read(0, 4, 5, {"a": 1})), {"session", "strong"}),
    "too many versions behind": (two_writes(Read(1, 4, 5, {"a": None})), {"bounded-staleness", "strong"}),
    "too long behind": (two_writes(Read(1, 20, 21, {"a": 1})), {"bounded-staleness", "strong"}),
    "going back in time": (two_writes(Read(1, 2.1, 2.2, {"a": 2}), Read(2, 2.3, 2.4, {"a": 1})), {"strong"}),
    "going back in a session": (
        two_writes(Read(1, 2.1, 2.2, {"a": 2}), Read(1, 2.3, 2.4, {"a": 1})),
        {"session", "strong"},
    ),
    "half a batch": (two_writes(Read(1, 2.1, 2.2, {"a": 2, "b": 1})), ALL_BUT_EVENTUAL),
    "a read from the future": (two_writes(Read(1, 0, 1, {"a": 2})), set(LEVELS)),
    "a lost write": (two_writes(order=[1]), set(LEVELS)),
    "a refused write that was applied": (two_writes(outcome="failed"), set(LEVELS)),
    "writes out of order": (two_writes(order=[2, 1]), set(LEVELS)),
    "a region that never converges": (two_writes(Read(1, 4, 5, {"a": 1}, is_final=True)), set(LEVELS)),
}


@pytest.mark.parametrize("anomaly", ANOMALIES)
def test_the_checker_refuses_an_anomaly_at_the_levels_that_forbid_it(anomaly):
    history, forbidding = ANOMALIES[anomaly]
    assert {level for level in LEVELS if violations(history, level, max_versions=1, max_seconds=10)} == forbidding
