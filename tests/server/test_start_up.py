"""Starting and stopping: what is kept, what is printed, and what stops start-up."""

import signal
import socket
import stat
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from harness import EMULATOR_KEY, WRONG_KEY, Server, binary
from harness.server import APIS

from .refusal import refusal


def test_the_ready_file_names_every_api_and_only_its_owner_reads_it(server):
    assert set(server.ready) == {"key", "certificate", "explorer", "regions", *APIS}
    assert server.ready["sql"] == f"http://127.0.0.1:{server.port('sql')}/"
    assert server.ready["mongo"].startswith("mongodb://localhost:")
    assert server.ready["cassandra"] == f"127.0.0.1:{server.port('cassandra')}"
    assert server.ready["gremlin"].startswith("ws://127.0.0.1:")
    assert f"AccountKey={server.key}" in server.ready["table"]
    assert stat.S_IMODE(server.ready_file.stat().st_mode) == 0o600


def test_ready_needs_no_key(server):
    assert requests.get(server.ready["sql"] + "ready").status_code == 200


def test_start_up_prints_how_to_reach_every_api_unless_quiet(server, start_server):
    assert [api for api in APIS if str(server.port(api)) not in server.output] == []
    assert server.key in server.output
    quiet = start_server("--quiet")
    assert quiet.key not in quiet.output


def test_the_key_and_certificate_are_kept_and_private(start_server):
    server = start_server(embedded=True)
    key, certificate = server.key, (server.data / "certificate.pem").read_text()
    server.crash_and_restart()
    assert (server.key, (server.data / "certificate.pem").read_text()) == (key, certificate)
    assert start_server(embedded=True).key != key
    assert stat.S_IMODE(server.data.stat().st_mode) == 0o700
    for name in ["key", "tls.json", "remote.yaml"]:
        assert stat.S_IMODE((server.data / name).stat().st_mode) == 0o600


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_server_with_clients_connected(start_server, stop):
    server = start_server()
    silent = [socket.create_connection((server.host, server.port(api))) for api in server.apis]
    with requests.Session() as session:
        session.get(server.ready["sql"] + "ready")
        server.process.send_signal(stop)
        assert server.process.wait(30) == 0
    assert not server.ready_file.exists()
    for connection in silent:
        connection.close()


def test_an_ephemeral_server_leaves_nothing_but_its_certificate(start_server, tmp_path):
    first = start_server("--ephemeral", env={"TMPDIR": str(tmp_path)}, embedded=True)
    assert list(tmp_path.iterdir())
    assert first.stop() == 0
    assert list(tmp_path.iterdir()) == [] and not (first.folder / "orrery-data").exists()
    assert start_server("--ephemeral", embedded=True).certificate == first.certificate


def test_an_ephemeral_server_clears_up_after_a_killed_one(start_server, tmp_path):
    env = {"TMPDIR": str(tmp_path)}
    start_server("--ephemeral", env=env, embedded=True).kill()
    [abandoned] = tmp_path.iterdir()
    start_server("--ephemeral", env=env, embedded=True)
    [in_use] = set(tmp_path.iterdir()) - {abandoned}
    subprocess.run(["touch", "-t", "202001010000", abandoned / "owner.lock", in_use / "owner.lock"], check=True)
    start_server("--ephemeral", env=env, embedded=True)
    while abandoned.exists():
        time.sleep(0.01)
    assert in_use.exists()


def test_a_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        message = refusal(tmp_path, "--mongo-port", port)
    assert f"port {port}" in message and "--mongo-port" in message
    assert not (tmp_path / "orrery-data").exists()


def test_a_data_folder_that_another_process_holds(start_server, tmp_path):
    holder = start_server(embedded=True)
    assert "another" in refusal(tmp_path, "--data", holder.data)
    assert requests.get(holder.ready["sql"] + "ready").ok


def test_a_data_folder_of_a_newer_format(start_server, tmp_path):
    server = start_server(embedded=True)
    server.stop()
    version = server.data / "FORMAT"
    version.write_text(version.read_text().replace("1", "999"))
    assert "newer" in refusal(tmp_path, "--data", server.data)


def test_a_damaged_key_is_not_replaced(tmp_path):
    (tmp_path / "orrery-data").mkdir()
    (tmp_path / "orrery-data/key").write_text("not a key")
    assert "holds no key" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--ephemeral", "--data", "here"], "--data"),
        (["--ephemeral", "--durability", "sync"], "--durability"),
        (["--emulator", "--bind", "0.0.0.0"], "--allow-published-keys"),
        (["--key", EMULATOR_KEY, "--bind", "0.0.0.0"], "--allow-published-keys"),
        (["--key", WRONG_KEY + "!"], "base64"),
        (["--memory", "512"], "unit"),
        (["--tls-cert", "cert.pem"], "--tls-key"),
        (["--tls-cert", "missing.pem", "--tls-key", "missing.key"], "missing.pem"),
        (["--data", "/dev/null/data"], "--data"),
        (["--ready-file", "missing/ready.json"], "--ready-file"),
    ],
)
def test_settings_that_cannot_work(tmp_path, flags, advice):
    message = refusal(tmp_path, *flags)
    assert advice in message and WRONG_KEY not in message


def test_version():
    assert subprocess.check_output([binary(), "--version"], text=True).startswith("orrery 0.")


def test_servers_that_start_together_agree_on_one_certificate(tmp_path):
    servers = [Server(tmp_path / str(number), "--ephemeral") for number in range(4)]
    for server in servers:
        server.folder.mkdir()
    try:
        with ThreadPoolExecutor() as pool:
            list(pool.map(Server.start, servers))
        for server in servers:
            assert requests.get(f"https://localhost:{server.port('sql')}/ready", verify=server.certificate).ok
    finally:
        for server in servers:
            server.kill()
