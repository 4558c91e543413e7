"""The five APIs behind one interface, each through its real client.

An *item* here is whatever that client returns for one item. A method that is given one names it as that API does.
"""

import contextlib
import dataclasses
import json
import uuid

import pymongo
from azure.core.exceptions import HttpResponseError
from azure.cosmos import CosmosClient, PartitionKey
from azure.cosmos.partition_key import NonePartitionKeyValue
from azure.data.tables import TableServiceClient, UpdateMode
from cassandra import InvalidRequest
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile
from cassandra.query import dict_factory
from gremlin_python.driver.client import Client
from gremlin_python.driver.protocol import GremlinServerError
from gremlin_python.process.traversal import T

from ..cassandra.clients import PATIENCE_SECONDS

# The one database that the Table API can see.
DATABASE = "TablesDB"
PARTITION = "p"


@dataclasses.dataclass(frozen=True)
class Home:
    """A container, and the field that it is partitioned by, if any."""

    name: str
    partition_field: str | None
    has_columns: bool = False

    @property
    def partition(self):
        """The fields that put an item in the partition that the tests use."""
        return {self.partition_field: PARTITION} if self.partition_field else {}


def new_name():
    return f"c{uuid.uuid4().hex[:16]}"


def is_vertex_property(value):
    return isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict) and "_value" in value[0]


class DocumentApi:
    """An API that shows a vertex in Azure's form."""

    def value(self, item, field):
        value = item.get(field)
        return value[0]["_value"] if is_vertex_property(value) else value

    def changed(self, item, field, value):
        old = item.get(field)
        return [old[0] | {"_value": value}] if is_vertex_property(old) else value


class Sql(DocumentApi):
    name = "sql"
    refusal = HttpResponseError

    def __init__(self, server, cleanup):
        self.client = cleanup.enter_context(CosmosClient(server.ready["sql"], server.key))
        self.database = self.client.create_database_if_not_exists(DATABASE)

    def create(self, **options):
        return Home(self.database.create_container(new_name(), PartitionKey("/pk"), **options).id, "pk")

    def container(self, home):
        return self.database.get_container_client(home.name)

    def partition_of(self, home, item):
        return item.get(home.partition_field, NonePartitionKeyValue)

    def insert(self, home, key, fields):
        self.container(home).create_item({"id": key} | home.partition | fields)

    def get(self, home, key):
        try:
            return self.container(home).read_item(key, self.partition_of(home, home.partition))
        except HttpResponseError as error:
            if error.status_code != 404:
                raise

    def all(self, home):
        return list(self.container(home).read_all_items())

    def find(self, home, field, value):
        query = f"SELECT * FROM c WHERE c.{field} = @value OR c.{field}[0]._value = @value"
        parameters = [{"name": "@value", "value": value}]
        return list(self.container(home).query_items(query, parameters, enable_cross_partition_query=True))

    def key(self, item):
        return item["id"]

    def update(self, home, item, field, value):
        operation = {"op": "set", "path": f"/{field}", "value": self.changed(item, field, value)}
        self.container(home).patch_item(item, self.partition_of(home, item), [operation])

    def write_back(self, home, item, field, value):
        # The SDK itself refuses to send a body with such an id.
        if set(item["id"]) & set("/\\?#\t\r\n") or item["id"].endswith(" "):
            return self.update(home, item, field, value)
        self.container(home).replace_item(item, item | {field: self.changed(item, field, value)})

    def delete(self, home, item):
        self.container(home).delete_item(item, self.partition_of(home, item))


class Mongo(DocumentApi):
    name = "mongo"
    refusal = pymongo.errors.OperationFailure

    def __init__(self, server, cleanup):
        options = {"uuidRepresentation": "standard", "datetime_conversion": "DATETIME_AUTO"}
        self.database = cleanup.enter_context(pymongo.MongoClient(server.ready["mongo"], **options))[DATABASE]

    def create(self, **options):
        return Home(self.database.create_collection(new_name(), **options).name, None)

    def insert(self, home, key, fields):
        self.database[home.name].insert_one({"_id": key} | home.partition | fields)

    def get(self, home, key):
        return self.database[home.name].find_one({"_id": key})

    def all(self, home):
        return list(self.database[home.name].find())

    def find(self, home, field, value):
        return list(self.database[home.name].find({"$or": [{field: value}, {f"{field}._value": value}]}))

    def key(self, item):
        return item["_id"]

    def selector(self, home, item):
        return {name: {"$eq": item[name]} for name in ["_id", *home.partition]}

    def update(self, home, item, field, value):
        change = {"$set": {field: self.changed(item, field, value)}}
        assert self.database[home.name].update_one(self.selector(home, item), change).matched_count == 1

    def write_back(self, home, item, field, value):
        # Like mongod, the server refuses a replacement that has such a name.
        if any(name.startswith("$") for name in item):
            return self.update(home, item, field, value)
        replacement = item | {field: self.changed(item, field, value)}
        assert self.database[home.name].replace_one(self.selector(home, item), replacement).matched_count == 1

    def delete(self, home, item):
        assert self.database[home.name].delete_one(self.selector(home, item)).deleted_count == 1


class Cassandra(DocumentApi):
    """Items are the JSON of rows, which is the one form that containers with and without columns share."""

    name = "cassandra"
    refusal = InvalidRequest

    def __init__(self, server, cleanup):
        profile = ExecutionProfile(row_factory=dict_factory, request_timeout=PATIENCE_SECONDS)
        self.cluster = Cluster(
            [server.host],
            port=server.port("cassandra"),
            auth_provider=PlainTextAuthProvider("localhost", server.key),
            protocol_version=4,
            execution_profiles={EXEC_PROFILE_DEFAULT: profile},
            connect_timeout=PATIENCE_SECONDS,
            control_connection_timeout=PATIENCE_SECONDS,
        )
        self.session = cleanup.enter_context(self.cluster).connect()
        replication = "{'class': 'SimpleStrategy', 'replication_factor': 1}"
        self.session.execute(f'CREATE KEYSPACE IF NOT EXISTS "{DATABASE}" WITH replication = {replication}')
        self.session.set_keyspace(DATABASE)

    def create(self, columns="name text, age int", key_types=("text", "text"), options=""):
        name, keys = new_name(), "pk {}, id {}".format(*key_types)
        self.session.execute(f"CREATE TABLE {name} ({keys}, {columns}, PRIMARY KEY (pk, id)) {options}")
        return Home(name, "pk", has_columns=True)

    def select(self, home, where="", values=None):
        rows = self.session.execute(f"SELECT JSON * FROM {home.name} {where}", values)
        return [json.loads(row["[json]"]) for row in rows]

    def by_key(self, home, item):
        names = [*home.partition, "id"]
        return "WHERE " + " AND ".join(f'"{name}" = %s' for name in names), [item[name] for name in names]

    def insert(self, home, key, fields, options=""):
        text = json.dumps({"id": key} | home.partition | fields)
        self.session.execute(f"INSERT INTO {home.name} JSON %s {options}", [text])

    def get(self, home, key):
        return next(iter(self.select(home, *self.by_key(home, {"id": key} | home.partition))), None)

    def all(self, home):
        return self.select(home)

    def find(self, home, field, value):
        return [item for item in self.all(home) if self.value(item, field) == value]

    def key(self, item):
        return item["id"]

    def update(self, home, item, field, value):
        partition = {name: item[name] for name in home.partition}
        self.insert(home, item["id"], partition | {field: self.changed(item, field, value)}, "DEFAULT UNSET")

    def write_back(self, home, item, field, value):
        # As in Cassandra, the JSON of a row shows NaN as null, so a row is changed by its columns.
        if home.has_columns:
            return self.update(home, item, field, value)
        self.insert(home, item["id"], item | {field: self.changed(item, field, value)})

    def delete(self, home, item):
        where, values = self.by_key(home, item)
        self.session.execute(f"DELETE FROM {home.name} {where}", values)


class Gremlin:
    name = "gremlin"
    refusal = GremlinServerError

    def __init__(self, server, cleanup):
        self.server = server

    def run(self, home, script, serializer=None, **bindings):
        user = f"/dbs/{DATABASE}/colls/{home.name}"
        options = {"username": user, "password": self.server.key, "pool_size": 1, "message_serializer": serializer}
        with contextlib.closing(Client(self.server.ready["gremlin"], "g", **options)) as client:
            return client.submit(script, bindings).all().result()

    def create(self):
        home = Home(new_name(), None)
        self.run(home, "g.addV().drop()")
        return home

    def insert(self, home, key, fields):
        steps, bindings = "", {}
        for number, (name, value) in enumerate((home.partition | fields).items()):
            steps += f".property(name{number}, value{number})"
            bindings |= {f"name{number}": name, f"value{number}": value}
        self.run(home, f"g.addV().property(T.id, vertex){steps}", vertex=key, **bindings)

    def get(self, home, key):
        return next(iter(self.run(home, "g.V(vertex).elementMap()", vertex=key)), None)

    def all(self, home):
        return self.run(home, "g.V().project('id', 'age').by(T.id).by('age')")

    def find(self, home, field, value):
        return self.run(home, "g.V().has(field, wanted).elementMap()", field=field, wanted=value)

    def key(self, item):
        return item.get(T.id, item.get("id"))

    def value(self, item, field):
        return item.get(field)

    def update(self, home, item, field, value):
        script = "g.V(vertex).property(single, field, changed).count()"
        assert self.run(home, script, vertex=self.key(item), field=field, changed=value) == [1], item

    # A traversal has no way to write a whole vertex.
    write_back = update

    def delete(self, home, item):
        self.run(home, "g.V(vertex).drop()", vertex=self.key(item))


class Table:
    name = "table"
    refusal = HttpResponseError

    def __init__(self, server, cleanup):
        self.service = cleanup.enter_context(TableServiceClient.from_connection_string(server.ready["table"]))

    def create(self):
        return Home(self.service.create_table(new_name()).table_name, "PartitionKey")

    def table(self, home):
        return self.service.get_table_client(home.name)

    def partition_key(self, home):
        return PARTITION if home.partition_field else ""

    def insert(self, home, key, fields):
        self.table(home).create_entity({"PartitionKey": self.partition_key(home), "RowKey": key} | fields)

    def get(self, home, key):
        try:
            return self.table(home).get_entity(self.partition_key(home), key)
        except HttpResponseError as error:
            if error.status_code != 404:
                raise

    def all(self, home):
        return list(self.table(home).list_entities())

    def find(self, home, field, value):
        return list(self.table(home).query_entities(f"{field} eq @value", parameters={"value": value}))

    def key(self, item):
        return item["RowKey"]

    def value(self, item, field):
        return item.get(field)

    def update(self, home, item, field, value):
        keys = {name: item[name] for name in ["PartitionKey", "RowKey"]}
        self.table(home).update_entity(keys | {field: value}, UpdateMode.MERGE)

    def write_back(self, home, item, field, value):
        self.table(home).update_entity(item | {field: value}, UpdateMode.REPLACE)

    def delete(self, home, item):
        self.table(home).delete_entity(item["PartitionKey"], item["RowKey"])


APIS = {api.name: api for api in [Sql, Mongo, Cassandra, Gremlin, Table]}
