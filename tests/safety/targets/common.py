import contextlib

from sql.rest import Rest

ITEM = {"id": "a", "pk": "p", "n": 1.5, "name": "é\n", "tags": ["x", None, True], "address": {"city": "c", "zip": [1]}}
TARGETS = {}


def target(function):
    TARGETS[function.__name__] = contextlib.contextmanager(function)
    return function


def fill_container(server):
    """Makes `dbs/d/colls/c`."""
    rest = Rest(server.ready["sql"], server.key)
    rest.expect("POST", "dbs", {"id": "d"})
    rest.expect("POST", "dbs/d/colls", {"id": "c", "partitionKey": {"paths": ["/pk"]}})
    rest.load("dbs/d/colls/c", [ITEM | {"id": str(n), "n": n} for n in range(5)] + [ITEM])
    return rest
