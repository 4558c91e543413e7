"""Collections with options, and views."""

from concurrent.futures import ThreadPoolExecutor

from pymongo import CursorType

from .clients import connect, ids, refused

PERSON = {"$jsonSchema": {"required": ["name"], "properties": {"age": {"bsonType": "int", "minimum": 0}}}}


def test_a_database_comes_and_goes_with_its_collections(client, db, items):
    items.insert_one({})
    assert db.name in client.list_database_names()
    assert db.command("dbStats")["objects"] == db.command("collStats", "items")["count"] == 1
    items.drop()
    assert db.name not in client.list_database_names()


def test_a_validator(db):
    people = db.create_collection("people", validator=PERSON)
    with refused(121):
        people.insert_one({"name": "a", "age": -1})
    people.insert_many([{"_id": 1, "name": "a"}, {"_id": 2}], bypass_document_validation=True)
    with refused(121):
        people.update_one({"_id": 2}, {"$set": {"age": 1}})
    db.command("collMod", "people", validationLevel="moderate")
    assert people.update_one({"_id": 2}, {"$set": {"age": 1}}).modified_count == 1
    with refused(121):
        people.update_one({"_id": 1}, {"$unset": {"name": 1}})


def test_definitions_survive_a_crash(start_server):
    server = start_server()
    with connect(server) as client:
        people = client.db.create_collection("people", validator=PERSON, collation={"locale": "en", "strength": 1})
        people.create_index("name", unique=True)
        people.insert_one({"_id": 1, "name": "Zoë"})
        client.db.create_collection("names", viewOn="people", pipeline=[{"$project": {"_id": 0}}])
    with connect(server.crash_and_restart()) as client:
        assert ids(client.db.people.find({"name": "ZOE"})) == [1]
        assert list(client.db.names.find()) == [{"name": "Zoë"}]
        with refused(11000):
            client.db.people.insert_one({"name": "zoe"})
        with refused(121):
            client.db.people.insert_one({})


def test_a_view_on_a_view(db, items):
    items.insert_many({"_id": number} for number in range(10))
    db.create_collection("even", viewOn="items", pipeline=[{"$match": {"_id": {"$mod": [2, 0]}}}])
    squares = db.create_collection("squares", viewOn="even", pipeline=[{"$set": {"square": {"$pow": ["$_id", 2]}}}])
    assert ids(squares.find({"square": {"$gt": 10}}).sort("square", -1).limit(2)) == [8, 6]
    assert squares.count_documents({}) == 5
    with refused(166):
        squares.insert_one({})
    with refused(5):
        db.command("collMod", "even", viewOn="squares", pipeline=[])


def test_a_capped_collection_keeps_the_newest(db):
    log = db.create_collection("log", capped=True, size=100_000, max=3)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: log.insert_one({}), range(20)))
    assert log.count_documents({}) == 3
    log.insert_many({"_id": number, "text": "x" * 40_000} for number in range(5))
    assert ids(log.find().sort("$natural", -1)) == [4, 3]


def test_a_tailable_cursor_follows_inserts(db):
    log = db.create_collection("log", capped=True, size=100_000)
    log.insert_one({"_id": 1})
    cursor = log.find({"_id": {"$ne": 2}}, cursor_type=CursorType.TAILABLE_AWAIT)
    assert next(cursor) == {"_id": 1}
    log.insert_many([{"_id": 2}, {"_id": 3}])
    assert next(cursor) == {"_id": 3}


def test_a_rename_keeps_documents_and_indexes(db, items):
    items.create_index("a")
    items.insert_one({"_id": 1})
    db.other.insert_one({"_id": 2})
    with refused(48):
        items.rename("other")
    items.rename("other", dropTarget=True)
    assert db.list_collection_names() == ["other"]
    assert ids(db.other.find()) == [1] and "a_1" in db.other.index_information()
