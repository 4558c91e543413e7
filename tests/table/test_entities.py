"""Single entities: the writes, ETags, types, keys and limits."""

import math
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

import pytest
from azure.core import MatchConditions
from azure.core.exceptions import ResourceModifiedError
from azure.data.tables import EdmType, EntityProperty, UpdateMode

from .clients import entity, failure, refused, row_keys

IF_UNCHANGED = {"match_condition": MatchConditions.IfNotModified}


def path(table, row="r"):
    return f"/{table.table_name}(PartitionKey='p',RowKey='{row}')"


def test_merge_keeps_other_properties_and_replace_drops_them(table):
    table.create_entity(entity("r", a=1, b=1))
    with refused(409, "EntityAlreadyExists"):
        table.create_entity(entity("r"))
    table.update_entity(entity("r", a=None, b=2, c=2), UpdateMode.MERGE)
    assert table.get_entity("p", "r") == entity("r", a=1, b=2, c=2)
    table.update_entity(entity("r", c=3), UpdateMode.REPLACE)
    assert table.get_entity("p", "r") == entity("r", c=3)
    table.delete_entity("p", "r")
    with refused(404, "ResourceNotFound"):
        table.get_entity("p", "r")


@pytest.mark.parametrize("mode", UpdateMode)
def test_only_an_upsert_creates_what_is_absent(table, mode):
    with refused(404, "ResourceNotFound"):
        table.update_entity(entity("r", a=1), mode)
    table.upsert_entity(entity("r", a=1), mode)
    assert table.get_entity("p", "r") == entity("r", a=1)


def test_a_stale_etag_changes_nothing(table):
    stale = table.create_entity(entity("r", a=1))["etag"]
    current = table.update_entity(entity("r", a=1))["etag"]
    assert stale != current == table.get_entity("p", "r").metadata["etag"]
    with refused(412, "UpdateConditionNotSatisfied"):
        table.update_entity(entity("r", a=2), etag=stale, **IF_UNCHANGED)
    with refused(412, "UpdateConditionNotSatisfied"):
        table.delete_entity("p", "r", etag=stale, **IF_UNCHANGED)
    assert table.get_entity("p", "r")["a"] == 1


def test_racing_writers_lose_no_update(table):
    def add_one(writer):
        table.upsert_entity(entity("merged", **{f"by{writer}": True}))
        for _ in range(100):
            counter = table.get_entity("p", "counter")
            counter["n"] += 1
            try:
                return table.update_entity(counter, **IF_UNCHANGED)["etag"]
            except ResourceModifiedError:
                continue

    table.create_entity(entity("counter", n=0))
    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(add_one, range(24)))) == 24
    assert table.get_entity("p", "counter")["n"] == 24
    assert len(table.get_entity("p", "merged")) == 2 + 24


def test_every_type_comes_back_exactly(table):
    written = entity(
        "r",
        text='naïve ☃ 🛰 "\\\n\0',
        small=-(2**31),
        big=EntityProperty(2**63 - 1, EdmType.INT64),
        small_but_wide=EntityProperty(1, EdmType.INT64),
        whole=5.0,
        tiny=5e-324,
        infinite=-math.inf,
        truth=False,
        guid=uuid.uuid4(),
        binary=bytes(range(256)),
        earliest=datetime(1601, 1, 1, tzinfo=timezone.utc),
    )
    latest = "9999-12-31T23:59:59.9999999Z"
    table.create_entity(written | {"nan": math.nan, "latest": EntityProperty(latest, EdmType.DATETIME)})
    read = table.get_entity("p", "r")
    assert math.isnan(read.pop("nan")) and read.pop("latest").tables_service_value == latest
    assert read == written and isinstance(read["whole"], float)


def test_names_that_other_apis_reserve_are_ordinary(table):
    written = entity("r", id=1, _id=2, _ts=3, _etag="4", ETag=5, ttl=-6, label=7, timestamp=8, Größe=9, _isEdge=True)
    table.create_entity(written)
    assert list(table.query_entities("id eq 1 and _id eq 2 and Größe eq 9")) == [written]


@pytest.mark.parametrize("key", ["", " ", "it's", "''", "a,b)='", "100%", "%41", "1+1", "東京🛰", "~int(7)", "é" * 1024])
def test_awkward_keys(table, key):
    table.create_entity(entity(key, key))
    table.update_entity(entity(key, key, a=1))
    assert table.get_entity(key, key) == entity(key, key, a=1)
    found = table.query_entities("PartitionKey eq @key and RowKey ge @key", parameters={"key": key})
    assert list(found) == [entity(key, key, a=1)]
    table.delete_entity(key, key)
    assert row_keys(table) == []


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({"PartitionKey": "p"}, "PropertiesNeedValue"),
        (entity(5), "InvalidInput"),
        (entity("a/b"), "OutOfRangeInput"),
        (entity("r", "a\tb"), "OutOfRangeInput"),
        (entity("x" * 1025), "OutOfRangeInput"),
        (entity("r", **{"123": 1}), "PropertyNameInvalid"),
        (entity("r", **{"x" * 256: 1}), "PropertyNameTooLong"),
        (entity("r", **{f"p{number}": 1 for number in range(253)}), "TooManyProperties"),
        (entity("r", a="x" * 2**20), "EntityTooLarge"),
        (entity("r", a={"nested": 1}), "InvalidInput"),
        (entity("r", **{"a": "1600-12-31T00:00:00Z", "a@odata.type": "Edm.DateTime"}), "OutOfRangeInput"),
    ],
)
def test_an_entity_past_a_limit_is_refused(rest, table, body, code):
    assert failure(rest("POST", f"/{table.table_name}", json=body)) == (400, code)
    assert row_keys(table) == []


def test_a_merge_cannot_grow_an_entity_past_a_limit(table):
    table.create_entity(entity("r", **{f"p{number}": 1 for number in range(252)}))
    with refused(400, "TooManyProperties"):
        table.update_entity(entity("r", one_more=1))


def test_each_level_of_metadata(rest, table):
    etag = table.create_entity(entity("r", big=EntityProperty(1, EdmType.INT64)))["etag"]
    none, minimal, full = (
        rest("GET", path(table), {"Accept": f"application/json;odata={level}metadata"}).json()
        for level in ["no", "minimal", "full"]
    )
    assert none == entity("r", Timestamp=none["Timestamp"], big="1")
    assert etag == "W/\"datetime'{}'\"".format(none["Timestamp"].replace(":", "%3A"))
    assert minimal == none | {
        "odata.metadata": f"{rest.url}/$metadata#{table.table_name}/@Element",
        "odata.etag": etag,
        "big@odata.type": "Edm.Int64",
    }
    assert full == minimal | {
        "odata.type": f"localhost.{table.table_name}",
        "odata.id": rest.url + path(table),
        "odata.editLink": path(table)[1:],
        "Timestamp@odata.type": "Edm.DateTime",
    }


@pytest.mark.parametrize(("prefer", "status"), [(None, 201), ("return-content", 201), ("return-no-content", 204)])
def test_prefer_decides_whether_an_insert_is_echoed(rest, table, prefer, status):
    response = rest("POST", f"/{table.table_name}", {"Prefer": prefer}, json=entity("r"))
    assert (response.status_code, response.headers.get("Preference-Applied")) == (status, prefer)
    assert response.headers["Location"] == rest.url + path(table)
    assert response.content == (rest("GET", path(table)).content if status == 201 else b"")


def test_a_merge_has_three_spellings(rest, table):
    for method, headers in [("PATCH", {}), ("MERGE", {}), ("POST", {"X-HTTP-Method": "MERGE"})]:
        assert rest(method, path(table), headers, json={method: 1}).status_code == 204
    assert table.get_entity("p", "r") == entity("r", PATCH=1, MERGE=1, POST=1)


def test_a_delete_must_say_which_version_it_means(rest, table):
    table.create_entity(entity("r"))
    assert failure(rest("DELETE", path(table))) == (400, "MissingRequiredHeader")
    assert failure(rest("DELETE", path(table), {"If-Match": "garbled"})) == (400, "InvalidInput")
    assert row_keys(table) == ["r"]
