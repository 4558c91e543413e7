"""A store whose filters outgrow its cache must not read them whole for each look-up."""

import random
import re
import sys
from pathlib import Path

import pytest

from safety.clients import connect
from safety.util import SMALL_MEMORY, eventually

KEYS, LOOK_UPS = 900_000, 500


@pytest.mark.skipif(sys.platform != "linux", reason="it counts reads in /proc")
def test_a_look_up_reads_a_few_blocks(start_server):
    server, ids = start_server(*SMALL_MEMORY, "--durability", "buffered"), random.Random(0).sample(range(KEYS), KEYS)

    def bytes_read():
        return int(re.search(r"rchar: (\d+)", Path(f"/proc/{server.process.pid}/io").read_text())[1])

    def look_up():
        before = bytes_read()
        assert all(items.find_one({"_id": id}) for id in ids[:LOOK_UPS])
        assert (bytes_read() - before) / LOOK_UPS < 50_000

    with connect(server, apis=["mongo"]) as clients:
        items = clients["mongo"].database.items
        for start in range(0, KEYS, 5000):
            items.insert_many({"_id": id} for id in ids[start : start + 5000])
        # A compaction that is still under way reads too.
        eventually(look_up)
