"""An account with regions: its management routes, and a bare client for each region."""

import time
import urllib.parse
import uuid

import requests

from sql.rest import Rest, key

WEST, NORTH, EAST = NAMES = ["West US", "North Europe", "East Asia"]
HOUR_MS = 3_600_000
TOKEN, LEVEL = "x-ms-session-token", "x-ms-consistency-level"
PARTITION = key("p")


def eventually(holds, patience_seconds=60):
    deadline = time.monotonic() + patience_seconds
    while not (result := holds()):
        assert time.monotonic() < deadline, "it never came to hold"
        time.sleep(0.01)
    return result


def status(reply):
    return reply.status_code, int(reply.headers.get("x-ms-substatus", 0))


class Account:
    def __init__(self, server):
        self.server = server
        self.rest = Rest(server.ready["sql"], server.key)

    def send(self, method, path="", body=None, bearer=None):
        url = f"{self.server.ready['sql']}_explorer/api/regions{urllib.parse.quote(path)}"
        headers = {"authorization": f"Bearer {bearer or self.server.key}"}
        return requests.request(method, url, json=body, headers=headers, timeout=90)

    def manage(self, method="GET", path="", body=None):
        reply = self.send(method, path, body)
        assert reply.ok, reply.text
        return reply.json()

    def set(self, **settings):
        return self.manage("PATCH", body=settings)

    def set_state(self, state, *names):
        for name in names:
            self.manage("PATCH", f"/{name}", {"state": state})

    def fail_over(self, name):
        self.manage("POST", f"/{name}/failover")

    def regions(self):
        return {region["name"]: region for region in self.manage()["regions"]}

    def port(self, name, api):
        return int(self.regions()[name]["endpoints"][api].rpartition(":")[2])

    def client(self, name):
        return Rest(f"http://{self.server.host}:{self.port(name, 'sql')}/", self.server.key)

    def settle(self):
        """Resumes the paused regions, and waits until all have every commit."""
        self.set_state("online", *(name for name, region in self.regions().items() if region["state"] == "paused"))
        eventually(lambda: not any(region["behind"]["versions"] for region in self.regions().values()))

    def create_container(self, **properties):
        """Its link. Its items are partitioned by `pk`."""
        database = f"regions-{uuid.uuid4()}"
        self.rest.expect("POST", "dbs", {"id": database})
        partition_key = {"paths": ["/pk"], "kind": "Hash", "version": 2}
        self.rest.expect("POST", f"dbs/{database}/colls", {"id": "items", "partitionKey": partition_key} | properties)
        return f"dbs/{database}/colls/items"


def put(client, container, id, headers=None, **fields):
    upsert = PARTITION | {"x-ms-documentdb-is-upsert": "true"} | (headers or {})
    return client.send("POST", f"{container}/docs", {"id": id, "pk": "p"} | fields, upsert)


def get(client, container, id, headers=None):
    return client.send("GET", f"{container}/docs/{id}", headers=PARTITION | (headers or {}))


def delete(client, container, id):
    return client.send("DELETE", f"{container}/docs/{id}", headers=PARTITION)


def values(client, container, where="true"):
    return {item["id"]: item.get("v") for item in client.query(container, f"SELECT * FROM c WHERE {where}")}
