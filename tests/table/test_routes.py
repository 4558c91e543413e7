"""Airports and routes go in through the Azure SDK, and come back right before and after a crash."""

import collections

from .clients import entity, row_keys, service_client


def load(table, entities):
    partitions = collections.defaultdict(list)
    for one in entities:
        partitions[one["PartitionKey"]].append(("create", one))
    for operations in partitions.values():
        for start in range(0, len(operations), 100):
            table.submit_transaction(operations[start : start + 100])


def in_key_order(entities):
    return sorted(entities, key=lambda one: (one["PartitionKey"], one["RowKey"]))


def check(service, routes, nodes, edges):
    places, links = service.get_table_client("places"), service.get_table_client("links")
    assert list(places.list_entities()) == nodes
    assert list(links.list_entities()) == edges

    austin = next(airport for airport in routes.airports if airport["code"] == "AUS")
    assert places.get_entity("US", austin["id"])["desc"] == austin["desc"]
    from_austin = sorted(route["to"] for route in routes.routes if route["from"] == austin["id"])
    found = links.query_entities("PartitionKey eq @id and label eq 'route'", parameters={"id": austin["id"]})
    assert from_austin and sorted(route["to"] for route in found) == from_austin

    questions = [
        (
            places,
            nodes,
            "runways ge 4 and country ne 'US'",
            lambda n: n.get("runways", 0) >= 4 and n["country"] != "US",
        ),
        (places, nodes, "lat lt -30.5 or elev gt 5000", lambda n: n.get("lat", 0) < -30.5 or n.get("elev", 0) > 5000),
        (places, nodes, "code ge 'L' and code lt 'M'", lambda n: n["code"].startswith("L")),
        (links, edges, "dist gt 8000", lambda e: e.get("dist", 0) > 8000),
    ]
    for table, entities, query_filter, holds in questions:
        expected = [one["RowKey"] for one in entities if holds(one)]
        assert expected and row_keys(table, query_filter) == expected, query_filter


def test_routes_survive_a_crash(start_server, routes):
    nodes = in_key_order(entity(node["id"], node.get("country", node["label"]), **node) for node in routes.nodes)
    edges = in_key_order(entity(edge["id"], edge["from"], **edge) for edge in routes.edges)
    server = start_server()
    with service_client(server) as service:
        load(service.create_table("places"), nodes)
        load(service.create_table("links"), edges)
        check(service, routes, nodes, edges)
    with service_client(server.crash_and_restart()) as service:
        check(service, routes, nodes, edges)
