"""The consistency levels, with streaming standbys as read regions."""

import contextlib

import pytest

from harness.postgres import Postgres
from regions.account import NAMES, TOKEN, Account, eventually, get, put, status
from regions.history import LEVELS, stale_reads, violations
from regions.workload import record


@pytest.fixture
def servers():
    """By region; the first is the primary."""
    with contextlib.ExitStack() as cleanup:
        primary = cleanup.enter_context(Postgres({"wal_keep_size": "256MB"}))
        yield dict(zip(NAMES, [primary, *(cleanup.enter_context(primary.standby()) for _ in NAMES[1:])], strict=True))


@pytest.fixture
def account(servers, start_server):
    hosts = ",".join(f"127.0.0.1:{server.port}" for server in servers.values())
    standbys = [f"--standby={name}={server.url()}" for name, server in servers.items()]
    flags = ["--engine", f"postgres://postgres@{hosts}/postgres", "--regions", ",".join(NAMES), *standbys]
    account = Account(start_server(*flags))
    account.settle()
    return account


def switch_over(account, servers, heir):
    """What `patronictl switchover` does."""
    others = [name for name in account.regions() if name != heir]
    for name in others:
        servers[name].stop()
    servers[heir].promote()
    for name in others:
        servers[name].follow(servers[heir])
    eventually(lambda: account.send("POST", f"/{heir}/failover").ok)


@pytest.mark.parametrize("level", LEVELS)
def test_a_level_keeps_its_promise(account, servers, level):
    account.set(consistency=level, stalenessVersions=8, stalenessMs=500)
    history = record(
        account, lambda round: round % 2 and switch_over(account, servers, NAMES[round // 2 + 1]), rounds=5
    )
    print(f"{len(history.order)} writes, {len(history.reads)} reads, {len(stale_reads(history))} stale")
    assert history.order and len(history.reads) > 20
    assert violations(history, level, max_versions=8, max_seconds=0.5) == []
    if level in ["eventual", "consistent-prefix", "session"]:
        assert stale_reads(history) and violations(history, "strong")


def test_a_paused_standby_serves_what_it_has(account):
    container, far = account.create_container(indexingPolicy={"indexingMode": "none"}), account.client(NAMES[2])
    put(account.rest, container, "a", v=1).raise_for_status()
    account.settle()
    account.set_state("paused", NAMES[2])
    token = put(account.rest, container, "a", v=2).headers[TOKEN]
    definition = account.rest.expect("GET", container)
    account.rest.expect("PUT", container, definition | {"indexingPolicy": {"indexingMode": "consistent"}})

    assert far.query(container, "SELECT VALUE c.v FROM c WHERE c.v = 1") == [1]
    assert status(get(far, container, "a", {TOKEN: token})) == (404, 1002)
    assert "promote" in account.send("POST", f"/{NAMES[1]}/failover").text
    account.settle()
    assert get(far, container, "a", {TOKEN: token}).json()["v"] == 2
