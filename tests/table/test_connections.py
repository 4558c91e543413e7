"""The ways to reach the server, and what bad input does to it."""

import socket

import pytest
from azure.core.credentials import AzureNamedKeyCredential
from azure.data.tables import TableServiceClient

from harness import AZURITE_KEY, EMULATOR_KEY

from .clients import entity, failure, refused, row_keys


def exercise(service, name):
    with service:
        table = service.create_table(name)
        table.submit_transaction([("upsert", entity(row, a=1)) for row in "123"])
        table.update_entity(entity("2", b=2))
        assert row_keys(table, "a eq 1 and b eq 2") == ["2"]
        assert len(list(table.list_entities(results_per_page=1))) == 3
        assert service.get_service_properties()["cors"] is not None
        table.delete_table()


def client(server, url, **options):
    return TableServiceClient(url, credential=AzureNamedKeyCredential("localhost", server.key), **options)


def test_through_a_port_forwarder(server, forward):
    forwarder = forward(server.port("table"))
    exercise(client(server, f"http://127.0.0.1:{forwarder.port}"), "forwarded")
    assert forwarder.bytes_to_server > 0


def test_over_tls(server):
    exercise(client(server, f"https://localhost:{server.port('table')}", connection_verify=server.certificate), "tls")


def test_with_the_account_in_the_path(server):
    exercise(client(server, f"http://127.0.0.1:{server.port('table')}/localhost"), "pathstyle")


@pytest.mark.parametrize(
    "connection",
    [
        f"AccountName=localhost;AccountKey={EMULATOR_KEY};TableEndpoint=http://localhost:PORT/;",
        f"AccountName=devstoreaccount1;AccountKey={AZURITE_KEY};TableEndpoint=http://127.0.0.1:PORT/devstoreaccount1;",
    ],
)
def test_published_settings_work_only_under_the_emulator_flag(server, start_server, connection):
    def published(server):
        text = "DefaultEndpointsProtocol=http;" + connection.replace("PORT", str(server.port("table")))
        return TableServiceClient.from_connection_string(text)

    exercise(published(start_server("--ephemeral", "--emulator")), "emulated")
    with refused(403, "AuthenticationFailed"):
        published(server).create_table("emulated")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        pytest.param(b"{", (400, "InvalidInput"), id="cut short"),
        pytest.param(b'{"a":"\xff"}', (400, "InvalidInput"), id="not UTF-8"),
        pytest.param(b'{"a":' * 100_000, (400, "InvalidInput"), id="too deep"),
        pytest.param(b" " * (5 << 20), (413, "RequestBodyTooLarge"), id="too large"),
    ],
)
def test_a_bad_body_is_refused(rest, table, body, expected):
    assert failure(rest("POST", f"/{table.table_name}", data=body)) == expected
    assert row_keys(table) == []


@pytest.mark.parametrize("body", ["<a>" * 20_000, "<SignedIdentifiers><SignedIdentifier/>", "text"], ids=len)
def test_bad_xml_is_refused(rest, table, body):
    assert failure(rest("PUT", f"/{table.table_name}?comp=acl", data=body)) == (400, "InvalidXmlDocument")


@pytest.mark.parametrize("name", ["x-ms-version", "x-ms-client-request-id"])
def test_a_header_that_is_not_ascii_is_echoed(rest, name):
    assert rest("GET", "/Tables", {name: "café".encode()}).headers[name].encode("latin-1") == "café".encode()


def test_what_is_not_http_disturbs_no_other_client(server, table):
    with socket.create_connection((server.host, server.port("table")), timeout=30) as stranger:
        stranger.sendall(b"\x00\x01 not HTTP\r\n\r\n")
        table.create_entity(entity("r"))
        assert stranger.recv(12) in (b"HTTP/1.1 400", b"")
    assert row_keys(table) == ["r"]
