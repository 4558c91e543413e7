"""The management API, and one small container through each of the five APIs."""

import contextlib
import re
import struct
import subprocess
import uuid

import pytest
import requests
from azure.core.exceptions import HttpResponseError
from azure.cosmos import CosmosClient, PartitionKey
from cassandra.policies import FallthroughRetryPolicy
from cassandra.query import SimpleStatement
from gremlin_python.driver.protocol import GremlinServerError
from pymongo.errors import OperationFailure

from harness import binary

from ..cassandra import clients as cassandra
from ..gremlin import util as gremlin
from ..mongo import clients as mongo
from ..sql.rest import Rest, key
from ..table import clients as table


def new_name():
    return f"t{uuid.uuid4().hex}"


class Management:
    def __init__(self, server):
        self.server = server

    def send(self, method, path, body=None, **names):
        url, headers = f"{self.server.ready['sql']}_explorer/api/{path}", {"Authorization": f"Bearer {self.server.key}"}
        return requests.request(method, url, params=names, json=body, headers=headers, timeout=90)

    def __call__(self, method, path, body=None, **names):
        reply = self.send(method, path, body, **names)
        assert reply.ok, reply.text
        return reply.json()

    def stats_command(self, *flags):
        command = [binary(), "stats", "--url", self.server.ready["sql"], "--key", self.server.key, *flags]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout


class Refused(Exception):
    """`retry_ms` is set if the refusal has the API's own form of a throttle."""

    def __init__(self, code, message, retry_ms=None):
        super().__init__(message)
        self.code, self.retry_ms = code, retry_ms


class Door(contextlib.ExitStack):
    """A new container with `units` RU/s, reached through one API that never retries.

    `write` stores `text` under a partition key and an id, and returns the charge. `ids` lists what is stored, and
    `ids_in` what is under one partition key.
    """

    def __init__(self, server, units=None):
        super().__init__()
        self.server, self.database, self.container = server, new_name(), new_name()
        self.sdk = CosmosClient(server.ready["sql"], server.key)
        try:
            self.open(units)
        except BaseException:
            self.close()
            raise

    @property
    def names(self):
        return {"database": self.database, "container": self.container}

    def create_through_nosql(self, units):
        database = self.sdk.create_database(self.database)
        return database.create_container(self.container, PartitionKey("/pk"), offer_throughput=units)


class Sql(Door):
    def open(self, units):
        self.items = self.create_through_nosql(units)
        self.rest, self.link = Rest(self.server.ready["sql"], self.server.key), self.items.container_link

    def checked(self, reply):
        if reply.ok:
            return reply
        is_throttle = (reply.status_code, reply.headers.get("x-ms-substatus")) == (429, "3200")
        raise Refused(reply.status_code, reply.text, int(reply.headers["x-ms-retry-after-ms"]) if is_throttle else None)

    def write(self, pk, id, text=""):
        reply = self.rest.send("POST", f"{self.link}/docs", {"id": id, "pk": pk, "text": text}, key(pk))
        return float(self.checked(reply).headers["x-ms-request-charge"])

    def ids(self):
        reply = self.rest.ask(self.link, "SELECT VALUE c.id FROM c", headers={"x-ms-max-item-count": "10000"})
        return self.checked(reply).json()["Documents"]

    def ids_in(self, pk):
        return self.rest.query(self.link, "SELECT VALUE c.id FROM c WHERE c.pk = @pk", {"@pk": pk})

    def delete(self, pk, id):
        self.checked(self.rest.send("DELETE", f"{self.link}/docs/{id}", headers=key(pk)))


class Mongo(Door):
    def open(self, units):
        options = {"retryWrites": False, "retryReads": False, "maxPoolSize": 1}
        self.db = self.enter_context(mongo.connect(self.server, **options))[self.database]
        offer = {"offerThroughput": units} if units else {}
        self.db.command({"customAction": "CreateCollection", "collection": self.container, "shardKey": "pk"} | offer)
        self.items = self.db[self.container]

    @contextlib.contextmanager
    def checked(self):
        try:
            yield
        except OperationFailure as error:
            wait = re.search(r"Error=16500, RetryAfterMs=(\d+), Details='", str(error).replace("\\'", "'"))
            raise Refused(error.code, str(error), int(wait[1]) if error.code == 16500 else None) from error

    def write(self, pk, id, text=""):
        with self.checked():
            self.items.insert_one({"_id": id, "pk": pk, "text": text})
        return self.db.command("getLastRequestStatistics")["RequestCharge"]

    def ids(self):
        with self.checked():
            return [item["_id"] for item in self.items.find({}, ["_id"], batch_size=10_000)]

    def ids_in(self, pk):
        return [item["_id"] for item in self.items.find({"pk": pk})]

    def delete(self, pk, id):
        self.items.delete_one({"_id": id, "pk": pk})


class Cassandra(Door):
    def open(self, units):
        self.cql = self.enter_context(cassandra.connect(self.server, schema_metadata_enabled=False))
        self.table = f"{self.database}.{self.container}"
        offer = f"WITH cosmosdb_provisioned_throughput = {units}" if units else ""
        self.run(f"CREATE KEYSPACE {self.database} WITH {cassandra.REPLICATION}")
        self.run(f"CREATE TABLE {self.table} (pk text, k text, v text, PRIMARY KEY (pk, k)) {offer}")

    def run(self, statement, values=None):
        try:
            return self.cql.execute(SimpleStatement(statement, retry_policy=FallthroughRetryPolicy()), values)
        except Exception as error:
            wait = re.search(r"Request rate is large: ActivityID=[-\w]+, RetryAfterMs=(\d+), .*\(429\)", str(error))
            raise Refused(type(error).__name__, str(error), wait and int(wait[1])) from error

    def write(self, pk, id, text=""):
        done = self.run(f"INSERT INTO {self.table} (pk, k, v) VALUES (%s, %s, %s)", [pk, id, text])
        return struct.unpack(">d", done.response_future.custom_payload["RequestCharge"])[0]

    def ids(self):
        return [row.k for row in self.run(f"SELECT k FROM {self.table}")]

    def ids_in(self, pk):
        return [row.k for row in self.run(f"SELECT k FROM {self.table} WHERE pk = %s", [pk])]

    def delete(self, pk, id):
        self.run(f"DELETE FROM {self.table} WHERE pk = %s AND k = %s", [pk, id])


class Gremlin(Door):
    def open(self, units):
        user = "/" + self.create_through_nosql(units).container_link
        self.client = self.enter_context(gremlin.cosmos(self.server, user)).client

    def run(self, script, **bindings):
        try:
            results = self.client.submit(script, bindings)
            return results.all().result(), results.status_attributes
        except GremlinServerError as error:
            attributes, wait = error.status_attributes, None
            if (attributes["x-ms-status-code"], attributes.get("x-ms-substatus-code")) == (429, 3200):
                wait = round(1000 * float(attributes["x-ms-retry-after-ms"].removeprefix("00:00:")))
            raise Refused(attributes["x-ms-status-code"], str(error), wait) from error

    def write(self, pk, id, text=""):
        script = "g.addV('v').property('id', i).property('pk', p).property('text', t).id()"
        return self.run(script, i=id, p=pk, t=text)[1]["x-ms-total-request-charge"]

    def ids(self):
        return self.run("g.V().id()")[0]

    def ids_in(self, pk):
        return self.run("g.V().has('pk', p).id()", p=pk)[0]

    def delete(self, pk, id):
        self.run("g.V().has('pk', p).hasId(i).drop()", i=id, p=pk)


class Table(Door):
    def open(self, units):
        self.database, service = "TablesDB", self.enter_context(table.service_client(self.server))
        self.items = service.create_table(
            self.container, headers={"x-ms-offer-throughput": str(units)} if units else {}
        )

    @contextlib.contextmanager
    def checked(self):
        try:
            yield
        except HttpResponseError as error:
            wait = int(error.response.headers["x-ms-retry-after-ms"]) if error.status_code == 429 else None
            raise Refused(error.status_code, str(error), wait) from error

    def write(self, pk, id, text=""):
        # A property holds 32,000 characters.
        parts = {f"text{at}": text[at : at + 30_000] for at in range(0, len(text), 30_000)}
        replies = []
        with self.checked():
            self.items.create_entity(table.entity(id, pk, **parts), raw_response_hook=replies.append)
        return float(replies[0].http_response.headers["x-ms-request-charge"])

    def ids(self):
        with self.checked():
            return [found["RowKey"] for found in self.items.list_entities(select="RowKey")]

    def ids_in(self, pk):
        return table.row_keys(self.items, f"PartitionKey eq '{pk}'")

    def delete(self, pk, id):
        self.items.delete_entity(pk, id)


DOORS = [Sql, Mongo, Cassandra, Gremlin, Table]
through_each_api = pytest.mark.parametrize("door_type", DOORS, ids=lambda door: door.__name__.lower())


def refusal(request, *arguments):
    with pytest.raises(Refused) as caught:
        request(*arguments)
    return caught.value


def overload(door, pk="p"):
    """Writes until one is throttled. Each takes over a second of 400 RU/s. Gives the refusal and the ids written."""
    written = []
    for id in map(str, range(60)):
        try:
            door.write(pk, f"{pk}{id}", "x" * 900_000)
        except Refused as refused:
            return refused, written
        written.append(f"{pk}{id}")
    raise AssertionError("no write was throttled")
