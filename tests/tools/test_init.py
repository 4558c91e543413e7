import json

import pytest
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import Cluster

from gremlin.util import Scripts
from mongo.clients import connect
from server.refusal import refusal
from sql.rest import key
from table.clients import service_client

from .commands import Account, by_id, json_lines


def account_of(server):
    return Account(server.ready["sql"], server.key)


def declare(folder, **container):
    declaration = {"databases": [{"id": "shop", "throughput": 400, "containers": [{"id": "orders"} | container]}]}
    (folder / "init.json").write_text("\ufeff" + json.dumps(declaration))
    return folder / "init.json"


def test_init_is_done_before_ready_and_safe_to_repeat(start_server, tmp_path):
    items = [{"id": str(n), "customer": "ann"} for n in range(1000)]
    json_lines(tmp_path / "orders.jsonl", items)
    (tmp_path / "hello.js").write_text("function () { getContext().getResponse().setBody('hi'); }")
    container = {"partitionKey": "/customer", "data": "orders.jsonl", "items": [{"customer": "bob"}]}
    declare(tmp_path, **container, storedProcedures=[{"id": "hello", "file": "hello.js"}])
    server = start_server("--init", tmp_path)
    account = account_of(server)
    link = account.link("shop/orders")
    assert account.rest.expect("POST", f"{link}/sprocs/hello", [], key("ann")) == "hi"
    assert account.rest.expect("GET", "offers")["Offers"][0]["content"]["offerThroughput"] == 400
    account.rest.expect("PUT", f"{link}/docs/1", items[1] | {"edited": True}, key("ann"))
    account.rest.expect("DELETE", f"{link}/docs/2", headers=key("ann"))
    before = account.items("shop/orders")
    assert len(before) == 1000

    assert by_id(account_of(server.crash_and_restart()).items("shop/orders")) == by_id(before)

    json_lines(tmp_path / "orders.jsonl", [items[1], {"id": "new", "customer": "cy"}])
    declare(tmp_path, **container, defaultTtl=-1)
    account = account_of(server.crash_and_restart())
    assert by_id(account.items("shop/orders")) == by_id([*before, {"id": "new", "customer": "cy"}])
    assert account.rest.expect("GET", link)["defaultTtl"] == -1


def test_a_folder_of_files_needs_no_declaration(start_server, tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / "people.csv").write_text("id;age\r\n007;39\r\n")
    assert account_of(start_server("--ephemeral", "--init", tmp_path)).items("shop/people") == [
        {"id": "007", "age": 39}
    ]


@pytest.mark.parametrize(
    "container, cause",
    [
        ({"partitionkey": "/a"}, "'partitionkey' is not one of"),
        ({"uniqueKeyPolicy": {"UniqueKeys": [{"paths": ["/a"]}]}}, "in uniqueKeyPolicy, 'UniqueKeys' is not one of"),
        ({"indexingPolicy": {"compositeIndexes": [[{"path": "/a", "Order": "descending"}]]}}, "'Order' is not one of"),
        ({"indexingPolicy": {"compositeIndexes": [[{"path": "/a", "order": "desc"}, {"path": "/b"}]]}}, "'descending'"),
        ({"data": "absent.csv"}, "cannot read"),
        ({"items": [{"id": "a/b"}]}, "shop/orders: items, line 1"),
        ({"throughput": 401}, "401"),
    ],
)
def test_a_bad_declaration_stops_the_start(tmp_path, container, cause):
    assert cause in refusal(tmp_path, "--init", declare(tmp_path, **container), "--ready-file", "ready.json")
    assert not (tmp_path / "ready.json").exists()


def test_the_demo_has_an_example_for_each_api(start_server):
    server = start_server("--demo").crash_and_restart()
    rest = account_of(server).rest
    assert rest.query("dbs/demo/colls/planets", "SELECT VALUE COUNT(1) FROM c WHERE c.kind = 'rocky'") == [4]
    with connect(server) as mongo:
        assert mongo.demo.moons.count_documents({"planet": "Jupiter"}) == 4
    with Scripts(server, "localhost") as scripts:
        assert scripts("g.V('mars').in('orbits').values('name')") == ["Phobos", "Deimos"]
    stars = service_client(server).get_table_client("Stars").query_entities("PartitionKey eq 'Orion'")
    assert [star["RowKey"] for star in stars] == ["Bellatrix", "Betelgeuse", "Rigel"]
    sign_in = PlainTextAuthProvider("localhost", server.key)
    options = {"protocol_version": 4, "connect_timeout": 60, "control_connection_timeout": 60}
    with Cluster([server.host], server.port("cassandra"), auth_provider=sign_in, **options) as cluster:
        rows = cluster.connect().execute("SELECT * FROM demo.missions WHERE planet = 'Mars'", timeout=60)
        assert [row.launched for row in rows] == [1975, 2011, 2020]
