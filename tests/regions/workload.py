"""Records a history: clients write and read in all regions at once, while regions are paused and failed over."""

import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor

import requests

from sql.rest import QUERY

from .account import PARTITION, TOKEN, get, put, status
from .history import History, Read, Write

KEYS = ("a", "b", "c")
BATCH = PARTITION | {"x-ms-cosmos-is-batch-request": "true", "x-ms-cosmos-batch-atomic": "true"}
# A region that takes no writes or is offline, one behind the session, and the bound on staleness.
REFUSALS = {(403, 3), (404, 1002), (429, 3200), (503, 0)}


class Client:
    """One session. Like an SDK, it moves on to another region when one turns it away."""

    def __init__(self, account, container, history, number, values):
        self.container, self.history, self.number, self.values = container, history, number, values
        self.regions = {name: account.client(name) for name in account.regions()}
        self.write_region = next(iter(self.regions))
        self.token = None

    def keep_token(self, reply):
        tokens = [token for token in [self.token, reply.headers.get(TOKEN)] if token]
        self.token = max(tokens, key=lambda token: [int(part) for part in token[2:].split("#")], default=None)

    def write(self, keys):
        value, start = next(self.values), time.monotonic()
        client = self.regions[self.write_region]
        upserts = [{"operationType": "Upsert", "resourceBody": {"id": key, "pk": "p", "v": value}} for key in keys]
        try:
            if len(keys) == 1:
                reply = put(client, self.container, keys[0], v=value)
            else:
                reply = client.send("POST", f"{self.container}/docs", upserts, BATCH)
        except requests.ConnectionError:
            outcome = "unknown"
        else:
            assert reply.ok or status(reply) in REFUSALS | {(408, 0)}, reply.text
            outcome = "done" if reply.ok else "unknown" if reply.status_code == 408 else "failed"
            if reply.ok:
                self.keep_token(reply)
            elif reply.status_code == 403:
                names = list(self.regions)
                self.write_region = names[names.index(self.write_region) - 1]
        self.history.writes.append(Write(self.number, start, time.monotonic(), value, tuple(keys), outcome))

    def read(self, region, key=None, is_final=False):
        """One item, or all of them in one query. Returns what it saw, or None if it was refused."""
        client, session, start = self.regions[region], {TOKEN: self.token} if self.token else {}, time.monotonic()
        if key:
            reply = get(client, self.container, key, session)
        else:
            reply = client.ask(self.container, "SELECT * FROM c", headers=QUERY | PARTITION | session)
        if status(reply) in REFUSALS:
            return None
        assert reply.ok or status(reply) == (404, 0), reply.text
        self.keep_token(reply)
        items = reply.json().get("Documents", [reply.json()]) if reply.ok else []
        seen = dict.fromkeys([key] if key else KEYS) | {item["id"]: item["v"] for item in items}
        self.history.reads.append(Read(self.number, start, time.monotonic(), seen, region, is_final))
        return seen

    def work(self, operations, random):
        for _ in range(operations):
            if random.random() < 0.4:
                self.write(random.sample(KEYS, random.choice([1, 2])))
            else:
                self.read(random.choice(list(self.regions)), random.choice([None, *KEYS]))


def logged_values(account, container):
    headers, values = PARTITION | {"a-im": "Full-Fidelity Feed", "x-ms-max-item-count": "1000"}, {}
    while (reply := account.rest.send("GET", f"{container}/docs", headers=headers)).status_code == 200:
        values |= {row["metadata"]["lsn"]: row["current"]["v"] for row in reply.json()["Documents"]}
        headers["if-none-match"] = reply.headers["etag"]
    assert reply.status_code == 304, reply.text
    return [values[lsn] for lsn in sorted(values)]


def record(account, fail_over, *, clients=4, operations=20, rounds=3, seed=0):
    """The clients work in rounds, and `fail_over(round)` is called during each. In the first, a region is paused.

    The account must be at the level under test, and have three regions.
    """
    container, history, values = account.create_container(), History(), itertools.count(1)
    *workers, writer, bystander = [Client(account, container, history, n, values) for n in range(clients + 2)]
    with ThreadPoolExecutor(clients) as threads:
        for round in range(rounds):
            randoms = [random.Random(f"{seed} {round} {client.number}") for client in workers]
            working = threads.map(Client.work, workers, [operations] * clients, randoms)
            if round == 0:
                read_while_paused(account, writer, bystander)
            fail_over(round)
            list(working)
    account.settle()
    history.order = logged_values(account, container)
    for number, (name, region) in enumerate(account.regions().items(), clients + 2):
        if region["state"] == "online":
            assert Client(account, container, history, number, values).read(name, is_final=True)
    return history


def read_while_paused(account, writer, bystander):
    """So that a weak level is sure to show a stale read, however the threads are scheduled."""
    paused = list(account.regions())[-1]
    account.set_state("paused", paused)
    for _ in range(3):
        writer.write(KEYS)
    bystander.read(paused)
    writer.read(paused)
    account.set_state("online", paused)
