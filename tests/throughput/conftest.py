import pytest
from azure.cosmos import CosmosClient

from harness import Server

from .clients import Management, Sql


@pytest.fixture(scope="session")
def manage(server):
    return Management(server)


@pytest.fixture(scope="session")
def sdk(server):
    return CosmosClient(server.ready["sql"], server.key)


@pytest.fixture
def sql(server):
    with Sql(server) as door:
        yield door


@pytest.fixture(scope="session")
def small_server(tmp_path_factory):
    """Its partitions are full at a few hundred kilobytes, and at 1,000 RU/s."""
    limits = ["--partition-size=300KiB", "--logical-partition-size=200KiB", "--partition-throughput=1000"]
    server = Server(tmp_path_factory.mktemp("server"), "--ephemeral", *limits).start()
    yield server
    server.finish()
