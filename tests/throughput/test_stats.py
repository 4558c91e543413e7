import json

import requests
from azure.cosmos import PartitionKey

from .clients import Management, Mongo, Sql, new_name


def test_metrics_count_requests_and_name_no_key(server, sdk):
    database = sdk.create_database(new_name())
    container = database.create_container('a"b', PartitionKey("/pk"), offer_throughput=12_000)
    container.create_item({"id": "1", "pk": "private-key-value"})
    container.read_item("1", "private-key-value")
    text = requests.get(f"{server.ready['sql']}metrics", timeout=90).text
    labels = f'database="{database.id}",container="a\\"b"'
    own = dict(line.replace(labels, "").rsplit(" ", 1) for line in text.splitlines() if labels in line)
    expected = {
        'orrery_requests_total{,api="sql"}': 2,
        "orrery_request_units_total{}": 5.95,
        "orrery_throttles_total{}": 0,
        "orrery_range_provisioned_units{}": 6_000,
        "orrery_ranges{}": 2,
        "orrery_items{}": 1,
        "orrery_request_duration_seconds_count{}": 2,
    }
    assert {name: float(own[name]) for name in expected} == expected
    assert "private-key-value" not in text and text.endswith("# EOF\n")


def test_the_command_shows_keys_as_text(start_server):
    server = start_server("--ephemeral")
    manage = Management(server)
    assert manage.stats_command() == "There are no containers.\n"
    with Sql(server) as door, Mongo(server) as mongo:
        door.write("red\x1b[31m\x9b", "1")
        mongo.db.plain.insert_one({"_id": "its own key"})
    text = manage.stats_command()
    assert "red" in text and '"its own key"' in text and not {"\x1b", "\x9b"} & set(text)
    one = ["--database", door.database, "--container", door.container, "--json"]
    assert json.loads(manage.stats_command(*one, "--reset"))["requests"] == 1
    assert json.loads(manage.stats_command(*one))["requests"] == 0


def test_sizes_follow_later_writes(sql, manage):
    def largest():
        return [(it["key"], it["items"]) for it in manage("GET", "stats", top=2, **sql.names)["largestKeys"]]

    sql.rest.load(sql.link, [{"id": str(n), "pk": n % 3, "text": "x" * 100 * (n % 3)} for n in range(9)])
    assert largest() == [([2], 3), ([1], 3)]
    sql.items.delete_all_items_by_partition_key(2)
    sql.write("new", "1", "x" * 5_000)
    assert largest() == [(["new"], 1), ([1], 3)]
    reply = sql.rest.expect("GET", sql.link, headers={"x-ms-documentdb-populatepartitionstatistics": "true"})
    assert reply["statistics"][0]["partitionKeys"][0] == {"partitionKey": ["new"], "sizeInKB": 5}
