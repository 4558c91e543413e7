"""Fixtures for tests that drive the real binary through real clients."""

import contextlib
import os

import pytest

from harness import Forwarder, Routes, Server
from harness.postgres import shared

# The Azure SDKs otherwise ask the cloud's metadata service where they run.
os.environ["COSMOS_DISABLE_IMDS_ACCESS"] = "true"
os.environ["NO_PROXY"] = os.environ["no_proxy"] = "localhost,127.0.0.1,::1"


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One throw-away server for the whole run. Give your databases names that no other test uses."""
    server = Server(tmp_path_factory.mktemp("server"), "--ephemeral").start()
    yield server
    server.finish()


@pytest.fixture
def start_server(tmp_path_factory):
    """`start_server(*flags)` starts a server with a data folder of its own, which the test may kill and restart."""
    with contextlib.ExitStack() as cleanup:

        def start(*flags, **options):
            server = Server(tmp_path_factory.mktemp("server"), *flags, **options).start()
            cleanup.callback(server.finish)
            return server

        yield start


@pytest.fixture(scope="session")
def postgres():
    """One PostgreSQL for the whole run. Make your own database with `create_database()`."""
    return shared()


@pytest.fixture
def forward():
    """`forward(port)` opens another port that leads to `port`."""
    with contextlib.ExitStack() as cleanup:
        yield lambda target=None: cleanup.enter_context(contextlib.closing(Forwarder(target)))


@pytest.fixture(scope="session")
def routes(tmp_path_factory):
    """A small generated data set, or the real air-routes when ORRERY_AIR_ROUTES names its folder."""
    folder = os.environ.get("ORRERY_AIR_ROUTES")
    return Routes(folder) if folder else Routes.generate(tmp_path_factory.mktemp("routes"))
