"""The steps of the Testcontainers modules, replayed against the binary with the variables that the image sets."""

import re
import ssl
import urllib.request
from pathlib import Path

import pytest
from azure.cosmos import CosmosClient
from azure.cosmos.exceptions import CosmosHttpResponseError

from harness import EMULATOR_KEY, WRONG_KEY, free_port

DOCKERFILE = (Path(__file__).parents[2] / "Dockerfile").read_text()


@pytest.fixture
def start_container(start_server, tmp_path):
    def start(**given):
        variables = dict(re.findall(r"^ENV (\w+)=(.*)$", DOCKERFILE, re.MULTILINE))
        copy = tmp_path / variables["ORRERY_CERTIFICATE_COPY"].lstrip("/")
        copy.parent.mkdir(parents=True)
        local = {"ORRERY_BIND": "127.0.0.1", "ORRERY_CERTIFICATE_COPY": str(copy)}
        return start_server(env=variables | local | given, embedded=True)

    return start


def printed(server):
    return (server.folder / "output.log").read_bytes().decode()


def download(url):
    with urllib.request.urlopen(url, context=ssl._create_unverified_context()) as reply:
        return reply.read()


def test_java_and_dotnet_wait_for_the_line_and_trust_the_certificate(start_container, forward, tmp_path):
    server = start_container()
    assert any(re.fullmatch(r"(?s).*Started\r\n$", line) for line in printed(server).splitlines(keepends=True))
    endpoint = f"https://localhost:{forward(server.port('sql')).port}"
    (tmp_path / "trusted.pem").write_bytes(download(f"{endpoint}/_explorer/emulator.pem"))
    with CosmosClient(endpoint, EMULATOR_KEY, connection_verify=str(tmp_path / "trusted.pem")) as client:
        client.create_database("shop")
        assert [database["id"] for database in client.list_databases()] == ["shop"]


def test_python_gives_its_own_key_and_copies_the_certificate_out(start_container, tmp_path):
    server = start_container(
        AZURE_COSMOS_EMULATOR_KEY=WRONG_KEY,
        AZURE_COSMOS_EMULATOR_PARTITION_COUNT="None",
        AZURE_COSMOS_EMULATOR_IP_ADDRESS_OVERRIDE="127.0.1.1",
        AZURE_COSMOS_EMULATOR_ENABLE_DATA_PERSISTENCE="0",
    )
    endpoint = f"https://localhost:{server.port('sql')}"
    assert re.search(r"Started\s*$", printed(server)) and WRONG_KEY not in printed(server)
    assert b"<html" in download(f"{endpoint}/_explorer/index.html")
    copied = tmp_path / "tmp/cosmos/appdata/.system/profiles/Client/AppData/Local/CosmosDBEmulator/emulator.pem"
    with CosmosClient(endpoint, WRONG_KEY, connection_verify=str(copied)) as client:
        assert list(client.list_databases()) == []
    with pytest.raises(CosmosHttpResponseError, match="Unauthorized"):
        CosmosClient(endpoint, EMULATOR_KEY, connection_verify=str(copied))


def test_node_chooses_the_port_and_plain_text(start_container):
    port = free_port()
    assert "Now listening on: " in printed(start_container(PROTOCOL="http", PORT=str(port)))
    with CosmosClient(f"http://localhost:{port}", EMULATOR_KEY) as client:
        assert list(client.list_databases()) == []
