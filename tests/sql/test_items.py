"""Items: the five operations, conditions, partition keys, unique keys, expiry and patch."""

import concurrent.futures
import time

import pytest
from azure.core import MatchConditions
from azure.cosmos.partition_key import NonePartitionKeyValue, NullPartitionKeyValue

from .rest import key


def own(item):
    return {name: value for name, value in item.items() if not name.startswith("_")}


def test_an_item_comes_back_as_it_was_written(container):
    item = {
        "text": 'é "quoted" \\ \n \x00 😀',
        "id": "a b+c%d&é",
        "pk": "p",
        "numbers": [0, -1, 2**31, 2**63 - 1, 0.1, 1e300, -1.5e-300],
        "nested": {"id": 1, "_rid": [None, True, {}, []]},
        "~": 1,
        "~id": 2,
        "": 3,
    }
    created = container.create_item(item)
    assert list(own(created).items()) == list(item.items())
    assert container.read_item(item["id"], "p") == created
    assert list(container.read_all_items()) == [created]
    assert abs(created["_ts"] - time.time()) < 60


def test_create_replace_upsert_and_delete(container, refused):
    first = container.create_item({"id": "a", "pk": 1, "n": 1})
    with refused(409):
        container.create_item({"id": "a", "pk": 1.0})
    container.create_item({"id": "a", "pk": "1"})
    second = container.replace_item("a", first | {"n": 2})
    third = container.upsert_item({"id": "a", "pk": 1, "n": 3})
    assert first["_rid"] == second["_rid"] == third["_rid"]
    assert len({first["_etag"], second["_etag"], third["_etag"]}) == 3
    container.delete_item("a", 1)
    for act in (lambda: container.read_item("a", 1), lambda: container.replace_item("a", third)):
        with refused(404):
            act()
    assert container.read_item("a", "1")["pk"] == "1"


def test_a_replacement_may_take_another_id(container, refused):
    container.create_item({"id": "a", "pk": 1})
    container.create_item({"id": "b", "pk": 1})
    with refused(409):
        container.replace_item("a", {"id": "b", "pk": 1})
    container.replace_item("a", {"id": "c", "pk": 1})
    assert [item["id"] for item in container.read_all_items()] == ["b", "c"]


def test_a_stale_etag_changes_nothing(container, rest, refused):
    old = container.create_item({"id": "a", "pk": 1, "n": 1})
    new = container.upsert_item(old | {"n": 2})
    stale = {"etag": old["_etag"], "match_condition": MatchConditions.IfNotModified}
    for write in (
        lambda: container.replace_item("a", old, **stale),
        lambda: container.upsert_item(old, **stale),
        lambda: container.patch_item("a", 1, [{"op": "remove", "path": "/n"}], **stale),
        lambda: container.delete_item("a", 1, **stale),
    ):
        with refused(412):
            write()
    assert container.read_item("a", 1) == new
    reply = rest.send("GET", f"{container.container_link}/docs/a", headers=key(1) | {"if-none-match": new["_etag"]})
    assert (reply.status_code, reply.content) == (304, b"")


def test_items_are_also_reached_by_rid(container, rest):
    item = container.create_item({"id": "a", "pk": 1})
    assert rest.expect("GET", item["_self"], headers=key(1)) == item
    assert rest.send("GET", item["_self"], headers=key(2)).status_code == 404
    rest.expect("DELETE", item["_self"], headers=key(1))
    assert rest.query(container.read()["_self"].rstrip("/"), "SELECT * FROM c") == []


def test_absent_and_null_keys_are_different_partitions(container):
    container.create_item({"id": "a", "which": "absent"})
    container.create_item({"id": "a", "pk": None, "which": "null"})
    assert container.read_item("a", NonePartitionKeyValue)["which"] == "absent"
    assert container.read_item("a", NullPartitionKeyValue)["which"] == "null"


def test_the_key_in_the_header_must_be_the_item_s(container, rest):
    reply = rest.send("POST", f"{container.container_link}/docs", {"id": "a", "pk": 1}, key(2))
    assert (reply.status_code, reply.headers["x-ms-substatus"]) == (400, "1001")


def test_a_prefix_of_a_hierarchical_key_covers_its_partitions(create_container):
    container = create_container(["/tenant", "/user"], offer_throughput=30_000)
    for tenant in "abc":
        for user in range(4):
            container.create_item({"id": "x", "tenant": tenant, "user": user})
    assert container.read_item("x", ["b", 2])["user"] == 2
    found = container.query_items("SELECT c.tenant, c.user FROM c", partition_key=["b"])
    assert list(found) == [{"tenant": "b", "user": user} for user in range(4)]


def test_unique_keys_hold_within_a_partition(create_container, refused):
    container = create_container(unique_key_policy={"uniqueKeys": [{"paths": ["/name/first", "/city"]}]})
    container.create_item({"id": "a", "pk": 1, "name": {"first": "Ann"}})
    container.create_item({"id": "b", "pk": 2, "name": {"first": "Ann"}})
    with refused(409, "Unique index constraint violation"):
        container.create_item({"id": "c", "pk": 1, "name": {"first": "Ann"}, "city": None})
    container.delete_item("a", 1)
    container.create_item({"id": "c", "pk": 1, "name": {"first": "Ann"}})


def test_items_expire_by_their_own_life_or_the_container_s(create_container, refused):
    container = create_container(default_ttl=1)
    with refused(400, "ttl"):
        container.create_item({"id": "bad", "pk": 1, "ttl": 0})
    for item in ({"id": "for ever", "ttl": -1}, {"id": "long", "ttl": 600}, {"id": "default"}):
        container.create_item(item | {"pk": 1})
    time.sleep(1.1)
    assert [item["id"] for item in container.read_all_items()] == ["for ever", "long"]
    container.create_item({"id": "default", "pk": 1})


def test_read_many_and_delete_by_partition_key(create_container):
    container = create_container(offer_throughput=18_000)
    for number in range(30):
        container.create_item({"id": str(number), "pk": number % 6})
    wanted = [("1", 1), ("8", 2), ("29", 5), ("7", 0), ("none", 1)]
    assert sorted(item["id"] for item in container.read_items(wanted)) == ["1", "29", "8"]
    container.delete_all_items_by_partition_key(2)
    assert sorted(int(item["id"]) for item in container.read_all_items()) == [n for n in range(30) if n % 6 != 2]


BEFORE = {"n": 1, "list": [1, 2], "o": {"a/b": 1}}


@pytest.mark.parametrize(
    "op, path, argument, change",
    [
        ("add", "/list/0", 0, {"list": [0, 1, 2]}),
        ("add", "/list/-", 3, {"list": [1, 2, 3]}),
        ("add", "/n", None, {"n": None}),
        ("set", "/list/0", 0, {"list": [0, 2]}),
        ("set", "/list/2", 3, {"list": [1, 2, 3]}),
        ("replace", "/o/a~1b", 2, {"o": {"a/b": 2}}),
        ("remove", "/list/0", None, {"list": [2]}),
        ("incr", "/n", 0.5, {"n": 1.5}),
        ("incr", "/new", 2, {"new": 2}),
        ("move", "/o/x", "/list/1", {"list": [1], "o": {"a/b": 1, "x": 2}}),
        ("add", "/list/3", 0, None),
        ("add", "/absent/a", 0, None),
        ("replace", "/absent", 0, None),
        ("remove", "/list/2", None, None),
        ("incr", "/list", 1, None),
        ("move", "/o/x", "/o", None),
        ("set", "/id", "b", None),
        ("set", "/pk", 2, None),
        ("set", "/_ts", 2, None),
    ],
)
def test_patch(container, refused, op, path, argument, change):
    item = {"id": "a", "pk": 1} | BEFORE
    container.create_item(item)
    operations = [{"op": op, "path": path, "from" if op == "move" else "value": argument}]
    if change is None:
        with refused(400):
            container.patch_item("a", 1, [{"op": "incr", "path": "/n", "value": 1}, *operations])
    else:
        container.patch_item("a", 1, operations)
    assert own(container.read_item("a", 1)) == item | (change or {})


def test_a_patch_applies_only_if_its_condition_holds(container, refused):
    container.create_item({"id": "a", "pk": 1, "stock": 1})
    take = ("a", 1, [{"op": "incr", "path": "/stock", "value": -1}])
    assert container.patch_item(*take, filter_predicate="FROM p WHERE p.stock > 0")["stock"] == 0
    with refused(412):
        container.patch_item(*take, filter_predicate="FROM p WHERE p.stock > 0")


def test_a_condition_that_is_not_text_is_refused(container, rest):
    container.create_item({"id": "a", "pk": 1})
    patch = {"operations": [{"op": "set", "path": "/n", "value": 1}], "condition": {"query": "FROM c WHERE false"}}
    assert rest.send("PATCH", f"{container.container_link}/docs/a", patch, key(1)).status_code == 400


def test_concurrent_increments_are_all_counted(container):
    container.create_item({"id": "a", "pk": 1, "n": 0})
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        patches = pool.map(
            lambda _: container.patch_item("a", 1, [{"op": "incr", "path": "/n", "value": 1}]), range(80)
        )
        assert sorted(item["n"] for item in patches) == list(range(1, 81))


def test_a_negative_zero_is_a_partition_key_of_its_own_as_the_sdks_hash_it(container, rest):
    negative = container.create_item({"id": "a", "pk": -0.0, "sign": "-"})
    container.create_item({"id": "a", "pk": 0, "sign": "+"})
    assert repr(negative["pk"]) == "-0.0"
    container.replace_item("a", negative | {"n": 1})
    assert [container.read_item("a", zero).get("n") for zero in (-0.0, 0.0, 0)] == [1, None, None]
    assert sorted(rest.query(container.container_link, "SELECT VALUE c.sign FROM c WHERE c.pk = 0")) == ["+", "-"]
