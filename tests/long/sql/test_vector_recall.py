"""How many of the true ten nearest neighbours the approximate index finds. Run it on a release build."""

import random
import time

import pytest

from sql.rest import Rest

ITEMS, DIMENSIONS, CLUSTERS, QUERIES = 20_000, 64, 20, 100
METRICS = {"x-ms-documentdb-populatequerymetrics": "true"}


@pytest.mark.parametrize("function", ["cosine", "dotproduct", "euclidean"])
def test_recall(server, function):
    rng, rest, link = random.Random(5), Rest(server.ready["sql"], server.key), f"dbs/{function}/colls/c"
    centres = [[rng.gauss(0, 1) for _ in range(DIMENSIONS)] for _ in range(CLUSTERS)]

    def vector():
        return [round(rng.gauss(middle, 1), 4) for middle in rng.choice(centres)]

    def nearest(target, exact=False):
        query = "SELECT TOP 10 VALUE c.id FROM c ORDER BY VectorDistance(c.v, @target, @exact)"
        reply = rest.ask(link, query, {"@target": target, "@exact": exact}, METRICS)
        metrics = dict(pair.split("=") for pair in reply.headers["x-ms-documentdb-query-metrics"].split(";"))
        return reply.json()["Documents"], int(metrics["retrievedDocumentCount"])

    embedding = {"path": "/v", "dimensions": DIMENSIONS, "distanceFunction": function}
    indexing = {"excludedPaths": [{"path": "/v/*"}], "vectorIndexes": [{"path": "/v", "type": "diskANN"}]}
    rest.expect("POST", "dbs", {"id": function})
    definition = {"id": "c", "indexingPolicy": indexing, "vectorEmbeddingPolicy": {"vectorEmbeddings": [embedding]}}
    rest.expect("POST", f"dbs/{function}/colls", definition)
    rest.load(link, [{"id": str(number), "v": vector()} for number in range(ITEMS)])
    while nearest(vector())[1] >= ITEMS:
        time.sleep(1)

    targets = [vector() for _ in range(QUERIES)]
    found = sum(len(set(nearest(target)[0]) & set(nearest(target, exact=True)[0])) for target in targets)
    print(f"recall at 10, {function}: {found / QUERIES / 10:.3f}")
    assert found >= 0.9 * QUERIES * 10

    # Writes since the graph was built count at once.
    first = nearest(targets[0])[0][0]
    rest.load(link, [{"id": "new", "v": [part * (9 if function == "dotproduct" else 1) for part in targets[0]]}])
    rest.expect("DELETE", f"{link}/docs/{first}", None, {"x-ms-documentdb-partitionkey": "[]"})
    names, read = nearest(targets[0])
    assert names[0] == "new" and first not in names and len(names) == 10 and read < ITEMS
