import pytest


@pytest.fixture
def database(postgres):
    """The URL of an empty database."""
    return postgres.create_database()


@pytest.fixture
def gateways(start_server, database):
    return [start_server("--engine", database, "--throttle", "off") for _ in range(2)]
