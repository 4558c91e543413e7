"""The JavaScript and Java SDKs do the same in tests/long/sql."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter

import pytest
from azure.cosmos import CosmosClient

SEEDED = 150
SPLITS = 10
WRITES_PER_STEP = 8
PLAIN = f"SELECT VALUE c.n FROM c WHERE c.n < {SEEDED}"
SORTED = f"{PLAIN} ORDER BY c.n"


@pytest.mark.parametrize(("query", "earlier_splits"), [(PLAIN, 0), (SORTED, 0), (SORTED, 2)])
def test_ten_splits_under_writes_a_paged_query_and_a_change_feed(sql, manage, query, earlier_splits):
    """A sorted query that starts on several ranges is merged by the SDK."""
    for _ in range(earlier_splits):
        manage("POST", "split", **sql.names)
    sql.rest.load(sql.link, [{"id": str(n), "pk": f"p{n % 50}", "n": n} for n in range(SEEDED)])
    stop, changes, rows, token = threading.Event(), [], [], None
    # The SDK reads the feed until no range has anything new, so a writer without a bound could keep it going.
    allowed = threading.Semaphore(0)

    def write():
        for n in itertools.count(SEEDED):
            allowed.acquire()
            if stop.wait(0.01):
                return n
            sql.items.create_item({"id": str(n), "pk": f"p{n % 50}", "n": n})

    def read_changes():
        nonlocal token
        start = {"continuation": token} if token else {"start_time": "Beginning"}
        feed = reader.query_items_change_feed(max_item_count=40, **start)
        changes.extend(item["n"] for item in feed)
        token = reader.client_connection.last_response_headers["etag"]

    reader = CosmosClient(sql.server.ready["sql"], sql.server.key)
    reader = reader.get_database_client(sql.database).get_container_client(sql.container)
    pages = sql.items.query_items(query, enable_cross_partition_query=True, max_item_count=7).by_page()
    with ThreadPoolExecutor(1) as threads:
        writing = threads.submit(write)
        try:
            for _ in range(SPLITS):
                allowed.release(WRITES_PER_STEP)
                rows.extend(next(pages))
                read_changes()
                allowed.release(WRITES_PER_STEP)
                ranges = manage("POST", "split", **sql.names)["ranges"]
        finally:
            stop.set()
            allowed.release()
    rows.extend(row for page in pages for row in page)
    # The SDK queues a split range's halves last, so each split that it meets may end one pass before it gets to them.
    for _ in range(SPLITS + 1):
        read_changes()
    assert len(ranges) == 1 + SPLITS + earlier_splits
    assert (rows if "ORDER BY" in query else sorted(rows)) == list(range(SEEDED))
    assert sorted(changes) == list(range(writing.result()))


def test_a_client_that_knows_the_old_ranges_counts_each_item_once(sql, manage):
    sql.rest.load(sql.link, [{"id": str(n), "pk": n} for n in range(50)])
    for _ in range(5):
        manage("POST", "split", **sql.names)
        assert list(sql.items.query_items("SELECT VALUE COUNT(1) FROM c", enable_cross_partition_query=True)) == [50]


JAVA = {"user-agent": "azsdk-java-cosmos/4.71.0"}


def java_page(sql, query, token):
    """A page as the Java SDK gets it from a token: the place holds in the token's range, and later ones start anew."""
    low, high, place = token
    for each in sorted(
        sql.rest.expect("GET", f"{sql.link}/pkranges")["PartitionKeyRanges"], key=itemgetter("minInclusive")
    ):
        start, end = each["minInclusive"], each["maxExclusive"]
        if end <= low:
            continue
        headers = JAVA | {"x-ms-documentdb-partitionkeyrangeid": each["id"], "x-ms-max-item-count": "7"}
        headers |= {"x-ms-continuation": place} if place and start < high else {}
        reply = sql.rest.ask(sql.link, query, headers=headers)
        assert reply.ok, reply.text
        if rows := reply.json()["Documents"]:
            place = reply.headers.get("x-ms-continuation")
            return rows, (start, end, place) if place else (end, end, None)
    return [], None


@pytest.mark.parametrize(
    "query",
    [
        PLAIN,
        "SELECT VALUE c.n FROM c",
        "SELECT VALUE c.n FROM c WHERE c.all = true",
        "SELECT VALUE n FROM c JOIN n IN c.halves",
        f"SELECT VALUE c.n FROM c WHERE c.pk IN {tuple(f'p{n}' for n in range(50))}",
    ],
)
def test_splits_repeat_nothing_in_an_unsorted_query_that_is_resumed_as_in_java(sql, manage, query):
    items = [{"id": str(n), "pk": f"p{n % 50}", "n": n, "all": True} for n in range(SEEDED)]
    sql.rest.load(
        sql.link, [item | {"halves": [2 * n, 2 * n + 1] if n < SEEDED / 2 else []} for n, item in enumerate(items)]
    )
    assert sql.rest.query(sql.link, "SELECT VALUE c.n FROM c WHERE c.n < 20", headers=JAVA) == list(range(20))
    rows, token = [], ("", "", None)
    for page in range(SEEDED):
        found, token = java_page(sql, query, token)
        rows += found
        if not token:
            break
        if page < 10:
            manage("POST", "split", **sql.names)
    assert sorted(rows) == list(range(SEEDED))
