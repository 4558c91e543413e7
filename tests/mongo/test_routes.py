"""Airports and routes go in through PyMongo, and come back right before and after a crash."""

import collections

from .clients import connect, ids, plan


def document(row):
    return {"_id": row["id"]} | {name: value for name, value in row.items() if name != "id"}


def check(db, routes):
    assert list(db.places.find()) == [document(node) for node in routes.nodes]
    assert list(db.links.find()) == [document(edge) for edge in routes.edges]

    austin = next(airport for airport in routes.airports if airport["code"] == "AUS")
    assert db.places.find_one({"label": "airport", "code": "AUS"}) == document(austin)
    assert plan(db.places.find({"code": "AUS"})) == ["FETCH", "code_1"]

    large = [airport["id"] for airport in routes.airports if airport["runways"] >= 4 and airport["country"] != "US"]
    assert large and ids(db.places.find({"runways": {"$gte": 4}, "country": {"$ne": "US"}})) == large

    longest = sorted(routes.routes, key=lambda route: (-route["dist"], route["id"]))[:10]
    found = db.links.find({"label": "route"}, sort=[("dist", -1), ("_id", 1)], limit=10)
    assert list(found) == [document(route) for route in longest]

    counts = collections.Counter(airport["country"] for airport in routes.airports)
    by_country = [
        {"$match": {"label": "airport"}},
        {"$group": {"_id": "$country", "airports": {"$sum": 1}}},
        {"$sort": {"airports": -1, "_id": 1}},
        {"$limit": 5},
    ]
    most = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))[:5]
    assert [(row["_id"], row["airports"]) for row in db.places.aggregate(by_country)] == most

    onward = sorted(routes.by_id[route["to"]]["code"] for route in routes.routes if route["from"] == austin["id"])
    destinations = [
        {"$match": {"from": austin["id"], "label": "route"}},
        {"$lookup": {"from": "places", "localField": "to", "foreignField": "_id", "as": "to"}},
        {"$unwind": "$to"},
        {"$sort": {"to.code": 1}},
    ]
    assert onward and [row["to"]["code"] for row in db.links.aggregate(destinations)] == onward


def test_routes_survive_a_crash(start_server, routes):
    server = start_server()
    with connect(server) as client:
        client.air.places.create_index("code")
        client.air.places.insert_many(map(document, routes.nodes))
        client.air.links.insert_many(map(document, routes.edges))
        client.air.links.create_index([("from", 1), ("dist", -1)])
        check(client.air, routes)
    with connect(server.crash_and_restart()) as client:
        check(client.air, routes)
