"""Concurrent transfers and appends through all six APIs on one partition are strictly serializable."""

import pytest

from .clients import Account
from .util import SEED, count
from .workload import ACCOUNTS, OPENING_BALANCE, Read, Transfer, Workload


def test_transfers_across_apis_are_serializable(start_server):
    server = start_server()
    workload = Workload(SEED).prepare(server)
    with workload.running(server, deposits=False):
        workload.wait_for_transfers(count("TRANSFERS", 8))
    print(f"{len(workload.reads)} reads, {len(workload.transfers)} transfers, of which {workload.done.total()} done")
    workload.verify(server)


def bank(**changed):
    opened = {id: Account(OPENING_BALANCE, "opened") for id in ACCOUNTS}
    return opened | {id: Account(OPENING_BALANCE + gain, f"opened {log}") for id, (gain, log) in changed.items()}


FIRST, SECOND = {"a0": (-1, "t1"), "a1": (1, "t1")}, {"a2": (-1, "t2"), "a3": (1, "t2")}


@pytest.mark.parametrize(
    "anomaly, reads",
    [
        ("partial", [Read(1, 2, bank(a0=(-1, "t1")))]),
        ("lost writes", [Read(6, 7, bank())]),
        ("disagree", [Read(1, 2, bank(**FIRST)), Read(1, 2, bank(**SECOND))]),
        ("saw less", [Read(1, 2, bank(**FIRST)), Read(3, 4, bank())]),
    ],
)
def test_the_checker_finds_anomalies(anomaly, reads):
    workload = Workload()
    workload.transfers = {"t1": Transfer("a0", "a1", 1, 0, 5, True), "t2": Transfer("a2", "a3", 1, 0, 5, True)}
    final = Read(8, 9, bank(**FIRST, **SECOND))
    workload.verify_history([final])
    with pytest.raises(AssertionError, match=anomaly):
        workload.verify_history([*reads, final])
