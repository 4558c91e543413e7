"""Transactional batches and bulk, in JSON and in HybridRow."""

import json
import struct
import zlib

import pytest
from azure.cosmos.exceptions import CosmosBatchOperationError

from .rest import key

BATCH = {"x-ms-cosmos-is-batch-request": "True", "x-ms-cosmos-batch-atomic": "True"}


def ids(container):
    return [item["id"] for item in container.read_all_items()]


def test_a_batch_sees_its_own_writes(container):
    results = container.execute_item_batch(
        [
            ("create", ({"id": "a", "pk": 1, "n": 1},)),
            ("patch", ("a", [{"op": "incr", "path": "/n", "value": 1}])),
            ("read", ("a",)),
            ("upsert", ({"id": "b", "pk": 1},)),
            ("replace", ("b", {"id": "b", "pk": 1, "n": 5})),
            ("delete", ("a",)),
        ],
        partition_key=1,
    )
    assert [result["statusCode"] for result in results] == [201, 200, 200, 201, 200, 204]
    assert results[2]["resourceBody"]["n"] == 2
    assert list(container.read_all_items()) == [results[4]["resourceBody"]]


@pytest.mark.parametrize(
    "operation, status",
    [
        (("create", ({"id": "old", "pk": 1},)), 409),
        (("create", ({"id": "elsewhere", "pk": 2},)), 400),
        (("read", ("absent",)), 404),
        (("delete", ("old",), {"if_match_etag": '"stale"'}), 412),
        (("patch", ("old", [{"op": "set", "path": "/n", "value": 1}]), {"filter_predicate": "FROM c WHERE c.n"}), 412),
    ],
)
def test_one_failure_undoes_the_batch(container, operation, status):
    container.create_item({"id": "old", "pk": 1})
    with pytest.raises(CosmosBatchOperationError) as caught:
        container.execute_item_batch([("create", ({"id": "a", "pk": 1},)), operation, ("delete", ("old",))], 1)
    assert [result["statusCode"] for result in caught.value.operation_responses] == [424, status, 424]
    assert ids(container) == ["old"]


def test_bulk_goes_on_after_a_failure(container, rest):
    create = [
        {"operationType": "Create", "partitionKey": f"[{pk}]", "resourceBody": {"id": name, "pk": pk}}
        for name, pk in [("a", 1), ("a", 1), ("b", 2)]
    ]
    bulk = BATCH | {"x-ms-cosmos-batch-atomic": "False", "x-ms-cosmos-batch-continue-on-error": "True"}
    reply = rest.send("POST", f"{container.container_link}/docs", create, bulk)
    assert (reply.status_code, [result["statusCode"] for result in reply.json()]) == (207, [201, 409, 201])
    assert ids(container) == ["a", "b"]


def sized(data):
    assert len(data) < 128
    return bytes([len(data)]) + data


def hybrid_row_stream(*rows):
    records = (struct.pack("<BiiI", 0x81, 2147473649, len(row), zlib.crc32(row)) + row for row in rows)
    return struct.pack("<BiBi", 0x81, 2147473648, 1, 10) + b"".join(records)


def operation_row(kind, name=None, body=None, sparse=b""):
    present = 0b11 | bool(name) << 4 | bool(body) << 6
    columns = (sized(name.encode()) if name else b"") + (sized(json.dumps(body).encode()) if body else b"")
    return struct.pack("<BiBii", 0x81, 2145473648, present, kind, 2) + columns + sparse


def result_rows(stream):
    """Each result's status and body."""
    assert stream[:10] == hybrid_row_stream()
    at = 10
    while at < len(stream):
        _, schema, length, checksum = struct.unpack_from("<BiiI", stream, at)
        row, at = stream[at + 13 : at + 13 + length], at + 13 + length
        _, row_schema, present, status, _ = struct.unpack_from("<BiBii", row)
        assert (schema, checksum, row_schema, row[-10:-8]) == (2147473649, zlib.crc32(row), 2145473649, b"\x10\x06")
        body = row[14 + 1 + row[14] : -10] if present & 8 else None
        yield status, body and json.loads(body[2:])


def test_hybrid_row(container, rest):
    def send(stream):
        return rest.send("POST", f"{container.container_link}/docs", stream, BATCH | key(1))

    no_body, stale = b"\x03\x0c", b"\x14\x09" + sized(b'"stale"')
    stream = hybrid_row_stream(operation_row(0, body={"id": "a", "pk": 1}, sparse=no_body), operation_row(2, "a"))
    assert list(result_rows(send(stream).content)) == [(201, None), (200, container.read_item("a", 1))]
    reply = send(hybrid_row_stream(operation_row(20, body={"id": "b", "pk": 1}), operation_row(4, "a", sparse=stale)))
    assert (reply.status_code, list(result_rows(reply.content))) == (207, [(424, None), (412, None)])
    for damaged in (stream[:-1], stream[:-1] + b"b", stream[:7]):
        assert send(damaged).status_code == 400
    assert ids(container) == ["a"]
