import uuid

import pytest

from .clients import Rest, service_client


@pytest.fixture(scope="session")
def service(server):
    with service_client(server) as service:
        yield service


@pytest.fixture
def table(service):
    table = service.create_table(f"t{uuid.uuid4().hex}")
    yield table
    table.delete_table()


@pytest.fixture
def rest(server):
    return Rest(server)
