"""The MongoDB Database Tools, which must be on the PATH. MONGOD_URI names a mongod to drop `dumped` on."""

import json
import os
import subprocess

import pytest
from pymongo import MongoClient

from mongo.generated.values import Values


def tool(name, uri, *arguments):
    return subprocess.run([name, f"--uri={uri}", "--quiet", *arguments], check=True, stdout=subprocess.PIPE).stdout


def fill(db):
    values = Values(1)
    db.mixed.insert_many(values.document(number) for number in range(2000))
    db.mixed.create_index([("g", 1), ("n", -1)], partialFilterExpression={"i": {"$gt": 0}})
    db.mixed.create_index([("s", "text")], weights={"s": 3})
    db.mixed.create_index([("o.$**", 1)])
    db.mixed.create_index([("i", "hashed")])
    people = db.create_collection("people", validator={"name": {"$type": "string"}}, collation={"locale": "fr"})
    people.insert_one({"name": "Zoë", "at": {"type": "Point", "coordinates": [2.35, 48.86]}})
    people.create_index("name", unique=True, sparse=True)
    people.create_index([("at", "2dsphere")])
    people.create_index("seen", expireAfterSeconds=60)
    db.create_collection("log", capped=True, size=65536, max=10).insert_many({"n": n} for n in range(20))
    db.create_collection("names", viewOn="people", pipeline=[{"$project": {"name": 1}}])


def contents(path):
    if path.suffix == ".bson":
        return path.read_bytes()
    metadata = json.loads(path.read_text())
    return metadata.get("options"), sorted(metadata["indexes"], key=lambda index: index["name"])


@pytest.mark.timeout(300)
def test_a_dump_of_mongod_is_restored_and_dumped_again_unchanged(server, tmp_path):
    mongod, orrery = os.environ["MONGOD_URI"], server.ready["mongo"]
    with MongoClient(mongod) as client:
        client.drop_database("dumped")
        fill(client.dumped)
    tool("mongodump", mongod, "--db=dumped", f"--out={tmp_path / 'first'}")
    tool("mongorestore", orrery, "--maintainInsertionOrder", tmp_path / "first")
    tool("mongodump", orrery, "--db=dumped", f"--out={tmp_path / 'second'}")
    first, second = (
        {path.name: contents(path) for path in (tmp_path / dump / "dumped").iterdir() if path.name != "prelude.json"}
        for dump in ("first", "second")
    )
    assert len(first) == 7 and first == second


def test_import_and_export(server, tmp_path):
    table = "_id,name,size.height\n1,pen,14\n2,ink,5.5\n"
    (tmp_path / "items.csv").write_text(table)
    collection = [server.ready["mongo"], "--db=imported", "--collection=items"]
    tool("mongoimport", *collection, "--type=csv", "--headerline", "--mode=upsert", tmp_path / "items.csv")
    assert (
        tool("mongoexport", *collection, "--type=csv", "--fields=_id,name,size.height", "--sort={_id:1}").decode()
        == table
    )
    assert json.loads(tool("mongoexport", *collection, '--query={"_id": 2}'))["size"] == {"height": 5.5}
