"""Structured logs, and the log of slow requests."""

import json

from .clients import APIS, DATABASE, Account, connect, create_containers, manage, own
from .util import eventually


def test_slow_requests_are_logged_as_json_without_their_contents(start_server):
    server = start_server("--quiet", "--log-format", "json", "--slow-request", "100ms")
    with connect(server) as clients:
        create_containers(clients)
        # On a busy machine, setting up is slow too.
        earlier = manage(server, "GET", "slow-requests").json()["requests"]
        manage(server, "POST", "faults", {"kind": "delay", "delayMs": 100, "operation": "write"}).raise_for_status()
        clients["mongo"].database[own("mongo")].insert_one({"_id": "hidden"})
        clients["postgres"].connection.execute(f"INSERT INTO {own('postgres')} VALUES ('hidden')")
        for api in APIS.keys() - {"mongo", "postgres"}:
            clients[api].insert(own(api), {"hidden": Account(1, "hidden")})

        def writes():
            shown = manage(server, "GET", "slow-requests").json()
            later = [it for it in shown["requests"] if it not in earlier]
            found = {(it["api"], it["database"], it["container"]) for it in later if it["ms"] >= 100}
            assert shown["thresholdMs"] == 100 and found == {(api, DATABASE, own(api)) for api in APIS}

        eventually(writes)
    events = [event for event in map(json.loads, server.output.splitlines()) if event["message"] == "slow request"]
    assert {event["api"] for event in events} == set(APIS)
    assert all(event["level"] == "WARN" and event["client"].startswith("127.0.0.1:") for event in events)
    assert "hidden" not in server.output and server.key not in server.output


def test_waiting_for_changes_is_not_slow(start_server):
    server = start_server("--ephemeral", "--slow-request", "2s")
    with connect(server, apis=["mongo"]) as clients:
        clients["mongo"].database.create_collection("watched")
        with clients["mongo"].database.watched.watch(max_await_time_ms=2100) as stream:
            assert stream.try_next() is None
    assert manage(server, "GET", "slow-requests").json()["requests"] == []
