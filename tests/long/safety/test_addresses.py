"""Loopback is always allowed, so this runs in a network of its own, whose loopback device has other addresses too."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from harness import Server
from safety.clients import PATIENCE_SECONDS, manage
from safety.wires import Cql, Http, Mongo, converse, cql_query, http_request

IN_OWN_NETWORK = ["unshare", "--user", "--map-root-user", "--net", "sh", "-c"]
SET_UP = "ip link set lo up && ip address add 192.0.2.1/24 dev lo"
STAYING, LEAVING = "192.0.2.7", "192.0.2.8"


def coming_from(address, wire):
    wire.connect = lambda: socket.create_connection(wire.address, PATIENCE_SECONDS, (address, 0))
    return wire


def remove_an_address(server):
    def use(http, mongo, cql):
        assert http.send("GET", "/_explorer/api/version")[0] == 200
        assert mongo.run({"count": "c"})["ok"]
        assert cql.send(cql_query("SELECT key FROM system.local"))[4] == Cql.RESULT

    manage(server, "PUT", "allowed-addresses", {"addresses": [STAYING, LEAVING]}).raise_for_status()
    staying, leaving = ([coming_from(at, kind(server)) for kind in [Http, Mongo, Cql]] for at in [STAYING, LEAVING])
    use(*staying), use(*leaving)
    manage(server, "PUT", "allowed-addresses", {"addresses": [STAYING]}).raise_for_status()
    assert [wire.socket.recv(1) for wire in leaving] == [b""] * 3
    assert converse(leaving[0].connect(), http_request("GET", "/ready")) == b""
    use(*staying)


def test_connections_from_an_address_that_is_no_longer_allowed_are_closed(tmp_path):
    if sys.platform != "linux" or subprocess.run([*IN_OWN_NETWORK, SET_UP], capture_output=True).returncode != 0:
        pytest.skip("this system does not let a user make a network of their own")
    command = [*IN_OWN_NETWORK, f'{SET_UP} && exec "$@"', "sh", sys.executable, __file__, tmp_path]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}, check=True)


if __name__ == "__main__":
    server = Server(sys.argv[1], "--allow-plaintext").start()
    try:
        remove_an_address(server)
    finally:
        server.finish()
