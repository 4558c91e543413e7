import contextlib
import functools

import pytest

from harness import Server

from .apis import APIS


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """A server apart from that of the other tests, because these fill the one database that the Table API lists."""
    server = Server(tmp_path_factory.mktemp("views"), "--ephemeral").start()
    yield server
    server.finish()


@pytest.fixture(scope="package")
def api(server):
    """`api("mongo")` is that API's client."""
    with contextlib.ExitStack() as cleanup:
        yield functools.cache(lambda name: APIS[name](server, cleanup))


@pytest.fixture(params=APIS)
def writer(request, api):
    return api(request.param)


@pytest.fixture(params=APIS)
def other(request, api):
    return api(request.param)
