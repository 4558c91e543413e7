import contextlib
import uuid

import pytest
from azure.cosmos import CosmosClient, PartitionKey
from azure.cosmos.exceptions import CosmosHttpResponseError

from .rest import Rest


@pytest.fixture(scope="module")
def client(server):
    """A client that is five minutes old reads the account in the background, and overwrites `last_response_headers`."""
    return CosmosClient(server.ready["sql"], server.key)


@pytest.fixture(scope="session")
def rest(server):
    return Rest(server.ready["sql"], server.key)


@pytest.fixture(scope="module")
def database(client):
    database = client.create_database(f"sql-{uuid.uuid4()}")
    yield database
    client.delete_database(database)


@pytest.fixture(scope="module")
def create_container(database):
    def create(path="/pk", **options):
        kind = "MultiHash" if isinstance(path, list) else "Hash"
        return database.create_container(str(uuid.uuid4()), PartitionKey(path, kind=kind), **options)

    return create


@pytest.fixture
def container(create_container):
    return create_container()


@pytest.fixture
def refused():
    """`with refused(404, "part of the message"):` expects the SDK to raise that."""

    @contextlib.contextmanager
    def expect(status, message="", substatus=None):
        with pytest.raises(CosmosHttpResponseError) as caught:
            yield
        assert caught.value.status_code == status
        assert message in str(caught.value)
        assert substatus is None or caught.value.sub_status == substatus

    return expect
