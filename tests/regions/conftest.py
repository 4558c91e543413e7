import pytest

from harness import Server

from .account import NAMES, Account


@pytest.fixture(scope="session")
def three_regions(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("server"), "--ephemeral", embedded=True).start()
    yield Account(server)
    server.finish()


@pytest.fixture
def account(three_regions):
    """Three regions without lag, at the session level. Tests make a region stale by pausing it."""
    bounds = {"stalenessVersions": 100, "stalenessMs": 3_600_000}
    three_regions.set(regions=NAMES, consistency="session", multiRegionWrites=False, lagMs=0, **bounds)
    for name in NAMES:
        three_regions.manage("PATCH", f"/{name}", {"state": "online", "lagMs": None})
    return three_regions


@pytest.fixture
def container(account):
    return account.create_container()


@pytest.fixture
def clients(account):
    """A bare client for each region."""
    return [account.client(name) for name in NAMES]
