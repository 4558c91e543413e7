import base64
import contextlib
import hmac
import json
import re
import struct
import urllib.parse

from sql.rest import QUERY, key
from sql.test_batches import BATCH, hybrid_row_stream, operation_row
from sql.test_connections import OPENING

from ..mutation import EDGE_INTEGERS, strings_in_tests
from ..wires import NoSql, Stream, converse, quote, this_minute
from .common import ITEM, fill_container, target

DOCS = "/dbs/d/colls/c/docs"
PAGED = QUERY | {"x-ms-max-item-count": "1"}


@contextlib.contextmanager
def nosql(server):
    fill_container(server)
    with NoSql(server) as wire:
        yield wire


def printable(value):
    return re.sub(rb"[\0-\x1f\x7f]", b"", value).strip()


@target
def nosql_query(server, chance):
    seeds = strings_in_tests("sql", "(?i)select ")
    seeds += [f"SELECT VALUE {call} FROM c" for call in strings_in_tests("sql", r"[A-Z]\w+\(.*\)$")]
    kinds = [QUERY, QUERY, QUERY | {"x-ms-cosmos-is-query-plan-request": "true"}]
    with nosql(server) as wire:
        yield lambda: chance.text(seeds), lambda text: wire.send("POST", DOCS, {"query": text}, chance.choice(kinds))


@target
def nosql_json(server, chance):
    seeds = [json.dumps(ITEM, ensure_ascii=escapes).encode() for escapes in [True, False]]
    kinds = [key("p") | {"x-ms-documentdb-is-upsert": "true"}, {"content-type": "application/x-ndjson"}]
    with nosql(server) as wire:
        yield lambda: chance.bytes(seeds), lambda body: wire.send("POST", DOCS, body, chance.choice(kinds))


@target
def nosql_resources(server, chance):
    policy = {
        "includedPaths": [{"path": "/*"}, {"path": '/"a b"/[]/c/?'}],
        "excludedPaths": [{"path": "/tags/*"}],
        "compositeIndexes": [[{"path": "/n", "order": "descending"}, {"path": "/name"}]],
    }
    container = {
        "id": "other",
        "partitionKey": {"paths": ["/pk", "/a/b"], "kind": "MultiHash", "version": 2},
        "indexingPolicy": policy,
        "defaultTtl": 10,
        "uniqueKeyPolicy": {"uniqueKeys": [{"paths": ["/n"]}]},
        "computedProperties": [{"name": "lower", "query": "SELECT VALUE LOWER(c.name) FROM c"}],
    }
    steps = [{"op": "incr", "path": "/n", "value": 1}, {"op": "add", "path": "/tags/0", "value": {}}]
    patch = {"operations": [*steps, {"op": "move", "from": "/name", "path": "/a~1b"}], "condition": "FROM c WHERE c.n"}
    batch = [{"operationType": "Patch", "id": "a", "resourceBody": patch}, {"operationType": "Read", "id": "a"}]

    def send(body):
        if isinstance(body, list):
            return wire.send("POST", DOCS, body, BATCH | key("p"))
        wire.send("POST", "/dbs/d/colls", body)
        wire.send("DELETE", "/dbs/d/colls/other")

    with nosql(server) as wire:
        yield lambda: chance.tree([container, batch]), send


@target
def nosql_headers(server, chance):
    def make():
        headers = chance.choice(seeds)
        name = chance.choice(list(headers))
        return headers | {name: printable(chance.bytes([headers[name].encode()]))}

    query = {"query": "SELECT DISTINCT c.n FROM c ORDER BY c.n"}
    seeds = [
        PAGED | {"x-ms-session-token": "0:0#1,1:5#7#1=3#2=4", "x-ms-consistency-level": "Session"},
        PAGED | key("p") | {"x-ms-start-epk": "00", "x-ms-end-epk": "FF", "x-ms-documentdb-partitionkeyrangeid": "0"},
        {"a-im": "Incremental feed", "if-none-match": '"1"', "x-ms-max-item-count": "2"},
        {"a-im": "Full-Fidelity Feed", "if-none-match": "*", "if-modified-since": "Wed, 01 Jan 2020 00:00:00 GMT"},
    ]
    with nosql(server) as wire:
        yield make, lambda headers: wire.send("GET" if "a-im" in headers else "POST", DOCS, query, headers)


@target
def nosql_continuations(server, chance):
    queries = [
        "SELECT * FROM c",
        "SELECT * FROM c WHERE c.n > 0 ORDER BY c.n DESC",
        "SELECT DISTINCT c.n FROM c ORDER BY c.n",
        "SELECT c.n, COUNT(1) FROM c GROUP BY c.n",
        "SELECT t FROM c JOIN t IN c.tags WHERE c.id IN ('1', '2', '3') OFFSET 1 LIMIT 9",
        "SELECT TOP 4 * FROM c ORDER BY c.name",
    ]

    def make():
        query = chance.choice(queries)
        return query, chance.base64([tokens[chance.choice([query, query, chance.choice(queries)])]])

    def ask(query, token=None):
        return wire.send("POST", DOCS, {"query": query}, PAGED | ({"x-ms-continuation": token} if token else {}))

    with nosql(server) as wire:
        tokens = {query: ask(query)[1]["x-ms-continuation"] for query in queries}
        yield make, lambda request: ask(*request)


@target
def nosql_resource_tokens(server, chance):
    """The claim is damaged before it is signed, or it would never be read."""
    rest = fill_container(server)
    rest.expect("POST", "dbs/d/users", {"id": "u"})
    permission = {"id": "p", "permissionMode": "All", "resource": "dbs/d/colls/c", "resourcePartitionKey": ["p"]}
    rid = rest.expect("POST", "dbs/d/users/u/permissions", permission)["_token"].split(";")[1]

    def make():
        return f"{chance.base64([rid], b'+-')};{chance.choice([2**32, 2**32, *EDGE_INTEGERS])}"

    def send(claim):
        signature = hmac.digest(base64.b64decode(server.key), f"resource token {claim}".encode(), "sha256")
        header = quote(f"type=resource&ver=1&sig={base64.b64encode(signature).decode()};{claim};")
        request = wire.request("GET", f"{DOCS}/a", b"", key("p") | {"authorization": header})
        converse(wire.connect_as_stranger(), request)

    wire = NoSql(server)
    yield make, send


@target
def nosql_hybrid_row(server, chance):
    rows = [operation_row(20, body={"id": "b", "pk": "p"}, sparse=b"\x03\x0c"), operation_row(2, "a")]
    whole = hybrid_row_stream(*rows)

    def make():
        return chance.bytes([whole]) if chance.random() < 0.2 else hybrid_row_stream(chance.bytes(rows))

    with nosql(server) as wire:
        yield make, lambda body: wire.send("POST", DOCS, body, BATCH | key("p"))


@target
def nosql_direct(server, chance):
    rest = fill_container(server)

    def tokens(texts):
        return b"".join(struct.pack("<HBH", id, 8, len(text)) + text.encode() for id, text in texts.items())

    def send(rest_of_head):
        signed = urllib.parse.unquote(rest.authorization("GET", "dbs/d/colls/c/docs/a", date := this_minute()))
        head = struct.pack("<HH16x", 3, 3) + tokens({0x01: signed, 0x03: date, 0x15: "d", 0x16: "c", 0x17: "a"})
        # A connection each, because a payload that is announced and never sent would rightly be waited for.
        length = struct.pack("<I", 4 + len(head) + len(rest_of_head))
        converse(Stream(server, "sql").connect(), OPENING + length + head + rest_of_head)

    # The signed part is left alone, because each wrong signature would make the next refusal wait longer.
    others = [tokens({0x2B: '["p"]', 0x05: "0:-1#1", 0x08: '"etag"'}) + struct.pack("<HBiHBB", 4, 2, -1, 0x10, 0, 2)]
    yield lambda: chance.bytes(others), send
