"""The stages that the generated commands of `test_differential` do not reach."""

import random
from datetime import datetime

import pytest

from .clients import connect, ids, refused


def run(db, documents, *stages):
    return list(db.aggregate([{"$documents": documents}, *stages]))


def test_out_replaces_its_target_all_or_nothing(db, items):
    items.insert_many([{"_id": 1, "a": 1}, {"_id": 2, "a": 1}])
    db.copy.create_index("a", unique=True)
    db.copy.insert_one({"_id": 0})
    with refused(11000):
        items.aggregate([{"$out": "copy"}])
    assert ids(db.copy.find()) == [0]
    items.aggregate([{"$limit": 1}, {"$out": "copy"}])
    assert ids(db.copy.find()) == [1] and "a_1" in db.copy.index_information()
    assert sorted(db.list_collection_names()) == ["copy", "items"]


@pytest.mark.parametrize(
    ("when_matched", "result"),
    [
        ("merge", {"n": 5, "old": True}),
        ("replace", {"n": 5}),
        ("keepExisting", {"n": 1, "old": True}),
        ([{"$project": {"n": {"$add": ["$n", "$$new.n"]}}}], {"n": 6}),
    ],
)
def test_merge(db, items, when_matched, result):
    items.insert_one({"_id": 1, "n": 1, "old": True})
    run(db, [{"_id": 1, "n": 5}, {"_id": 2}], {"$merge": {"into": "items", "whenMatched": when_matched}})
    assert list(items.find()) == [{"_id": 1, **result}, {"_id": 2}]


def test_merge_keeps_the_name_new_for_the_result(db):
    with refused(51273):
        run(db, [{}], {"$merge": {"into": "items", "let": {"new": "$n"}, "whenMatched": [{"$set": {"n": "$$new"}}]}})


def test_densify_and_fill(db):
    readings = [{"day": datetime(2024, 2, 27), "level": 1}, {"day": datetime(2024, 3, 1), "level": 7}]
    densify = {"$densify": {"field": "day", "range": {"step": 1, "unit": "day", "bounds": "full"}}}
    fill = {"$fill": {"sortBy": {"day": 1}, "output": {"level": {"method": "linear"}}}}
    filled = run(db, readings, densify, fill)
    assert [(row["day"].day, row["level"]) for row in filled] == [(27, 1), (28, 3), (29, 5), (1, 7)]


def test_buckets_with_preferred_numbers(db):
    stage = {"$bucketAuto": {"groupBy": "$n", "buckets": 3, "granularity": "R5"}}
    buckets = run(db, [{"n": number} for number in range(100)], stage)
    assert [(row["_id"]["max"], row["count"]) for row in buckets] == [(40, 40), (100, 60)]


def test_percentiles_and_covariance(db):
    rows = [{"x": x, "y": 2 * x} for x in range(1, 5)]
    percentile = {"$percentile": {"input": "$x", "p": [0.5, 0.9], "method": "approximate"}}
    assert run(db, rows, {"$group": {"_id": 0, "p": percentile}}) == [{"_id": 0, "p": [2, 4]}]
    covariance = {"$setWindowFields": {"output": {"c": {"$covariancePop": ["$x", "$y"]}}}}
    assert run(db, rows, covariance)[0]["c"] == 2.5


def test_the_hash_of_a_hashed_index(db):
    project = {"$project": {"hash": {"$toHashedIndexKey": "$text"}}}
    assert run(db, [{"text": "string to hash"}], project) == [{"hash": 763543691661428748}]


def test_a_sample_has_no_repeats(items):
    items.insert_many({"_id": number} for number in range(100))
    assert len(set(ids(items.aggregate([{"$sample": {"size": 10}}])))) == 10


def test_a_repeated_group_sees_new_writes(items):
    items.insert_many({"_id": number, "group": number % 2, "n": 1, "other": "x"} for number in range(3000))
    for extra in range(5):
        totals = items.aggregate([{"$match": {"group": 0}}, {"$group": {"_id": None, "n": {"$sum": "$n"}}}])
        assert next(totals)["n"] == 1500 + extra
        items.update_one({"_id": 0}, {"$inc": {"n": 1}})


def test_sorts_and_groups_larger_than_memory_spill(start_server):
    numbers = random.Random(1).sample(range(2000), 2000)
    with connect(start_server("--ephemeral", "--memory", "64MB")) as client:
        items = client.db.items
        items.insert_many({"n": number, "text": f"{number:05}" * 2000} for number in numbers)
        assert [row["n"] for row in items.find().sort("n")] == sorted(numbers)
        groups = items.aggregate([{"$group": {"_id": "$text", "n": {"$sum": "$n"}}}, {"$unset": "_id"}])
        assert sorted(row["n"] for row in groups) == sorted(numbers)
