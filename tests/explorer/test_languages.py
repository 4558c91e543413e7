"""The console's queries, which the adapters run. The real clients check what they did."""

import datetime

import bson
import pymongo
import pytest

DATABASE = "TablesDB"
COUNT = 25


@pytest.fixture(scope="module")
def mongo(server):
    with pymongo.MongoClient(server.ready["mongo"]) as client:
        database = client[DATABASE]
        database.explored.insert_many({"_id": f"{n:02}", "n": n} for n in range(COUNT))
        yield database
        for name in ["explored", "typed", "shell", "cells"]:
            database.drop_collection(name)


@pytest.fixture
def run(server, manage, mongo):
    def run(api, text, container="explored", **paging):
        statement = {"database": DATABASE, "container": container, "text": text, "pageSize": 10} | paging
        return manage(server, "POST", f"query/{api}", statement).json()

    return run


@pytest.mark.parametrize(
    "api, text",
    [
        ("sql", "SELECT c.n FROM c WHERE c.n >= 2"),
        ("mongo", "db.explored.find({n: {$gte: 2}}, {_id: 0}).sort({n: 1})"),
        ("mongo", "db.explored.aggregate([{$match: {n: {$gte: 2}}}])"),
        ("cassandra", "SELECT JSON * FROM explored WHERE n >= 2 ALLOW FILTERING;"),
        ("gremlin", "g.V().has('n', gte(2)).order().by('n').project('n').by('n')"),
        ("table", "n ge 2"),
        ("postgres", "SELECT (document ->> 'n')::int AS n FROM explored WHERE id >= '02' ORDER BY id"),
    ],
)
def test_every_language_pages_through_all_its_results(run, api, text):
    pages = [run(api, text)]
    while pages[-1]["continuation"] and len(pages) < 9:
        pages.append(run(api, text, continuation=pages[-1]["continuation"]))
    assert [len(page["results"]) for page in pages] == [10, 10, 3]
    assert [result["n"] for page in pages for result in page["results"]] == list(range(2, COUNT))
    assert all(page["charge"] > 0 and page["milliseconds"] > 0 for page in pages)


@pytest.mark.parametrize(
    "api, text, cause",
    [
        ("sql", "SELECT * FORM c", "FORM"),
        ("mongo", "db.explored.find({n: {$bad: 1}})", "$bad"),
        ("mongo", "db.explored.find({", "SyntaxError"),
        ("mongo", "db.explored.fnid()", "db.explored.fnid is not a function"),
        ("mongo", "db.explored.deleteMany()", "filter is missing"),
        ("mongo", "db.explored.updateOne({}, {n: 1})", "$set"),
        ("mongo", "db.explored.insertOne({_id: '00'})", "duplicate key"),
        ("mongo", "db.explored.findOne({_id: ObjectId('x')})", "x"),
        ("mongo", "const down = () => down() + 1; down()", "stack"),
        ("cassandra", "SELECT * FROM absent", "absent"),
        ("gremlin", "g.V().nothing()", "nothing"),
        ("table", "n ge", "filter"),
    ],
)
def test_a_mistake_gets_the_languages_own_message(run, api, text, cause):
    assert cause in run(api, text)["message"]


def test_mongosh_literals_keep_their_types(run, mongo):
    fields = """_id: ObjectId("65f100000000000000000001"), int: 1, double: 1.5, wide: 3000000000, pattern: /^a/i,
        long: NumberLong("9007199254740993"), price: NumberDecimal("19.99"), born: ISODate("1987-06-05T01:02:03")"""
    inserted = run("mongo", f"db.typed.insertOne({{ {fields} }})")["results"]
    assert inserted == [{"acknowledged": True, "insertedId": {"$oid": "65f100000000000000000001"}}]
    expected = {
        "_id": bson.ObjectId("65f100000000000000000001"),
        "int": 1,
        "double": 1.5,
        "wide": 3e9,
        "pattern": bson.Regex("^a", "i"),
        "long": bson.Int64(9007199254740993),
        "price": bson.Decimal128("19.99"),
        "born": datetime.datetime(1987, 6, 5, 1, 2, 3),
    }
    assert bson.encode(mongo.typed.find_one()) == bson.encode(expected)
    run("mongo", "const one = db.typed.findOne(); one.int++; db.typed.replaceOne({}, one)")
    assert bson.encode(mongo.typed.find_one()) == bson.encode(expected | {"int": 2})


def test_a_mongosh_script_runs_every_statement(run, mongo):
    page = run(
        "mongo",
        """for (let n = 0; n < 4; n++) db.shell.insertOne({_id: n});
        db.shell.updateMany({_id: {$gt: 1}}, {$set: {big: true}});
        db.shell.deleteOne({_id: 0});
        db.shell.find({big: true}).forEach((one) => print("big", one._id));
        for (const cursor = db.shell.find({_id: 1}); cursor.hasNext(); ) print(cursor.next());
        db.shell.countDocuments()""",
    )
    assert (page["results"], page["notes"]) == ([3], ["big 2", "big 3", '{"_id":1}'])
    assert list(mongo.shell.find()) == [{"_id": 1}, {"_id": 2, "big": True}, {"_id": 3, "big": True}]


def test_a_gremlin_write_runs_once_and_to_its_end(run, mongo):
    page = run("gremlin", "g.V().property('seen', true)")
    assert (len(page["results"]), page["continuation"]) == (10, None)
    assert mongo.explored.count_documents({"seen": {"$exists": True}}) == COUNT


def test_a_cql_row_shows_in_every_form(run, server, manage):
    run("cassandra", "CREATE TABLE cells (p int, c text, s text STATIC, tags set<text>, PRIMARY KEY (p, c))")
    run("cassandra", "INSERT INTO cells (p, c, s, tags) VALUES (1, 'x', 'shared', {'b', 'a'})")
    row = {"p": 1, "c": "x", "s": "shared", "tags": ["a", "b"]}
    assert run("cassandra", "SELECT * FROM cells")["results"] == [row]

    name = {"database": DATABASE, "container": "cells", "partitionKey": [1], "id": "x"}
    views = {view["api"]: view["item"] for view in manage(server, "POST", "views", name).json()}
    assert views["cassandra"] == row
    assert (views["sql"]["id"], views["sql"]["tags"]) == ("x", ["a", "b"])
    assert (views["mongo"]["_id"], views["mongo"]["p"]) == ("x", {"$numberInt": "1"})
    assert (views["gremlin"]["type"], views["gremlin"]["properties"]["p"][0]["value"]) == ("vertex", 1)
    assert (views["table"]["PartitionKey"], views["table"]["RowKey"]) == ("~int(1)", "x")
    assert manage(server, "POST", "views", name | {"id": "y"}).status_code == 404
