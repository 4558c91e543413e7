"""What each level does to a NoSQL request, and session tokens."""

import time

import pytest

from .account import (
    EAST,
    HOUR_MS,
    LEVEL,
    NORTH,
    PARTITION,
    TOKEN,
    Account,
    delete,
    eventually,
    get,
    put,
    status,
    values,
)


def charge(reply):
    return float(reply.headers["x-ms-request-charge"])


def test_a_region_behind_the_session_says_so(account, container, clients):
    west, north, east = clients
    put(west, container, "x", v=1)
    account.set_state("paused", NORTH)
    session = {TOKEN: put(west, container, "x", v=2).headers[TOKEN]}
    assert status(get(north, container, "x", session)) == (404, 1002)
    assert status(north.ask(container, "SELECT * FROM c", headers=session)) == (404, 1002)
    assert get(north, container, "x").json()["v"] == 1
    assert get(north, container, "x", session | {LEVEL: "Eventual"}).json()["v"] == 1
    assert get(east, container, "x", session).json()["v"] == 2
    account.set_state("online", NORTH)
    assert get(north, container, "x", session).json()["v"] == 2


def test_a_token_holds_across_a_split(account, container, clients):
    west, north, _ = clients
    account.set_state("paused", NORTH)
    session = {TOKEN: put(west, container, "x").headers[TOKEN]}
    split = f"{account.server.ready['sql']}_explorer/api/split?database={container.split('/')[1]}&container=items"
    assert west.session.post(split, headers={"authorization": f"Bearer {west.key}"}).ok
    assert status(get(north, container, "x", session)) == (404, 1002)
    assert get(west, container, "x", session).ok


def test_forged_and_foreign_tokens_are_refused(account, start_server):
    other = Account(start_server("--ephemeral"))
    short, long = other.create_container(), other.create_container()
    own = put(other.rest, short, "x").headers[TOKEN]
    of_another_container = [put(other.rest, long, "x").headers[TOKEN] for _ in range(3)][-1]
    of_another_account = put(account.rest, account.create_container(), "x").headers[TOKEN]
    version = int(own[2:].split("#")[0])
    assert get(other.rest, short, "x", {TOKEN: own}).ok
    assert get(other.rest, short, "x", {TOKEN: "0:-1#1"}).ok
    for token in [of_another_account, f"0:{version + 1}#1", f"0:{version}#99", f"7:{version}#99", f"{own}#1=99"]:
        assert status(get(other.rest, short, "x", {TOKEN: token})) == (404, 1002), token
    for token in ["0:", "x:1#1", "0:1#-2", f"{own}#1", f"{own}#x=1", f"{own},", "0:1#" + "9" * 30]:
        assert status(get(other.rest, short, "x", {TOKEN: token})) == (400, 0), token
    assert status(get(other.rest, short, "x", {TOKEN: of_another_container})) == (404, 1002)


@pytest.mark.parametrize(
    ("level", "name", "price"),
    [
        ("strong", "Strong", 2),
        ("bounded-staleness", "BoundedStaleness", 2),
        ("session", "Session", 1),
        ("consistent-prefix", "ConsistentPrefix", 1),
        ("eventual", "Eventual", 1),
    ],
)
def test_a_request_may_only_weaken_the_level(account, container, level, name, price):
    plain_write = charge(put(account.rest, container, "y"))
    account.set(consistency=level)
    assert account.rest.expect("GET", "")["userConsistencyPolicy"]["defaultConsistencyLevel"] == name
    assert charge(put(account.rest, container, "x")) == plain_write
    assert charge(get(account.rest, container, "x")) == price
    names = ["Eventual", "ConsistentPrefix", "Session", "BoundedStaleness", "Strong", "Nonsense"]
    allowed = [asked for asked in names if get(account.rest, container, "x", {LEVEL: asked}).ok]
    assert allowed == names[: names.index(name) + 1]
    assert charge(get(account.rest, container, "x", {LEVEL: "Eventual"})) == 1


def test_strong_writes_wait_for_a_majority_of_the_regions(account, container, clients):
    west, north, east = clients
    account.set(consistency="strong", lagMs=200)
    began = time.monotonic()
    put(west, container, "x", v=1)
    assert time.monotonic() - began >= 0.2
    assert get(north, container, "x").json()["v"] == 1
    account.set(lagMs=0)
    account.set_state("paused", NORTH)
    assert put(west, container, "x", v=2).ok
    assert get(north, container, "x").status_code == 503
    assert get(north, container, "x", {LEVEL: "Eventual"}).json()["v"] == 1
    account.set_state("paused", EAST)
    assert put(west, container, "x", v=3).status_code == 503
    account.set_state("offline", NORTH, EAST)
    assert put(west, container, "x", v=4).ok
    account.set_state("online", EAST)
    assert get(east, container, "x").json()["v"] == 4


def test_bounded_staleness_throttles_at_its_versions(account, container, clients):
    west, north, _ = clients
    account.set(consistency="bounded-staleness", stalenessVersions=3)
    account.set_state("paused", NORTH)
    replies = [put(west, container, "x", v=v) for v in range(4)]
    assert [reply.status_code for reply in replies] == [201, 200, 200, 429]
    assert int(replies[-1].headers["x-ms-retry-after-ms"]) > 0
    assert get(north, container, "x").status_code == 404
    assert put(west, account.create_container(), "x").ok
    account.set_state("online", NORTH)
    assert put(west, container, "x").ok


def test_bounded_staleness_throttles_at_its_time(account, container, clients):
    west, north, _ = clients
    account.set(consistency="bounded-staleness", stalenessMs=50)
    account.set_state("paused", NORTH)
    assert put(west, container, "x").ok
    time.sleep(0.06)
    assert put(west, container, "y").status_code == 429
    assert get(north, container, "x").ok


def test_only_eventual_reads_go_back_in_time(account, container, clients):
    west, north, _ = clients
    account.set(lagMs=HOUR_MS)
    put(west, container, "x")

    def statuses(level):
        return {get(north, container, "x", {LEVEL: level}).status_code for _ in range(4)}

    def is_half_way():
        """Sets a lag of which the write has covered just over half."""
        account.set(lagMs=2 * account.regions()[NORTH]["behind"]["ms"])
        seen = statuses("Eventual"), statuses("ConsistentPrefix")
        account.set(lagMs=HOUR_MS)
        if statuses("ConsistentPrefix") == {200}:  # The machine stalled, and the write arrived.
            account.set(lagMs=0)
            delete(west, container, "x")
            account.set(lagMs=HOUR_MS)
            put(west, container, "x")
            return None
        return seen

    assert eventually(lambda: time.sleep(0.4) or is_half_way()) == ({200, 404}, {404})


def test_a_lagging_region_has_the_latest_catalog_and_its_own_feed(account, clients):
    west, north, _ = clients
    container = account.create_container(indexingPolicy={"indexingMode": "none", "automatic": False})
    for v in range(20):
        put(west, container, f"i{v}", v=v)
    account.set_state("paused", NORTH)
    put(west, container, "i3", v=-3)
    definition = west.expect("GET", container)
    west.expect("PUT", container, definition | {"indexingPolicy": {"indexingMode": "consistent"}})
    eventually(lambda: values(west, container, "c.v = -3"))
    assert values(north, container, "c.v = 3") == {"i3": 3}
    feed = north.send("GET", f"{container}/docs", headers=PARTITION | {"a-im": "Incremental Feed"})
    assert [item["v"] for item in feed.json()["Documents"]] == list(range(20))
    newer = account.create_container()
    put(west, newer, "x")
    assert values(north, newer) == {}
