"""$filter, $select, $top and continuations."""

import operator
import random
import uuid
from datetime import datetime, timezone

import pytest
from azure.data.tables import EdmType, EntityProperty

from .clients import entity, failure, refused, row_keys

COMPARISONS = {name: getattr(operator, name) for name in ["eq", "ne", "lt", "le", "gt", "ge"]}
KEYS = ["", "a", "a b", "ab", "b", "é", "~", "~a"]
VALUES = [
    *["", "a", "it's", "x" * 600, "x" * 600 + "y"],
    *[-1, 0, 1, 1.0, 1.5, 2**53, 2**53 + 1, float("inf"), float("nan")],
    *[True, False, b"", b"\x00", b"\xff", uuid.UUID(int=1), uuid.UUID(int=2)],
    *[datetime(2020, 1, day, tzinfo=timezone.utc) for day in (1, 2)],
]


def literal(value):
    match value:
        case bool():
            return str(value).lower()
        case str():
            return "'{}'".format(value.replace("'", "''"))
        case bytes():
            return f"X'{value.hex()}'"
        case uuid.UUID():
            return f"guid'{value}'"
        case datetime():
            return f"datetime'{value:%Y-%m-%dT%H:%M:%SZ}'"
    return repr(value)


def kind(value):
    return float if type(value) is int else type(value)


def random_filter(rng, depth=0):
    """The text of a filter, and the same filter as a function of an entity."""
    shape = rng.choice(["compare", "compare", "and", "and", "or", "not"]) if depth < 3 else "compare"
    if shape == "compare":
        name, comparison = rng.choice(["PartitionKey", "RowKey", "a", "b"]), rng.choice([*COMPARISONS, "eq", "eq"])
        value = rng.choice([*KEYS, 1] if name.endswith("Key") else [v for v in VALUES if repr(v) not in ("inf", "nan")])
        compare = COMPARISONS[comparison]
        return (
            f"{name} {comparison} {literal(value)}",
            lambda one: kind(one.get(name)) is kind(value) and compare(one[name], value),
        )
    (left_text, left), (right_text, right) = random_filter(rng, depth + 1), random_filter(rng, depth + 1)
    if shape == "not":
        return f"not ({left_text})", lambda one: not left(one)
    combine = all if shape == "and" else any
    return f"({left_text}) {shape} ({right_text})", lambda one: combine([left(one), right(one)])


def typed(value):
    return EntityProperty(value, EdmType.INT64) if type(value) is int and value >= 2**31 else value


def test_random_filters_agree_with_a_model_page_by_page(table):
    rng = random.Random(1)
    entities = [
        entity(row, partition, **{name: rng.choice(VALUES) for name in "ab" if rng.random() < 0.9})
        for partition in sorted(KEYS)
        for row in sorted(KEYS)
    ]
    for one in rng.sample(entities, len(entities)):
        table.create_entity({name: typed(value) for name, value in one.items()})
    for _ in range(250):
        text, holds = random_filter(rng)
        found = table.query_entities(text, select=["PartitionKey", "RowKey"], results_per_page=rng.choice([7, 30]))
        assert list(found) == [entity(one["RowKey"], one["PartitionKey"]) for one in entities if holds(one)], text


def test_times_compare_to_100_nanoseconds(table):
    for digit in "12":
        table.create_entity(entity(digit, at=EntityProperty(f"2020-01-01T00:00:00.000000{digit}Z", EdmType.DATETIME)))
    assert row_keys(table, "at gt datetime'2020-01-01T00:00:00.0000001Z'") == ["2"]
    first = table.get_entity("p", "1").metadata["timestamp"].tables_service_value
    assert row_keys(table, f"Timestamp eq datetime'{first}'") == ["1"]
    assert row_keys(table, f"Timestamp gt datetime'{first}'") == ["2"]


def test_select_returns_just_the_named_properties(table):
    etag = table.create_entity(entity("r", a=1, b=EntityProperty(2, EdmType.INT64)))["etag"]
    [found] = table.list_entities(select=["b", "absent"])
    assert (found, found.metadata["etag"]) == ({"b": EntityProperty(2, EdmType.INT64), "absent": None}, etag)
    assert table.get_entity("p", "r", select="a") == {"a": 1}


def test_a_page_holds_1000_unless_told_and_the_last_has_no_continuation(table):
    for hundred in range(11):
        table.submit_transaction([("create", entity(f"{hundred:02}{row:02}")) for row in range(100)])
    for size, lengths in [(None, [1000, 100]), (550, [550, 550]), (2000, [1100])]:
        assert [len(list(page)) for page in table.list_entities(results_per_page=size).by_page()] == lengths


def test_a_continuation_outlives_changes_around_it(table):
    table.submit_transaction([("create", entity(row, n=1)) for row in "bdfh"])
    pages = table.query_entities("n eq 1", results_per_page=2).by_page()
    assert [found["RowKey"] for found in next(pages)] == ["b", "d"]
    changes = [("delete", entity(row)) for row in "df"] + [("create", entity(row, n=1)) for row in "ag"]
    table.submit_transaction(changes)
    rest = table.query_entities("n eq 1").by_page(continuation_token=pages.continuation_token)
    assert [found["RowKey"] for found in next(rest)] == ["g", "h"]


@pytest.mark.parametrize("text", ["a eq", "a = 1", "startswith(a, 'x')", "(" * 5000 + "true" + ")" * 5000])
def test_a_malformed_filter_is_refused(table, text):
    with refused(400, "InvalidInput"):
        row_keys(table, text)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("$top=-1", (400, "InvalidInput")),
        ("NextPartitionKey=garbled&NextRowKey=!", (400, "InvalidInput")),
        ("$orderby=a", (501, "NotImplemented")),
        ("$skip=1", (501, "NotImplemented")),
        ("$format=application/atom%2Bxml", (415, "AtomFormatNotSupported")),
    ],
)
def test_an_option_is_never_ignored(rest, table, query, expected):
    assert failure(rest("GET", f"/{table.table_name}()?{query}")) == expected
