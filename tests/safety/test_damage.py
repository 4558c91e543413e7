"""A damaged file gives an error, and never a wrong answer."""

import random
import shutil

import pymongo
import pytest

from harness import Server

from .clients import connect, orrery
from .util import SEED, SMALL_MEMORY, count

FILES = {
    "journal": "store/*.jnl",
    "table": "store/keyspaces/[1-9]*/tables/*",
    "list": "store/keyspaces/*/v*",
    "current": "store/keyspaces/*/current",
    "keyspaces": "store/keyspaces/0/tables/*",
    "run": "runs/*",
}


def flip(path, chance):
    data = bytearray(path.read_bytes())
    data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
    path.write_bytes(data)


def blank(path, chance):
    data = bytearray(path.read_bytes())
    start = chance.randrange(len(data)) // 512 * 512
    data[start : start + 512] = bytes(len(data[start : start + 512]))
    path.write_bytes(data)


def truncate(path, chance):
    path.write_bytes(path.read_bytes()[: chance.randrange(path.stat().st_size)])


def delete(path, _):
    path.unlink()


def answers(server):
    """The result of each kind of read, or None where the server reports an error."""

    def attempt(read):
        try:
            return read()
        except pymongo.errors.PyMongoError:
            return None

    with connect(server, apis=["mongo"]) as clients:
        items = clients["mongo"].database.items
        reads = [
            lambda: list(items.find()),
            lambda: list(items.find({"n": {"$gte": 0}}, hint="n_1")),
            lambda: list(items.find({"_id": {"$in": list(range(0, 1000, 3))}}).sort("_id")),
            lambda: items.count_documents({}),
        ]
        return [attempt(read) for read in reads]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A data folder with files of every kind, and its answers."""
    server, chance = Server(tmp_path_factory.mktemp("sound"), *SMALL_MEMORY).start(), random.Random(0)
    with connect(server, apis=["mongo"]) as clients:
        items = clients["mongo"].database.items
        items.create_index("n", unique=True)
        for start in range(0, 1000, 100):
            items.insert_many({"_id": n, "n": n, "pad": chance.randbytes(50)} for n in range(start, start + 100))
            items.delete_one({"_id": start})
            if start == 500:
                orrery("compact", server=server)
    # A second start cuts off the zeros with which a journal is created.
    assert server.stop() == 0
    expected = answers(server.start())
    server.finish()
    assert "990 items" in orrery("check", "--data", server.data) and all(expected)
    return server.data, expected


def cases():
    every = [(kind, damage) for kind in FILES for damage in [flip, blank, truncate, delete]]
    return [(*every[at % len(every)], at) for at in range(count("DAMAGES", len(every)))]


@pytest.mark.parametrize("kind, damage, number", cases())
def test_damage_gives_an_error_or_changes_nothing(sound, tmp_path, kind, damage, number):
    (original, expected), chance = sound, random.Random(f"{SEED} {number}")
    server = Server(tmp_path, *SMALL_MEMORY)
    shutil.copytree(original, server.data)
    damage(chance.choice(sorted(server.data.glob(FILES[kind]))), chance)
    shutil.copytree(server.data, tmp_path / "checked")
    is_sound = "is sound" in orrery("check", "--data", tmp_path / "checked", succeeds=None)
    try:
        found = answers(server.start())
    except RuntimeError:
        assert "error: cannot open" in server.output and "panicked" not in server.output and not is_sound
        return
    server.finish()
    assert all(answer in (right, None) for answer, right in zip(found, expected, strict=True))
    assert found == expected or not is_sound


def test_a_damaged_journal_is_left_as_it_is(sound, tmp_path):
    data = shutil.copytree(sound[0], tmp_path / "data")
    [journal] = data.glob(FILES["journal"])
    damaged = b"\0" + journal.read_bytes()[1:]
    journal.write_bytes(damaged)
    assert "lacks writes that were acknowledged" in orrery("check", "--data", data, succeeds=False)
    assert journal.read_bytes() == damaged


def test_check_needs_a_data_folder_that_is_not_in_use(start_server, tmp_path):
    assert "not an Orrery data folder" in orrery("check", "--data", tmp_path / "absent", succeeds=False)
    assert not (tmp_path / "absent").exists()
    assert "another process" in orrery("check", "--data", start_server().data, succeeds=False)


def test_a_folder_with_damaged_indexes_can_be_restored(sound, tmp_path):
    damaged, server = shutil.copytree(sound[0], tmp_path / "damaged"), Server(tmp_path)
    shutil.rmtree(damaged / "runs")
    orrery("check", "--data", damaged, succeeds=False)
    orrery("restore", damaged, "--data", server.data)
    assert answers(server.start()) == sound[1]
    server.finish()
