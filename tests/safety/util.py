import contextlib
import os
import re
import time
from pathlib import Path

from .clients import PATIENCE_SECONDS

# So little that a short test fills memtables, and makes index files and merges them.
SMALL_MEMORY = ["--memory", "32MB"]
SEED = int(os.environ.get("ORRERY_TEST_SEED", "0"))


def count(name, default):
    """How often to repeat something: a long run sets ORRERY_TEST_<NAME>."""
    return int(os.environ.get(f"ORRERY_TEST_{name}", default))


def eventually(attempt):
    """Repeats `attempt` until it raises nothing, for longer than the minute between two rounds of upkeep."""
    deadline = time.monotonic() + 2 * PATIENCE_SECONDS
    while True:
        try:
            return attempt()
        except Exception:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def memory_bytes(server, kind="VmHWM"):
    """By default the most that has ever been resident. It is 0 where Linux does not tell."""
    status = Path(f"/proc/{server.process.pid}/status")
    return int(re.search(rf"{kind}:\s*(\d+)", status.read_text())[1]) << 10 if status.exists() else 0


def size_on_disk(folder):
    """Without the journals, which hold the last 64 MB of writes whatever became of them."""
    size = 0
    for path in folder.rglob("*"):
        # The server removes files meanwhile.
        with contextlib.suppress(FileNotFoundError):
            size += path.stat().st_size if path.is_file() and path.suffix != ".jnl" else 0
    return size
