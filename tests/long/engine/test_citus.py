"""A coordinator and two workers. ORRERY_POSTGRES_BIN must name a PostgreSQL that has Citus."""

import pytest

from engine.load import Load, create_container
from harness.postgres import Citus

HOLDERS = """
    WITH used AS MATERIALIZED (SELECT DISTINCT s FROM orrery.item)
    SELECT shardid, nodeport FROM used, pg_dist_shard_placement
    WHERE shardid = get_shard_id_for_distribution_column('orrery.item', s)"""


@pytest.fixture
def citus():
    with Citus() as citus:
        yield citus


@pytest.fixture
def database(citus):
    return citus.create_database()


@pytest.fixture
def gateways(database, start_server):
    gateways = [start_server("--engine", database, "--throttle", "off") for _ in range(2)]
    create_container(gateways[0], ranges=8)
    return gateways


def holders(citus, database):
    """For each of Citus's shards that has items, the port of its worker."""
    return dict(map(int, line.split("|")) for line in citus.sql(HOLDERS, database).splitlines())


def test_no_write_is_lost_with_a_worker(citus, database, gateways):
    with Load(gateways) as load:
        load.goes_on(300)
        assert set(holders(citus, database).values()) == {worker.port for worker in citus.workers}
        citus.workers[0].kill()
        citus.workers[0].start()
        load.goes_on(300)
    load.check(gateways[1])


def test_no_write_is_lost_while_a_shard_moves(citus, database, gateways):
    with Load(gateways) as load:
        load.goes_on(300)
        shard, source = min(holders(citus, database).items())
        [target] = {worker.port for worker in citus.workers} - {source}
        citus.sql(f"SELECT citus_move_shard_placement({shard}, '127.0.0.1', {source}, '127.0.0.1', {target})", database)
        assert holders(citus, database)[shard] == target
        load.goes_on(300)
    load.check(gateways[1])
