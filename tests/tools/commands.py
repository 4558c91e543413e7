"""Runs the commands beside `orrery serve`."""

import json
import os
import subprocess

from harness import binary
from sql.rest import Rest

ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("ORRERY_")}


def command(*arguments):
    return [str(part) for part in (binary(), *arguments)]


def run(*arguments, status=0, **options):
    result = subprocess.run(command(*arguments), env=ENVIRONMENT, capture_output=True, timeout=240, **options)
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert result.returncode == status, result.stdout + result.stderr
    return result


def json_lines(path, items):
    path.write_text("".join(json.dumps(item) + "\n" for item in items))
    return path


def own(item):
    return {
        name: value for name, value in item.items() if name not in {"_rid", "_self", "_etag", "_attachments", "_ts"}
    }


def by_id(items):
    """As JSON text, so that 1 is not true."""
    return sorted(json.dumps(item, sort_keys=True) for item in items)


class Account:
    """A NoSQL endpoint, for commands and for looking behind them."""

    def __init__(self, url, key):
        self.url, self.key, self.rest = url, key, Rest(url, key)
        self.flags = ["--url", url, "--key", key]
        self.connection = f"AccountEndpoint={url};AccountKey={key};"

    def __call__(self, *arguments, **options):
        return run(*arguments, *self.flags, **options)

    def link(self, name):
        return "dbs/{}/colls/{}".format(*name.split("/"))

    def has(self, name):
        return self.rest.send("GET", self.link(name)).ok

    def create(self, name, key="/id", headers=None, **properties):
        database, container = name.split("/")
        self.rest.send("POST", "dbs", {"id": database})
        definition = {"id": container, "partitionKey": {"paths": [key], "kind": "Hash", "version": 2}} | properties
        self.rest.expect("POST", f"dbs/{database}/colls", definition, headers)
        return self.link(name)

    def items(self, name):
        rows = self.rest.query(self.link(name), "SELECT * FROM c", headers={"x-ms-max-item-count": "5000"})
        return [own(row) for row in rows]
