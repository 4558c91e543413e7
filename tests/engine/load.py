"""Clients that work on several gateways at once, and what must hold afterwards."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import requests

from harness.ports import PATIENCE_SECONDS
from sql.rest import Rest, key

ITEMS = "dbs/d/colls/c"
RETRYABLE = {408, 449, 503}


def rest(gateway):
    return Rest(gateway.ready["sql"], gateway.key)


def create_container(gateway, ranges=1, **definition):
    client = rest(gateway)
    client.expect("POST", "dbs", {"id": "d"})
    container = {"id": "c", "partitionKey": {"paths": ["/id"], "kind": "Hash", "version": 2}} | definition
    client.expect("POST", "dbs/d/colls", container, {"x-ms-offer-throughput": str(ranges * 6000)})
    assert len(range_ids(client)) == ranges


def range_ids(client):
    return [found["id"] for found in client.expect("GET", f"{ITEMS}/pkranges")["PartitionKeyRanges"]]


def create(client, name, **fields):
    return client.send("POST", f"{ITEMS}/docs", {"id": name} | fields, key(name))


def read(client, name):
    return client.send("GET", f"{ITEMS}/docs/{name}", headers=key(name))


def in_parallel(count, work):
    """The results of `work(0)` to `work(count - 1)`."""
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return outcome


class Feed:
    """Follows the change feed of every range, and lists the ids as they come."""

    def __init__(self, client):
        self.positions, self.ids = dict.fromkeys(range_ids(client)), []

    def read_page(self, client):
        """Returns whether there was anything new."""
        count = len(self.ids)
        for range_id, position in self.positions.items():
            headers = {"a-im": "Incremental Feed", "x-ms-documentdb-partitionkeyrangeid": range_id}
            reply = client.send("GET", f"{ITEMS}/docs", headers=headers | {"if-none-match": position})
            reply.raise_for_status()
            self.ids += [item["id"] for item in reply.json()["Documents"]] if reply.status_code == 200 else []
            self.positions[range_id] = reply.headers["etag"]
        return len(self.ids) > count

    def catch_up(self, client):
        while self.read_page(client):
            pass
        return self.ids


class Load:
    """Writers of new items and a feed reader, spread over the gateways, until the `with` block ends."""

    def __init__(self, gateways, writers=32):
        self.gateways, self.feed = gateways, Feed(rest(gateways[0]))
        self.acknowledged, self.refused, self.unanswered = set(), set(), set()
        self.stopping = threading.Event()
        self.pool = ThreadPoolExecutor(writers + 1)
        self.tasks = [self.pool.submit(self.write, writer) for writer in range(writers)]
        self.tasks.append(self.pool.submit(self.follow))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.pool.shutdown()
        for task in self.tasks:
            task.result()

    def write(self, writer):
        client = rest(self.gateways[writer % len(self.gateways)])
        for name in (f"{writer}-{number}" for number in itertools.count()):
            if self.stopping.is_set():
                return
            try:
                status = create(client, name).status_code
            except requests.RequestException:
                status = None
            assert status in {201, None} | RETRYABLE, status
            {201: self.acknowledged, None: self.unanswered, 408: self.unanswered}.get(status, self.refused).add(name)
            if status != 201:
                time.sleep(0.05)

    def follow(self):
        for client in itertools.cycle([rest(gateway) for gateway in self.gateways]):
            if self.stopping.is_set():
                return
            try:
                self.feed.read_page(client)
            except requests.RequestException:
                time.sleep(0.05)

    def goes_on(self, writes=100):
        target = len(self.acknowledged) + writes
        eventually(lambda: len(self.acknowledged) >= target)

    def check(self, gateway):
        """Every acknowledged write is there and no refused one is, and the feed had each item once."""
        client = rest(gateway)
        stored = client.query(ITEMS, "SELECT VALUE c.id FROM c", headers={"x-ms-max-item-count": "1000"})
        assert self.acknowledged <= set(stored) <= self.acknowledged | self.unanswered
        assert sorted(self.feed.catch_up(client)) == sorted(stored)
        assert client.query(ITEMS, "SELECT VALUE COUNT(1) FROM c WHERE c.id > ''") == [len(stored)]
        print(f"{len(self.acknowledged)} acknowledged, {len(self.refused)} refused, {len(self.unanswered)} unanswered")
