import pytest

from .clients import connect, new_database, new_oracle


@pytest.fixture
def url(server):
    """A new, empty database."""
    return new_database(server.ready["postgres"])


@pytest.fixture
def db(url):
    with connect(url) as connection:
        yield connection


@pytest.fixture
def other(url):
    """A second connection to the same database."""
    with connect(url) as connection:
        yield connection


@pytest.fixture
def oracle_url(postgres):
    """A new database in a real PostgreSQL 15."""
    if postgres.version != 15:
        pytest.skip("the API follows PostgreSQL 15")
    return new_oracle(postgres.url())


@pytest.fixture
def oracle(oracle_url):
    with connect(oracle_url) as connection:
        yield connection
