import os
import time

from .clients import PATIENCE_SECONDS

# So little that a short test fills memtables, and makes index files and merges them.
SMALL_MEMORY = ["--memory", "32MB"]
SEED = int(os.environ.get("ORRERY_TEST_SEED", "0"))


def count(name, default):
    """How often to repeat something: a long run sets ORRERY_TEST_<NAME>."""
    return int(os.environ.get(f"ORRERY_TEST_{name}", default))


def eventually(attempt):
    """Repeats `attempt` until it raises nothing."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return attempt()
        except Exception:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def size_on_disk(folder):
    """Without the journals, which hold the last 64 MB of writes whatever became of them."""
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file() and path.suffix != ".jnl")
