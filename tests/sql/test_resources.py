"""Databases, containers and their policies, offers, users and resource tokens."""

import time

import pytest
from azure.cosmos import CosmosClient, PartitionKey

from .rest import QUERY, key


def test_feeds_of_resources_are_queried_and_paged(client, refused):
    database = client.create_database("sql-feeds")
    for name in "cab":
        database.create_container(name, PartitionKey("/pk"))
    with refused(409):
        database.create_container("a", PartitionKey("/pk"))
    pages = database.query_containers("SELECT VALUE c.id FROM c WHERE c.id > 'a' ORDER BY c.id DESC", max_item_count=1)
    assert [list(page) for page in pages.by_page()] == [["c"], ["b"]]
    client.delete_database(database)
    with refused(404):
        database.get_container_client("a").read()


def test_a_client_recovers_when_its_container_is_made_again(server, database):
    database.create_container("again", PartitionKey("/old"))
    stale = CosmosClient(server.ready["sql"], server.key).get_database_client(database.id).get_container_client("again")
    stale.create_item({"id": "a", "old": 1})
    database.delete_container("again")
    database.create_container("again", PartitionKey("/new"))
    stale.create_item({"id": "b", "new": 2})
    assert [item["id"] for item in stale.read_all_items()] == ["b"]


@pytest.mark.parametrize(
    "properties",
    [
        {"id": "a/b"},
        {"partitionKey": {"paths": ["pk"]}},
        {"partitionKey": {"paths": ["/a", "/b"]}},
        {"partitionKey": 7},
        {"defaultTtl": 0},
        {"indexingPolicy": {"includedPaths": [{"path": "/a/?"}]}},
        {"indexingPolicy": {"excludedPaths": [{"path": "/a"}]}},
        {"indexingPolicy": {"compositeIndexes": [[{"path": "/a"}]]}},
        {"uniqueKeyPolicy": {"uniqueKeys": [{"paths": []}]}},
        {"computedProperties": [{"name": "x", "query": "SELECT c.a FROM c"}]},
        {"computedProperties": [{"name": "x", "query": "SELECT VALUE RAND() FROM c"}]},
    ],
)
def test_a_bad_definition_is_refused(database, rest, properties):
    reply = rest.send(
        "POST", f"dbs/{database.id}/colls", {"id": "bad", "partitionKey": {"paths": ["/pk"]}} | properties
    )
    assert reply.status_code == 400


def items_read(rest, container, query):
    reply = rest.ask(container.container_link, query, headers={"x-ms-documentdb-populatequerymetrics": "true"})
    return int(
        dict(pair.split("=") for pair in reply.headers["x-ms-documentdb-query-metrics"].split(";"))[
            "retrievedDocumentCount"
        ]
    )


def test_a_changed_policy_takes_effect(database, create_container, rest):
    computed = [{"name": "twice", "query": "SELECT VALUE c.n * 2 FROM c"}]
    container = create_container(indexing_policy={"excludedPaths": [{"path": "/*"}]}, computed_properties=computed)
    place = [{"type": "Point", "coordinates": [n / 10, 50]} for n in range(400)]
    rest.load(
        container.container_link,
        [{"id": str(n), "n": n, "m": n % 2, "text": f"w{n}", "at": place[n]} for n in range(400)],
    )
    queries = [
        "SELECT * FROM c WHERE c.n = 399",
        "SELECT * FROM c WHERE c.twice = 798",
        "SELECT * FROM c WHERE FullTextContains(c.text, 'w399')",
        f"SELECT * FROM c WHERE ST_DISTANCE(c.at, {place[399]}) < 1000",
    ]
    assert [items_read(rest, container, query) for query in queries] == [400] * 4
    policy = {
        "includedPaths": [{"path": "/n/?"}, {"path": "/twice/?"}],
        "excludedPaths": [{"path": "/*"}],
        "compositeIndexes": [[{"path": "/m"}, {"path": "/n", "order": "descending"}]],
        "spatialIndexes": [{"path": "/at/*"}],
        "fullTextIndexes": [{"path": "/text"}],
    }
    database.replace_container(container, PartitionKey("/pk"), indexing_policy=policy, computed_properties=computed)
    for _ in range(200):
        assert [len(rest.query(container.container_link, query)) for query in queries] == [1] * 4
        reply = rest.send("GET", container.container_link, headers={"x-ms-documentdb-populatequotainfo": "true"})
        if reply.headers["x-ms-documentdb-collection-index-transformation-progress"] == "100":
            break
        time.sleep(0.05)
    assert [items_read(rest, container, query) for query in queries] == [1] * 4
    assert items_read(rest, container, "SELECT TOP 2 * FROM c ORDER BY c.m DESC, c.n") == 2
    assert items_read(rest, container, "SELECT * FROM c WHERE c.m = 2") in (0, 400)


def test_throughput_decides_the_ranges(container, refused):
    assert container.get_throughput().offer_throughput == 400
    with refused(400, "minimum"):
        container.replace_throughput(300)
    assert container.replace_throughput(25_000).offer_throughput == 25_000
    assert len(list(container.read_feed_ranges(force_refresh=True))) == 3


@pytest.fixture
def grant(database, container, rest):
    """Gives a way to send requests on the container with a new permission's token, and the permission's user."""

    def grant(mode, headers=None, **limits):
        user = database.create_user({"id": f"user {time.time_ns()}"})
        permission = {"id": "p", "permissionMode": mode, "resource": container.container_link} | limits
        token = rest.expect("POST", f"{user.user_link}/permissions", permission, headers)["_token"]

        def send(method, path, body=None, headers=None, token=token):
            link = path if path.startswith("dbs") else container.container_link + path
            return rest.send(method, link, body, (headers or {}) | {"authorization": token}).status_code

        return send, user, token

    for pk in (1, 2):
        container.create_item({"id": "a", "pk": pk})
    return grant


BATCH = {"x-ms-cosmos-is-batch-request": "true"}
EVERYTHING = {"query": "SELECT * FROM c"}


def test_a_read_token_cannot_write(grant, create_container):
    send, *_ = grant("Read")
    assert send("GET", "/docs/a", None, key(1)) == send("POST", "/docs", EVERYTHING, QUERY) == send("GET", "") == 200
    delete = [{"operationType": "Delete", "id": "a"}]
    assert send("DELETE", "/docs/a", None, key(1)) == send("POST", "/docs", delete, BATCH | QUERY | key(1)) == 403
    assert send("GET", create_container().container_link) == send("GET", "dbs") == 403


def test_a_token_for_one_key_reaches_no_other(grant, container):
    send, *_ = grant("All", resourcePartitionKey=[1])
    assert send("PUT", "/docs/a", {"id": "a", "pk": 1}, key(1)) == 200
    assert send("GET", "/docs/a", None, key(2)) == send("POST", "/docs", EVERYTHING, QUERY) == send("DELETE", "") == 403
    assert send("POST", "/sprocs", {"id": "s", "body": "function () {}"}, key(1)) == 403
    assert send("POST", "/docs", {"id": "b", "pk": 2}, key(1)) == 400
    assert send("POST", "/docs", [{"operationType": "Delete", "id": "a", "partitionKey": "[2]"}], BATCH | key(1)) == 207
    assert [item["pk"] for item in container.read_all_items()] == [1, 2]


def test_a_token_for_one_item_reaches_no_other(grant, container):
    send, *_ = grant("All", resource=f"{container.container_link}/docs/a")
    assert send("GET", "/docs/a", None, key(1)) == 200
    assert send("GET", "/docs") == send("POST", "/docs", {"id": "b", "pk": 1}, key(1)) == 403
    assert send("PUT", "/docs/a", {"id": "a", "pk": 1, "n": 2}, key(1)) == 200
    assert send("PUT", "/docs/a", {"id": "b", "pk": 1}, key(1)) == 403


def test_a_token_ends(grant, database):
    send, user, token = grant("Read")
    assert send("GET", "", token=token[:-2] + "99;") == 401
    database.delete_user(user)
    assert send("GET", "") == 403
    send, *_ = grant("Read", {"x-ms-documentdb-expiry-seconds": "1"})
    time.sleep(2.1)
    assert send("GET", "") == 403
