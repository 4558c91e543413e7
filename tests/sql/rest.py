"""A bare client of the REST API, for what the SDKs hide or refuse to send."""

import base64
import email.utils
import hashlib
import hmac
import json
import urllib.parse

import requests

PARTITION_KEY = "x-ms-documentdb-partitionkey"
QUERY = {
    "content-type": "application/query+json",
    "x-ms-documentdb-isquery": "true",
    "x-ms-documentdb-query-enablecrosspartition": "true",
}


def key(*values):
    return {PARTITION_KEY: json.dumps(values)}


class Rest:
    def __init__(self, url, account_key):
        self.url, self.key, self.session = url, account_key, requests.Session()
        self.session.trust_env = False

    def authorization(self, method, path, date):
        steps = path.strip("/").split("/") if path.strip("/") else []
        is_feed = len(steps) % 2 == 1
        kind, owner = (steps[-1], steps[:-1]) if is_feed else ("".join(steps[-2:-1]), steps)
        has_rids = steps[:1] == ["offers"] or len(owner) > 1 and owner[1].endswith("==")
        link = "".join(owner[-1:]).lower() if has_rids else "/".join(owner)
        text = f"{method.lower()}\n{kind}\n{link}\n{date.lower()}\n\n"
        signature = base64.b64encode(hmac.digest(base64.b64decode(self.key), text.encode(), hashlib.sha256)).decode()
        return urllib.parse.quote(f"type=master&ver=1.0&sig={signature}", safe="")

    def send(self, method, path, body=None, headers=None, date=None):
        date = date or email.utils.formatdate(usegmt=True)
        signed = {"x-ms-date": date, "authorization": self.authorization(method, path, date)} | (headers or {})
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        return self.session.request(method, self.url + urllib.parse.quote(path), data=data, headers=signed, timeout=90)

    def expect(self, method, path, body=None, headers=None):
        reply = self.send(method, path, body, headers)
        assert reply.ok, reply.text
        return reply.json() if reply.content else None

    def ask(self, container, query, parameters=None, headers=None):
        """The reply to a query on a container's link."""
        listed = [{"name": name, "value": value} for name, value in (parameters or {}).items()]
        return self.send("POST", f"{container}/docs", {"query": query, "parameters": listed}, QUERY | (headers or {}))

    def pages(self, container, query, parameters=None, headers=None):
        continuation = {}
        for _ in range(10_000):
            reply = self.ask(container, query, parameters, (headers or {}) | continuation)
            assert reply.ok, f"{query}: {reply.text}"
            yield reply.json()["Documents"]
            if "x-ms-continuation" not in reply.headers:
                return
            continuation = {"x-ms-continuation": reply.headers["x-ms-continuation"]}
        raise AssertionError(f"{query} has no last page")

    def query(self, container, query, parameters=None, headers=None):
        return [row for page in self.pages(container, query, parameters, headers) for row in page]

    def plan(self, container, query, parameters=None):
        return self.ask(container, query, parameters, {"x-ms-cosmos-is-query-plan-request": "true"})

    def load(self, container, items):
        """Upserts the items in bulk."""
        bulk = {"x-ms-cosmos-is-batch-request": "true", "x-ms-cosmos-batch-continue-on-error": "true"}
        for start in range(0, len(items), 100):
            operations = [{"operationType": "Upsert", "resourceBody": item} for item in items[start : start + 100]]
            reply = self.send("POST", f"{container}/docs", operations, bulk | {"prefer": "return=minimal"})
            assert reply.status_code == 200, reply.text
