import contextlib
import itertools
import json
import subprocess
import time

import pytest

from harness import Server
from sql.rest import key

from .commands import ENVIRONMENT, Account, by_id, command, json_lines
from .relay import Relay

SCRIPTS = {
    "sprocs": {"id": "hello", "body": "function () {}"},
    "udfs": {"id": "twice", "body": "function (n) { return 2 * n; }"},
    "triggers": {"id": "before", "body": "function () {}", "triggerType": "Pre", "triggerOperation": "All"},
}


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("server"), "--ephemeral").start()
    yield Account(server.ready["sql"], server.key)
    server.finish()


@pytest.fixture
def copy(account, target, name, tmp_path):
    def run(*flags, source=account, status=0):
        only = ["--only", name.split("/")[0]]
        return target("copy", "--from", source.connection, *only, *flags, status=status, cwd=tmp_path)

    return run


def offers(account, link):
    rid = account.rest.expect("GET", link)["_rid"]
    return [one["content"] for one in account.rest.expect("GET", "offers")["Offers"] if one["offerResourceId"] == rid]


def eventually(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    raise AssertionError("it never came about")


def test_containers_policies_scripts_and_items_are_copied(account, target, name, copy, tmp_path):
    policies = {
        "uniqueKeyPolicy": {"uniqueKeys": [{"paths": ["/n"]}]},
        "indexingPolicy": {"includedPaths": [{"path": "/*"}], "excludedPaths": [{"path": "/text/?"}]},
    }
    link = account.create(name, "/group", {"x-ms-offer-throughput": "30000"}, **policies)
    items = [{"id": str(n), "group": n % 7, "n": 2**60 + n} for n in range(200)]
    account.rest.load(link, items)
    for feed, script in SCRIPTS.items():
        account.rest.expect("POST", f"{link}/{feed}", script)

    assert f"{name} is the same on both sides: 200 items." in copy().stdout
    assert by_id(target.items(name)) == by_id(items)
    original, copied = (side.rest.expect("GET", link) for side in (account, target))
    assert all(copied[policy] == original[policy] for policy in [*policies, "partitionKey"])
    assert all(
        target.rest.expect("GET", f"{link}/{feed}/{one['id']}").items() >= one.items() for feed, one in SCRIPTS.items()
    )
    assert offers(target, link)[0]["offerThroughput"] == 30000
    assert list(tmp_path.iterdir()) == []


def test_an_item_keeps_the_life_that_it_has_left(account, target, name, copy):
    link = account.create(name, defaultTtl=5000)
    account.rest.load(link, [{"id": "default"}, {"id": "own", "ttl": 900}, {"id": "never", "ttl": -1}])
    written = {item["id"]: item["_ts"] for item in account.rest.query(link, "SELECT * FROM c")}
    eventually(lambda: time.time() > max(written.values()) + 2)
    copy()
    copies = {item["id"]: item for item in target.rest.query(link, "SELECT * FROM c")}
    assert copies["never"]["ttl"] == -1
    for id, life in [("default", 5000), ("own", 900)]:
        assert 0 < copies[id]["ttl"] <= life - 2 and copies[id]["_ts"] + copies[id]["ttl"] >= written[id] + life


def test_a_comparison_names_what_differs(account, target, name, copy):
    link = account.create(name)
    account.rest.load(link, [{"id": id, "a": 1, "b": 2} for id in ["same", "changed", "lost"]])
    copy()
    target.rest.load(link, [{"b": 2.0, "a": 1, "id": "same"}, {"id": "changed", "a": 2, "b": 1}, {"id": "extra"}])
    target.rest.expect("DELETE", f"{link}/docs/lost", headers=key("lost"))
    assert copy("--compare", status=1).stdout.splitlines() == [
        f"{name} differs:",
        '  the item "changed" in partition ["changed"] has other contents',
        '  the item "extra" in partition ["extra"] is only on the target',
        '  the item "lost" in partition ["lost"] is not on the target',
    ]


def test_a_broken_copy_resumes_with_the_changes_since(account, target, name, copy, tmp_path):
    account("import", json_lines(tmp_path / "in.jsonl", ({"id": str(n)} for n in range(5200))), name)
    link, turn, pages, is_broken = account.link(name), itertools.count(), [], True

    def interfere(method, path, headers):
        if next(turn) % 4 == 0:
            return 429, {"x-ms-retry-after-ms": "1"}
        if path.endswith("/docs") and "a-im" not in headers:
            pages.append("x-ms-continuation" in headers)
            return is_broken and pages[-1] and (403, {})

    with Relay(account.url, interfere) as relay:
        source = Account(relay.url, account.key)
        assert "again to resume" in copy("--no-throughput", source=source, status=1).stderr
        assert account.key not in next(tmp_path.glob("orrery-copy-*.json")).read_text()
        account.rest.load(link, [{"id": "1", "changed": True}])
        account.rest.expect("DELETE", f"{link}/docs/2", headers=key("2"))
        is_broken = False
        copy("--no-compare", source=source)
    assert pages == [False, True, True]
    assert by_id(target.items(name)) == by_id(account.items(name))


@contextlib.contextmanager
def following(source, target, name, folder):
    arguments = ["copy", "--from", source.connection, "--to", target.connection, "--only", name, "--follow"]
    options = {"env": ENVIRONMENT, "cwd": folder, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command(*arguments, "--no-throughput"), **options) as process:
        try:
            yield "".join(itertools.takewhile(lambda line: "Following" not in line, process.stdout))
            assert process.poll() is None
        finally:
            process.kill()


def test_following_applies_writes_and_deletions_across_a_split(account, target, name, tmp_path):
    link = account.create(name, "/at/group", {"x-ms-offer-throughput": "10000"})
    account.rest.load(link, [{"id": "old", "at": {"group": "é"}}])
    with following(account, target, name, tmp_path):
        rid = account.rest.expect("GET", link)["_rid"]
        offers = account.rest.expect("GET", "offers", headers={"x-ms-max-item-count": "100000"})["Offers"]
        [offer] = [one for one in offers if one["offerResourceId"] == rid]
        account.rest.expect("PUT", f"offers/{offer['id']}", offer | {"content": {"offerThroughput": 30000}})
        items = [{"id": str(n), "at": {"group": n}} for n in range(30)]
        account.rest.load(link, items)
        account.rest.expect("DELETE", f"{link}/docs/old", headers=key("é"))
        eventually(lambda: by_id(target.items(name)) == by_id(items))
        # Progress is saved after the changes are applied.
        [progress] = tmp_path.glob("orrery-copy-*.json")
        eventually(lambda: len(json.loads(progress.read_text())["containers"][name]["positions"]) > 1)


def test_a_source_without_the_full_feed_is_followed_without_deletions(account, target, name, tmp_path):
    link = account.create(name)
    with (
        Relay(account.url, lambda _, __, headers: headers["a-im"] == "Full-Fidelity Feed" and (400, {})) as relay,
        following(Account(relay.url, account.key), target, name, tmp_path) as output,
    ):
        assert "does not show deletions" in output
        account.rest.load(link, [{"id": "new"}])
        eventually(lambda: target.items(name) == [{"id": "new"}])


def test_mistakes_are_named_without_the_key(account, target, copy):
    assert "there is no database or container" in copy(status=1).stderr
    assert "the same account" in copy(source=target, status=1).stderr
    assert "refused the key" in copy(source=Account(account.url, target.key), status=1).stderr
    message = target("copy", "--from", f"AccountKey={account.key}", status=1).stderr
    assert "AccountEndpoint=URL" in message and account.key not in message
