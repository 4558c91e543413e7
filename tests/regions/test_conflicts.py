"""Writes in several regions."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from azure.cosmos import CosmosClient

from .account import (
    NAMES,
    NORTH,
    PARTITION,
    TOKEN,
    Account,
    delete,
    eventually,
    get,
    put,
    status,
    values,
)

BY_PATH = {"mode": "LastWriterWins", "conflictResolutionPath": "/v"}
SUMMING = """function (incoming, existing, isTombstone, conflicting) {
    var other = existing || conflicting[0];
    if (incoming && incoming.v < 0) throw new Error("not for me");
    if (!incoming || isTombstone) {
        __.createDocument(__.getSelfLink(), {id: incoming ? "met a tombstone" : "met a deletion", pk: "p"});
    } else {
        other.v += incoming.v;
        __.replaceDocument(other._self, other);
    }
}"""


@pytest.fixture
def account(account):
    account.set(multiRegionWrites=True)
    return account


def everywhere(account, clients, container):
    """What the regions agree on, once they have caught up."""
    account.settle()
    first, *others = [client.query(container, "SELECT * FROM c") for client in clients]
    assert all(other == first for other in others)
    return {item["id"]: item.get("v") for item in first}


def conflicts(client, container):
    return client.expect("GET", f"{container}/conflicts")["Conflicts"]


@pytest.mark.parametrize(("policy", "winner"), [({"mode": "LastWriterWins"}, 2), (BY_PATH, 9)], ids=["time", "path"])
def test_the_last_writer_wins_and_a_deletion_always(account, clients, policy, winner):
    container = account.create_container(conflictResolutionPolicy=policy)
    for id in ["replaced", "deleted first", "deleted last"]:
        put(clients[0], container, id, v=0)
    account.set_state("paused", *NAMES)
    delete(clients[0], container, "deleted first")
    for client, v in zip(clients, [1, 9, 2], strict=True):
        assert put(client, container, "created", v=v).status_code == 201
        assert put(client, container, "replaced", v=v).status_code == 200
    put(clients[1], container, "deleted first", v=5)
    put(clients[1], container, "deleted last", v=5)
    delete(clients[2], container, "deleted last")
    assert [get(client, container, "replaced").json()["v"] for client in clients] == [1, 9, 2]
    assert everywhere(account, clients, container) == {"created": winner, "replaced": winner}
    assert conflicts(clients[0], container) == []


def test_a_region_queries_its_own_writes_and_no_others(account, container, clients):
    west, north, _ = clients
    for v in range(30):
        put(west, container, f"i{v}", v=v)
    account.set_state("paused", *NAMES)
    put(west, container, "i1", v=100)
    put(north, container, "i2", v=200)
    put(north, container, "new", v="text")
    delete(north, container, "i3")
    for _ in range(3):  # A repeated scan is served from cached columns.
        assert north.query(container, "SELECT VALUE SUM(c.v) FROM c WHERE IS_NUMBER(c.v)") == [435 + 198 - 3]
        assert west.query(container, "SELECT VALUE SUM(c.v) FROM c WHERE IS_NUMBER(c.v)") == [435 + 99]
    assert values(north, container, "c.v >= 100 OR c.v < 4") == {"i0": 0, "i1": 1, "i2": 200}
    assert north.query(container, "SELECT TOP 2 VALUE c.v FROM c ORDER BY c.v DESC") == ["text", 200]
    assert north.query(container, "SELECT VALUE COUNT(1) FROM c") == [30]


def test_conditional_increments_are_exact_within_a_region(account, container):
    account.set(lagMs=30)
    put(account.client(NORTH), container, "counter", v=0)

    def increment(times):
        client = account.client(NORTH)
        while times:
            item = get(client, container, "counter").json()
            times -= put(client, container, "counter", {"if-match": item["_etag"]}, v=item["v"] + 1).ok

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(increment, [10] * 4))
    assert everywhere(account, [account.client(name) for name in NAMES], container) == {"counter": 40}


@pytest.mark.parametrize("policy", [{"mode": "LastWriterWins"}, BY_PATH, {"mode": "Custom"}], ids=str)
def test_concurrent_writes_in_three_regions_converge(account, clients, policy):
    container = account.create_container(conflictResolutionPolicy=policy)
    account.set(lagMs=25)

    def write(client, seed):
        chance = random.Random(seed)
        for _ in range(50):
            id = chance.choice("abcdef")
            reply = (
                delete(client, container, id)
                if chance.random() < 0.2
                else put(client, container, id, v=chance.random())
            )
            assert reply.ok or status(reply) == (404, 0), reply.text
            mine = reply.json()["v"] if reply.content and reply.ok else None
            assert mine is None or values(client, container, f"c.v = {mine}") in [{id: mine}, {}]

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(write, clients, range(3)))
    final = everywhere(account, clients, container)
    assert all(values(client, container, "c.v >= 0") == final for client in clients)
    assert clients[0].query(container, "SELECT VALUE COUNT(1) FROM c", headers=PARTITION) == [len(final)]


def test_a_write_costs_the_same_as_with_one_write_region(account, container):
    merged = put(account.rest, container, "x").headers["x-ms-request-charge"]
    account.set(multiRegionWrites=False)
    assert put(account.rest, container, "y").headers["x-ms-request-charge"] == merged


def test_a_session_follows_its_own_region(account, container, clients):
    west, north, _ = clients
    account.set_state("paused", *NAMES)
    put(west, container, "other")
    session = {TOKEN: put(north, container, "x").headers[TOKEN]}
    assert get(north, container, "x", session).ok
    assert status(get(west, container, "x", session)) == status(put(west, container, "y", session)) == (404, 1002)
    account.settle()
    assert get(west, container, "x", session).ok


def test_a_unique_key_has_one_holder_in_all_regions(account, clients):
    west, north, _ = clients
    container = account.create_container(uniqueKeyPolicy={"uniqueKeys": [{"paths": ["/v"]}]})
    put(west, container, "x", v=1)
    account.set_state("paused", *NAMES)
    put(west, container, "x", v=2)
    assert put(north, container, "y", v=2).status_code == 409
    assert everywhere(account, clients, container) == {"x": 2}


def test_the_sdk_writes_in_its_region_and_works_off_the_conflicts_feed(account, clients):
    container = account.create_container(conflictResolutionPolicy={"mode": "Custom"})
    sdk = CosmosClient(account.rest.url, account.rest.key, preferred_locations=[NORTH], multiple_write_locations=True)
    items = sdk.get_database_client(container.split("/")[1]).get_container_client("items")
    account.set_state("paused", *NAMES)
    put(clients[0], container, "x", v=1)
    lost = items.create_item({"id": "x", "pk": "p", "v": 2})
    assert items.read_item("x", "p")["v"] == 2
    assert everywhere(account, clients, container) == {"x": 1}
    [conflict] = items.list_conflicts()
    assert (conflict["operationType"], conflict["resourceId"]) == ("create", lost["_rid"])
    assert json.loads(conflict["content"]) == lost
    query = "SELECT VALUE c.id FROM c WHERE c.operationType = 'create'"
    assert list(items.query_conflicts(query, partition_key="p")) == [conflict["id"]]
    assert list(items.query_conflicts(query, partition_key="another")) == []
    assert items.get_conflict(conflict["id"], "p") == conflict
    items.delete_conflict(conflict["id"], "p")
    assert list(items.list_conflicts()) == []


def test_a_merge_procedure_resolves_each_conflict_once(account, clients):
    west, north, east = clients
    policy = {"mode": "Custom", "conflictResolutionProcedure": "dbs/any/colls/items/sprocs/sum"}
    container = account.create_container(conflictResolutionPolicy=policy)
    west.expect("POST", f"{container}/sprocs", {"id": "sum", "body": SUMMING})
    for id in ["replaced", "deleted", "kept"]:
        put(west, container, id, v=0)
    account.set_state("paused", *NAMES)
    for client, v in zip(clients, [1, 10, 100], strict=True):
        put(client, container, "created", v=v)
        put(client, container, "replaced", v=v)
    delete(west, container, "deleted")
    put(north, container, "deleted", v=1)
    put(west, container, "kept", v=7)
    delete(north, container, "kept")
    put(east, container, "kept", v=-1)
    [failed] = eventually(lambda: conflicts(west, container))
    assert (failed["operationType"], json.loads(failed["content"])["v"]) == ("replace", -1)
    expected = {"created": 111, "replaced": 111, "kept": 7, "met a tombstone": None, "met a deletion": None}
    assert everywhere(account, clients, container) == expected


def test_a_policy_is_fixed_at_creation(account):
    container = account.create_container(conflictResolutionPolicy=BY_PATH)
    definition = account.rest.expect("GET", container)
    changed = definition | {"conflictResolutionPolicy": {"mode": "Custom"}}
    assert account.rest.send("PUT", container, changed).status_code == 400
    del definition["conflictResolutionPolicy"]
    assert account.rest.expect("PUT", container, definition)["conflictResolutionPolicy"] == BY_PATH


def test_every_regions_write_survives_a_crash(start_server):
    flags = ["--regions", ",".join(NAMES), "--multi-region-writes", "--region-lag", "1h"]
    account = Account(start_server(*flags, embedded=True))
    container = account.create_container(conflictResolutionPolicy={"mode": "Custom"})
    for v, name in enumerate(NAMES):
        put(account.client(name), container, name, v=v)
        put(account.client(name), container, "shared", v=v)
    account = Account(account.server.crash_and_restart())
    assert values(account.client(NORTH), container) == {name: v for v, name in enumerate(NAMES)} | {"shared": 0}
    assert [json.loads(conflict["content"])["v"] for conflict in conflicts(account.rest, container)] == [1, 2]
