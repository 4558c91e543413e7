import json

import pytest
from azure.cosmos import PartitionKey

from ..sql.rest import key
from .clients import Mongo, Sql, new_name, through_each_api

# Microsoft's table, by kilobytes: a read and a write.
PUBLISHED = {
    1: (1.00, 4.95),
    2: (1.04, 6.29),
    4: (1.14, 6.67),
    8: (1.33, 7.04),
    16: (1.67, 9.52),
    32: (2.19, 11.23),
    64: (4.76, 22.67),
    128: (9.95, 48.19),
    256: (20.28, 98.29),
    512: (40.95, 184.57),
    1024: (145.90, 625),
    2048: (291.80, 1250),
}


def charge(reply):
    assert reply.ok, reply.text
    return float(reply.headers["x-ms-request-charge"])


def page_charges(door, query, headers=None):
    charges, continuation = [], {}
    while not charges or continuation:
        reply = door.rest.ask(door.link, query, headers=(headers or {}) | continuation)
        charges.append(charge(reply))
        continuation = {name: reply.headers[name] for name in ["x-ms-continuation"] if name in reply.headers}
    return charges


def test_reads_and_writes_follow_the_published_table(sql):
    for kilobytes, (read, write) in PUBLISHED.items():
        id = str(kilobytes)
        text = "x" * (kilobytes * 1024 - len(json.dumps({"id": id, "pk": "p", "text": ""})))
        assert sql.write("p", id, text) == pytest.approx(write, rel=0.1)
        assert charge(sql.rest.send("GET", f"{sql.link}/docs/{id}", headers=key("p"))) == pytest.approx(read, rel=0.1)


def test_fewer_indexed_paths_make_writes_cheaper(sdk):
    database, charges = sdk.create_database(new_name()), []
    for included in [["/*"], ["/a/?", "/b/?"], ["/a/?"], []]:
        paths = {"includedPaths": included, "excludedPaths": [] if included == ["/*"] else ["/*"]}
        policy = {name: [{"path": path} for path in listed] for name, listed in paths.items()}
        container = database.create_container(new_name(), PartitionKey("/pk"), indexing_policy=policy)
        written = container.create_item({"id": "1", "pk": "p"} | dict.fromkeys("abcde", 1))
        charges.append(float(written.get_response_headers()["x-ms-request-charge"]))
    assert charges == [6.45, 5.55, 5.25, 4.95]


@pytest.mark.parametrize(("units", "ranges"), [(None, 1), (30_000, 5)])
def test_a_query_pays_for_each_range_that_it_reaches(server, units, ranges):
    with Sql(server, units) as door:
        door.rest.load(door.link, [{"id": str(n), "pk": f"p{n % 9}", "n": n} for n in range(45)])
        [within] = page_charges(door, "SELECT * FROM c WHERE c.n = 9", key("p0"))
        [by_filter] = page_charges(door, "SELECT * FROM c WHERE c.n = 9 AND c.pk = 'p0'")
        [across] = page_charges(door, "SELECT * FROM c WHERE c.n = 9")
        assert within == by_filter == 2.28 and across == pytest.approx(2.5 * ranges + 0.02)


@pytest.mark.parametrize(
    "query",
    [
        # From its third run on, this is served from cached columns.
        "SELECT VALUE SUM(c.n) FROM c",
        # The indexes race.
        "SELECT * FROM c WHERE c.n > 5 AND c.team = 3 AND c.n < 400",
        # From its second page on, this is kept between pages.
        "SELECT c.n, COUNT(1) AS total FROM c GROUP BY c.n",
    ],
)
def test_the_same_query_always_costs_the_same(sql, query):
    sql.rest.load(sql.link, [{"id": str(n), "pk": f"p{n % 9}", "n": n, "team": n % 7} for n in range(2_100)])
    size = {"x-ms-max-item-count": "600"}
    first = page_charges(sql, query, size)
    assert [page_charges(sql, query, size) for _ in range(3)] == [first] * 3
    if len(first) > 2:
        continuation = size
        for _ in range(2):
            token = sql.rest.ask(sql.link, query, headers=continuation).headers["x-ms-continuation"]
            continuation = size | {"x-ms-continuation": token}
        # The replay finds no kept run.
        assert [charge(sql.rest.ask(sql.link, query, headers=continuation)) for _ in range(2)] == [first[2]] * 2


@through_each_api
def test_the_meter_holds_what_clients_were_told(server, manage, door_type):
    with door_type(server) as door:
        charges = [door.write(f"p{n % 2}", str(n), "x" * 3_000 * n) for n in range(5)]
        stats = manage("GET", "stats", **door.names)
    assert stats["units"] == pytest.approx(sum(charges)) and (stats["requests"], stats["items"]) == (5, 5)
    assert sum(second["units"] for second in stats["series"]) == pytest.approx(sum(charges))
    hot_keys = [(hot["key"], hot["units"]) for hot in stats["hotKeys"]]
    assert hot_keys == [(["p0"], pytest.approx(sum(charges[::2]))), (["p1"], pytest.approx(sum(charges[1::2])))]
    assert [(large["key"], large["items"]) for large in stats["largestKeys"]] == [(["p0"], 3), (["p1"], 2)]


def test_a_bulk_write_to_many_keys_is_booked_whole(server, manage):
    with Mongo(server) as door:
        door.items.insert_many([{"_id": n, "pk": "hot" if n % 5 == 0 else n} for n in range(3_000)])
        told = door.db.command("getLastRequestStatistics")["RequestCharge"]
        stats = manage("GET", "stats", **door.names)
    assert stats["units"] == told
    assert (stats["hotKeys"][0]["key"], stats["hotKeys"][0]["units"]) == (["hot"], pytest.approx(told / 5))


@through_each_api
def test_a_query_is_booked_on_the_partitions_that_it_reaches(server, manage, door_type):
    def booked():
        stats = manage("GET", "stats", **door.names)
        [own] = [hot["units"] for hot in stats["hotKeys"] if hot["key"] == ["p1"]]
        return [own] + [one["units"] for one in stats["ranges"]]

    def cost(query, *arguments):
        before = booked()
        assert query(*arguments)
        return [round(after - earlier, 2) for earlier, after in zip(before, booked(), strict=True)]

    with door_type(server, 18_000) as door:
        for number in range(12):
            door.write(f"p{number % 4}", str(number))
        own, *ranges = cost(door.ids_in, "p1")
        assert 2.26 < own < 2.5 and sorted(ranges) == pytest.approx([0, 0, own], abs=0.011)
        for _ in range(4):
            assert cost(door.ids) == pytest.approx([0, 2.56, 2.56, 2.56], abs=0.015)
