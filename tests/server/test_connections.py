"""What every port has in common: TLS, and clients that send nonsense."""

import contextlib
import json
import random
import socket
import ssl

import pytest
import requests

from harness.server import APIS


def shake_hands(server, api, name, certificate=None):
    context = ssl.create_default_context(cafile=certificate or server.certificate)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    with (
        socket.create_connection((server.host, server.port(api)), timeout=30) as plain,
        context.wrap_socket(plain, server_hostname=name) as secure,
    ):
        return secure.getpeercert()


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("name", ["localhost", "127.0.0.1"])
def test_every_port_takes_tls(server, api, name):
    assert ("DNS", "localhost") in shake_hands(server, api, name)["subjectAltName"]


def test_the_certificate_is_no_authority(server):
    assert ssl.create_default_context(cafile=server.certificate).cert_store_stats()["x509_ca"] == 0


def test_a_new_name_is_added_to_the_certificate_and_stays(start_server):
    server = start_server()
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(server, "sql", "db.test")
    server.flags = ["--tls-name", "db.test"]
    widened = shake_hands(server.crash_and_restart(), "sql", "db.test")
    server.flags = []
    assert shake_hands(server.crash_and_restart(), "sql", "db.test") == widened


def test_a_throw_away_server_with_more_names_leaves_the_others_trusted(server, start_server):
    first, second = (start_server("--ephemeral", "--tls-name", "db.test", embedded=True) for _ in range(2))
    assert shake_hands(first, "sql", "db.test") == shake_hands(second, "sql", "db.test")
    assert shake_hands(server, "sql", "localhost")


def test_the_users_own_certificate(start_server, tmp_path):
    issued = json.loads((start_server("--tls-name", "own.test").data / "tls.json").read_text())
    (tmp_path / "own.pem").write_text(issued["certificate"])
    (tmp_path / "own.key").write_text(issued["private_key"])
    server = start_server("--tls-cert", tmp_path / "own.pem", "--tls-key", tmp_path / "own.key")
    assert server.certificate == str(tmp_path / "own.pem")
    assert shake_hands(server, "mongo", "own.test")


@pytest.mark.parametrize("api", APIS)
def test_nonsense_ends_only_its_own_connection(server, api):
    rng = random.Random(api)
    openings = [b"", b"\x16", b"\x16\x03\x01", b"\xff" * 9, b"\x04\0\0\0\x01\x7f\xff\xff\xff", b"GET / HTTP/1.1\r\n"]
    with requests.Session() as bystander:
        for opening in openings:
            for length in [0, 30, 100_000]:
                with socket.create_connection((server.host, server.port(api)), timeout=30) as connection:
                    with contextlib.suppress(ConnectionError):
                        connection.sendall(opening + rng.randbytes(length))
                    with contextlib.suppress(OSError):
                        connection.shutdown(socket.SHUT_WR)
                    with contextlib.suppress(ConnectionError):
                        while connection.recv(1 << 16):
                            pass
                assert bystander.get(server.ready["sql"] + "ready").ok
    assert "panicked" not in server.output


def test_silent_connections_cannot_lock_users_out(start_server):
    server = start_server("--max-connections", "8")
    with contextlib.ExitStack() as cleanup:
        address = (server.host, server.port("sql"))
        silent = [cleanup.enter_context(socket.create_connection(address, timeout=30)) for _ in range(20)]
        assert requests.get(server.ready["sql"] + "ready").ok
        assert silent[0].recv(1) == b""
