"""A coordinator and two workers. Citus must be installed in the PostgreSQL that the tests use."""

import contextlib

import pytest

from engine.load import Load, create_container
from harness.postgres import citus_cluster


@pytest.fixture
def cluster():
    with contextlib.ExitStack() as cleanup:
        yield [cleanup.enter_context(server) for server in citus_cluster()]


@pytest.fixture
def gateways(cluster, start_server):
    gateways = [start_server("--engine", cluster[0].url(), "--throttle", "off") for _ in range(2)]
    create_container(gateways[0], ranges=8)
    return gateways


def holders(coordinator):
    """For each of Orrery's shards that has items: Citus's shard, and the port of its worker."""
    shards = (
        "SELECT get_shard_id_for_distribution_column('orrery.item', s) FROM (SELECT DISTINCT s FROM orrery.item) AS x"
    )
    ids = ",".join(coordinator.sql(shards).split())
    placed = coordinator.sql(f"SELECT shardid, nodeport FROM pg_dist_shard_placement WHERE shardid IN ({ids})")
    return dict(map(int, line.split("|")) for line in placed.splitlines())


def test_no_write_is_lost_with_a_worker(cluster, gateways):
    coordinator, *workers = cluster
    with Load(gateways) as load:
        load.goes_on(300)
        assert set(holders(coordinator).values()) == {worker.port for worker in workers}
        workers[0].kill()
        workers[0].start()
        load.goes_on(300)
    load.check(gateways[1])


def test_no_write_is_lost_while_a_shard_moves(cluster, gateways):
    coordinator, *workers = cluster
    with Load(gateways) as load:
        load.goes_on(300)
        shard, source = min(holders(coordinator).items())
        [target] = {worker.port for worker in workers} - {source}
        coordinator.sql(f"SELECT citus_move_shard_placement({shard}, '127.0.0.1', {source}, '127.0.0.1', {target})")
        assert holders(coordinator)[shard] == target
        load.goes_on(300)
    load.check(gateways[1])
