"""The main job: load airports and routes through the SDK, query them, crash, and query them again."""

import collections
import itertools

from azure.cosmos import CosmosClient, PartitionKey


def open_containers(server):
    database = CosmosClient(server.ready["sql"], server.key).create_database_if_not_exists("air")
    nodes = database.create_container_if_not_exists("nodes", PartitionKey("/label"))
    edges = database.create_container_if_not_exists("edges", PartitionKey("/from"), offer_throughput=18_000)
    return nodes, edges


def load(container, rows, key):
    for value, group in itertools.groupby(sorted(rows, key=lambda row: row[key]), lambda row: row[key]):
        operations = [("create", (row,)) for row in group]
        for start in range(0, len(operations), 100):
            container.execute_item_batch(operations[start : start + 100], partition_key=value)


def own(item):
    return {name: value for name, value in item.items() if not name.startswith("_")}


def check(server, routes):
    nodes, edges = open_containers(server)

    def ask(container, query, **parameters):
        listed = [{"name": f"@{name}", "value": value} for name, value in parameters.items()]
        return list(container.query_items(query, listed, enable_cross_partition_query=True, max_item_count=500))

    assert {item["id"]: own(item) for item in nodes.read_all_items(max_item_count=500)} == routes.by_id
    assert ask(edges, "SELECT VALUE COUNT(1) FROM e") == [len(routes.edges)]

    austin = next(airport for airport in routes.airports if airport["code"] == "AUS")
    assert own(nodes.read_item(austin["id"], "airport")) == austin
    leaving = ask(edges, "SELECT VALUE e.to FROM e WHERE e['from'] = @id AND e.label = 'route'", id=austin["id"])
    assert sorted(leaving) == sorted(route["to"] for route in routes.routes if route["from"] == austin["id"])

    longest = ask(edges, "SELECT TOP 10 VALUE e.dist FROM e WHERE e.label = 'route' ORDER BY e.dist DESC")
    assert longest == sorted((route["dist"] for route in routes.routes), reverse=True)[:10]
    assert ask(edges, "SELECT VALUE SUM(e.dist) FROM e") == [sum(route["dist"] for route in routes.routes)]

    large = ask(nodes, "SELECT VALUE n.code FROM n WHERE n.runways >= @least ORDER BY n.code", least=4)
    assert large == sorted(airport["code"] for airport in routes.airports if airport["runways"] >= 4)
    counts = ask(nodes, "SELECT n.country, COUNT(1) AS airports FROM n WHERE n.label = 'airport' GROUP BY n.country")
    expected = collections.Counter(airport["country"] for airport in routes.airports)
    assert {row["country"]: row["airports"] for row in counts} == expected


def test_routes_survive_a_crash(start_server, routes):
    server = start_server()
    nodes, edges = open_containers(server)
    load(nodes, routes.nodes, "label")
    load(edges, routes.edges, "from")
    check(server, routes)
    check(server.crash_and_restart(), routes)
