"""Measures what must hold under stress: `PYTHONPATH=tests .venv/bin/python bench/endurance.py SCENARIO`.

ORRERY_BINARY names the binary. Linux only. The clients are the Python drivers, so their own cost is in every latency.
"""

import argparse
import contextlib
import math
import multiprocessing
import os
import random
import resource
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from pymongo import MongoClient
from pymongo.collection import Collection

from harness import Server
from safety.clients import DATABASE, connect, orrery
from safety.util import memory_bytes

KEYS = 1000


@contextlib.contextmanager
def serving(*flags: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        server = Server(folder, *flags).start()
        try:
            yield server
        finally:
            server.kill()


def document(number: int) -> dict[str, object]:
    """About 1 KB that does not compress."""
    return {"_id": number, "pk": "p", "n": number % 1000, "name": f"item {number}", "pad": os.urandom(950)}


def load(items: Collection, count: int) -> None:
    for start in range(0, count, 2000):
        items.insert_many(map(document, range(start, min(start + 2000, count))))


def memory(server: Server) -> str:
    now, peak = (memory_bytes(server, kind) / 1e6 for kind in ["VmRSS", "VmHWM"])
    return f"{now:.0f} MB resident, {peak:.0f} MB at most"


def latencies(work: Callable[[], object], seconds: float, rate: float = math.inf) -> str:
    times: list[float] = []
    began = time.perf_counter()
    while (start := time.perf_counter()) < began + seconds:
        work()
        times.append((time.perf_counter() - start) * 1000)
        if (pause := began + len(times) / rate - time.perf_counter()) > 0:
            time.sleep(pause)
    times.sort()
    p50, p99 = times[len(times) // 2], times[len(times) * 99 // 100]
    return f"{len(times):,} requests, p50 {p50:.2f} ms, p99 {p99:.2f} ms, max {times[-1]:.0f} ms"


def point_reads(uri: str, seconds: float, rate: float) -> str:
    with MongoClient(uri) as client:
        items = client[DATABASE].items
        assert items.find_one({"_id": KEYS - 1})
        return latencies(lambda: items.find_one({"_id": random.randrange(KEYS)}), seconds, rate)


def recovery(options: argparse.Namespace) -> None:
    """The time from a start after kill -9 to the ready file, and that of a check, a backup and a restore."""
    with serving() as server:
        with connect(server, apis=["mongo"]) as clients:
            clients["mongo"].database.items.create_index("n")
            load(clients["mongo"].database.items, options.items)
        server.kill()
        file, restored = server.folder / "backup", server.folder / "restored"
        for name, step in [
            ("recovery", server.start),
            ("backup", lambda: orrery("backup", file, server=server)),
            ("stop", server.stop),
            ("check", lambda: orrery("check", "--data", server.data)),
            ("restore", lambda: orrery("restore", file, "--data", restored)),
        ]:
            start = time.perf_counter()
            step()
            print(f"{name} with {options.items:,} items: {time.perf_counter() - start:.2f} s")


def neighbours(options: argparse.Namespace) -> None:
    """Point reads beside one heavy query on each API, which is sent again whenever it ends."""
    # The reader is a process of its own, or it would wait for the other clients' turns at Python's lock.
    reader = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with serving() as server, connect(server) as clients, reader:
        database, link = clients["mongo"].database, f"dbs/{DATABASE}/colls"
        load(database.items, options.items)
        clients["sql"].create("arrays")
        clients["sql"].rest.load(f"{link}/arrays", [{"id": "a", "pk": "p", "l": list(range(1000))}])
        clients["gremlin"].run("graph", "g.addV().as('a').addE('e').to('a').count()")
        joins = " ".join(f"JOIN {name} IN c.l" for name in "wxyz")
        unwinding = [{"$set": {"l": {"$range": [0, 1000]}}}, {"$unwind": "$l"}]
        series = ", ".join(f"generate_series(1, 10000) AS {name}" for name in "abc")
        table = clients["table"].service.get_table_client("items")
        heavy = [
            lambda: clients["sql"].rest.ask(f"{link}/arrays", f"SELECT VALUE SUM(w * x + y * z) FROM c {joins}"),
            lambda: list(database.items.aggregate([*unwinding * 3, {"$count": "n"}])),
            lambda: clients["cassandra"].session.execute(
                f"SELECT JSON * FROM \"{DATABASE}\".items WHERE name = '' ALLOW FILTERING"
            ),
            lambda: clients["gremlin"].run("graph", "g.V().repeat(out()).until(has('never')).count()"),
            lambda: clients["postgres"].connection.execute(f"SELECT sum(a * b + c) FROM {series}"),
            lambda: list(table.query_entities(" or ".join(f"name eq 'x{n}'" for n in range(200)))),
        ]

        def read() -> str:
            return reader.submit(point_reads, server.ready["mongo"], options.seconds, options.rate).result()

        def repeat(query: Callable[[], object]) -> None:
            while server.process.poll() is None:
                try:
                    query()
                except Exception as error:
                    if server.process.poll() is None and not is_over.is_set():
                        print(f"a heavy query ended: {error!s:.150}")
                    return

        is_over = threading.Event()
        print(f"alone: {read()}")
        for query in heavy:
            threading.Thread(target=repeat, args=[query], daemon=True).start()
        time.sleep(0.5)
        print(f"beside six heavy queries: {read()}")
        is_over.set()
        start = time.perf_counter()
        print(f"stop: exit code {server.stop()} after {time.perf_counter() - start:.1f} s")


def crowd(options: argparse.Namespace) -> None:
    """Point reads and writes before and after adding 5,000 containers, and then 10,000 idle connections."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with serving() as server, connect(server, apis=["mongo"]) as clients, contextlib.ExitStack() as sockets:
        database = clients["mongo"].database
        load(database.items, KEYS)

        def report(name: str) -> None:
            reads = latencies(lambda: database.items.find_one({"_id": random.randrange(KEYS)}), options.seconds / 2)
            writes = latencies(lambda: database.items.insert_one({}), options.seconds / 2)
            print(f"{name}: reads {reads}; writes {writes}; {memory(server)}")

        report("alone")
        for number in range(5000):
            database[f"c{number}"].insert_one({})
        report("5,000 containers")
        request = (
            f"GET /_explorer/api/version HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {server.key}\r\n\r\n"
        )
        for _ in range(10_000):
            connection = sockets.enter_context(socket.create_connection((server.host, server.port("sql"))))
            connection.sendall(request.encode())
            assert connection.recv(4096).startswith(b"HTTP/1.1 200")
        report("and 10,000 idle connections")


def soak(options: argparse.Namespace) -> None:
    """Memory and the longest request under paced reads, updates, inserts, deletes and queries.

    A cursor is left open throughout, and each tenth of the run starts a scan or a sort that outgrows the memory.
    """
    with (
        serving("--memory", options.memory) as server,
        connect(server, apis=["mongo"]) as clients,
        ThreadPoolExecutor(1) as analyst,
    ):
        items = clients["mongo"].database.items
        items.create_index("n")
        load(items, options.items)
        print(f"loaded {options.items:,} items: {memory(server)}", flush=True)
        forgotten = items.find(batch_size=2, no_cursor_timeout=True)
        next(forgotten)

        def rewrite() -> None:
            first = random.randrange(options.items - 100)
            items.delete_many({"_id": {"$in": list(range(first, first + 100))}})
            items.insert_many(map(document, range(first, first + 100)))

        steps = [
            lambda: items.find_one({"_id": random.randrange(options.items)}),
            lambda: items.update_one({"_id": random.randrange(options.items)}, {"$inc": {"n": 1}}),
            lambda: list(items.find({"n": random.randrange(1000)}).limit(20)),
            rewrite,
        ]
        sort = [{"$limit": 200_000}, {"$sort": {"pad": 1}}, {"$group": {"_id": "$n", "last": {"$last": "$$ROOT"}}}]
        scan = [{"$group": {"_id": "$pk", "last": {"$max": "$name"}}}]
        for tenth, pipeline in enumerate([sort, scan, sort, sort, sort] * 2, 1):
            analysis = analyst.submit(items.aggregate, pipeline)
            timing = latencies(lambda: random.choices(steps, [12, 4, 3, 1])[0](), options.seconds / 10, options.rate)
            assert list(analysis.result())
            print(f"{options.seconds * tenth / 10:5.0f} s: {memory(server)}, {timing}", flush=True)


if __name__ == "__main__":
    scenarios = {scenario.__name__: scenario for scenario in [recovery, neighbours, crowd, soak]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", choices=scenarios)
    parser.add_argument("--items", type=int, default=100_000, help="of 1 KB each")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--rate", type=float, default=300, help="requests a second, for the soak and neighbours")
    parser.add_argument("--memory", default="512MB", help="for the soak")
    os.environ["NO_PROXY"] = "127.0.0.1"
    arguments = parser.parse_args()
    scenarios[arguments.scenario](arguments)
