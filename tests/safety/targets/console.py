"""The management API, through which the web console runs its queries and reads the files that users bring."""

import json

from ..wires import Http, quote
from .common import ITEM, fill_container, target

API = "/_explorer/api"
CSV_FILES = [
    b'id,name,n:int,tags:string[],at:date,more:json\n1,"a ""b"", c",7,x;y,2020-01-31,"{""a"": 1}"\n2,\'=d,,z,,null\n',
    "\ufeffsep=;\r\nSales;;\r\n;;\r\nId;Preis;Tag\r\na;1.234,5;31.01.2020\r\nb;-2,5;1.2.20\r\nTotal;1.232,0;".encode(),
    "id\tprice\twhen\né\t$12.50\t1/31/2020 9:30 PM\n007\t1E5\t2020-01-31T09:30:00+01:00\n".encode("utf-16"),
]
JSON_FILES = [
    json.dumps([ITEM, ITEM | {"id": 2**70, "at": "2020-01-31T09:30:00Z"}], indent=1).encode(),
    b"\r\n".join(json.dumps(ITEM | {"id": n, "_ts": 1_600_000_000 + n}).encode() for n in range(3)),
]


def read_files(server, chance, names, seeds):
    def send(file):
        wire.send("POST", f"{API}/{chance.choice(['samples', 'advice/files'])}/{chance.choice(names)}", file)

    with Http(server) as wire:
        yield lambda: chance.bytes(seeds), send


@target
def csv_files(server, chance):
    yield from read_files(server, chance, ["a.csv", "a"], CSV_FILES)


@target
def json_files(server, chance):
    yield from read_files(server, chance, ["a.json", "a.jsonl", "a"], JSON_FILES)


@target
def console_requests(server, chance):
    fill_container(server)
    statements = {
        "sql": "SELECT * FROM c",
        "mongo": "db.c.find({n: {$gte: NumberLong(0)}, name: /é/}).sort({n: 1})",
        "cassandra": "SELECT * FROM c",
        "gremlin": "g.V().valueMap()",
        "table": "PartitionKey eq 'p'",
        "postgres": "SELECT * FROM c",
    }
    chart = {"kind": "lines", "width": 300, "height": 200, "labels": ["a", "b"], "series": [[1, 2]], "unit": "#"}
    advice = {
        "keys": ["/pk+/n", "/id~100", "/pk~/address/city"],
        "time": "/n",
        "queries": ["SELECT * FROM c WHERE c.n = 1"],
    }
    seeds = {
        "views": {"database": "d", "container": "c", "partitionKey": ["p"], "id": "a"},
        "drawing/chart": chart,
        "drawing/graph": {"vertices": 3, "edges": [[0, 1], [1, 2]]},
        "drawing/code": {"grammar": "query", "text": "SELECT 'é' -- a"},
        "advice/containers/d/c": advice,
        "estimate": {"documents": [ITEM], "partitionKey": ["/pk"], "reads": 10, "creates": 1, "indexingPolicy": {}},
    }

    def make():
        path = chance.choice(list(seeds))
        return path, chance.tree([seeds[path]])

    with Http(server) as wire:
        for api, text in statements.items():
            statement = {"database": "d", "container": "c", "text": text, "pageSize": 1}
            page = json.loads(wire.send("POST", f"{API}/query/{quote(api)}", statement)[2])
            seeds[f"query/{api}"] = statement | {"continuation": page.get("continuation")}
        yield make, lambda request: wire.send("POST", f"{API}/{request[0]}", request[1])
