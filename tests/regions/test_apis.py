"""Regions and levels through the MongoDB, Cassandra, Gremlin and Table APIs."""

import uuid

import psycopg
import pytest
from azure.core.exceptions import HttpResponseError
from azure.data.tables import TableServiceClient
from cassandra import ConsistencyLevel, InvalidRequest
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import Cluster
from cassandra.query import SimpleStatement
from gremlin_python.driver.client import Client
from gremlin_python.driver.protocol import GremlinServerError
from pymongo import MongoClient
from pymongo.errors import NotPrimaryError
from pymongo.read_concern import ReadConcern
from pymongo.read_preferences import Secondary

from .account import EAST, NAMES, NORTH, WEST, eventually


@pytest.fixture
def name():
    return f"regions{uuid.uuid4().hex}"


def in_region(account, region, api):
    """The API's entry in the ready file, with the region's port."""
    return account.server.ready[api].replace(f":{account.server.port(api)}", f":{account.port(region, api)}")


def mongo_in(account, region):
    credentials = {"username": "localhost", "password": account.server.key}
    return MongoClient(account.server.host, account.port(region, "mongo"), directConnection=True, **credentials)


def cql_in(account, region):
    sign_in = PlainTextAuthProvider("localhost", account.server.key)
    patience = {"connect_timeout": 60, "control_connection_timeout": 60}
    port = account.port(region, "cassandra")
    return Cluster([account.server.host], port=port, auth_provider=sign_in, protocol_version=4, **patience)


def test_mongo_sees_read_regions_as_tagged_secondaries(account, name):
    credentials = {"username": "localhost", "password": account.server.key}
    with MongoClient(account.server.host, account.server.port("mongo"), **credentials) as client:
        items = client[name].items
        items.insert_one({"_id": 1, "v": 1})
        account.set_state("paused", NORTH)

        def read(region, level=None, session=None):
            options = {"read_preference": Secondary([{"region": region}]), "read_concern": ReadConcern(level)}
            return items.with_options(**options).find_one(session=session)["v"]

        with client.start_session(causal_consistency=True) as session:
            items.update_one({}, {"$inc": {"v": 1}}, session=session)
            assert read(NORTH, session=session) == 2
        assert [read(NORTH, level) for level in [None, "available", "local", "majority"]] == [1] * 4
        assert read(EAST) == 2
        account.set(consistency="bounded-staleness", stalenessMs=1)
        assert [read(NORTH, level) for level in [None, "majority", "local", "available"]] == [2, 2, 1, 1]
        account.set(consistency="session")
        account.fail_over(EAST)
        assert items.find_one_and_update({}, {"$inc": {"v": 1}})["v"] == 2
    with mongo_in(account, NORTH) as north, pytest.raises(NotPrimaryError):
        north[name].items.insert_one({})


def test_mongo_writes_in_several_regions(account, name):
    account.set(multiRegionWrites=True)
    with mongo_in(account, WEST) as west, mongo_in(account, NORTH) as north:
        west[name].items.insert_one({"_id": 1, "v": 0})
        account.set_state("paused", *NAMES)
        for client, step in [(west, 1), (north, 10), (north, 10)]:
            client[name].items.update_one({"_id": 1}, {"$inc": {"v": step}})
        assert [client[name].items.find_one()["v"] for client in [west, north]] == [1, 20]
        with west.start_session() as session, session.start_transaction():
            west[name].items.insert_one({"_id": 2, "v": 2}, session=session)
        assert west[name].items.count_documents({}) == 2
        account.settle()
        assert [client[name].items.distinct("v") for client in [west, north]] == [[2, 20]] * 2


def test_cql_levels_and_cells_from_several_regions(account, name):
    with cql_in(account, WEST) as first, cql_in(account, NORTH) as second:
        west, north = first.connect(), second.connect()
        west.default_timeout = north.default_timeout = 60
        west.execute(
            f"CREATE KEYSPACE {name} WITH replication = {{'class': 'SimpleStrategy', 'replication_factor': 1}}"
        )
        west.execute(f"CREATE TABLE {name}.t (k int PRIMARY KEY, a int, b int)")
        west.execute(f"INSERT INTO {name}.t (k, a, b) VALUES (0, 0, 0)")
        account.set_state("paused", NORTH)
        west.execute(f"UPDATE {name}.t SET a = 1 WHERE k = 0")

        def read(session, level="LOCAL_ONE"):
            query = SimpleStatement(f"SELECT a, b FROM {name}.t", consistency_level=getattr(ConsistencyLevel, level))
            return tuple(session.execute(query).one())

        levels = ["ONE", "LOCAL_QUORUM", "QUORUM", "ALL", "SERIAL"]
        assert [read(north, level)[0] for level in levels] == [0, 0, 1, 1, 1]
        with pytest.raises(InvalidRequest, match="takes no writes"):
            north.execute(f"UPDATE {name}.t SET b = 2 WHERE k = 0")
        account.set(multiRegionWrites=True)
        account.set_state("paused", WEST)
        north.execute(f"UPDATE {name}.t SET b = 2 WHERE k = 0")
        assert (read(west), read(north)[1]) == ((1, 0), 2)
        inserts = [session.execute(f"INSERT INTO {name}.t (k) VALUES (1) IF NOT EXISTS") for session in [west, north]]
        assert [insert.was_applied for insert in inserts] == [True, False]
        west.execute(f"DELETE FROM {name}.t WHERE k = 1")
        account.settle()
        assert read(west) == read(north) == (1, 2)


def test_a_table_lags_in_a_read_region(account, name):
    west, north = (TableServiceClient.from_connection_string(in_region(account, at, "table")) for at in [WEST, NORTH])
    account.set_state("paused", NORTH)
    west.create_table(name).create_entity({"PartitionKey": "p", "RowKey": "r"})
    table = north.get_table_client(name)
    assert list(table.list_entities()) == []
    with pytest.raises(HttpResponseError, match="takes no writes"):
        table.create_entity({"PartitionKey": "p", "RowKey": "s"})
    account.set_state("online", NORTH)
    assert len(eventually(lambda: list(table.list_entities()))) == 1


def test_a_graph_lags_with_one_write_region_and_not_with_several(account, name):
    sign_in = {"username": f"/dbs/{name}/colls/graph", "password": account.server.key, "pool_size": 1}
    west, north = (Client(in_region(account, at, "gremlin"), "g", **sign_in) for at in [WEST, NORTH])

    def run(client, script):
        return client.submit(script).all().result()

    try:
        run(west, "g.addV().property(id, 'a').as('a').addV().property(id, 'b').addE('to').from('a')")
        account.set_state("paused", NORTH)
        run(west, "g.V('b').drop()")
        assert run(north, "g.V('a').out().id()") == ["b"]
        with pytest.raises(GremlinServerError, match="takes no writes"):
            run(north, "g.addV()")
        account.set(multiRegionWrites=True)
        run(north, "g.V('a').as('a').addV().property(id, 'c').addE('to').from('a')")
        assert run(west, "g.V('a').out().id()") == run(north, "g.V('a').out().id()") == ["c"]
    finally:
        west.close()
        north.close()


def test_sql_tables_in_a_read_region_and_in_several_write_regions(account, name):
    west, north = (psycopg.connect(in_region(account, at, "postgres"), autocommit=True) for at in [WEST, NORTH])
    with west, north:
        west.execute(f"CREATE TABLE {name} (k int PRIMARY KEY, v int)")
        west.execute(f"INSERT INTO {name} VALUES (1, 0)")
        account.set_state("paused", NORTH)
        west.execute(f"UPDATE {name} SET v = v + 1")

        def read():
            return [session.execute(f"SELECT v FROM {name}").fetchone()[0] for session in [west, north]]

        assert read() == [1, 0]
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
            north.execute(f"UPDATE {name} SET v = 5")
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction), north.transaction():
            north.execute(f"UPDATE {name} SET v = 5")
        account.set(multiRegionWrites=True)
        north.execute(f"UPDATE {name} SET v = v + 10")
        assert read()[1] == 10
        account.settle()
        assert read() == [10, 10]
        account.set_state("paused", NORTH)
        west.execute(f"ALTER TABLE {name} ADD COLUMN w int")
        assert read() == [10, 10]


def check_published_tables(account, name):
    """A table that is filled out of sight shows whole in a region that has not received its rows."""
    west, north = (psycopg.connect(in_region(account, at, "postgres"), autocommit=True) for at in [WEST, NORTH])

    def count():
        return north.execute(f"SELECT count(*) FROM {name}").fetchone()[0]

    def fill(rows):
        west.execute(f"INSERT INTO {name} (k) SELECT generate_series(1, {rows})")

    with west, north:
        account.set_state("paused", NORTH)
        with west.transaction():
            west.execute(f"CREATE TABLE {name} (k int PRIMARY KEY)")
            fill(3)
        assert count() == 3
        west.execute(f"ALTER TABLE {name} ADD COLUMN w int DEFAULT 7")
        assert north.execute(f"SELECT sum(w) FROM {name}").fetchone() == (21,)
        with west.transaction():
            west.execute(f"TRUNCATE {name}")
            fill(5)
        assert count() == 5
        account.settle()
        assert count() == 5


def test_a_published_table_never_shows_empty(account, name):
    check_published_tables(account, name)
