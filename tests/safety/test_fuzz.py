"""Damaged requests and files. The server must answer or hang up, and go on serving.

It needs no instrumented build, and so has no coverage to steer by. The debug build also catches integer overflow.
"""

import contextlib
import time

import pytest

from harness import Server

from .mutation import Mutator
from .targets import TARGETS, files
from .util import SEED, count, memory_bytes

# Four times --memory: far above what the budgets allow, and far below a runaway allocation.
MOST_MEMORY_BYTES = 1 << 30


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_harms_nothing(tmp_path, name):
    server, chance = Server(tmp_path, "--ephemeral", "--quiet", "--memory", "256MB").start(), Mutator(f"{SEED} {name}")
    least = count("FUZZ_INPUTS", 4 if hasattr(files, name) else 50)
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(server.finish)
        log = cleanup.enter_context(open(server.folder / "output.log", "rb", buffering=0))
        make, send = cleanup.enter_context(TARGETS[name](server, chance))
        sent, until = 0, time.monotonic() + count("FUZZ_SECONDS", 0)
        while sent < least or time.monotonic() < until:
            request, sent = make(), sent + 1
            try:
                send(request)
                assert b"panicked" not in log.read() and server.process.poll() is None
                assert sent % 50 or memory_bytes(server) < MOST_MEMORY_BYTES
            except BaseException:
                print(f"input {sent}: {request!r:.3000}\n{server.output[-1000:]}")
                raise
        assert memory_bytes(server) < MOST_MEMORY_BYTES
    print(f"{name}: {sent} inputs")
