"""Entity group transactions."""

import json

import pytest
from azure.data.tables import RequestTooLargeError, TableTransactionError, UpdateMode

from .clients import entity, failure, row_keys

REPLACE = {"mode": UpdateMode.REPLACE}


def insert(table_name, body):
    return f"POST /{table_name} HTTP/1.1\r\nContent-Type: application/json\r\n\r\n{json.dumps(body)}"


def test_every_kind_of_write_applies(table):
    table.submit_transaction([("create", entity(row, a=1)) for row in ["merged", "replaced", "deleted"]])
    results = table.submit_transaction(
        [
            ("create", entity("created")),
            ("update", entity("merged", b=2)),
            ("update", entity("replaced", b=2), REPLACE),
            ("upsert", entity("upserted", b=2)),
            ("delete", entity("deleted")),
        ]
    )
    found = list(table.list_entities())
    assert found == [entity("created"), entity("merged", a=1, b=2), entity("replaced", b=2), entity("upserted", b=2)]
    assert [result.get("etag") for result in results] == [one.metadata["etag"] for one in found] + [None]


@pytest.mark.parametrize(
    ("operation", "status", "code"),
    [
        (("create", entity("taken")), 409, "EntityAlreadyExists"),
        (("update", entity("absent")), 404, "ResourceNotFound"),
        (("upsert", entity("first")), 400, "InvalidDuplicateRow"),
        (("create", entity("r", **{"123": 1})), 400, "PropertyNameInvalid"),
    ],
)
def test_a_failure_names_its_operation_and_changes_nothing(table, operation, status, code):
    table.create_entity(entity("taken"))
    with pytest.raises(TableTransactionError) as caught:
        table.submit_transaction([("create", entity("first")), ("create", entity("second")), operation])
    assert (caught.value.index, caught.value.status_code, caught.value.error_code) == (2, status, code)
    assert row_keys(table) == ["taken"]


def test_a_batch_keeps_to_one_partition_of_one_table(rest, table):
    for other in [insert(table.table_name, entity("r", "q")), insert("another", entity("s"))]:
        response = rest.batch(insert(table.table_name, entity("r")), other)
        assert response.status_code == 202
        assert "CommandsInBatchActOnDifferentPartitions" in response.text and '"1:' in response.text
    assert row_keys(table) == []


def test_a_batch_holds_100_operations_and_4_mebibytes(table):
    with pytest.raises(TableTransactionError):
        table.submit_transaction([("create", entity(str(row))) for row in range(101)])
    with pytest.raises(RequestTooLargeError):
        table.submit_transaction([("create", entity(str(row), a="x" * 900_000)) for row in range(5)])
    assert row_keys(table) == []


def test_a_batch_may_be_one_query(rest, table):
    table.create_entity(entity("r", a=41))
    request = f"GET /{table.table_name}(PartitionKey='p',RowKey='r') HTTP/1.1\r\n\r\n"
    body = f"--b\r\nContent-Type: application/http\r\n\r\n{request}\r\n--b--\r\n"
    response = rest("POST", "/$batch", {"Content-Type": "multipart/mixed; boundary=b"}, data=body)
    assert response.status_code == 202 and "HTTP/1.1 200 OK" in response.text and '"a":41' in response.text


@pytest.mark.parametrize("request_line", ["DELETE /Tables('{}')", "POST /$batch", "GET /{}()"])
def test_a_changeset_holds_only_entity_writes(rest, table, request_line):
    response = rest.batch(f"{request_line.format(table.table_name)} HTTP/1.1\r\n\r\n")
    assert "HTTP/1.1 400 Bad Request" in response.text
    assert row_keys(table) == []


def test_a_malformed_batch_is_refused(rest):
    assert failure(rest.batch("not a request")) == (400, "InvalidInput")
    assert failure(rest("POST", "/$batch", json={})) == (400, "InvalidInput")
