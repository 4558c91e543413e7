"""Vector and full-text search give the same answer whether the server or the SDK merges the ranges."""

import math
import random

import pytest

TEXTS = ["red apple", "green apples and red apples", "apple", "a long story of pears, plums and one apple", "pears"]


def vector_policy(function, dimensions):
    embedding = {"path": "/v", "dataType": "float32", "dimensions": dimensions, "distanceFunction": function}
    return {"vectorEmbeddings": [embedding]}


def dot(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


NEARNESS = {
    "cosine": lambda a, b: dot(a, b) / math.hypot(*a) / math.hypot(*b),
    "dotproduct": dot,
    "euclidean": lambda a, b: -math.dist(a, b),
}


@pytest.mark.parametrize("function", NEARNESS)
def test_the_nearest_vectors_come_first(create_container, rest, function):
    rng = random.Random(3)
    container = create_container(vector_embedding_policy=vector_policy(function, 4), offer_throughput=18_000)
    items = [{"id": str(n), "pk": n, "v": [rng.gauss(0, 1) for _ in range(4)]} for n in range(60)]
    rest.load(container.container_link, [*items, {"id": "no vector"}])
    target = [1, -1, 0.5, 0]
    expected = [item["id"] for item in sorted(items, key=lambda item: -NEARNESS[function](item["v"], target))[:7]]
    query = f"SELECT TOP 7 VALUE c.id FROM c ORDER BY VectorDistance(c.v, {target})"
    assert rest.query(container.container_link, query) == expected
    assert list(container.query_items(query, enable_cross_partition_query=True)) == expected


@pytest.mark.parametrize(
    "rank, expected",
    [
        ("FullTextScore(c.text, 'apple')", [2, 1, 0]),
        ("FullTextScore(c.text, 'apple', 'pear')", [4, 3, 2]),
        ("RRF(FullTextScore(c.text, 'apple'), VectorDistance(c.v, [0.1, 0]), [1, 3])", [0, 1, 2]),
        ("RRF(FullTextScore(c.text, 'pears'), VectorDistance(c.v, [0.1, 0]), [1, -1])", [4, 3, 2]),
    ],
)
def test_ranking(create_container, rest, rank, expected):
    container = create_container(vector_embedding_policy=vector_policy("euclidean", 2), offer_throughput=18_000)
    items = [{"id": str(n), "pk": n, "text": text, "v": [n, 0]} for n, text in enumerate(TEXTS)]
    rest.load(container.container_link, items)
    query = f"SELECT TOP 3 c.pk FROM c ORDER BY RANK {rank}"
    expected = [{"pk": pk} for pk in expected]
    assert rest.query(container.container_link, query, headers={"x-ms-max-item-count": "2"}) == expected
    assert list(container.query_items(query, enable_cross_partition_query=True)) == expected
