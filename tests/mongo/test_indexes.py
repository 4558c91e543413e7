import time
from datetime import datetime, timedelta, timezone

import pytest

from .clients import ids, plan, refused

ANY_CASE = {"locale": "en", "strength": 2}


@pytest.mark.parametrize(
    ("keys", "query", "sort"),
    [
        ([("n", 1)], {"n": {"$gte": 3, "$lt": 6}}, [("n", -1)]),
        ([("group", 1), ("n", -1)], {"group": 2}, [("n", 1)]),
        ([("tags", 1)], {"tags": "t7"}, None),
        ([("n", "hashed")], {"n": 7}, None),
        ([("$**", 1)], {"inner.name": "name7"}, None),
        ([("inner.$**", 1)], {"inner.name": {"$regex": "^name19"}}, None),
    ],
)
def test_an_index_serves_a_query_and_changes_no_answer(items, keys, query, sort):
    items.insert_many({"n": n, "group": n % 50, "tags": [f"t{n}"], "inner": {"name": f"name{n}"}} for n in range(200))
    expected = list(items.find(query, sort=sort))
    name = items.create_index(keys)
    assert plan(items.find(query, sort=sort)) == ["FETCH", name]
    assert expected and list(items.find(query, sort=sort)) == expected
    assert plan(items.find(query).hint([("$natural", 1)])) == ["COLLSCAN"]


def test_ranges_and_sorts_on_the_id_use_its_index(items):
    items.insert_many({"_id": number} for number in [3, 1, 2])
    assert ids(items.find({"_id": {"$gt": 1}}).sort("_id", -1)) == [3, 2]
    assert plan(items.find().sort("_id", -1)) == ["FETCH", "_id_"]


def test_a_unique_index_counts_a_missing_field_as_null_unless_it_is_sparse(items):
    items.create_index("email", unique=True)
    items.create_index("phone", unique=True, sparse=True)
    items.insert_many([{"email": "a"}, {"email": None}])
    with refused(11000) as caught:
        items.insert_one({})
    assert caught.value.details["keyValue"] == {"email": None}


def test_a_failed_build_leaves_no_index(db, items):
    items.insert_many([{"a": 1}, {"a": 1.0}])
    with refused(11000):
        db.command(
            "createIndexes",
            "items",
            indexes=[{"key": {"b": 1}, "name": "b"}, {"key": {"a": 1}, "name": "a", "unique": True}],
        )
    assert list(items.index_information()) == ["_id_"]


def test_a_partial_index_is_used_only_for_what_it_covers(items):
    name = items.create_index("code", unique=True, partialFilterExpression={"age": {"$gte": 18}})
    items.insert_many([{"_id": 1, "code": 1, "age": 10}, {"_id": 2, "code": 1, "age": 30}])
    with refused(11000):
        items.update_one({"_id": 1}, {"$set": {"age": 18}})
    assert plan(items.find({"code": 1, "age": {"$gt": 20}})) == ["FETCH", name]
    assert ids(items.find({"code": 1, "age": {"$gt": 5}})) == [1, 2]


def test_an_index_with_a_collation(items):
    name = items.create_index("name", unique=True, collation=ANY_CASE)
    items.insert_many([{"_id": 1, "name": "Zoë"}, {"_id": 2, "name": "adam"}])
    with refused(11000):
        items.insert_one({"name": "ZOË"})
    assert ids(items.find({"name": "zoë"}, collation=ANY_CASE)) == [1]
    assert plan(items.find({"name": "zoë"}, collation=ANY_CASE)) == ["FETCH", name]
    assert ids(items.find({"name": "zoë"})) == []
    assert ids(items.find(collation=ANY_CASE).sort("name")) == [2, 1]


def test_conflicting_definitions(items):
    items.create_index([("a", 1), ("b", 1)], name="first")
    items.create_index([("a", 1), ("b", 1)], name="first")
    with refused(85):
        items.create_index([("a", 1), ("b", 1)], name="second")
    with refused(86):
        items.create_index("c", name="first")
    with refused(171):
        items.insert_one({"a": [1], "b": [2]})
    with refused(27):
        items.drop_index("second")
    with refused(2):
        items.find_one(hint="second")


def test_a_hidden_index_is_kept_but_not_used(db, items):
    items.insert_many({"a": number} for number in range(5))
    name = items.create_index("a", unique=True)
    db.command("collMod", "items", index={"name": name, "hidden": True})
    assert plan(items.find({"a": 1})) == ["COLLSCAN"]
    with refused(11000):
        items.insert_one({"a": 1})


def test_documents_expire_after_a_date_in_them(db, items):
    now = datetime.now(timezone.utc)
    items.insert_many(
        [{"_id": 1, "at": now - timedelta(hours=2)}, {"_id": 2, "at": now - timedelta(minutes=5)}, {"_id": 3}]
    )
    name = items.create_index("at", expireAfterSeconds=3600)
    assert ids(items.find()) == [2, 3]
    db.command("collMod", "items", index={"name": name, "expireAfterSeconds": 60})
    assert ids(items.find()) == [3]


def test_documents_expire_after_their_last_write(items):
    items.create_index("_ts", expireAfterSeconds=1)
    items.insert_many([{"_id": 1}, {"_id": 2, "ttl": 3600}, {"_id": 3, "ttl": 2.5}])
    time.sleep(1.2)
    assert list(items.find()) == [{"_id": 2, "ttl": 3600}]


def test_expiry_after_the_last_write_cannot_be_partial(db, items):
    partial = {"partialFilterExpression": {"draft": True}}
    with refused(67, "cannot be partial"):
        items.create_index("_ts", expireAfterSeconds=60, **partial)
    name = items.create_index("_ts", **partial)
    with refused(67, "cannot be partial"):
        db.command("collMod", "items", index={"name": name, "expireAfterSeconds": 60})


@pytest.mark.parametrize(
    ("search", "found"),
    [
        ("running", [1, 2]),
        ("CAFE -shoes", [3]),
        ('"coffee shop"', [3]),
        ("the", []),
    ],
)
def test_text_search(items, search, found):
    items.create_index([("title", "text"), ("body", "text")], weights={"title": 5})
    items.insert_many(
        [
            {"_id": 1, "title": "Running shoes", "body": "for the café"},
            {"_id": 2, "title": "Socks", "body": ["she runs", "a shop for coffee"]},
            {"_id": 3, "title": "Café", "body": "a coffee shop"},
        ]
    )
    score = {"$meta": "textScore"}
    assert ids(items.find({"$text": {"$search": search}}, {"score": score}).sort([("score", score)])) == found


def test_text_scores_are_those_of_mongod(items):
    items.create_index([("$**", "text")])
    items.insert_one({"a": "cats and more cats chase dogs", "b": "cat"})
    found = items.find_one({"$text": {"$search": "cat dog"}}, {"score": {"$meta": "textScore"}})
    assert found["score"] == pytest.approx(2.85)


def point(longitude, latitude):
    return {"type": "Point", "coordinates": [longitude, latitude]}


def test_geospatial_queries(items):
    name = items.create_index([("at", "2dsphere")])
    road = {"type": "LineString", "coordinates": [[-1, 50], [3, 50]]}
    places = {"london": point(-0.13, 51.51), "paris": point(2.35, 48.86), "fiji": point(179.99, -17), "road": road}
    items.insert_many({"_id": place, "at": at} for place, at in places.items())
    square = {"type": "Polygon", "coordinates": [[[1, 48], [4, 48], [4, 51], [1, 51], [1, 48]]]}

    assert ids(items.find({"at": {"$geoWithin": {"$geometry": square}}})) == ["paris"]
    assert sorted(ids(items.find({"at": {"$geoIntersects": {"$geometry": square}}}))) == ["paris", "road"]
    across_the_date_line = {"at": {"$near": {"$geometry": point(-179.99, -17), "$maxDistance": 5000}}}
    assert ids(items.find(across_the_date_line)) == ["fiji"]
    assert name in plan(items.find(across_the_date_line))
    nearest = list(items.aggregate([{"$geoNear": {"near": places["paris"], "distanceField": "metres"}}, {"$limit": 3}]))
    assert ids(nearest) == ["paris", "road", "london"]
    assert nearest[2]["metres"] == pytest.approx(343_900, rel=0.001)
    with refused(16755):
        items.insert_one({"at": point(200, 0)})
