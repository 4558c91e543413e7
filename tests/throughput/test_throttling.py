"""These never count on how fast the machine is. The rates are measured in tests/long/throughput."""

import pytest
from azure.core.exceptions import HttpResponseError
from azure.cosmos import PartitionKey
from azure.data.tables import TableServiceClient
from pymongo.errors import BulkWriteError

from ..sql.rest import key
from .clients import Management, Mongo, Refused, Sql, Table, new_name, overload, refusal, through_each_api

BATCH = {"x-ms-cosmos-is-batch-request": "true"}


def lift(manage, door):
    """Raises the throughput above any debt."""
    manage("PUT", "throughput", {"units": 10_000}, **door.names)


@through_each_api
def test_a_throttled_write_is_told_when_to_retry_and_changes_nothing(server, manage, door_type):
    with door_type(server, 400) as door:
        refused, written = overload(door)
        assert 0 < refused.retry_ms <= 10_001
        lift(manage, door)
        assert sorted(door.ids()) == sorted(written)
        stats = manage("GET", "stats", **door.names)
    assert stats["throttles"] == stats["ranges"][0]["throttles"] == stats["hotKeys"][0]["throttles"] == 1


def test_only_provisioned_throughput_is_enforced(sql, start_server):
    with Sql(start_server("--ephemeral", "--throttle", "off"), 400) as unenforced:
        for door in [sql, unenforced]:
            assert sum(door.write("p", str(n), "x" * 1_900_000) for n in range(4)) > 4_000


def test_a_hot_key_is_throttled_while_other_partitions_serve(small_server):
    manage = Management(small_server)
    with Sql(small_server) as door:
        manage("PUT", "throughput", {"units": 4_000}, **door.names)
        manage("PUT", "throughput", {"units": 400}, **door.names)
        door.write("2026-11-27", "large", "x" * 190_000)
        with pytest.raises(Refused) as caught:
            for _ in range(1_000):
                door.checked(door.rest.send("GET", f"{door.link}/docs/large", headers=key("2026-11-27")))
        assert caught.value.retry_ms
        stats = manage("GET", "stats", **door.names)
        [hot] = stats["hotKeys"]
        assert [one["throttles"] for one in stats["ranges"]] == [
            int(one["id"] == hot["range"]) for one in stats["ranges"]
        ]
        missing = [door.rest.send("GET", f"{door.link}/docs/none", headers=key(f"k{n}")) for n in range(20)]
        elsewhere = [it for it in missing if it.headers["x-ms-documentdb-partitionkeyrangeid"] != str(hot["range"])]
        assert {reply.status_code for reply in elsewhere} == {404}
    assert 'The key "2026-11-27" is hot' in manage.stats_command("--database", door.database)


def test_containers_that_share_a_database_share_its_budget(sdk, sql):
    database = sdk.create_database(new_name(), offer_throughput=400)
    busy, quiet = (database.create_container(name, PartitionKey("/pk")) for name in ["busy", "quiet"])
    for number in range(30):
        sql.rest.send("POST", f"{busy.container_link}/docs", {"id": str(number), "pk": 1, "t": "x" * 2_000_000}, key(1))
        reply = sql.rest.ask(quiet.container_link, "SELECT * FROM c")
        if not reply.ok:
            break
    assert (reply.status_code, float(reply.headers["x-ms-request-charge"])) == (429, 0)


def test_bulk_is_throttled_by_operation_and_a_batch_as_a_whole(server, manage):
    creations = [
        {"operationType": "Create", "resourceBody": {"id": str(n), "pk": "p", "t": "x" * 20_000}} for n in range(100)
    ]
    with Sql(server, 400) as door:
        bulk = BATCH | {"x-ms-cosmos-batch-continue-on-error": "true"}
        results = door.rest.expect("POST", f"{door.link}/docs", creations, bulk)
        created = [str(n) for n, result in enumerate(results) if result["statusCode"] == 201]
        throttled = [result for result in results if result["statusCode"] == 429]
        assert len(created) >= 40 and len(created) + len(throttled) == 100
        assert throttled and all(it["retryAfterMilliseconds"] > 0 and it["requestCharge"] == 0 for it in throttled)
        lift(manage, door)
        assert door.ids() == created
    with Sql(server, 400) as door:
        batch = BATCH | key("p") | {"x-ms-cosmos-batch-atomic": "true"}
        assert {it["statusCode"] for it in door.rest.expect("POST", f"{door.link}/docs", creations, batch)} == {201}
        manage("POST", "faults", {"kind": "throttle", "count": 1} | door.names)
        assert door.rest.send("POST", f"{door.link}/docs", creations[:2], batch).status_code == 429


def test_a_mongo_bulk_write_stops_at_the_budget(server, manage):
    with Mongo(server, 400) as door:
        with pytest.raises(BulkWriteError) as caught:
            door.items.insert_many([{"_id": n, "pk": n} for n in range(20_000)])
        [error], inserted = caught.value.details["writeErrors"], caught.value.details["nInserted"]
        assert (error["code"], error["index"]) == (16500, inserted) and inserted >= 70
        lift(manage, door)
        assert door.ids() == list(range(inserted))


def test_a_throttled_cursor_keeps_its_place(server, manage):
    with Mongo(server) as door, door.db.client.start_session() as session:
        door.items.insert_many([{"_id": n, "pk": n} for n in range(4)])
        cursor = door.db.command("find", door.container, batchSize=2, session=session)["cursor"]

        def more():
            with door.checked():
                return door.db.command("getMore", cursor["id"], collection=door.container, session=session)

        manage("POST", "faults", {"kind": "throttle", "count": 1} | door.names)
        assert refusal(more).retry_ms == 100
        assert [item["_id"] for item in more()["cursor"]["nextBatch"]] == [2, 3]
        assert manage("GET", "stats", **door.names)["requests"] == 4


@pytest.mark.parametrize(("agent", "seconds"), [("shop azsdk-python-data-tables/12.7.0", "0.1"), ("curl/8.0", "1")])
def test_only_python_is_told_a_fraction_of_a_second_by_the_table_api(server, manage, agent, seconds):
    def send_as_agent(request):
        request.http_request.headers["User-Agent"] = agent

    with Table(server) as door, pytest.raises(HttpResponseError) as caught:
        manage("POST", "faults", {"kind": "throttle", "count": 1} | door.names)
        door.items.create_entity({"PartitionKey": "p", "RowKey": "r"}, raw_request_hook=send_as_agent)
    headers = caught.value.response.headers
    assert (headers["Retry-After"], headers["x-ms-retry-after-ms"]) == (seconds, "100")


def test_a_procedure_cannot_catch_a_throttle(sql, manage):
    body = "function () { __.createDocument(__.getSelfLink(), {id: 'a', pk: 'p'}, () => {}); }"
    sql.items.scripts.create_stored_procedure({"id": "add", "body": body})
    manage("POST", "faults", {"kind": "throttle", "count": 1} | sql.names)
    assert sql.rest.send("POST", f"{sql.link}/sprocs/add", [], key("p")).status_code == 429
    assert sql.ids() == []


def test_the_azure_sdks_retry_by_themselves(server, sql, manage):
    fault = manage("POST", "faults", {"kind": "throttle", "count": 3, "retryAfterMs": 5} | sql.names)
    sql.items.create_item({"id": "1", "pk": "p"})
    assert sql.ids() == ["1"]
    assert [it["struck"] for it in manage("GET", "faults")["faults"] if it["id"] == fault["id"]] == [3]
    with Table(server) as door, TableServiceClient.from_connection_string(server.ready["table"]) as service:
        manage("POST", "faults", {"kind": "throttle", "count": 1} | door.names)
        service.get_table_client(door.container).submit_transaction([("create", {"PartitionKey": "p", "RowKey": "1"})])
        assert door.ids() == ["1"]
