"""A SQL table in the other APIs, and their containers in SQL."""

import datetime
import decimal
import random

import psycopg
import pytest
from azure.cosmos import CosmosClient
from psycopg.types.json import Jsonb

from .apis import DATABASE, Home, new_name
from .samples import ITEMS, SAMPLES


@pytest.fixture
def db(server, api):
    api("sql")
    with psycopg.connect(server.ready["postgres"], dbname=DATABASE, autocommit=True) as connection:
        yield connection


@pytest.fixture
def people(db):
    home = Home(new_name(), None)
    columns = "key text, name text, age int, born timestamptz, cost numeric(5, 2), more jsonb"
    db.execute(f"CREATE TABLE {home.name} ({columns}, PRIMARY KEY (key))")
    return home


def test_the_other_reads_and_writes_a_table(db, people, other):
    kept = datetime.datetime(1987, 6, 5, 4, 3, 2, 123456, datetime.timezone.utc), decimal.Decimal("1.50"), {"a": [1.5]}
    db.execute(f"INSERT INTO {people.name} VALUES ('ann', 'Ann', 39, %s, %s, %s)", [*kept[:2], Jsonb(kept[2])])
    ann = other.get(people, "ann")
    assert (other.key(ann), other.value(ann, "name"), other.value(ann, "age")) == ("ann", "Ann", 39)
    other.write_back(people, ann, "age", 40)
    other.insert(people, "bo", {"name": "Bo", "age": 7})
    found = db.execute(f"SELECT key, age, born, cost, more FROM {people.name}").fetchall()
    assert found == [("ann", 40, *kept), ("bo", 7, None, None, None)]

    for fields in [{"age": "seven"}, {"height": 1}, {"cost": 1000}, {"key": "not cy"}]:
        with pytest.raises(other.refusal):
            other.insert(people, "cy", fields)
    other.delete(people, ann)
    assert db.execute(f"SELECT key FROM {people.name}").fetchall() == [("bo",)]


def older(db, home):
    new_age = "document = jsonb_set(document, '{age}', to_jsonb((document ->> 'age')::int + 100))"
    if db.execute(f"SELECT 1 FROM {home.name} WHERE jsonb_typeof(document -> 'age') = 'array'").fetchone():
        new_age = new_age.replace("{age}", "{age,0,_value}").replace("->> 'age'", "#>> '{age,0,_value}'")
    return new_age


def test_sql_changes_one_field_of_the_writers_items(db, writer):
    samples = SAMPLES[writer.name]
    home = samples.write(writer, random.Random(writer.name))
    written = samples.read(writer, home)
    change = "age = age + 100" if home.has_columns else older(db, home)
    assert db.execute(f"UPDATE {home.name} SET {change}").rowcount == ITEMS
    assert samples.read(writer, home) == written
    assert sorted(writer.value(item, "age") for item in writer.all(home)) == list(range(100, 100 + ITEMS))
    db.execute(f"DELETE FROM {home.name}")
    assert writer.all(home) == []


def test_a_container_is_its_keys_and_a_document(db, api):
    sql = api("sql")
    home = sql.create()
    sql.insert(home, "ann", {"age": 39, "home": {"city": "Oslo"}})
    db.execute(f"""INSERT INTO {home.name} VALUES ('bo', 'p', '{{"age": 7.5}}')""")
    assert sql.get(home, "bo")["age"] == 7.5
    cursor = db.execute(f"SELECT * FROM {home.name} WHERE document -> 'home' ->> 'city' = 'Oslo'")
    assert [column.name for column in cursor.description] == ["id", "pk", "document"]
    assert cursor.fetchall() == [("ann", "p", {"id": "ann", "pk": "p", "age": 39, "home": {"city": "Oslo"}})]
    by_age = f"SELECT id FROM {home.name} WHERE document ->> 'age' = '7.5'"
    assert db.execute(by_age).fetchall() == [("bo",)]
    assert "Index Scan" in db.execute(f"EXPLAIN {by_age}").fetchone()[0]
    with pytest.raises(psycopg.errors.CheckViolation):
        db.execute(f"""INSERT INTO {home.name} VALUES ('cy', 'p', '{{"id": "other"}}')""")


def test_returning_gives_the_document_as_stored(db, api):
    home = api("sql").create()
    insert = f"""INSERT INTO {home.name} (document) VALUES ('{{"id": "ann", "pk": "old"}}') RETURNING id, pk"""
    assert db.execute(insert).fetchall() == [("ann", "old")]
    moved = db.execute(f"UPDATE {home.name} SET pk = 'new' RETURNING document").fetchall()
    assert moved == [({"id": "ann", "pk": "new"},)]


def test_truncating_a_small_table_does_not_end_its_feed(server, db, people):
    # An older client may overwrite `last_response_headers` in the background.
    client = CosmosClient(server.ready["sql"], server.key)
    container = client.get_database_client(DATABASE).get_container_client(people.name)
    db.execute(f"INSERT INTO {people.name} (key) VALUES ('ann'), ('bob')")
    assert len(list(container.query_items_change_feed(start_time="Beginning"))) == 2
    position, identity = container.client_connection.last_response_headers["etag"], container.read()["_rid"]
    db.execute(f"TRUNCATE {people.name}")
    db.execute(f"INSERT INTO {people.name} (key) VALUES ('cy')")
    assert [item["id"] for item in container.query_items_change_feed(continuation=position)] == ["cy"]
    assert container.read()["_rid"] == identity
    assert db.execute(f"SELECT key FROM {people.name}").fetchall() == [("cy",)]


def test_a_rewritten_table_keeps_its_scripts(db, people, api):
    api("sql").container(people).scripts.create_user_defined_function({"id": "one", "body": "function () { return 1 }"})
    db.execute(f"ALTER TABLE {people.name} ADD COLUMN height int; TRUNCATE {people.name}")
    assert [found["id"] for found in api("sql").container(people).scripts.list_user_defined_functions()] == ["one"]
