"""Random queries give the same rows with every index, with none, over several ranges, and at any page size."""

import json
import os
import random
import re

import pytest

QUERIES = int(os.environ.get("ORRERY_RANDOM_QUERIES", 150))
ATOMS = [None, True, False, -1, 0, 1, 1.5, 2, 2**53 + 1, "", "a", "ab", "b", "é", "x" * 600 + "a", "x" * 600 + "b"]
WORDS = ["red", "running", "runs", "the", "dog", "dogs", "green"]
PATHS = ["c.a", "c.b", "c.n", "c.o.p", "c.list[0]", "c.pk", "c.id", "c.half", "c.a.p"]
ORDERS = ["c.a", "c.n", "c.n DESC", "c.o.p DESC", "c.id", "c.half", "c.n, c.a DESC", "c.n DESC, c.a", "c.a, c.b"]


def composite(*fields):
    return [{"path": path, "order": order} for path, order in fields]


EVERY_INDEX = {
    "includedPaths": [{"path": "/*"}, {"path": "/half/?"}],
    "compositeIndexes": [
        composite(("/n", "descending"), ("/a", "ascending")),
        composite(("/a", "ascending"), ("/b", "ascending")),
    ],
    "spatialIndexes": [{"path": "/place/*"}],
    "fullTextIndexes": [{"path": "/text"}],
}
SOME_INDEXES = EVERY_INDEX | {
    "includedPaths": [{"path": "/o/*"}, {"path": "/list/[]/?"}],
    "excludedPaths": [{"path": "/*"}],
}
NO_INDEX = {"indexingMode": "none"}


def value(rng, depth=0):
    roll = rng.random()
    if roll < 0.75 or depth > 1:
        return rng.choice(ATOMS)
    if roll < 0.9:
        return [value(rng, depth + 1) for _ in range(rng.randrange(3))]
    return {"p": value(rng, depth + 1)}


def point(rng):
    return {"type": "Point", "coordinates": [rng.choice([0, 179]) + rng.uniform(-1, 1), rng.uniform(59, 61)]}


def item(rng, number):
    line = {"type": "LineString", "coordinates": [[0, 59], [1, 61]]}
    optional = {
        "a": value(rng),
        "b": value(rng),
        "o": {"p": value(rng)},
        "list": [value(rng) for _ in range(rng.randrange(4))],
        "text": " ".join(rng.choices(WORDS, k=3)),
        "place": point(rng) if rng.random() < 0.9 else line,
    }
    kept = {name: field for name, field in optional.items() if rng.random() < 0.85}
    return {"id": f"i{number}", "pk": rng.choice([1, 2, "a", None]), "n": rng.randrange(12), **kept}


def condition(rng, depth=0):
    def constant():
        return json.dumps(rng.choice([value(rng), rng.randrange(12), f"i{rng.randrange(99)}"]))

    def compare(subject):
        return f"{subject} {rng.choice(['=', '=', '!=', '<', '<=', '>', '>='])} {constant()}"

    if depth < 2 and rng.random() < 0.45:
        parts = [condition(rng, depth + 1) for _ in range(rng.randint(2, 3))]
        return rng.choice(["", "", "NOT "]) + "(" + rng.choice([" AND ", " OR "]).join(parts) + ")"
    path, array = rng.choice(PATHS), rng.choice(["c.list", "c.a", "c.list[0]"])
    phrase = " ".join(rng.sample(WORDS, 2))
    square = {"type": "Polygon", "coordinates": [[[-0.5, 59.5], [0.5, 59.5], [0.5, 60.5], [-0.5, 60.5], [-0.5, 59.5]]]}
    return rng.choice(
        [compare(path)] * 5
        + [
            path,
            f"{path} IN ({', '.join(constant() for _ in range(rng.choice([2, 6])))})",
            f"({path} BETWEEN {constant()} AND {constant()})",
            f"STARTSWITH({path}, {json.dumps(rng.choice(['a', 'i1', 'x' * 600]))})",
            f"{path} LIKE 'a%'",
            f"{rng.choice(['IS_NULL', 'IS_DEFINED', 'IS_BOOL'])}({path})",
            f"ARRAY_CONTAINS({array}, {constant()}, {rng.choice(['true', 'false'])})",
            f"EXISTS(SELECT 1 FROM e IN c.list WHERE {compare(rng.choice(['e', 'e.p', 'e[0]']))})",
            f"FullTextContains{rng.choice(['All', 'Any'])}(c.text, '{rng.choice(WORDS)}', '{phrase}')",
            f"ST_DISTANCE(c.place, {json.dumps(point(rng))}) < {rng.choice([20_000, 150_000])}",
            f"ST_INTERSECTS(c.place, {json.dumps(square)})",
        ]
    )


def query(rng):
    """A query, and whether its order is defined."""
    source = rng.choice(["c", "c", "c JOIN e0 IN c.list"])
    body = f"FROM {source}" + (f" WHERE {condition(rng)}" if rng.random() < 0.9 else "")
    path, order = rng.choice(PATHS), f"ORDER BY {rng.choice(ORDERS)}"
    return rng.choice(
        [
            (f"SELECT c.id, {path} AS x {body}", False),
            (f"SELECT DISTINCT VALUE {path} {body}", False),
            (f"SELECT VALUE [COUNT(1), SUM(c.n), MAX({path})] {body}", True),
            (f"SELECT {path} AS x, COUNT(1) AS n {body} GROUP BY {path}", False),
            (f"SELECT VALUE c.id {body} {order}", True),
            (f"SELECT TOP {rng.randrange(30)} VALUE {path} {body} {order}", True),
            (f"SELECT DISTINCT VALUE c.n {body} {order} OFFSET {rng.randrange(5)} LIMIT {rng.randrange(9)}", True),
            (f"SELECT c.id {body} {order} OFFSET {rng.randrange(20)} LIMIT {rng.randrange(40)}", True),
        ]
    )


@pytest.fixture(scope="module")
def links(create_container, rest):
    rng = random.Random(1)
    items = [item(rng, number) for number in range(300)]
    rewritten = [item(rng, number) | {"pk": items[number]["pk"]} for number in range(0, 300, 5)]
    computed = [{"name": "half", "query": "SELECT VALUE c.a / 2 FROM c"}]
    links = []
    for policy, throughput in [(NO_INDEX, None), (EVERY_INDEX, None), (SOME_INDEXES, 30_000)]:
        container = create_container(indexing_policy=policy, offer_throughput=throughput, computed_properties=computed)
        rest.load(container.container_link, items + rewritten)
        links.append(container.container_link)
    return links


def test_indexes_and_page_sizes_change_no_result(rest, links):
    rng, answered = random.Random(2), 0
    for _ in range(QUERIES):
        text, is_ordered = query(rng)
        arrange = list if is_ordered else lambda rows: sorted(rows, key=json.dumps)
        expected = arrange(rest.query(links[0], text, headers={"x-ms-max-item-count": "-1"}))
        answered += bool(expected)
        for link in links:
            size = rng.choice([1 + len(expected) // 6, 1 + len(expected) // 2, 1000])
            pages = list(rest.pages(link, text, headers={"x-ms-max-item-count": str(size)}))
            assert all(len(page) == size for page in pages[:-1]), text
            assert arrange([row for page in pages for row in page]) == expected, text
    assert answered > QUERIES / 2


@pytest.mark.parametrize(
    "text",
    [
        "SELECT VALUE c.n FROM c ORDER BY c.id",
        "SELECT DISTINCT VALUE c.n FROM c",
        "SELECT VALUE c.n FROM c GROUP BY c.n",
    ],
)
def test_later_pages_of_a_large_query_do_not_read_everything_again(container, rest, text):
    rest.load(container.container_link, [{"id": f"{n:04}", "n": n} for n in range(5_000)])
    headers = {"x-ms-max-item-count": "100" if "DISTINCT" not in text else "1000"}
    headers["x-ms-documentdb-populatequerymetrics"] = "true"
    rows, read = [], 0
    while headers.get("x-ms-continuation") or not rows:
        reply = rest.ask(container.container_link, text, headers=headers)
        rows += reply.json()["Documents"]
        read += int(re.search(r"retrievedDocumentCount=(\d+)", reply.headers["x-ms-documentdb-query-metrics"])[1])
        headers["x-ms-continuation"] = reply.headers.get("x-ms-continuation", "")
    assert rows == list(range(5_000))
    assert read <= 2 * len(rows)
