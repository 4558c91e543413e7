"""Writing documents, and reading them back through cursors."""

import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import bson
import pytest
from bson import Binary, Code, CodecOptions, DatetimeMS, Decimal128, Int64, Timestamp
from bson.raw_bson import RawBSONDocument
from pymongo import CursorType, InsertOne, UpdateOne
from pymongo.errors import BulkWriteError, DuplicateKeyError

from .clients import ids, refused
from .generated.values import RARE

SLOW = {
    "$expr": {
        "$reduce": {"input": {"$range": [0, 9999]}, "initialValue": 0, "in": {"$max": {"$range": ["$$this", 19_999]}}}
    }
}


def test_every_type_and_the_order_of_fields_come_back_bit_for_bit(items):
    values = [*RARE, -0.0, Int64(1), Decimal128("1.500"), DatetimeMS(-(2**63)), Binary(b"old", 2), Binary(b"short", 3)]
    values += [Code("f()"), Code("g(x)", {"x": [1]}), "nul\0inside", {"z": 1, "a": {}, "": [[], None]}]
    fields = {"_id": {"b": 1, "a": 2}, "id": 1, "_ts": 2, "~": 3, "~_id": 4, "a.b": 5, "$c": 6, "values": values}
    deprecated = b"\x06u\0" + b"\x0es\0\2\0\0\0x\0" + b"\x0cp\0\2\0\0\0c\0" + bytes(range(12))
    body = bson.encode(fields)[4:-1] + deprecated + b"\x10id\0\7\0\0\0" + b"\x01nan\0" + bytes([1] * 6 + [0xF8, 0xFF])
    raw = struct.pack("<i", len(body) + 5) + body + b"\0"
    items = items.with_options(codec_options=CodecOptions(RawBSONDocument))
    items.insert_one(RawBSONDocument(raw))
    assert items.find_one().raw == raw
    items.update_one({}, {"$set": {"extra": 1}})
    items.update_one({}, {"$unset": {"extra": 1}})
    assert items.find_one().raw == raw


def test_the_id_comes_first_and_is_unique_by_value(items):
    items.insert_one({"a": Timestamp(0, 0), "_id": 1})
    assert list(stored := items.find_one()) == ["_id", "a"] and stored["a"].time > 0
    with pytest.raises(DuplicateKeyError) as caught:
        items.insert_one({"_id": Decimal128("1.00")})
    assert caught.value.details["keyPattern"] == {"_id": 1}
    with refused(53):
        items.insert_one({"_id": [1]})
    with refused(66):
        items.update_one({}, {"$set": {"_id": 2}})


@pytest.mark.parametrize(("ordered", "stored"), [(True, [1]), (False, [1, 2, 3])])
def test_a_batch_keeps_what_came_before_an_error(items, ordered, stored):
    writes = [InsertOne({"_id": 1}), InsertOne({"_id": 1}), InsertOne({"_id": 2})]
    with pytest.raises(BulkWriteError) as caught:
        items.bulk_write([*writes, UpdateOne({"_id": 3}, {"$set": {"a": 1}}, upsert=True)], ordered=ordered)
    assert [(error["index"], error["code"]) for error in caught.value.details["writeErrors"]] == [(1, 11000)]
    assert ids(items.find()) == stored


def test_a_write_that_spans_commits_visits_each_document_once(items):
    items.create_index("n")
    items.insert_many({"_id": number, "n": number, "padding": "x" * 50_000} for number in range(300))
    assert items.update_many({"n": {"$gte": 0}}, {"$inc": {"n": 1000}}).modified_count == 300
    assert items.distinct("n") == list(range(1000, 1300))
    assert items.delete_many({"n": {"$gt": 1000}}).deleted_count == 299


def test_concurrent_upserts_of_one_document_all_count(items):
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda _: items.update_one({"_id": 1}, {"$inc": {"n": 1}}, upsert=True), range(200))
        assert sum(result.upserted_id is not None for result in results) == 1
    assert items.find_one() == {"_id": 1, "n": 200}


def test_workers_never_claim_the_same_job(items):
    items.insert_many({"_id": number, "taken": False} for number in range(60))
    with ThreadPoolExecutor(6) as pool:
        jobs = pool.map(lambda _: items.find_one_and_update({"taken": False}, {"$set": {"taken": True}}), range(60))
        assert sorted(ids(jobs)) == list(range(60))


def test_unknown_options_and_javascript_are_refused(db, items):
    items.insert_one({})
    with refused(40415):
        db.command("find", "items", colour="red")
    with refused(2):
        items.find_one({"a": {"$like": "b"}})
    with refused(115, "JavaScript"):
        items.find_one({"$where": "true"})


@pytest.mark.parametrize("kind", [CursorType.NON_TAILABLE, CursorType.EXHAUST])
def test_a_cursor_reads_one_snapshot(items, kind):
    items.insert_many({"_id": number} for number in range(10))
    cursor = items.find(batch_size=3, cursor_type=kind)
    assert next(cursor) == {"_id": 0}
    items.delete_many({})
    assert ids(cursor) == list(range(1, 10))


def test_a_closed_cursor_is_gone(db, items):
    items.insert_many({"_id": number} for number in range(10))
    with db.client.start_session() as session:
        cursor = items.find(batch_size=2, session=session)
        next(cursor)
        assert db.command("killCursors", "items", cursors=[Int64(cursor.cursor_id)])["cursorsKilled"]
        with refused(43):
            list(cursor)


def test_a_slow_query_meets_its_time_limit(items):
    items.insert_one({})
    with refused(50):
        items.find_one(SLOW, max_time_ms=20)


def test_a_slow_query_can_be_killed(client, items):
    def kill():
        while not (running := client.admin.command("currentOp", ns=items.full_name)["inprog"]):
            time.sleep(0.01)
        client.admin.command("killOp", op=running[0]["opid"])

    items.insert_one({})
    threading.Thread(target=kill, daemon=True).start()
    with refused(11601):
        items.find_one(SLOW)


def test_a_push_that_its_slice_undoes_counts_as_a_change(items):
    items.insert_one({"_id": 1, "top": [1, 2]})
    assert items.update_one({}, {"$push": {"top": {"$each": [3], "$slice": 2}}}).modified_count == 1
    assert items.update_one({}, {"$push": {"top": {"$each": [], "$slice": 2}}}).modified_count == 0


def test_sort_keys_enter_their_own_arrays(items):
    items.insert_many([{"_id": 1, "a": {"b": True}}, {"_id": 2, "a": [[], 5]}])
    assert [found["_id"] for found in items.find().sort([("a.0.b", 1), ("a", -1)])] == [2, 1]
