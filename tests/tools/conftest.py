import uuid

import pytest

from .commands import Account


@pytest.fixture(scope="session")
def account(server):
    return Account(server.ready["sql"], server.key)


@pytest.fixture
def name(account):
    """A `database/container` that does not exist yet."""
    database = f"tools-{uuid.uuid4().hex}"
    yield f"{database}/items"
    account.rest.send("DELETE", f"dbs/{database}")
