"""A request that holds its worker for ever must keep the server neither from answering nor from stopping."""

import subprocess
import sys
from pathlib import Path

import pytest

from safety.clients import orrery
from safety.wires import Mongo


@pytest.mark.skipif(sys.platform != "linux", reason="it preloads a library")
@pytest.mark.parametrize("workers", [1, 2])
def test_a_held_worker(start_server, tmp_path, workers):
    library = tmp_path / "hold.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("hold.c")], check=True)
    server = start_server(env={"LD_PRELOAD": str(library), "TOKIO_WORKER_THREADS": str(workers)})
    with Mongo(server) as holder, Mongo(server) as bystander:
        assert holder.run({"insert": "c", "documents": [{}]})["n"] == 1
        assert holder.exchange(b"HOLD", lambda: holder.read(4)) == b"HELD"
        if workers > 1:
            assert [bystander.run({"count": "c"})["n"] for _ in range(100)] == [1] * 100
        assert server.stop() == 0
    assert ("holding up the stop" in server.output) == (workers == 1)
    assert "1 items" in orrery("check", "--data", server.data)
