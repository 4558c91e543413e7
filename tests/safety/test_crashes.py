"""Kills and power cuts under transactions through all six APIs, index builds, splits, expiry and compaction."""

import itertools
import random
import subprocess
import time

import pymongo
import pytest

from .clients import DATABASE, connect, manage, orrery, own
from .util import SEED, SMALL_MEMORY, count, eventually
from .workload import Workload

# A new store after this many keeps the checks quick.
CRASHES_PER_STORE = 20


def upkeep(server, chance):
    """One step of the work that goes on beside the transactions."""
    numbers, link = itertools.count(), f"dbs/{DATABASE}/colls/{own('sql')}"

    def build_index(clients):
        collection = clients["mongo"].database[own(chance.choice(["mongo", "gremlin"]))]
        if "log_1" in collection.index_information():
            collection.drop_index("log_1")
        else:
            collection.create_index("log")

    def expire(clients):
        items = [{"id": str(next(numbers)), "pk": f"brief{at}", "ttl": 1, "pad": "x" * 20_000} for at in range(10)]
        clients["sql"].rest.load(link, items)

    def drop(clients):
        clients["mongo"].database.scratch.insert_many({"pad": chance.randbytes(50_000)} for _ in range(10))
        clients["mongo"].database.scratch.drop()

    def split(_):
        assert manage(server, "POST", f"split?database={DATABASE}&container={own('table')}").status_code in [200, 400]

    def compact(_):
        manage(server, "POST", "compact", {"discardHistory": chance.random() < 0.5}).raise_for_status()

    steps = [build_index, expire, drop, split, compact]
    return lambda clients: chance.choices(steps, [4, 4, 2, 1, 1])[0](clients)


def crash_repeatedly(server, crashes, chance, after_kill=lambda: None):
    workload = Workload(chance.random()).prepare(server)
    for _ in range(crashes):
        with workload.running(server, upkeep(server, chance)):
            workload.wait_for_transfers(1)
            time.sleep(chance.random() * 0.3)
            workload.stop.set()
            server.kill()
        after_kill()
        if chance.random() < 0.5:
            recovering = subprocess.Popen(server.command(), env=server.env, stdout=subprocess.DEVNULL)
            time.sleep(chance.random() * 0.1)
            recovering.kill()
            recovering.wait()
            after_kill()
        # Checking recovers the folder too, so it works on a copy, and the server meets the crash as it was.
        copy = server.folder / "copy"
        subprocess.run(["rm", "-rf", copy], check=True)
        subprocess.run(["cp", "-R", server.data, copy], check=True)
        orrery("check", "--data", copy)
        workload.verify(server.start())
    print(f"{crashes} crashes, {workload.done.total()} transfers")


def stores(crashes):
    return [(at, min(CRASHES_PER_STORE, crashes - at)) for at in range(0, crashes, CRASHES_PER_STORE)]


@pytest.mark.parametrize("first, kills", stores(count("KILLS", 2)))
def test_a_kill_loses_nothing(start_server, first, kills):
    crash_repeatedly(start_server(*SMALL_MEMORY), kills, random.Random(f"kill {SEED} {first}"))


@pytest.mark.parametrize("first, cuts", stores(count("POWER_CUTS", 2)))
def test_a_power_cut_loses_nothing(start_on_disk, first, cuts):
    (server, disk), chance = start_on_disk(*SMALL_MEMORY), random.Random(f"cut {SEED} {first}")
    crash_repeatedly(server, cuts, chance, lambda: disk.lose_power(chance, chance.choice([0, 0.5, 0.9])))


@pytest.mark.parametrize("ending", ["power cut", "failed fsync"])
def test_writes_that_come_one_at_a_time_are_as_safe(start_on_disk, ending):
    """Those are committed on the request's own thread, into a part of the journal that was written ahead."""
    (server, disk), chance = start_on_disk(), random.Random(f"{ending} {SEED}")
    written = [{"_id": n, "pad": chance.randbytes(3000)} for n in range(300)]
    with connect(server, apis=["mongo"]) as clients:
        items = clients["mongo"].database.items
        for document in written:
            items.insert_one(document)
        if ending == "failed fsync":
            with disk.failing("fsync"), pytest.raises(pymongo.errors.PyMongoError):
                items.insert_one({"_id": "unknown"})
            written.append({"_id": len(written)})
            eventually(lambda: items.replace_one(written[-1], written[-1], upsert=True))
    server.kill()
    disk.lose_power(chance, luck=0.5)
    orrery("check", "--data", server.data)
    with connect(server.start(), apis=["mongo"]) as clients:
        assert list(clients["mongo"].database.items.find({"_id": {"$type": "number"}})) == written


def test_without_the_fsync_a_power_cut_is_seen_to_lose_writes(start_on_disk):
    server, disk = start_on_disk("--durability", "buffered")
    workload = Workload().prepare(server)
    assert server.stop() == 0
    with connect(server.start()) as clients:
        for client in clients.values():
            workload.deposit(client)
    server.kill()
    disk.lose_power(random.Random(), luck=0)
    orrery("check", "--data", server.data)
    with pytest.raises(AssertionError, match="lost writes"):
        workload.verify(server.start())
    workload.verify(server, is_complete=False)
