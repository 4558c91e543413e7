"""Regions on PostgreSQL, where each read region is a streaming standby."""

import contextlib

import pytest

from harness.postgres import Postgres
from regions.account import EAST, NAMES, NORTH, TOKEN, WEST, Account, eventually, get, put, status
from regions.history import LEVELS, stale_reads, violations
from regions.test_apis import check_published_tables
from regions.workload import record

# The gateway measures the lag ten times a second, and later on a busy machine.
BOUNDS = {"max_versions": 8 + 50, "max_seconds": 0.5 + 2}


class Cluster(Account):
    def __init__(self, start_server, cleanup):
        west = cleanup.enter_context(Postgres({"recovery_min_apply_delay": "20ms"}))
        self.members = {WEST: west} | {name: cleanup.enter_context(west.standby()) for name in [NORTH, EAST]}
        hosts = ",".join(f"127.0.0.1:{member.port}" for member in self.members.values())
        standbys = [f"--standby={name}={self.members[name].url()}" for name in [NORTH, EAST]]
        engine = f"postgres://postgres@{hosts}/postgres"
        super().__init__(start_server("--engine", engine, "--regions", ",".join(NAMES), *standbys))

    def promote_north(self):
        """What a manager such as Patroni does once the primary has stopped."""
        north, east = self.members[NORTH], self.members[EAST]
        north.promote()
        east.sql(f"ALTER SYSTEM SET primary_conninfo = '{north.url()}'")
        east.sql("SELECT pg_reload_conf()")
        eventually(lambda: self.send("POST", f"/{NORTH}/failover").ok)


@pytest.fixture
def cluster(start_server):
    with contextlib.ExitStack() as cleanup:
        yield Cluster(start_server, cleanup)


@pytest.mark.parametrize("level", LEVELS)
def test_a_level_keeps_its_promise(cluster, level):
    def switch_over(round):
        if round == 1:
            cluster.members[WEST].stop()
            cluster.promote_north()

    cluster.set(consistency=level, stalenessVersions=8, stalenessMs=500)
    history = record(cluster, switch_over, operations=60, rounds=4)
    print(f"{level}: {len(history.order)} writes, {len(history.reads)} reads, {len(stale_reads(history))} stale")
    assert [region["state"] for region in cluster.regions().values()] == ["online", "offline", "online"]
    assert violations(history, level, **BOUNDS) == []
    if level in ["eventual", "consistent-prefix", "session"]:
        assert stale_reads(history) and violations(history, "strong")


def test_a_paused_standby_holds_up_bounded_staleness(cluster):
    container = cluster.create_container()
    cluster.set(consistency="bounded-staleness", stalenessVersions=3, stalenessMs=3_600_000)
    cluster.set_state("paused", EAST)
    eventually(lambda: put(cluster.rest, container, "x").status_code == 429)
    cluster.settle()
    eventually(lambda: put(cluster.rest, container, "x").ok)


def test_a_published_table_never_shows_empty(cluster):
    check_published_tables(cluster, "items")


def test_a_session_outlives_the_loss_of_its_write(cluster):
    container, north = cluster.create_container(), cluster.client(NORTH)
    put(cluster.rest, container, "kept")
    for name in [NORTH, EAST]:
        client = cluster.client(name)
        eventually(lambda client=client: get(client, container, "kept").ok)
        cluster.members[name].stop()
    session = {TOKEN: put(cluster.rest, container, "lost").headers[TOKEN]}
    cluster.members[WEST].kill()
    for name in [NORTH, EAST]:
        cluster.members[name].start()
    cluster.promote_north()
    reply = get(north, container, "kept", session)
    assert reply.ok and status(get(north, container, "lost", session)) == (404, 0)
    before, after = (int(token[2:].split("#")[0]) for token in [session[TOKEN], reply.headers[TOKEN]])
    assert after == before + 1


def test_what_only_the_embedded_engine_can_do_is_refused(cluster):
    for method, path, body, reason in [
        ("PATCH", "", {"multiRegionWrites": True}, "one write region"),
        ("PATCH", "", {"lagMs": 5}, "cannot be set"),
        ("POST", "", {"name": "Brazil South"}, "no standby"),
        ("POST", f"/{EAST}/failover", None, "promote"),
    ]:
        reply = cluster.send(method, path, body)
        assert reply.status_code == 400 and reason in reply.text
