import contextlib
import json

from table.clients import Rest

from ..mutation import strings_in_tests
from ..wires import Table, quote
from .common import target

ENTITY = {"PartitionKey": "p", "RowKey": "r", "n": "1", "n@odata.type": "Edm.Int64", "t": "2020-01-01T00:00:00Z"}
ENTITY |= {"t@odata.type": "Edm.DateTime", "b": "AQ==", "b@odata.type": "Edm.Binary", "d": 1.5}


@contextlib.contextmanager
def table(server):
    with Table(server) as wire:
        for path, body in [
            ("/Tables", {"TableName": "things"}),
            *(("/things", ENTITY | {"RowKey": key}) for key in "rs"),
        ]:
            assert wire.send("POST", path, body, {"content-type": "application/json"})[0] == 201
        yield wire


@target
def table_filters(server, chance):
    seeds = strings_in_tests("table", r".* (eq|ne|gt|ge|lt|le) ")
    paths = ["things(PartitionKey='p',RowKey='a''b')", "Tables('things')", "things()"]

    def make():
        return quote(chance.text(paths)) if chance.random() < 0.2 else f"things()?$filter={quote(chance.text(seeds))}"

    with table(server) as wire:
        yield make, lambda path: wire.send("GET", f"/{path}")


@target
def table_continuations(server, chance):
    def make():
        damaged = chance.choice(list(tokens))
        return tokens | {damaged: chance.bytes([tokens[damaged].encode()])}

    def send(tokens):
        wire.send("GET", "/things()?" + "&".join(f"{name}={quote(token)}" for name, token in tokens.items()))

    with table(server) as wire:
        headers = wire.send("GET", "/things()?$top=1")[1]
        tokens = {name: headers[f"x-ms-continuation-{name.lower()}"] for name in ["NextPartitionKey", "NextRowKey"]}
        yield make, send


@target
def table_bodies(server, chance):
    rest = Rest(server)
    operation = (
        f"PUT {rest.url}/things(PartitionKey='p',RowKey='r') HTTP/1.1\r\nIf-Match: *\r\n\r\n{json.dumps(ENTITY)}"
    )
    batch = rest.batch(operation).request
    policy = "<Id>a</Id><AccessPolicy><Start>2020-01-01T00:00:00Z</Start><Permission>r</Permission></AccessPolicy>"
    policies = f"<SignedIdentifiers><SignedIdentifier>{policy}</SignedIdentifier></SignedIdentifiers>"
    kinds = [
        ("POST", "/$batch", batch.headers["Content-Type"], batch.body),
        ("PUT", "/things(PartitionKey='p',RowKey='r')", "application/json", json.dumps(ENTITY).encode()),
        ("PUT", "/things?comp=acl", "application/xml", policies.encode()),
    ]

    def make():
        *head, body = chance.choice(kinds)
        return *head, chance.bytes([body])

    with table(server) as wire:
        yield make, lambda request: wire.send(*request[:2], request[3], {"content-type": request[2]})
