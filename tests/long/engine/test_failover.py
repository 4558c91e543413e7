"""Failovers to a standby, as a manager such as Patroni makes them."""

from engine.load import ITEMS, Feed, Load, create, create_container, eventually, read, rest
from harness.postgres import Postgres
from regions.account import Account


def either(primary, standby):
    return f"postgres://postgres@127.0.0.1:{primary.port},127.0.0.1:{standby.port}/postgres"


def test_a_synchronous_standby_loses_nothing(start_server):
    with Postgres() as primary, primary.standby() as standby:
        primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        primary.sql("SELECT pg_reload_conf()")
        eventually(lambda: primary.sql("SELECT sync_state FROM pg_stat_replication") == "sync")
        gateways = [start_server("--engine", either(primary, standby), "--throttle", "off") for _ in range(2)]
        create_container(gateways[0], ranges=3)
        with Load(gateways) as load:
            load.goes_on(500)
            primary.kill()
            standby.promote()
            load.goes_on(500)
        load.check(gateways[1])


def test_the_feed_skips_nothing_after_commits_were_lost(start_server):
    with Postgres() as primary, primary.standby() as standby:
        gateway = start_server("--engine", either(primary, standby))
        create_container(gateway)
        client = rest(gateway)
        feed, total = Feed(client), "SELECT VALUE SUM(c.size) FROM c"
        for number in range(100):
            create(client, f"kept{number}", size=1).raise_for_status()
        eventually(lambda: standby.sql("SELECT count(*) FROM orrery.item") == "100")
        standby.stop()
        for number in range(5):
            create(client, f"lost{number}", size=1000).raise_for_status()
        assert len(feed.catch_up(client)) == 105
        assert [client.query(ITEMS, total) for _ in range(3)] == [[5100]] * 3
        primary.kill()
        standby.start().promote()

        eventually(lambda: read(client, "lost0").status_code == 404)
        for number in range(5):
            create(client, f"new{number}", size=1).raise_for_status()
        assert feed.catch_up(client)[105:] == [f"new{number}" for number in range(5)]
        assert client.query(ITEMS, total) == [105]


def test_a_standby_uses_no_index_that_has_not_reached_it(start_server):
    with Postgres() as primary, primary.standby() as standby:
        flags = ["--engine", primary.url(), "--regions", "West,East", f"--standby=East={standby.url()}"]
        account = Account(start_server(*flags))
        create_container(account.server, indexingPolicy={"indexingMode": "none"})
        create(account.rest, "only", size=1).raise_for_status()
        far, query = account.client("East"), "SELECT VALUE c.id FROM c WHERE c.size = 1"
        eventually(lambda: read(far, "only").ok)
        account.set_state("paused", "East")
        definition = account.rest.expect("GET", ITEMS) | {"indexingPolicy": {"indexingMode": "consistent"}}
        account.rest.expect("PUT", ITEMS, definition)
        eventually(lambda: "Building" not in primary.sql("SELECT encode(body, 'escape') FROM orrery.catalog"))
        assert far.query(ITEMS, query) == ["only"]
