import time

import pytest
from azure.cosmos import CosmosClient, PartitionKey, ThroughputProperties
from azure.cosmos.exceptions import CosmosHttpResponseError

from ..cassandra.clients import REPLICATION
from ..mongo.clients import refused
from .clients import DOORS, Cassandra, Management, Mongo, Sql, new_name, refusal, through_each_api

KEY = PartitionKey("/pk")


@through_each_api
def test_throughput_is_the_same_through_every_api(server, manage, door_type):
    with door_type(server, 700) as door, Mongo(server) as mongo:
        container = door.sdk.get_database_client(door.database).get_container_client(door.container)
        other = mongo.db.client[door.database]
        assert container.get_throughput().offer_throughput == 700
        other.command({"customAction": "UpdateCollection", "collection": door.container, "offerThroughput": 900})
        assert container.get_throughput().offer_throughput == 900
        container.replace_throughput(21_000)
        described = other.command({"customAction": "GetCollection", "collection": door.container})
        assert described["provisionedThroughput"] == 21_000
        shown = {"mode": "manual", "units": 21_000, "minimum": 400, "step": 100, "enforced": True, "partitions": 3}
        assert manage("GET", "throughput", **door.names) == shown


def test_cql_sets_and_describes_throughput(server, manage):
    with Cassandra(server, 500) as door:
        door.run(f"ALTER TABLE {door.table} WITH cosmosdb_autoscale_max_throughput = 20000")
        assert manage("GET", "throughput", **door.names)["mode"] == "autoscale"
        manage("PUT", "throughput", {"units": 30_000}, **door.names)
        assert "cosmosdb_autoscale_max_throughput = 30000" in door.run(f"DESCRIBE TABLE {door.table}").one()[-1]
        door.run(f"TRUNCATE {door.table}")
        assert manage("GET", "throughput", **door.names)["partitions"] == 3
        too_low = refusal(door.run, f"ALTER TABLE {door.table} WITH cosmosdb_autoscale_max_throughput = 2000")
        assert too_low.code == "ConfigurationException" and "between 3000 and 1000000" in str(too_low)
        never_shared = refusal(door.run, f"ALTER KEYSPACE {door.database} WITH cosmosdb_provisioned_throughput = 400")
        assert "created without shared throughput" in str(never_shared)


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        (300, "less than required minimum throughput 400"),
        (-100, "less than required minimum throughput 400"),
        (450, "between 400 and 1000000 in increments of 100"),
        (1_000_100, "between 400 and 1000000 in increments of 100"),
        (ThroughputProperties(auto_scale_max_throughput=1_500), "between 1000 and 1000000 in increments of 1000"),
    ],
)
def test_a_wrong_throughput_is_told_the_allowed_values(sdk, wanted, message):
    database = sdk.create_database(new_name())
    with pytest.raises(CosmosHttpResponseError, match=message):
        database.create_container("c", KEY, offer_throughput=wanted)
    with pytest.raises(CosmosHttpResponseError, match=message):
        sdk.create_database(new_name(), offer_throughput=wanted)
    assert list(database.list_containers()) == []


def test_the_minimum_follows_the_highest_ever_and_partitions_stay(sql, manage):
    sql.items.replace_throughput(90_000)
    with pytest.raises(CosmosHttpResponseError, match="minimum throughput 900"):
        sql.items.replace_throughput(800)
    sql.items.replace_throughput(900)
    assert {one["share"] for one in manage("GET", "stats", **sql.names)["ranges"]} == {100}


def test_shared_or_dedicated_is_fixed_at_creation(server, sdk, manage):
    database = sdk.create_database(new_name(), offer_throughput=400)
    for number in range(25):
        database.create_container(f"c{number}", KEY)
    with pytest.raises(CosmosHttpResponseError, match="at most 25 containers"):
        database.create_container("own", KEY)
    database.create_container("own", KEY, offer_throughput=600)
    database.replace_throughput(20_000)
    shown = [manage("GET", "throughput", database=database.id, container=name) for name in ["c0", "own"]]
    assert [(it["mode"], it["units"], it["partitions"]) for it in shown] == [("shared", 20_000, 2), ("manual", 600, 1)]
    with Mongo(server) as mongo, refused(2, "cannot be given its own"):
        mongo.db.client[database.id].command(
            {"customAction": "UpdateCollection", "collection": "c0", "offerThroughput": 400}
        )


def test_throughput_ranges_and_billed_hours_survive_a_crash(start_server):
    server = start_server()
    manage, bill = Management(server), server.data / "billed-hours.json"
    with Sql(server, ThroughputProperties(auto_scale_max_throughput=4_000)) as door:
        manage("POST", "split", **door.names)
        door.write("p", "1", "x" * 1_000_000)
    while not (bill.exists() and '"units":1200' in bill.read_text()):
        time.sleep(0.05)
    server.crash_and_restart()
    stats = manage("GET", "stats", **door.names)
    assert (stats["throughput"]["units"], len(stats["ranges"])) == (4_000, 2)
    assert max(hour["units"] for hour in stats["billedHours"]) == 1_200


def test_autoscale_bills_each_hour_at_its_peak(start_server):
    server = start_server("--ephemeral", embedded=True)
    manage = Management(server)
    with Sql(server) as door:
        manage("PUT", "throughput", {"mode": "autoscale", "units": 4_000}, **door.names)
        assert door.write("p", "1", "x" * 1_000_000) == pytest.approx(585, abs=10)
    manage("POST", "clock", {"advanceSeconds": 7_200})
    billed = [hour["units"] for hour in manage("GET", "stats", **door.names)["billedHours"]]
    assert (max(billed), billed[-1]) == (600, 400)


def test_a_serverless_account_meters_use_and_has_no_offers(start_server):
    server = start_server("--ephemeral", "--serverless")
    sdk, message = CosmosClient(server.ready["sql"], server.key), "not supported for serverless accounts"
    for door_type in DOORS:
        with pytest.raises(Exception, match=message), door_type(server, 400):
            pass
    with pytest.raises(CosmosHttpResponseError, match=message):
        sdk.create_database("shared", offer_throughput=400)
    with Sql(server) as door, Cassandra(server) as cql:
        with pytest.raises(CosmosHttpResponseError, match=message):
            door.items.get_throughput()
        shared = f"CREATE KEYSPACE k WITH {REPLICATION} AND cosmosdb_provisioned_throughput = 400"
        assert message in str(refusal(cql.run, shared))
        charge = door.write("p", "1")
    stats = Management(server)("GET", "stats", **door.names)
    assert (stats["throughput"]["mode"], stats["units"]) == ("serverless", charge)
