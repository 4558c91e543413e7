"""The account key, shared access signatures, stored access policies and CORS."""

import email.utils
import time
from datetime import datetime, timedelta, timezone

import pytest
import requests
from azure.core.credentials import AzureNamedKeyCredential, AzureSasCredential
from azure.data.tables import (
    ResourceTypes,
    TableAccessPolicy,
    TableClient,
    TableCorsRule,
    TableMetrics,
    TableServiceClient,
    TableTransactionError,
    generate_account_sas,
    generate_table_sas,
)

from harness import WRONG_KEY

from .clients import endpoint, entity, failure, refused, row_keys, service_client


def in_hours(hours):
    return datetime.now(timezone.utc).replace(microsecond=0) + timedelta(hours=hours)


@pytest.fixture
def token(service, table):
    def make(**fields):
        fields = {"permission": "raud", "expiry": in_hours(1)} | fields
        return generate_table_sas(service.credential, table.table_name, **fields)

    return make


@pytest.fixture
def holder(server, table):
    """A client of the table that has only a token."""
    return lambda token, name=table.table_name: TableClient(
        endpoint(server), name, credential=AzureSasCredential(token)
    )


def test_a_wrong_key_or_name_is_refused(server, table):
    for name, key in [("localhost", WRONG_KEY), ("stranger", server.key)]:
        client = TableClient(endpoint(server), table.table_name, credential=AzureNamedKeyCredential(name, key))
        with refused(403, "AuthenticationFailed"):
            client.create_entity(entity("r"))
    assert failure(requests.get(f"{endpoint(server)}/Tables")) == (403, "AuthenticationFailed")


def test_an_old_signature_is_refused(rest):
    old = email.utils.formatdate(time.time() - 16 * 60, usegmt=True)
    assert failure(rest("GET", "/Tables", {"x-ms-date": old})) == (403, "AuthenticationFailed")


@pytest.mark.parametrize(
    ("needed", "act"),
    [
        ("r", row_keys),
        ("r", lambda client: client.get_entity("p", "r")),
        ("a", lambda client: client.create_entity(entity("new"))),
        ("u", lambda client: client.update_entity(entity("r"))),
        ("au", lambda client: client.upsert_entity(entity("r"))),
        ("d", lambda client: client.delete_entity("p", "r")),
    ],
)
def test_each_operation_needs_its_permissions(table, token, holder, needed, act):
    table.create_entity(entity("r"))
    for letter in needed:
        with refused(403, "AuthorizationPermissionMismatch"):
            act(holder(token(permission="raud".replace(letter, ""))))
    act(holder(token(permission=needed)))


def test_a_token_works_only_as_it_was_signed(service, token, holder):
    cases = [
        (token(expiry=in_hours(-1)), "AuthenticationFailed"),
        (token(start=in_hours(1)), "AuthenticationFailed"),
        (token(permission="a").replace("sp=a", "sp=r"), "AuthenticationFailed"),
        (token(end_pk="a").replace("epk=a", "epk=z"), "AuthenticationFailed"),
        (token(protocol="https"), "AuthorizationProtocolMismatch"),
        (token(ip_address_or_range="127.0.0.2-127.0.0.9"), "AuthorizationSourceIPMismatch"),
    ]
    for text, code in cases:
        with refused(403, code):
            row_keys(holder(text))
    assert row_keys(holder(token(ip_address_or_range="127.0.0.1", protocol="https,http"))) == []


def test_a_table_token_reaches_nothing_else(service, token, holder):
    service.create_table("private")
    for act in [lambda: row_keys(holder(token(), "private")), holder(token()).delete_table]:
        with refused(403, "AuthorizationFailure"):
            act()


def test_a_key_range_bounds_reads_writes_and_batches(table, token, holder):
    for partition in "abcd":
        table.submit_transaction([("create", entity(partition + row, partition)) for row in "123"])
    client = holder(token(start_pk="a", start_rk="a3", end_pk="c", end_rk="c1"))
    assert row_keys(client) == ["a3", "b1", "b2", "b3", "c1"]
    assert row_keys(client, "PartitionKey eq 'd' or RowKey eq 'b1'") == ["b1"]
    assert row_keys(holder(token(start_pk="d"))) == ["d1", "d2", "d3"]
    client.create_entity(entity("anything", "b"))
    for act in [lambda: client.get_entity("a", "a2"), lambda: client.create_entity(entity("c11", "c"))]:
        with refused(403, "AuthorizationFailure"):
            act()
    with pytest.raises(TableTransactionError) as caught:
        client.submit_transaction([("delete", entity("c1", "c")), ("delete", entity("c2", "c"))])
    assert (caught.value.index, caught.value.status_code) == (1, 403)
    assert row_keys(table, "PartitionKey eq 'c'") == ["c1", "c2", "c3"]


def test_removing_a_stored_policy_revokes_its_tokens(table, token, holder):
    expiry = in_hours(1)
    table.set_table_access_policy({"readers": TableAccessPolicy(permission="r", expiry=expiry), "empty": None})
    policies = table.get_table_access_policy()
    assert (policies["readers"].permission, policies["readers"].expiry, policies["empty"]) == ("r", expiry, None)
    client = holder(token(policy_id="readers", permission=None, expiry=None))
    assert row_keys(client) == []
    with refused(403, "AuthorizationPermissionMismatch"):
        client.create_entity(entity("r"))
    table.set_table_access_policy({})
    with refused(403, "AuthenticationFailed"):
        row_keys(client)


def test_an_account_token_is_bound_by_its_resource_types(server, service):
    def client(resource_types, permission):
        token = generate_account_sas(service.credential, ResourceTypes(**resource_types), permission, in_hours(1))
        return TableServiceClient(endpoint(server), credential=AzureSasCredential(token))

    with refused(403, "AuthorizationResourceTypeMismatch"):
        client({"object": True}, "rwdlacu").create_table("bytoken")
    with refused(403, "AuthorizationPermissionMismatch"):
        client({"container": True}, "r").create_table("bytoken")
    client({"container": True, "object": True}, "wa").create_table("bytoken").create_entity(entity("r"))
    assert row_keys(client({"object": True}, "r").get_table_client("bytoken")) == ["r"]


def test_cors_follows_the_service_properties_across_a_restart(start_server):
    server = start_server()
    rule = TableCorsRule(
        ["https://*.app.example"], ["GET"], allowed_headers=["x-ms-*"], exposed_headers=["x-ms-*"], max_age_in_seconds=9
    )
    with service_client(server) as service:
        service.set_service_properties(cors=[rule])
        service.set_service_properties(hour_metrics=TableMetrics(enabled=True, include_apis=True))
    server.crash_and_restart()

    def preflight(origin="https://www.app.example", method="GET", headers="x-ms-date, X-MS-Version"):
        asked = {"Origin": origin, "Access-Control-Request-Method": method, "Access-Control-Request-Headers": headers}
        return requests.options(f"{endpoint(server)}/Tables", headers=asked)

    allowed = preflight().headers
    assert (allowed["Access-Control-Allow-Origin"], allowed["Access-Control-Max-Age"]) == (
        "https://www.app.example",
        "9",
    )
    accented = "https://café.app.example".encode()
    assert preflight(origin=accented).headers["Access-Control-Allow-Origin"].encode("latin-1") == accented
    for response in [preflight(origin="https://other.example"), preflight(method="PUT"), preflight(headers="x-other")]:
        assert failure(response) == (403, "CorsPreflightFailure")
    actual = requests.get(f"{endpoint(server)}/Tables", headers={"Origin": "https://www.app.example"}).headers
    assert "x-ms-request-id" in actual["Access-Control-Expose-Headers"]
    with service_client(server) as service:
        assert service.get_service_properties()["hour_metrics"].enabled
