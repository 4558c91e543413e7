"""A large COPY writes files of its own. The table's feed, history and checks must not be able to tell."""

import contextlib
import datetime
import itertools
import os
import random
import threading
import time

import psycopg
import pymongo
import pytest
from azure.cosmos import CosmosClient

from harness import Server
from harness.postgres import ENGINE

from .clients import orrery

pytestmark = pytest.mark.skipif(ENGINE != "embedded", reason="other engines load into a copy of the table")
ROWS = 1200
CUTS = int(os.environ.get("ORRERY_LOAD_CUTS", 2))
TABLE = """
CREATE TABLE t (id int PRIMARY KEY, code text, pad text, UNIQUE (id, code));
CREATE INDEX ON t (code);
SELECT create_distributed_table('t', 'id', shard_count => 3);
CREATE TABLE loads (number int PRIMARY KEY);
INSERT INTO t VALUES (-1, 'first', '')
"""


def connect(server):
    return contextlib.closing(psycopg.connect(server.ready["postgres"], autocommit=True))


def begin_load(db, number):
    db.execute("BEGIN")
    with db.cursor().copy("COPY t FROM STDIN") as copy:
        copy.write("".join(f"{at}\tc{at}\t{'x' * 1000}\n" for at in range(number * ROWS, (number + 1) * ROWS)))
    db.execute("INSERT INTO loads VALUES (%s)", [number])


def count(server, table):
    with connect(server) as db:
        return db.execute(f"SELECT count(*) FROM (SELECT * FROM {table}) every").fetchone()[0]


def test_the_feeds_and_the_history_go_on(start_server, tmp_path):
    server = start_server("--memory", "32MB")
    with (
        connect(server) as db,
        pymongo.MongoClient(server.ready["mongo"]) as mongo,
        CosmosClient(server.ready["sql"], server.key) as sql,
    ):
        db.execute(TABLE)
        container = sql.get_database_client("citus").get_container_client("t")
        assert len(list(container.query_items_change_feed(start_time="Beginning"))) == 1
        position = container.client_connection.last_response_headers["etag"]
        with mongo.citus.t.watch() as stream:
            begin_load(db, 0)
            moment = datetime.datetime.now(datetime.timezone.utc).isoformat()
            time.sleep(0.02)
            db.execute("DELETE FROM t WHERE id = 7; COMMIT")
            db.execute("ALTER TABLE t ADD COLUMN last int")
            events = [
                (event["operationType"], event["documentKey"]["_id"]) for event in itertools.islice(stream, ROWS + 1)
            ]
        assert sorted(events[:ROWS]) == [("insert", at) for at in range(ROWS)]
        assert events[ROWS] == ("delete", 7)
        fed = [item["code"] for item in container.query_items_change_feed(continuation=position)]
        assert sorted(fed) == sorted(f"c{at}" for at in range(ROWS) if at != 7)
    orrery("backup", tmp_path / "backup", server=server)
    server.stop()
    orrery("check", "--data", server.data)

    restored = Server(tmp_path)
    assert "1 items" in orrery("restore", tmp_path / "backup", "--data", restored.data, "--time", moment)


def test_a_power_cut_leaves_all_of_a_load_or_none(start_on_disk):
    (server, disk), chance = start_on_disk("--memory", "32MB"), random.Random(0)
    with connect(server) as db:
        db.execute(TABLE)
        begin_load(db, 0)
        started = time.monotonic()
        db.execute("COMMIT")
        commit_seconds, loads = time.monotonic() - started, 1
    for _ in range(CUTS):
        cut = threading.Timer(chance.random() * commit_seconds * 1.2, server.kill)
        with connect(server) as db:
            begin_load(db, loads)
            cut.start()
            try:
                db.execute("COMMIT")
                possible = [loads + 1]
            except psycopg.OperationalError:
                possible = [loads, loads + 1]
        cut.join()
        disk.lose_power(chance, luck=chance.random())
        orrery("check", "--data", server.data)
        disk.sync_everything()
        loads = count(server.start(), "loads")
        assert loads in possible
        assert count(server, "t") == 1 + loads * ROWS


def test_a_load_that_cannot_be_synced_leaves_nothing(start_on_disk):
    server, disk = start_on_disk("--memory", "32MB")
    with connect(server) as db:
        db.execute(TABLE)
        begin_load(db, 0)
        with disk.failing("fsync"):
            with pytest.raises(psycopg.Error):
                db.execute("COMMIT")
            server.kill()
    orrery("check", "--data", server.data)
    assert (count(server.start(), "loads"), count(server, "t")) == (0, 1)
