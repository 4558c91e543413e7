import uuid

import pytest

from .clients import REPLICATION, connect


@pytest.fixture(scope="session")
def shared_session(server):
    with connect(server, schema_metadata_enabled=False) as session:
        yield session


@pytest.fixture
def cql(shared_session):
    """A session in a keyspace of the test's own."""
    keyspace = f"k{uuid.uuid4().hex}"
    shared_session.execute(f"CREATE KEYSPACE {keyspace} WITH {REPLICATION}")
    shared_session.set_keyspace(keyspace)
    yield shared_session
    shared_session.execute(f"DROP KEYSPACE {keyspace}")
