"""Microsoft's published queries, grammar cases, plans and key hashes. See docs/conformance.md for the command."""

import json
import os
import re
from pathlib import Path

import pytest
from azure.cosmos.partition_key import PartitionKey

from sql.rest import Rest

DATA = Path(os.environ["ORRERY_SQL_DATA"])


def read(name):
    return json.loads((DATA / name).read_text())


@pytest.fixture(scope="module")
def rest(server):
    rest = Rest(server.ready["sql"], server.key)
    rest.expect("POST", "dbs", {"id": "published"})
    return rest


@pytest.fixture(scope="module")
def container(rest):
    """`container(properties, items)` is the link of such a container, which is made once."""
    made = {}

    def get(properties, items=()):
        identity = json.dumps([properties, items])
        if identity not in made:
            name = f"c{len(made)}"
            rest.expect("POST", "dbs/published/colls", {"id": name, **properties})
            made[identity] = f"dbs/published/colls/{name}"
            rest.load(made[identity], items)
        return made[identity]

    return get


def keyed(*paths, version=2):
    return {"partitionKey": {"paths": paths, "kind": "MultiHash" if len(paths) > 1 else "Hash", "version": version}}


def rounded(value):
    if isinstance(value, dict):
        return {name: rounded(field) for name, field in sorted(value.items())}
    if isinstance(value, list):
        return [rounded(element) for element in value]
    return float(f"{value:.12g}") if type(value) in (int, float) else value


QUERIES = read("queries.json")


@pytest.mark.parametrize("case", QUERIES["cases"], ids=lambda case: case["name"])
def test_query(rest, container, case):
    link = container(keyed("/id"), QUERIES["datasets"].get(case["dataset"], []))
    arrange = list if case["ordered"] else lambda rows: sorted(rows, key=json.dumps)
    assert arrange(rounded(rest.query(link, case["query"]))) == arrange(rounded(case["expected"]))


@pytest.mark.parametrize("case", read("syntax.json"), ids=lambda case: case["query"][:60])
def test_syntax(rest, container, case):
    """Codes from SC1000 to SC1999 are syntax errors. The parser's unit tests can also compare the trees."""
    reply = rest.plan(container(keyed("/id")), case["query"])
    assert ("SC1" in reply.text) == (case["parsed"] is None), reply.text


@pytest.mark.parametrize("case", read("effective-partition-keys.json"), ids=lambda case: case["key"][:40])
def test_key_hash(rest, container, case):
    values = json.loads(case["key"])
    paths = [f"/k{at}" for at in range(len(values))]
    query = "SELECT * FROM c WHERE " + " AND ".join(f"c.k{at} = @k{at}" for at in range(len(values)))
    for version in (1, 2):
        if f"v{version}" in case:
            link = container(keyed(*paths, version=version))
            plan = rest.plan(link, query, {f"@k{at}": value for at, value in enumerate(values)}).json()
            assert plan["queryRanges"][0]["min"] == case[f"v{version}"]


def comparable(value):
    """Without white space, and with one spelling of each number."""
    text = re.sub(r"\s|\\n", "", json.dumps(value, sort_keys=True))
    return re.sub(r"\d\.\d{10,}", lambda number: repr(float(number[0])), text)


def spans(case):
    """The recorded key values as the hashes that go on the wire."""
    found = set()
    for text in case["ranges"]:
        if text == '[[],"Infinity")':
            return {("", "FF")}
        low, _ = json.loads(text)
        definition = PartitionKey(case["partitionKey"], kind="MultiHash")
        hashed = definition._get_effective_partition_key_for_multi_hash_partitioning_v2(low) if low else ""
        found.add((hashed, hashed))
    return found


def distance_function(case):
    """The recorded plans do not say which policy their container had; only the direction shows it."""
    return "euclidean" if case.get("queryInfo", {}).get("orderBy") == ["Ascending"] else "cosine"


@pytest.mark.parametrize("case", read("query-plans.json"), ids=lambda case: f"{case['group']} {case['query'][:60]}")
def test_plan(rest, container, case):
    embedding = {"path": "/embedding", "dimensions": 8, "distanceFunction": distance_function(case)}
    link = container(
        keyed(*case["partitionKey"] or ["/key"])
        | {"geospatialConfig": {"type": case.get("geospatialType", "Geography")}}
        | {"vectorEmbeddingPolicy": {"vectorEmbeddings": [embedding]}}
    )
    reply = rest.plan(link, case["query"], {one["name"]: one["value"] for one in case.get("parameters", [])})
    if "error" in case:
        assert reply.status_code == 400
        assert set(re.findall(r"SC\d+", str(case["error"]))) <= set(re.findall(r"SC\d+", reply.text))
        return
    assert reply.ok, reply.text
    plan = reply.json()
    given = {
        name: value
        for name, value in plan["queryInfo"].items()
        if value is not False and value not in (None, "None", "", [], {})
    }
    given.pop("hasNonStreamingOrderBy", None)
    expected = case.get("queryInfo", {})
    assert comparable(given) == comparable(expected)
    # Containers cannot have the retired kinds of key: Range, and Hash with several paths. The latter stands in here as
    # MultiHash, which also routes by a prefix.
    is_routed_by_prefix = len(case["partitionKey"]) > 1 and spans(case) == {("", "FF")}
    if case["kind"] == "Hash" and not is_routed_by_prefix:
        assert {(span["min"], span["max"]) for span in plan["queryRanges"]} == spans(case)
