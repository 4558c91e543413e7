import subprocess

import pytest
from pymongo.errors import PyMongoError

from engine.load import create_container, eventually, rest
from harness import free_port
from harness.postgres import Postgres
from mongo.clients import connect
from server.refusal import refusal
from sql.rest import Rest


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgres://me:secret@127.0.0.1:{port}/d", "cannot use PostgreSQL at 127.0.0.1:{port}/d"),
        ("postgres://me@127.0.0.1:{port}/d?password=secret", "refused"),
        ("postgres://me:se@cret@127.0.0.1:{port}/d", "%40"),
        ("postgres://me:secret@127.0.0.1:port/d", "not valid"),
        ("postgres://me:secret@127.0.0.1:{port}/d?shards=0", "from 1 to 256"),
        ("postgres://me:secret@127.0.0.1:{port}/d?sslmode=never", "sslmode"),
        ("mysql://me:secret@127.0.0.1:{port}/d", "postgres://USER"),
    ],
)
def test_a_bad_url_is_one_line_without_the_password(tmp_path, url, message):
    port = free_port()
    line = refusal(tmp_path, "--engine", url.format(port=port))
    assert message.format(port=port) in line
    assert "cret" not in line


def test_flags_that_do_not_go_with_an_engine(tmp_path, database):
    assert "--ephemeral" in refusal(tmp_path, "--engine", database, "--ephemeral")
    assert "--durability" in refusal(tmp_path, "--engine", database, "--durability", "buffered")
    assert "--engine" in refusal(tmp_path, "--standby", f"West={database}")


def test_a_read_only_database_is_refused(tmp_path, postgres, database):
    postgres.sql(f"ALTER DATABASE {database.rsplit('/')[-1]} SET default_transaction_read_only = on")
    assert "does not allow writes" in refusal(tmp_path, "--engine", database)


def test_a_schema_that_does_not_fit_is_refused(tmp_path, start_server, postgres, database):
    assert start_server("--engine", f"{database}?shards=3").stop() == 0
    assert "has 3 shards" in refusal(tmp_path, "--engine", f"{database}?shards=4")
    postgres.sql("UPDATE orrery.account SET format = format + 1", database)
    assert "use a newer Orrery" in refusal(tmp_path, "--engine", database)


def test_gateways_share_their_keys(gateways):
    def keys(gateway):
        headers = {"authorization": f"Bearer {gateway.key}"}
        return rest(gateway).expect("GET", "_explorer/api/keys", headers=headers)["keys"]

    assert keys(gateways[0]) == keys(gateways[1])
    assert len({found["key"] for found in keys(gateways[0])}) == 4


def test_a_key_that_one_gateway_regenerates_is_replaced_on_all(gateways):
    old = rest(gateways[1])
    with connect(gateways[1]) as signed_in:
        signed_in.list_database_names()
        headers = {"authorization": f"Bearer {gateways[0].key}"}
        listed = rest(gateways[0]).expect("POST", "_explorer/api/keys/primary/regenerate", headers=headers)["keys"]
        assert rest(gateways[0]).send("GET", "dbs").status_code == 401
        eventually(lambda: old.send("GET", "dbs").status_code == 401)
        with pytest.raises(PyMongoError):
            eventually(lambda: signed_in.list_database_names() is None)
    for found in listed:
        client = Rest(old.url, found["key"])
        eventually(lambda client=client: client.send("GET", "dbs").ok)
        assert client.send("POST", "dbs", {"id": found["name"]}).ok != found["readOnly"]
    assert gateways[1].crash_and_restart().key == listed[0]["key"]


def test_tls_checks_the_certificate(tmp_path, start_server):
    with Postgres() as postgres:
        certificate, private = postgres.data / "server.crt", postgres.data / "server.key"
        request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
        leaf = ["-addext", "basicConstraints=critical,CA:FALSE", "-out", certificate, "-keyout", private]
        subprocess.run([*request.split(), *leaf], check=True, capture_output=True)
        postgres.give(private)
        postgres.stop()
        postgres.settings["ssl"] = "on"
        postgres.start()
        assert "certificate" in refusal(tmp_path, "--engine", f"{postgres.url()}?sslmode=require")
        create_container(start_server("--engine", f"{postgres.url()}?sslrootcert={certificate}"))
        sessions = (
            "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'orrery'"
        )
        assert postgres.sql(sessions) == "t"
