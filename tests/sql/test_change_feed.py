"""The change feed in both modes, and across a split."""

import datetime
import email.utils
import time

from .rest import key

LATEST = {"a-im": "Incremental Feed"}


def ids(feed):
    return [item["id"] for item in feed]


def etag(container):
    return container.client_connection.last_response_headers["etag"]


def test_the_latest_version_of_each_live_item_shows_once(container):
    for name in "abc":
        container.create_item({"id": name, "pk": 1})
    container.upsert_item({"id": "a", "pk": 1, "n": 2})
    container.delete_item("b", 1)
    feed = list(container.query_items_change_feed(start_time="Beginning", max_item_count=1))
    assert [(item["id"], item["_lsn"]) for item in feed] == [("c", 3), ("a", 4)]
    continuation = etag(container)
    assert ids(container.query_items_change_feed(continuation=continuation)) == []
    container.create_item({"id": "d", "pk": 2})
    assert ids(container.query_items_change_feed(continuation=continuation)) == ["d"]
    assert ids(container.query_items_change_feed(start_time="Beginning", partition_key=1)) == ["c", "a"]


def test_a_feed_starts_at_a_time(container, rest):
    container.create_item({"id": "before", "pk": 1})
    time.sleep(1.1)
    start = datetime.datetime.now(datetime.timezone.utc)
    container.create_item({"id": "after", "pk": 1})
    assert ids(container.query_items_change_feed(start_time=start)) == ["after"]
    long_ago = LATEST | {"if-modified-since": email.utils.formatdate(0, usegmt=True)}
    assert ids(rest.expect("GET", f"{container.container_link}/docs", None, long_ago)["Documents"]) == [
        "before",
        "after",
    ]


def test_a_page_never_ends_within_a_transaction(container, rest):
    container.execute_item_batch([("create", ({"id": name, "pk": 1},)) for name in "abc"], 1)
    container.create_item({"id": "d", "pk": 1})
    pages, position = [], {}
    for _ in range(3):
        headers = LATEST | key(1) | {"x-ms-max-item-count": "1"} | position
        reply = rest.send("GET", f"{container.container_link}/docs", None, headers)
        pages.append(ids(reply.json()["Documents"]) if reply.content else reply.status_code)
        position = {"if-none-match": reply.headers["etag"]}
    assert pages == [["a", "b", "c"], ["d"], 304]


def test_all_versions_and_deletes(container):
    assert list(container.query_items_change_feed(mode="AllVersionsAndDeletes")) == []
    continuation = etag(container)
    first = container.create_item({"id": "a", "pk": "p", "n": 1})
    second = container.upsert_item({"id": "a", "pk": "p", "n": 2})
    container.delete_item("a", "p")
    feed = list(container.query_items_change_feed(continuation=continuation))
    assert [(row["metadata"]["operationType"], row["current"], row.get("previous")) for row in feed] == [
        ("create", first, None),
        ("replace", second, first),
        ("delete", {}, second),
    ]
    assert feed[2]["metadata"].items() >= {"id": "a", "partitionKey": {"pk": "p"}, "timeToLiveExpired": False}.items()


def test_a_continuation_carries_on_across_a_split(container, rest):
    for number in range(10):
        container.create_item({"id": f"old{number}", "pk": number})
    assert len(list(container.query_items_change_feed(start_time="Beginning"))) == 10
    continuation = etag(container)
    container.create_item({"id": "between", "pk": 0})
    container.replace_throughput(30_000)
    for number in range(10):
        container.create_item({"id": f"new{number}", "pk": number})
    found = ids(container.query_items_change_feed(continuation=continuation))
    assert sorted(found) == ["between", *(f"new{number}" for number in range(10))]
    retired = rest.send("GET", f"{container.container_link}/docs", None, {"x-ms-documentdb-partitionkeyrangeid": "0"})
    assert (retired.status_code, retired.headers["x-ms-substatus"]) == (410, "1002")
