"""Regions as the SDK, the flags and the management API see them."""

import subprocess

import pytest
from azure.cosmos import CosmosClient

from harness.server import binary
from sql.rest import Rest

from .account import EAST, NAMES, NORTH, WEST, Account, get, put, status


def locations(client, kind):
    return {place["name"]: place["databaseAccountEndpoint"] for place in client.expect("GET", "")[f"{kind}Locations"]}


def through_sdk(account, container, **options):
    client = CosmosClient(account.server.ready["sql"], account.server.key, **options)
    return client.get_database_client(container.split("/")[1]).get_container_client("items")


def test_the_account_lists_its_regions(account, clients):
    endpoints = {name: client.url for name, client in zip(NAMES, clients, strict=True)}
    for client in [account.rest, *clients]:
        assert locations(client, "readable") == endpoints
        assert locations(client, "writable") == {WEST: endpoints[WEST]}
    assert account.rest.expect("GET", "")["id"] != "localhost"
    account.set(regions=[NORTH])
    assert locations(account.rest, "readable") == {NORTH: account.rest.url}


def test_the_write_region_is_reached_through_one_mapped_port(account, forward):
    mapped = Rest(f"http://127.0.0.1:{forward(account.server.port('sql')).port}/", account.server.key)
    assert locations(mapped, "writable") == {WEST: mapped.url}


def test_the_sdk_reads_in_its_preferred_region_and_keeps_its_session(account, container):
    put(account.rest, container, "x", v=1)
    account.set_state("paused", NORTH)
    writer, reader = (through_sdk(account, container, preferred_locations=[NORTH, EAST]) for _ in range(2))
    writer.upsert_item({"id": "x", "pk": "p", "v": 2})
    assert reader.read_item("x", "p")["v"] == 1
    assert writer.read_item("x", "p")["v"] == 2
    assert list(writer.query_items("SELECT VALUE c.v FROM c", partition_key="p")) == [2]


def test_the_sdk_follows_a_failover_and_an_outage(account, container):
    items = through_sdk(account, container, preferred_locations=NAMES)
    items.upsert_item({"id": "x", "pk": "p", "v": 1})
    account.fail_over(NORTH)
    items.upsert_item({"id": "x", "pk": "p", "v": 2})
    account.set_state("offline", WEST, NORTH)
    assert items.read_item("x", "p")["v"] == 2
    items.upsert_item({"id": "x", "pk": "p", "v": 3})
    assert list(account.regions())[0] == EAST


def test_a_failover_loses_nothing(account, container, clients):
    west, north, _ = clients
    account.set_state("paused", NORTH)
    put(west, container, "x", v=1)
    assert status(put(north, container, "y")) == (403, 3)
    assert status(north.send("POST", "dbs", {"id": "refused"})) == (403, 3)
    account.fail_over(NORTH)
    assert get(north, container, "x").json()["v"] == 1
    assert status(put(west, container, "y")) == (403, 3)
    assert put(north, container, "y").ok and put(account.rest, container, "y").ok


def test_regions_are_added_and_removed(account, container):
    put(account.rest, container, "x")
    account.manage("POST", body={"name": "Brazil South", "lagMs": 3_600_000})
    brazil = account.client("Brazil South")
    put(account.rest, container, "y")
    assert (get(brazil, container, "x").ok, get(brazil, container, "y").ok) == (True, False)
    assert account.regions()["Brazil South"]["behind"]["versions"] == 1
    account.manage("DELETE", "/brazilsouth")
    assert status(get(brazil, container, "x")) == status(brazil.send("GET", "")) == (403, 3)
    assert list(locations(account.rest, "readable")) == NAMES


@pytest.mark.parametrize(
    ("method", "path", "body", "code"),
    [
        ("POST", "", {"name": "west-us"}, 400),
        ("POST", "", {"name": "<b>"}, 400),
        ("POST", "", {"name": ""}, 400),
        ("PATCH", "", {"regions": []}, 400),
        ("PATCH", "", {"regions": [f"r{n}" for n in range(9)]}, 400),
        ("PATCH", "", {"regions": [EAST, WEST, EAST]}, 400),
        ("PATCH", "", {"consistency": "strong", "multiRegionWrites": True}, 400),
        ("PATCH", "", {"consistency": "quorum"}, 400),
        ("PATCH", "", {"lag": 1}, 400),
        ("PATCH", "", {"lagMs": 2**63}, 400),
        ("PATCH", "", {"stalenessVersions": 0}, 400),
        ("PATCH", f"/{WEST}", {"state": "paused"}, 400),
        ("DELETE", f"/{WEST}", None, 400),
        ("POST", "/Atlantis/failover", None, 404),
    ],
    ids=str,
)
def test_a_bad_change_changes_nothing(account, method, path, body, code):
    def settings():
        described = account.manage()
        return described | {"regions": [region | {"behind": None} for region in described["regions"]]}

    before = settings()
    assert account.send(method, path, body).status_code == code
    assert settings() == before


def test_a_flag_applies_when_it_differs_from_the_last_start(start_server):
    flags = ["--regions", "West US, North Europe", "--consistency", "eventual", "--region-lag", "1.5s"]
    server = start_server(*flags, embedded=True)
    account = Account(server)
    assert list(server.ready["regions"]) == [WEST, NORTH] and account.manage()["lagMs"] == 1500
    account.fail_over(NORTH)
    account.set(consistency="strong", lagMs=5)
    server.flags[-1] = "20ms"
    server.crash_and_restart()
    assert (list(account.regions()), account.manage()["consistency"]) == ([NORTH, WEST], "strong")
    assert account.manage()["lagMs"] == 20
    server.flags = ["--regions", EAST]
    server.crash_and_restart()
    assert (list(account.regions()), account.manage()["consistency"]) == ([EAST], "strong")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--consistency=strong", "--multi-region-writes"], "cannot be combined"),
        (["--regions=A,a"], "already has the region"),
        (["--regions=A,B", "--serverless"], "has one region"),
        (["--region-lag=200"], "with its unit"),
        (["--consistency=quorum"], "the levels are"),
    ],
)
def test_bad_flags_stop_the_start(flags, message):
    command = [binary(), "serve", "--ephemeral", "--free-ports", *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode != 0 and message in done.stderr


def test_what_waits_for_a_region_is_bounded(start_server):
    flags = ["--ephemeral", "--memory", "32MB", "--regions", ",".join(NAMES), "--region-lag", "1h"]
    account = Account(start_server(*flags, embedded=True))
    container, north, east = account.create_container(), account.client(NORTH), account.client(EAST)
    account.set_state("paused", NORTH)

    def fill(client):
        assert all(put(client, container, f"i{n}", text="x" * 500_000).ok for n in range(10))

    put(account.rest, container, "first")
    assert not get(east, container, "first").ok
    fill(account.rest)
    assert get(east, container, "first").ok and not get(north, container, "first").ok
    account.set(multiRegionWrites=True)
    fill(north)
    assert get(north, container, "first").ok
    assert account.regions()[NORTH]["state"] == "paused" and "brought up to date" in account.server.output
