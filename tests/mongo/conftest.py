import re

import pytest

from .clients import connect


@pytest.fixture(scope="session")
def client(server):
    with connect(server) as client:
        yield client


@pytest.fixture
def db(client, request):
    """A database of the test's own."""
    database = client["mongo_" + re.sub(r"\W", "_", request.node.name)[5:55]]
    yield database
    client.drop_database(database)


@pytest.fixture
def items(db):
    return db.items
