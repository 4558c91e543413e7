import contextlib
import sys

import pytest

from harness import Server
from harness.postgres import ENGINE

from .disk import Disk, build_library

if ENGINE != "embedded":
    # These are about the embedded engine's files.
    collect_ignore = [f"test_{name}.py" for name in ["crashes", "damage", "disk", "kept_folder"]]


@pytest.fixture(scope="session")
def disk_library(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the simulated disk needs Linux")
    return build_library(tmp_path_factory.mktemp("disk"))


@pytest.fixture
def start_on_disk(disk_library, tmp_path_factory):
    """`start_on_disk(*flags)` gives a server, and the simulated disk that it runs on."""
    with contextlib.ExitStack() as cleanup:

        def start(*flags):
            server = Server(tmp_path_factory.mktemp("server"), *flags)
            disk = Disk(server, disk_library)
            cleanup.callback(server.start().finish)
            return server, disk

        yield start
