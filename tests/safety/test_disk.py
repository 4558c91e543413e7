"""A disk that fills up or fails, and space that comes back."""

import concurrent.futures
import errno
import random
import subprocess
from pathlib import Path

import pymongo
import pytest

from harness import Server

from .clients import APIS, connect, orrery, own
from .util import SMALL_MEMORY, eventually, size_on_disk
from .workload import Workload

RETRYABLE = "503|TransientTransactionError|HostUnreachable|[Oo]verloaded|ServerBusy|disk"


def documents(count, size=20_000):
    return [{"pad": random.randbytes(size)} for _ in range(count)]


@pytest.mark.parametrize("call", ["fsync", "write"])
def test_a_failed_write_is_not_acknowledged_and_the_server_recovers_by_itself(start_on_disk, call):
    server, disk = start_on_disk()
    workload = Workload(item_bytes=5000).prepare(server)
    with connect(server) as clients:
        for client in clients.values():
            workload.deposit(client)
        with disk.failing(call):
            with pytest.raises(AssertionError, match="408|503"):
                workload.deposit(clients["sql"])
            for api, client in clients.items():
                with pytest.raises(Exception, match=RETRYABLE):
                    workload.deposit(client)
                assert len(client.read(own(api))) == 3
        for client in clients.values():
            eventually(lambda client=client: workload.deposit(client))
    workload.verify(server)

    # What the failed fsync dropped must not have left a hole before the later writes.
    server.kill()
    disk.lose_power(random.Random(), luck=0)
    orrery("check", "--data", server.data)
    workload.verify(server.start())


def test_a_cursor_from_before_the_failure_gives_an_error_and_not_a_short_answer(start_on_disk):
    server, disk = start_on_disk()
    with connect(server, apis=["mongo"]) as clients:
        items = clients["mongo"].database.items
        items.insert_many(documents(1000, 10))
        cursor = items.find(batch_size=2)
        next(cursor)
        with disk.failing("fsync"), pytest.raises(pymongo.errors.PyMongoError):
            items.insert_one({})
        eventually(lambda: items.insert_one({}))
        with pytest.raises(pymongo.errors.PyMongoError, match="try again"):
            list(cursor)


def test_an_index_build_that_a_failure_interrupts_is_whole_in_the_end(start_on_disk):
    server, disk = start_on_disk()
    with connect(server, apis=["mongo"]) as clients, concurrent.futures.ThreadPoolExecutor() as threads:
        items = clients["mongo"].database.items
        items.insert_many({"n": n} for n in range(20_000))
        build = threads.submit(items.create_index, "n")
        while not build.done() and "n_1" not in items.index_information():
            pass
        with disk.failing("fsync"), pytest.raises(pymongo.errors.PyMongoError):
            items.insert_one({})
        build.exception()
        eventually(lambda: items.create_index("n"))
        assert eventually(lambda: items.count_documents({"n": {"$gte": 1000}}, hint="n_1")) == 19_000
    assert server.stop() == 0
    orrery("check", "--data", server.data)


class ServerOnSmallDisk(Server):
    """Its data folder is a file system in memory, which only it can see."""

    def command(self):
        mount = f'mkdir -p "{self.data}" && mount -t tmpfs -o size=160m,mode=700 tmpfs "{self.data}" && exec "$@"'
        return ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", mount, "sh", *super().command()]

    def fill_disk(self):
        """Returns the file that takes up the room."""
        ballast = Path(f"/proc/{self.process.pid}/root{self.data}/ballast")
        with open(ballast, "ab", buffering=0) as file, pytest.raises(OSError) as full:
            for _ in range(200):
                file.write(bytes(1 << 20))
        assert full.value.errno == errno.ENOSPC
        return ballast


@pytest.fixture
def small_server(tmp_path):
    probe = f"unshare --user --map-root-user --mount mount -t tmpfs tmpfs '{tmp_path}'"
    if subprocess.run(probe, shell=True, capture_output=True).returncode != 0:
        pytest.skip("this system does not let a user mount a file system of their own")
    server = ServerOnSmallDisk(tmp_path, *SMALL_MEMORY).start()
    yield server
    server.finish()


def test_a_disk_that_something_else_fills_refuses_writes_serves_reads_and_recovers(small_server):
    workload = Workload(item_bytes=10_000).prepare(small_server)
    with connect(small_server) as clients:
        for client in clients.values():
            workload.deposit(client)
        ballast = small_server.fill_disk()
        for api in APIS:
            with pytest.raises(Exception, match=f"408|{RETRYABLE}"):
                workload.deposit(clients[api])
            assert len(eventually(lambda api=api: clients[api].read(own(api)))) == 3
        ballast.unlink()
        for client in clients.values():
            eventually(lambda client=client: workload.deposit(client))
    workload.verify(small_server)


def test_dropping_a_container_makes_room_on_a_disk_that_the_data_has_filled(small_server):
    with connect(small_server, apis=["mongo"]) as clients:
        database, written = clients["mongo"].database, 0
        database.kept.insert_one({"_id": "kept"})
        with pytest.raises(pymongo.errors.PyMongoError, match="the disk is full"):
            for _ in range(1000):
                written += len(database.big.insert_many(documents(2, 200_000)).inserted_ids)
        assert written > 100
        assert eventually(database.big.estimated_document_count) >= written
        eventually(database.big.drop)
        for _ in range(20):
            eventually(lambda: database.other.insert_many(documents(2, 200_000)))
        assert list(database.kept.find()) == [{"_id": "kept"}]


def test_space_comes_back_after_a_drop_by_itself_and_after_deletes_with_the_log(start_server):
    server = start_server(*SMALL_MEMORY)
    with connect(server, apis=["mongo"]) as clients:
        database = clients["mongo"].database
        for collection in [database.dropped, database.emptied]:
            for _ in range(8):
                collection.insert_many(documents(50))
        database.emptied.insert_one({"_id": "kept"})
        orrery("compact", server=server)
        assert size_on_disk(server.data) > 16_000_000

        def assert_smaller_than(size):
            assert size_on_disk(server.data) < size

        database.dropped.drop()
        # A dropped collection is kept for a minute, for the change streams that were reading it.
        server.stop(), server.start()
        eventually(lambda: assert_smaller_than(10_000_000))
        eventually(database.emptied.find_one)

        for _ in range(8):
            ids = [found["_id"] for found in database.emptied.find({"pad": {"$exists": True}}, {"_id": 1}).limit(50)]
            database.emptied.delete_many({"_id": {"$in": ids}})
        orrery("compact", server=server)
        assert size_on_disk(server.data) > 8_000_000, "the change log keeps what was deleted"
        orrery("compact", "--discard-history", server=server)
        eventually(lambda: assert_smaller_than(500_000))
        assert list(database.emptied.find()) == [{"_id": "kept"}]
    assert server.stop() == 0
    orrery("check", "--data", server.data)


def test_full_journals_go_once_the_store_is_idle(start_server):
    server = start_server()

    def assert_only_a_later_journal():
        [journal] = server.data.rglob("*.jnl")
        assert journal.name != "0.jnl"

    with connect(server, apis=["mongo"]) as clients:
        for _ in range(28):
            clients["mongo"].database.items.insert_many(documents(4, 1_000_000))
        eventually(assert_only_a_later_journal)


def test_a_stop_empties_the_journal_and_later_writes_still_win(start_server):
    server = start_server()
    written = [document | {"_id": n, "round": 0} for n, document in enumerate(documents(300))]
    with connect(server, apis=["mongo"]) as clients:
        clients["mongo"].database.items.insert_many(written)
    for round in (1, 2):
        assert server.stop() == 0
        assert [journal.stat().st_size for journal in server.data.rglob("*.jnl")] == [0]
        with connect(server.start(), apis=["mongo"]) as clients:
            clients["mongo"].database.items.delete_one({"_id": written.pop()["_id"]})
            clients["mongo"].database.items.update_many({}, {"$set": {"round": round}})
        server.kill()
        with connect(server.start(), apis=["mongo"]) as clients:
            assert list(clients["mongo"].database.items.find()) == [each | {"round": round} for each in written]
    assert server.stop() == 0
    orrery("check", "--data", server.data)


def test_an_old_snapshot_reads_the_same_after_many_writes_and_a_compaction(start_server):
    server = start_server(*SMALL_MEMORY)
    with connect(server, apis=["mongo"]) as clients:
        items = clients["mongo"].database.items
        items.insert_many({"_id": n, "n": n} for n in range(300))
        items.create_index("n")
        with clients["mongo"].client.start_session(snapshot=True) as session:
            cursor = items.find(batch_size=2, session=session)
            first = next(cursor)
            items.delete_many({"n": {"$lt": 100}})
            items.update_many({}, {"$inc": {"n": 1000}})
            for _ in range(6):
                items.insert_many(documents(50))
            orrery("compact", "--discard-history", server=server)
            expected = [{"_id": n, "n": n} for n in range(300)]
            assert [first, *cursor] == expected
            assert list(items.find({"n": {"$lt": 200}}, session=session).sort("n", -1)) == expected[199::-1]
            assert [items.find_one({"_id": n}, session=session) for n in [5, 250, 999]] == [
                expected[5],
                expected[250],
                None,
            ]
