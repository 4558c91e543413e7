import pytest

from .util import MODERN, Scripts, new_user


@pytest.fixture
def user():
    return new_user()


@pytest.fixture
def scripts(server, user):
    """A client of an empty graph."""
    with Scripts(server, user) as scripts:
        yield scripts


@pytest.fixture(scope="session")
def modern_user(server):
    """The user of TinkerPop's six-vertex graph, which no test may change."""
    user = new_user()
    with Scripts(server, user) as scripts:
        scripts(MODERN)
    return user


@pytest.fixture(scope="session")
def modern(server, modern_user):
    with Scripts(server, modern_user) as scripts:
        yield scripts
