import time

import pytest
from azure.cosmos.exceptions import CosmosBatchOperationError

from ..sql.rest import Rest, key
from .clients import Cassandra, Management, Sql, refusal, through_each_api


@through_each_api
def test_a_full_logical_partition_refuses_only_growth(small_server, door_type):
    with door_type(small_server) as door:
        for number in range(4):
            door.write("full", str(number), "x" * 50_000)
        assert "Partition key reached maximum size of 200 KB" in str(refusal(door.write, "full", "4", "x" * 50_000))
        door.write("other", "5", "x" * 50_000)
        door.delete("full", "0")
        door.write("full", "4", "x" * 50_000)
        assert sorted(door.ids()) == list("12345")


def test_the_limit_holds_within_a_batch_and_after_a_restart(start_server):
    server = start_server("--logical-partition-size=100KB")
    with Sql(server) as door:
        creations = [("create", ({"id": str(n), "pk": "p", "text": "x" * 30_000},)) for n in range(4)]
        with pytest.raises(CosmosBatchOperationError) as caught:
            door.items.execute_item_batch(creations, "p")
        assert (caught.value.status_code, caught.value.error_index) == (403, 3)
        assert door.ids() == []
        door.items.execute_item_batch(creations[:3], "p")
        server.crash_and_restart()
        reply = door.rest.send(
            "POST", f"{door.link}/docs", creations[3][1][0], {"x-ms-documentdb-partitionkey": '["p"]'}
        )
        assert (reply.status_code, reply.headers["x-ms-substatus"]) == (403, "1014")


def test_ranges_split_as_they_grow(small_server):
    manage = Management(small_server)
    with Sql(small_server) as door:
        door.rest.load(door.link, [{"id": str(n), "pk": n, "text": "x" * 5_000} for n in range(200)])
        deadline = time.monotonic() + 120
        stats = manage("GET", "stats", **door.names)
        while max(one["bytes"] for one in stats["ranges"]) > 300 * 1024:
            assert time.monotonic() < deadline
            time.sleep(0.1)
            stats = manage("GET", "stats", **door.names)
        assert len(stats["ranges"]) >= 4 and all(one["parents"] for one in stats["ranges"])
        assert [sum(one[name] for one in stats["ranges"]) for name in ["items", "bytes"]] == [200, stats["bytes"]]
        assert len(door.ids()) == 200


def test_the_limit_on_throughput_decides_the_ranges(small_server):
    with Sql(small_server, 3_000) as door:
        assert len(list(door.items.read_feed_ranges())) == 5


@through_each_api
def test_every_api_carries_on_across_splits(server, manage, door_type):
    with door_type(server) as door:
        for number in range(12):
            door.write(f"p{number}", str(number))
            if number % 3 == 0:
                manage("POST", "split", **door.names)
        assert sorted(map(int, door.ids())) == list(range(12))
        ranges = manage("GET", "stats", **door.names)["ranges"]
        assert (len(ranges), sum(one["items"] for one in ranges)) == (5, 12)


def test_a_split_table_shows_as_one_range_to_the_nosql_sdk(server):
    with Cassandra(server, 30_000) as door:
        for number in range(10):
            door.write(f"p{number}", str(number))
        items = door.sdk.get_database_client(door.database).get_container_client(door.container)
        assert len(items.read_items([(str(n), f"p{n}") for n in range(10)])) == 10
        assert list(items.query_items("SELECT VALUE COUNT(1) FROM c", enable_cross_partition_query=True)) == [10]
        rest, feed = Rest(server.ready["sql"], server.key), {"a-im": "Incremental Feed"}
        changes = rest.expect("GET", f"{items.container_link}/docs", headers=feed | key("p3"))["Documents"]
        assert [change["k"] for change in changes] == ["3"]
        assert rest.send("GET", f"{items.container_link}/docs", headers=feed).status_code == 400


def test_a_wrong_split_is_refused(sql, manage):
    assert manage("POST", "split", range=0, **sql.names) == {"ranges": [1, 2]}
    for range in [0, "x"]:
        assert manage.send("POST", "split", range=range, **sql.names).status_code == 400
    assert manage.send("POST", "split", database=sql.database).status_code == 400
    assert manage.send("POST", "split", database=sql.database, container="none").status_code == 404
