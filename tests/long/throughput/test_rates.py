"""Rates, which need a machine that is not overloaded. `-s` prints the figures."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from azure.cosmos import PartitionKey
from azure.data.tables import TableServiceClient

from ...sql.rest import Rest, key
from ...throughput.clients import Management, Refused, Sql, Table, through_each_api

SECONDS = 12


@through_each_api
def test_an_overloaded_container_serves_its_throughput(server, door_type):
    with door_type(server, 400) as door:
        served, throttles, started = 0, 0, time.monotonic()
        for number in itertools.takewhile(lambda _: time.monotonic() - started < SECONDS, itertools.count()):
            try:
                served += door.write(f"p{number}", str(number), "x" * 30_000)
            except Refused as refused:
                assert refused.retry_ms
                throttles += 1
                time.sleep(0.02)
        rate = served / (time.monotonic() - started)
    print(f"\n{door_type.__name__}: {rate:.0f} RU/s, {throttles} throttles")
    assert throttles and rate == pytest.approx(400, rel=0.15)


def test_the_sdks_own_retries_finish_the_job(server):
    ids, manage = [str(number) for number in range(500)], Management(server)
    with Sql(server, 400) as sql, Table(server, 400) as table, ThreadPoolExecutor(32) as threads:
        entities = TableServiceClient.from_connection_string(server.ready["table"]).get_table_client(table.container)
        # A creation that was applied twice would fail as a conflict.
        list(threads.map(lambda id: sql.items.create_item({"id": id, "pk": id}), ids))
        list(threads.map(lambda id: entities.create_entity({"PartitionKey": id, "RowKey": id}), ids))
        for door in [sql, table]:
            stats = manage("GET", "stats", **door.names)
            print(f"\n{type(door).__name__}: {stats['items']} items after {stats['throttles']} throttles")
            assert stats["items"] == len(ids) and stats["throttles"]


@pytest.mark.parametrize("path", ["orderDate", "id"])
def test_a_days_rush_of_orders(server, path):
    """It asks for 12,000 RU/s of 30,000. Each of the five partitions has 6,000."""
    manage, rest = Management(server), Rest(server.ready["sql"], server.key)
    with Sql(server) as door:
        shop = door.sdk.get_database_client(door.database)
        orders = shop.create_container("orders", PartitionKey(f"/{path}"), offer_throughput=30_000)
    served, asked, price, started = 0, 0, 0, time.monotonic()
    for number in itertools.takewhile(lambda _: time.monotonic() - started < SECONDS, itertools.count()):
        lines = [{"product": f"p{line}", "quantity": 1, "price": 9.5} for line in range(100)]
        order = {"id": f"order-{number}", "orderDate": "2026-11-27", "lines": lines}
        reply = rest.send(
            "POST", f"{orders.container_link}/docs", order, key(order[path]) | {"prefer": "return=minimal"}
        )
        if reply.ok:
            price = float(reply.headers["x-ms-request-charge"])
            served += price
        asked += price
        time.sleep(max(0, started + asked / 12_000 - time.monotonic()))
    stats, report = (
        manage("GET", "stats", database=shop.id, container="orders"),
        manage.stats_command("--database", shop.id),
    )
    print(f"\nby {path}: asked {asked / SECONDS:.0f} RU/s, served {served / SECONDS:.0f}\n{report}")
    assert asked / SECONDS > 9_000, "the machine is too busy to ask for enough"
    if path == "id":
        assert stats["throttles"] == 0
    else:
        assert served / SECONDS == pytest.approx(6_000, rel=0.15) and 'The key "2026-11-27" is hot' in report
