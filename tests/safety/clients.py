"""The six APIs, each able to run a transaction on the items of one partition. No client retries by itself.

An item is `Account(balance, log)` under an id. Each API has a container of its own making, and all share `BANK`.
"""

import contextlib
import dataclasses
import functools
import subprocess
from urllib.parse import quote

import psycopg
import pymongo
import requests
from azure.core import MatchConditions
from azure.core.credentials import AzureNamedKeyCredential
from azure.core.exceptions import HttpResponseError
from azure.data.tables import TableServiceClient
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile
from cassandra.policies import FallthroughRetryPolicy, RoundRobinPolicy
from gremlin_python.driver.client import Client
from gremlin_python.driver.protocol import GremlinServerError

from harness import binary
from sql.rest import Rest, key

# The one database that the Table API can see.
DATABASE = "TablesDB"
BANK = "bank"
PATIENCE_SECONDS = 60
WRITE_CONFLICT = 112


@dataclasses.dataclass(frozen=True)
class Account:
    balance: int
    log: str
    etag: str | None = dataclasses.field(default=None, compare=False)

    @property
    def fields(self):
        return {"balance": self.balance, "log": self.log}


def manage(server, method, path, body=None, key=None):
    headers = {"Authorization": f"Bearer {key or server.key}"}
    url = f"http://{server.host}:{server.port('sql')}/_explorer/api/{path}"
    return requests.request(method, url, json=body, headers=headers, timeout=PATIENCE_SECONDS)


def orrery(*arguments, server=None, succeeds=True):
    """Runs a command, against `server` if there is one, and returns all that it prints."""
    remote = ["--url", server.ready["sql"], "--key", server.key] if server else []
    done = subprocess.run([binary(), *map(str, arguments), *remote], capture_output=True, text=True, timeout=600)
    output = done.stdout + done.stderr
    assert done.returncode in {True: [0], False: [1], None: [0, 1]}[succeeds], output
    return output


class Sql:
    name = "sql"

    def __init__(self, server, account_key, cleanup):
        self.rest = Rest(server.ready["sql"].rstrip("/") + "/", account_key)
        cleanup.enter_context(self.rest.session)

    def create(self, container):
        definition = {"id": container, "partitionKey": {"paths": ["/pk"], "kind": "Hash"}, "defaultTtl": -1}
        self.rest.expect("POST", f"dbs/{DATABASE}/colls", definition)

    def read(self, container):
        page = key("p") | {"x-ms-max-item-count": "-1"}
        items = self.rest.query(f"dbs/{DATABASE}/colls/{container}", "SELECT * FROM c", headers=page)
        return {item["id"]: Account(item["balance"], item["log"], item["_etag"]) for item in items}

    def batch(self, container, operations):
        atomic = {"x-ms-cosmos-is-batch-request": "true", "x-ms-cosmos-batch-atomic": "true"} | key("p")
        reply = self.rest.send("POST", f"dbs/{DATABASE}/colls/{container}/docs", operations, atomic)
        if reply.status_code == 207 and 412 in [result["statusCode"] for result in reply.json()]:
            return False
        assert reply.status_code == 200, f"{reply.status_code} {reply.text}"
        return True

    def insert(self, container, accounts):
        bodies = [{"id": id, "pk": "p"} | account.fields for id, account in accounts.items()]
        self.batch(container, [{"operationType": "Create", "resourceBody": body} for body in bodies])

    def swap(self, container, changes):
        """`changes` has the old and the new account for each id. Returns whether all the old ones were still there."""
        replace = {"operationType": "Replace"}
        operations = [
            replace | {"id": id, "ifMatch": old.etag, "resourceBody": {"id": id, "pk": "p"} | new.fields}
            for id, (old, new) in changes.items()
        ]
        return self.batch(container, operations)


class Mongo:
    name = "mongo"

    def __init__(self, server, account_key, cleanup):
        uri = f"mongodb://localhost:{quote(account_key, safe='')}@{server.host}:{server.port('mongo')}/"
        options = {"directConnection": True, "retryWrites": False, "retryReads": False}
        self.client = pymongo.MongoClient(uri, serverSelectionTimeoutMS=500, **options)
        self.database = cleanup.enter_context(self.client)[DATABASE]
        # It gives up on a killed server at once, so only the first contact is patient.
        for _ in range(PATIENCE_SECONDS * 2):
            with contextlib.suppress(pymongo.errors.ServerSelectionTimeoutError):
                self.client.admin.command("ping")
                break

    def create(self, container):
        self.database.create_collection(container).create_index("balance")

    def read(self, container):
        return {item["_id"]: Account(item["balance"], item["log"]) for item in self.database[container].find()}

    def insert(self, container, accounts):
        with self.client.start_session() as session, session.start_transaction():
            documents = [{"_id": id, "pk": "p"} | account.fields for id, account in accounts.items()]
            self.database[container].insert_many(documents, session=session)

    def swap(self, container, changes):
        try:
            with self.client.start_session() as session, session.start_transaction():
                for id, (old, new) in changes.items():
                    wanted, update = {"_id": id, "pk": "p"} | old.fields, {"$set": new.fields}
                    if not self.database[container].update_one(wanted, update, session=session).matched_count:
                        session.abort_transaction()
                        return False
            return True
        except pymongo.errors.OperationFailure as error:
            if error.code != WRITE_CONFLICT:
                raise
            return False


class Cassandra:
    name = "cassandra"

    def __init__(self, server, account_key, cleanup):
        profile = ExecutionProfile(RoundRobinPolicy(), FallthroughRetryPolicy(), request_timeout=PATIENCE_SECONDS)
        cluster = Cluster(
            [server.host],
            port=server.port("cassandra"),
            auth_provider=PlainTextAuthProvider("localhost", account_key),
            protocol_version=4,
            execution_profiles={EXEC_PROFILE_DEFAULT: profile},
            schema_metadata_enabled=False,
            token_metadata_enabled=False,
            connect_timeout=PATIENCE_SECONDS,
            control_connection_timeout=PATIENCE_SECONDS,
        )
        self.session = cleanup.enter_context(cluster).connect()

    def create(self, container):
        columns = "pk text, id text, balance int, log text, PRIMARY KEY (pk, id)"
        self.session.execute(f'CREATE TABLE "{DATABASE}".{container} ({columns})')

    def read(self, container):
        rows = self.session.execute(f"""SELECT id, balance, log FROM "{DATABASE}".{container} WHERE pk = 'p'""")
        return {row.id: Account(row.balance, row.log) for row in rows}

    def batch(self, statement, rows):
        values = [value for row in rows for value in row]
        return self.session.execute(f"BEGIN BATCH {f'{statement}; ' * len(rows)} APPLY BATCH", values)

    def insert(self, container, accounts):
        statement = f"""INSERT INTO "{DATABASE}".{container} (pk, id, balance, log) VALUES ('p', %s, %s, %s)"""
        self.batch(statement, [(id, account.balance, account.log) for id, account in accounts.items()])

    def swap(self, container, changes):
        statement = f"""UPDATE "{DATABASE}".{container} SET balance = %s, log = %s
                        WHERE pk = 'p' AND id = %s IF log = %s"""
        return self.batch(statement, [(new.balance, new.log, id, old.log) for id, (old, new) in changes.items()]).one()[
            0
        ]


class Gremlin:
    name = "gremlin"

    def __init__(self, server, account_key, cleanup):
        self.url, self.key, self.cleanup, self.clients = server.ready["gremlin"], account_key, cleanup, {}

    def run(self, container, script, **bindings):
        if container not in self.clients:
            user = f"/dbs/{DATABASE}/colls/{container}"
            client = Client(self.url, "g", username=user, password=self.key, pool_size=1, max_content_length=1 << 30)
            self.clients[container] = self.cleanup.enter_context(contextlib.closing(client))
        return self.clients[container].submit(script, bindings).all().result(PATIENCE_SECONDS)

    def create(self, container):
        self.run(container, "g.addV().drop()")

    def read(self, container):
        rows = self.run(container, "g.V().project('id', 'balance', 'log').by(T.id).by('balance').by('log')")
        return {row["id"]: Account(row["balance"], row["log"]) for row in rows}

    def insert(self, container, accounts):
        """Also joins the vertices by edges, so that there is adjacency to check."""
        steps = [
            f".addV().property(T.id, '{id}').property('balance', {account.balance}).property('log', '{account.log}')"
            f".as('{id}').addE('follows').to('{next(iter(accounts))}')"
            for id, account in accounts.items()
        ]
        self.run(container, f"g{''.join(steps)}.count()")

    def swap(self, container, changes):
        finds = [f".V('{id}').has('log', '{old.log}').as('{id}')" for id, (old, _) in changes.items()]
        writes = [
            f".select('{id}').property(single, 'balance', {new.balance}).property(single, 'log', '{new.log}')"
            for id, (_, new) in changes.items()
        ]
        try:
            return self.run(container, f"g{''.join(finds + writes)}.count()") == [1]
        except GremlinServerError as error:
            if "conflict" not in str(error):
                raise
            return False


class Table:
    name = "table"

    def __init__(self, server, account_key, cleanup):
        url, credential = (
            f"http://{server.host}:{server.port('table')}",
            AzureNamedKeyCredential("localhost", account_key),
        )
        self.service = cleanup.enter_context(TableServiceClient(url, credential=credential, retry_total=0))

    def create(self, container):
        self.service.create_table(container)

    def read(self, container):
        found = self.service.get_table_client(container).list_entities()
        return {row["RowKey"]: Account(row["balance"], row["log"], row.metadata["etag"]) for row in found}

    def entity(self, id, account):
        return {"PartitionKey": "p", "RowKey": id} | account.fields

    def insert(self, container, accounts):
        operations = [("create", self.entity(id, account)) for id, account in accounts.items()]
        self.service.get_table_client(container).submit_transaction(operations)

    def swap(self, container, changes):
        operations = [
            ("update", self.entity(id, new), {"etag": old.etag, "match_condition": MatchConditions.IfNotModified})
            for id, (old, new) in changes.items()
        ]
        try:
            self.service.get_table_client(container).submit_transaction(operations)
            return True
        except HttpResponseError as error:
            if error.status_code != 412:
                raise
            return False


class Postgres:
    name = "postgres"

    def __init__(self, server, account_key, cleanup):
        self.options = {"host": server.host, "port": server.port("postgres"), "user": "localhost", "dbname": DATABASE}
        self.key, self.cleanup = account_key, cleanup

    @functools.cached_property
    def connection(self):
        """Made at its first use, because the database must exist by then."""
        connection = psycopg.connect(**self.options, password=self.key, autocommit=True, sslmode="disable")
        return self.cleanup.enter_context(contextlib.closing(connection))

    def create(self, container):
        self.connection.execute(f"CREATE TABLE {container} (id text PRIMARY KEY, balance int, log text)")

    def read(self, container):
        rows = self.connection.execute(f"SELECT id, balance, log FROM {container}")
        return {id: Account(balance, log) for id, balance, log in rows}

    def insert(self, container, accounts):
        with self.connection.transaction():
            for id, account in accounts.items():
                statement = f"INSERT INTO {container} VALUES (%s, %s, %s)"
                self.connection.execute(statement, [id, account.balance, account.log])

    def swap(self, container, changes):
        statement = f"UPDATE {container} SET balance = %s, log = %s WHERE id = %s AND log = %s"
        with contextlib.suppress(psycopg.errors.SerializationFailure), self.connection.transaction():
            for id, (old, new) in changes.items():
                if not self.connection.execute(statement, [new.balance, new.log, id, old.log]).rowcount:
                    raise psycopg.errors.SerializationFailure
            return True
        return False


APIS = {api.name: api for api in [Sql, Mongo, Cassandra, Gremlin, Table, Postgres]}


@contextlib.contextmanager
def connect(server, account_key=None, apis=APIS):
    """A client for each API, by name."""
    with contextlib.ExitStack() as cleanup:
        yield {name: APIS[name](server, account_key or server.key, cleanup) for name in apis}


def own(api):
    """The container that this API makes."""
    return f"own{api}"


def create_containers(clients):
    clients["sql"].rest.expect("POST", "dbs", {"id": DATABASE})
    for api, client in clients.items():
        client.create(own(api))
