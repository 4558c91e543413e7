"""Cosmos DB's additions."""

from .clients import connect, ids, refused


def action(db, name, **options):
    reply = db.command("customAction", name, **options)
    return {field: value for field, value in reply.items() if field not in ("ok", "$clusterTime", "operationTime")}


def test_throughput_of_a_database(db):
    action(db, "CreateDatabase", offerThroughput=1000)
    assert action(db, "GetDatabase") == {"database": db.name, "provisionedThroughput": 1000}
    action(db, "UpdateDatabase", autoScaleSettings={"maxThroughput": 4000})
    assert action(db, "GetDatabase")["autoScaleSettings"] == {"maxThroughput": 4000}
    action(db, "CreateCollection", collection="shared")
    assert action(db, "GetCollection", collection="shared") == {"database": db.name, "collection": "shared"}
    with refused(2):
        action(db, "UpdateDatabase", offerThroughput=10)


def test_a_collection_with_its_indexes(db, items):
    on_id, on_a, on_b = ({"key": {field: 1}, "name": f"{field}_1"} for field in ("_id", "a", "b"))
    action(db, "CreateCollection", collection="items", shardKey="address.city", indexes=[on_id, on_a])
    described = action(db, "GetCollection", collection="items")
    assert described["shardKeyDefinition"] == {"address.city": "hashed"} and described["provisionedThroughput"] == 400
    action(db, "UpdateCollection", collection="items", offerThroughput=500, indexes=[on_id, on_b])
    assert list(items.index_information()) == ["_id_", "b_1"]
    with refused(2):
        action(db, "CreateCollection", collection="large", offerThroughput=20_000)


def test_the_shard_key_is_part_of_a_documents_identity(client, items):
    client.admin.command("shardCollection", items.full_name, key={"tenant": "hashed"})
    items.create_index("email", unique=True)
    items.insert_many([{"_id": 1, "tenant": tenant, "email": "a"} for tenant in "xy"])
    assert items.count_documents({"_id": 1}) == 2
    assert items.update_one({"_id": 1, "tenant": "y"}, {"$set": {"n": 1}}).modified_count == 1
    with refused(11000):
        items.insert_one({"_id": 2, "tenant": "x", "email": "a"})
    with refused(61):
        items.insert_one({"_id": 3})
    with refused(66):
        items.update_one({"tenant": "x"}, {"$set": {"tenant": "z"}})


def test_a_shard_key_of_zero_is_one_key_whatever_its_sign(client, items):
    client.admin.command("shardCollection", items.full_name, key={"tenant": "hashed"})
    items.insert_one({"_id": 1, "tenant": -0.0})
    with refused(11000):
        items.insert_one({"_id": 1, "tenant": 0})
    assert items.replace_one({"_id": 1, "tenant": 0}, {"tenant": 0}).modified_count == 1


def test_each_range_has_a_change_stream_of_its_own(db, items):
    action(db, "CreateCollection", collection="items", shardKey="_id", offerThroughput=12_000)
    tokens = action(db, "GetChangeStreamTokens", collection="items")["resumeAfterTokens"]
    items.insert_many({"_id": number} for number in range(20))
    shares = []
    for token in tokens:
        with items.watch(resume_after=token, max_await_time_ms=1) as stream:
            shares.append(ids(event["documentKey"] for event in iter(stream.try_next, None)))
    assert len(shares) == 2 and all(shares) and sorted(sum(shares, [])) == list(range(20))


def test_the_charge_of_the_last_request(server, db):
    with connect(server, maxPoolSize=1) as client:
        db = client[db.name]
        db.items.insert_one({"_id": 1})
        write = db.command("getLastRequestStatistics")
        db.items.find_one({"_id": 1})
        read = db.command("getLastRequestStatistics")
    assert (read["CommandName"], read["RequestCharge"]) == ("find", 1.0)
    assert write["CommandName"] == "insert" and write["RequestCharge"] > 4
