"""Two gateways on one PostgreSQL."""

import collections
import email.utils
import http.client
import json
import os

import pytest
from bson import Int64
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import Cluster
from pymongo.errors import DuplicateKeyError

from engine.load import ITEMS, Feed, Load, create, create_container, eventually, in_parallel, read, rest
from harness.ports import PATIENCE_SECONDS
from harness.postgres import Postgres
from mongo.clients import connect, refused
from sql.rest import key

CLIENTS = 32


@pytest.fixture
def databases(gateways):
    """One MongoDB database, through each gateway."""
    with connect(gateways[0]) as first, connect(gateways[1]) as second:
        yield [first.d, second.d]


def test_conditional_increments_sum_exactly(gateways):
    create_container(gateways[0], ranges=2)
    names = [f"counter{number}" for number in range(8)]
    for name in names:
        create(rest(gateways[1]), name, count=0).raise_for_status()

    def increment(number):
        client, name, done = rest(gateways[number // 16]), names[number % 8], 0
        while done < 3:
            item = read(client, name).json()
            changed, condition = item | {"count": item["count"] + 1}, {"if-match": item["_etag"]}
            status = client.send("PUT", f"{ITEMS}/docs/{name}", changed, key(name) | condition).status_code
            assert status in (200, 412)
            done += status == 200

    in_parallel(CLIENTS, increment)
    assert rest(gateways[0]).query(ITEMS, "SELECT VALUE c.count FROM c") == [12] * 8


def test_both_gateways_get_their_turn_at_a_hot_item(databases):
    databases[0].c.insert_one({"_id": 1, "count": 0})

    def increment(number):
        return [
            databases[number % 2].c.find_one_and_update({"_id": 1}, {"$inc": {"count": 1}})["count"] for _ in range(10)
        ]

    assert sorted(sum(in_parallel(CLIENTS, increment), [])) == list(range(CLIENTS * 10))


def test_a_unique_key_has_one_winner(databases):
    databases[0].users.create_index("name", unique=True)

    def claim(number):
        won = []
        for name in range(8):
            try:
                databases[number % 2].users.insert_one({"name": name})
                won.append(name)
            except DuplicateKeyError:
                pass
        return won

    assert collections.Counter(sum(in_parallel(CLIENTS, claim), [])) == dict.fromkeys(range(8), 1)
    assert databases[1].users.count_documents({}) == 8


def test_a_transaction_keeps_its_snapshot_of_all_collections(databases):
    mine, theirs = databases
    for name in "ab":
        mine[name].insert_one({"_id": 1, "money": 50})
    with mine.client.start_session() as session, session.start_transaction():
        assert mine.a.find_one(session=session)["money"] == 50
        with theirs.client.start_session() as other, other.start_transaction():
            theirs.a.update_one({}, {"$inc": {"money": -10}}, session=other)
            theirs.b.update_one({}, {"$inc": {"money": 10}}, session=other)
        assert mine.b.find_one(session=session)["money"] == 50
    assert mine.b.find_one()["money"] == 60


def test_a_write_that_is_repeated_on_the_other_gateway_applies_once(databases):
    databases[0].c.insert_one({"_id": 1, "count": 0})
    update = {"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$inc": {"count": 1}}}]}
    with databases[0].client.start_session() as first, databases[1].client.start_session() as second:
        second._materialize()
        second._server_session.session_id = first.session_id
        for number, at in [(11, 0), (11, 1), (12, 1), (12, 0), (13, 0)]:
            databases[at].command(update | {"txnNumber": Int64(number)}, session=[first, second][at])
    assert databases[1].c.find_one()["count"] == 3


def test_what_one_gateway_has_cached_follows_the_other(databases):
    mine, theirs = databases
    mine.c.insert_many([{"_id": number, "size": 1} for number in range(100)])
    total = [{"$group": {"_id": None, "total": {"$sum": "$size"}}}]
    for extra in range(1, 5):
        theirs.c.update_one({"_id": 0}, {"$inc": {"size": 1}})
        assert next(mine.c.aggregate(total))["total"] == 100 + extra
    theirs.c.create_index("size")
    theirs.c.insert_one({"_id": 100, "size": [0, 9]})
    assert [found["_id"] for found in mine.c.find({"size": {"$gt": 1, "$lt": 8}}).sort("size")] == [100, 0]
    theirs.c.drop()
    assert mine.list_collection_names() == []


def test_a_cursor_outlives_the_collection_of_old_versions(postgres, database, gateways, databases):
    def rows(table):
        return int(postgres.sql(f"SELECT count(*) FROM orrery.{table}", database))

    mine, theirs = databases
    mine.c.insert_many([{"_id": number, "old": True} for number in range(200)])
    mine.gone.insert_one({})
    rest(gateways[1]).expect("DELETE", "dbs/d/colls/gone")
    theirs.c.update_many({}, {"$set": {"round": 1}})
    eventually(lambda: rows("item") == 200 and rows("garbage") == 0)
    cursor = mine.c.find(batch_size=2)
    next(cursor)
    theirs.c.delete_many({})
    assert [found["round"] for found in cursor] == [1] * 199


def test_a_duplicate_after_a_run_of_new_items_is_found(databases):
    databases[0].c.insert_one({"_id": 20, "first": True})
    with refused(11000):
        databases[1].c.insert_many([{"_id": number} for number in range(30)], ordered=False)
    assert databases[0].c.count_documents({}) == 30
    assert list(databases[0].c.find({"_id": {"$in": [*range(-10, 0), 20]}})) == [{"_id": 20, "first": True}]


def test_compaction_trims_the_log_and_keeps_its_count(postgres, database, start_server):
    gateway = start_server("--engine", database)
    create_container(gateway)
    client = rest(gateway)
    for number in range(5):
        create(client, str(number)).raise_for_status()
    client.expect("POST", "_explorer/api/compact", {"discardHistory": True}, {"authorization": f"Bearer {gateway.key}"})
    create(client, "later").raise_for_status()
    assert postgres.sql("SELECT lsn, items FROM orrery.log ORDER BY lsn", database).split() == ["5|5", "6|6"]
    assert Feed(client).catch_up(client) == [*"01234", "later"]


def test_keys_that_are_too_long_for_an_index_keep_their_order(gateways):
    stem = os.urandom(2000).hex()
    names = [stem[:length] for length in range(1970, 2000)] + [f"{stem}{number}" for number in range(40)] + ["z"]
    names.sort()
    sign_in = PlainTextAuthProvider("localhost", gateways[0].key)
    patience = {"connect_timeout": PATIENCE_SECONDS, "control_connection_timeout": PATIENCE_SECONDS}
    with Cluster([gateways[0].host], port=gateways[0].port("cassandra"), auth_provider=sign_in, **patience) as cluster:
        session = cluster.connect()
        session.default_timeout = PATIENCE_SECONDS
        session.execute("CREATE KEYSPACE k WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}")
        session.execute("CREATE TABLE k.t (p int, c text, PRIMARY KEY (p, c))")
        for name in reversed(names):
            session.execute("INSERT INTO k.t (p, c) VALUES (1, %s)", [name])
        assert [row.c for row in session.execute("SELECT c FROM k.t WHERE p = 1")] == names
        earlier = session.execute("SELECT c FROM k.t WHERE p = 1 AND c < %s ORDER BY c DESC", [names[50]])
        assert [row.c for row in earlier] == names[49::-1]


def test_no_write_is_lost_with_a_gateway_or_postgresql(start_server):
    with Postgres() as postgres:
        gateways = [start_server("--engine", postgres.url(), "--throttle", "off") for _ in range(2)]
        create_container(gateways[0], ranges=3)
        with Load(gateways) as load:
            load.goes_on()
            gateways[1].crash_and_restart()
            load.goes_on()
            postgres.kill()
            assert read(rest(gateways[0]), "any").status_code == 503
            postgres.start()
            load.goes_on()
        load.check(gateways[1])


def test_point_reads_that_come_together_each_get_their_own_latest_item(gateways):
    create_container(gateways[0], ranges=3)
    writer, names = rest(gateways[0]), [str(number) for number in range(48)]
    connections = [http.client.HTTPConnection(gateways[1].host, gateways[1].port("sql")) for _ in names]
    latest, date = dict.fromkeys(names), email.utils.formatdate(usegmt=True)
    signatures = [writer.authorization("GET", f"{ITEMS}/docs/{name}", date) for name in names]
    for step in range(2, 6):
        latest |= dict.fromkeys(names[::step], step)
        writer.load(ITEMS, [{"id": name, "step": step} for name in names[::step]])
        for connection, name, signature in zip(connections, names, signatures, strict=True):
            headers = key(name) | {"x-ms-date": date, "authorization": signature}
            connection.request("GET", f"/{ITEMS}/docs/{name}", headers=headers)
        for connection, name in zip(connections, names, strict=True):
            reply = connection.getresponse()
            item = json.load(reply)
            expected = (200, name, latest[name]) if latest[name] else (404, None, None)
            assert (reply.status, item.get("id"), item.get("step")) == expected
    for connection in connections:
        connection.close()


def test_a_point_read_reports_the_last_commit_of_its_gateway(gateways):
    create_container(gateways[0])
    client = rest(gateways[0])
    for name in "abc":
        written = create(client, name).headers["lsn"]
        assert read(client, "a").headers["lsn"] == written


def test_a_full_partition_is_refused_whichever_gateway_filled_it(start_server, database):
    gateways = [start_server("--engine", database, "--logical-partition-size=100KB") for _ in range(2)]
    create_container(gateways[0], partitionKey={"paths": ["/pk"], "kind": "Hash", "version": 2})
    items = [{"id": str(number), "pk": "p", "text": "x" * 30_000} for number in range(4)]
    replies = [rest(gateways[at % 2]).send("POST", f"{ITEMS}/docs", item, key("p")) for at, item in enumerate(items)]
    assert [reply.status_code for reply in replies] == [201, 201, 201, 403]


def test_a_point_read_is_one_statement_and_a_write_two(start_server):
    with Postgres({"log_statement": "all", "log_parameter_max_length": 0}) as postgres:
        gateway = start_server("--engine", postgres.url())
        create_container(gateway)
        client = rest(gateway)
        create(client, "first").raise_for_status()
        before = len(postgres.output)
        for number in range(20):
            create(client, str(number)).raise_for_status()
            read(client, str(number)).raise_for_status()
        statements = postgres.output[before:].split("execute ")
    counts = [sum(part in statement for statement in statements) for part in ("LEFT JOIN orrery.item", "orrery.apply")]
    assert counts == [40, 20]
    # Sizes are read now and then, for the throughput's upkeep.
    others = ("SELECT body, lsn, born", "FROM orrery.entry WHERE s = $1 AND key = $2", "FROM orrery.shape")
    assert sum(any(part in statement for part in others) for statement in statements) < 20
