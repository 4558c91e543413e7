"""Backups taken while serving, and restores to their own time or an earlier one."""

import contextlib
import datetime
import random
import time

import pytest

from harness import Server
from harness.postgres import ENGINE

from .clients import APIS, DATABASE, connect, manage, orrery, own
from .util import SMALL_MEMORY
from .workload import Workload, names_in


@pytest.fixture
def restore(tmp_path_factory):
    """`restore(source, *flags)` gives a server on the restored data, which has been checked, and what was printed."""
    with contextlib.ExitStack() as cleanup:

        def restore(source, *flags):
            server = Server(tmp_path_factory.mktemp("restored"), embedded=True)
            output = orrery("restore", source, "--data", server.data, *flags)
            orrery("check", "--data", server.data)
            cleanup.callback(server.start().finish)
            return server, output

        yield restore


def now():
    """A time that no write shares."""
    time.sleep(0.02)
    moment = datetime.datetime.now(datetime.timezone.utc).isoformat()
    time.sleep(0.02)
    return moment


def test_a_backup_under_load_restores_to_a_consistent_state(start_server, restore, tmp_path):
    server, file = start_server(*SMALL_MEMORY), tmp_path / "backup"
    workload = Workload(item_bytes=8000).prepare(server)

    def known():
        return {name for name, transfer in list(workload.transfers.items()) if transfer.is_done}

    with workload.running(server):
        workload.wait_for_transfers(2)
        before_moment = known()
        moment, begun_by_moment = now(), set(workload.transfers)
        workload.wait_for_transfers(2)
        before_backup = known()
        orrery("backup", file, server=server)
        begun_by_backup = set(workload.transfers)
        workload.wait_for_transfers(1)
    assert file.stat().st_mode & 0o777 == 0o600 and server.key.encode() not in file.read_bytes()

    for flags, least, most in [
        ([], before_backup, begun_by_backup),
        (["--time", moment], before_moment, begun_by_moment),
    ]:
        restored, _ = restore(file, *flags)
        seen = {name for account in workload.verify(restored, is_complete=False).values() for name in names_in(account)}
        assert least <= seen <= most
        # The containers are of one moment: a transfer is there only with the deposit that came just before it.
        with connect(restored, apis=["mongo"]) as clients:
            stored = {id for api in APIS for id in clients["mongo"].database[own(api)].distinct("_id")}
        assert all(f"{workload.transfers[name].deposit}p0" in stored for name in seen)


def test_every_earlier_moment_can_be_restored(start_server, restore, tmp_path):
    server, chance, moments = start_server(), random.Random(0), []
    with connect(server, apis=["mongo"]) as clients:
        items = clients["mongo"].database.items
        items.create_index("n")
        for step in range(4):
            for _ in range(40):
                key = {"_id": chance.randrange(20)}
                if chance.random() < 0.3:
                    items.delete_one(key)
                else:
                    items.replace_one(key, {"n": chance.random()}, upsert=True)
            moments.append((now(), list(items.find())))
            if step < 2:
                manage(server, "POST", f"split?database={DATABASE}&container=items").raise_for_status()
        items.delete_many({})
        items.insert_many([{"n": 1, "u": 1}, {"n": 2, "u": 2}])
        items.create_index("u", unique=True)
        clients["mongo"].database.later.insert_one({})
    orrery("backup", tmp_path / "backup", server=server)
    assert server.stop() == 0

    sources = [tmp_path / "backup", server.data if ENGINE == "embedded" else tmp_path / "backup"]
    for (moment, expected), source in zip(moments, sources * 2, strict=True):
        restored, output = restore(source, "--time", moment)
        assert "later is left out" in output and "lacks its unique index 'u_1'" in output
        with connect(restored, apis=["mongo"]) as clients:
            items = clients["mongo"].database.items
            assert list(items.find()) == expected
            assert list(items.find(hint="n_1")) == sorted(expected, key=lambda item: item["n"])


def test_a_restore_that_cannot_be_right_is_refused(start_server, tmp_path):
    server, file, target = start_server(), tmp_path / "backup", tmp_path / "data"
    with connect(server, apis=["mongo"]) as clients:
        clients["mongo"].database.items.insert_many({"pad": random.randbytes(100_000)} for _ in range(30))
        moment = now()
        clients["mongo"].database.items.delete_one({})
    orrery("backup", tmp_path / "bare", "--no-history", server=server)
    orrery("compact", "--discard-history", server=server)
    assert "29 items in 1 containers" in orrery("backup", file, server=server)

    assert "--overwrite" in orrery("backup", file, server=server, succeeds=False)
    assert "does not exist" in orrery("backup", tmp_path / "absent/backup", server=server, succeeds=False)
    assert "29 items" in orrery("backup", file, "--overwrite", server=server)

    def refusal(source, *flags, data=target):
        return orrery("restore", source, "--data", data, *flags, succeeds=False)

    assert "does not reach back" in refusal(file, "--time", moment)
    assert "before that time" in refusal(file, "--time", now())
    assert "without history" in refusal(tmp_path / "bare", "--time", moment)
    assert "not an Orrery backup" in refusal(server.ready_file)
    holder = server if ENGINE == "embedded" else start_server(embedded=True)
    assert "another process" in refusal(file, data=holder.data)
    whole = file.read_bytes()
    for damaged, problem in [(whole[:-1], "cut short"), (whole[:-9] + b"x" * 9, "block 2"), (whole[:16], "cut short")]:
        (tmp_path / "damaged").write_bytes(damaged)
        assert problem in refusal(tmp_path / "damaged")
        assert problem in orrery("check", "--backup", tmp_path / "damaged", succeeds=False)
    assert "did not finish" in orrery("serve", "--free-ports", "--data", target, succeeds=False)

    assert "29 items" in orrery("restore", file, "--data", target)
    assert "already holds a store" in refusal(file)
    assert "29 items" in orrery("check", "--data", target)
