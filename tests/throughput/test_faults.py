import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from azure.cosmos import PartitionKey

from .clients import DOORS, Cassandra, Gremlin, Management, Mongo, Refused, Sql, Table, refusal, through_each_api

CODES = {
    Sql: {"throttle": 429, "unavailable": 503, "timeout": 408},
    Mongo: {"throttle": 16500, "unavailable": 6, "timeout": 50},
    Cassandra: {
        "throttle": "OverloadedErrorMessage",
        "unavailable": "OverloadedErrorMessage",
        "timeout": "WriteTimeout",
    },
    Gremlin: {"throttle": 429, "unavailable": 503, "timeout": 1009},
    Table: {"throttle": 429, "unavailable": 503, "timeout": 500},
}


@through_each_api
def test_each_fault_has_the_apis_own_form_and_writes_nothing(server, manage, door_type):
    with door_type(server) as door:
        for kind, code in CODES[door_type].items():
            manage("POST", "faults", {"kind": kind, "count": 1} | door.names)
            refused = refusal(door.write, "p", kind)
            assert (refused.code, refused.retry_ms) == (code, 100 if kind == "throttle" else None)
        manage("POST", "faults", {"kind": "throttle", "count": 1, "retryAfterMs": 1_234} | door.names)
        assert refusal(door.ids).retry_ms == 1_234
        manage("POST", "faults", {"kind": "delay", "delayMs": 200, "count": 1} | door.names)
        started = time.monotonic()
        door.write("p", "late")
        assert time.monotonic() - started >= 0.2
        assert door.ids() == ["late"]


def test_a_fault_strikes_its_share_of_the_requests_that_match(server, sql, manage):
    wanted = {"kind": "unavailable", "share": 0.25, "operation": "write", "api": "sql", "database": sql.database}
    fault = manage("POST", "faults", wanted)
    other = manage("POST", "faults", {"kind": "timeout", "api": "mongo", "database": sql.database})
    failed = []
    for number in range(12):
        try:
            sql.write("p", str(number))
        except Refused:
            failed.append(number)
        assert len(sql.ids()) == number + 1 - len(failed)
    assert failed == [0, 4, 8]
    with Sql(server) as elsewhere:
        elsewhere.write("p", "1")
    [shown] = [it for it in manage("DELETE", f"faults/{other['id']}")["faults"] if it["database"] == sql.database]
    assert (shown["matched"], shown["struck"]) == (12, 3)
    manage("DELETE", f"faults/{fault['id']}")
    sql.write("p", "12")
    assert manage.send("DELETE", f"faults/{fault['id']}").status_code == 404


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ({}, 400),
        ({"kind": "flood"}, 400),
        ({"kind": "delay"}, 400),
        ({"kind": "delay", "delayMs": 10**9}, 400),
        ({"kind": "timeout", "retryAfterMs": 5}, 400),
        ({"kind": "timeout", "share": 25}, 400),
        ({"kind": "timeout", "count": 0}, 400),
        ({"kind": "timeout", "api": "redis"}, 400),
        ({"kind": "timeout", "containr": "c"}, 400),
        ({"kind": "timeout", "container": "c"}, 400),
        ({"kind": "timeout", "database": "no such database"}, 404),
    ],
)
def test_a_wrong_fault_is_refused(manage, fault, status):
    reply = manage.send("POST", "faults", fault)
    assert reply.status_code == status and reply.json()["message"]


def test_faults_need_the_key(server):
    for path in ["faults", "clock", "split"]:
        assert requests.post(f"{server.ready['sql']}_explorer/api/{path}", json={}, timeout=90).status_code == 401


def test_the_clock_moves_only_in_a_throw_away_store(start_server):
    assert Management(start_server()).send("POST", "clock", {"advanceSeconds": 1}).status_code == 403
    server = start_server("--ephemeral", embedded=True)
    manage = Management(server)
    with Sql(server) as door:
        items = door.sdk.create_database("shop").create_container("carts", PartitionKey("/id"), default_ttl=86_400)
        items.create_item({"id": "day"})
        items.create_item({"id": "week", "ttl": 7 * 86_400})
        manage("POST", "clock", {"advanceSeconds": 2 * 86_400})
        assert [item["id"] for item in items.read_all_items()] == ["week"]
    assert manage("GET", "stats", database="shop", container="carts")["items"] == 1
    assert [manage.send("POST", "clock", {"advanceSeconds": far}).status_code for far in [-1, 2**64 - 1]] == [400, 400]


def test_a_delayed_write_has_taken_effect_and_does_not_hold_up_a_stop(start_server):
    server = start_server()
    with Sql(server) as door, ThreadPoolExecutor(1) as threads:
        Management(server)("POST", "faults", {"kind": "delay", "delayMs": 300_000, "operation": "write"})
        writing = threads.submit(door.write, "p", "1")
        while door.ids() != ["1"]:
            time.sleep(0.02)
        assert not writing.done() and server.stop() == 0


def test_clients_carry_on_after_the_clock_has_moved(start_server):
    server = start_server("--ephemeral", embedded=True)
    Management(server)("POST", "clock", {"advanceSeconds": 2 * 86_400})
    for door_type in DOORS:
        with door_type(server) as door:
            door.write("p", "1")
            assert door.ids() == ["1"]
    with Cassandra(server) as door:
        door.run(f"INSERT INTO {door.table} (pk, k, v) VALUES ('p', '1', 'old') IF NOT EXISTS")
        door.run(f"UPDATE {door.table} SET v = 'new' WHERE pk = 'p' AND k = '1'")
        assert door.run(f"SELECT v FROM {door.table}").one().v == "new"
