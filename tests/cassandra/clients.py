"""The Python driver, cqlsh, and a bare socket for what no driver would send."""

import contextlib
import os
import re
import socket
import struct
import subprocess
import sys
from pathlib import Path

from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile
from cassandra.policies import DCAwareRoundRobinPolicy, TokenAwarePolicy
from cassandra.query import SimpleStatement

REPLICATION = "replication = {'class': 'SimpleStrategy', 'replication_factor': 1}"
PATIENCE_SECONDS = 60

ERROR, STARTUP, AUTHENTICATE, OPTIONS, SUPPORTED, QUERY, RESULT, AUTH_RESPONSE = 0, 1, 3, 5, 6, 7, 8, 15


@contextlib.contextmanager
def connect(server, keyspace=None, *, port=None, user="localhost", password=None, **options):
    routing = TokenAwarePolicy(DCAwareRoundRobinPolicy("datacenter1"))
    profile = ExecutionProfile(load_balancing_policy=routing, request_timeout=PATIENCE_SECONDS)
    with Cluster(
        [server.host],
        port=port or server.port("cassandra"),
        auth_provider=PlainTextAuthProvider(user, password or server.key),
        execution_profiles={EXEC_PROFILE_DEFAULT: profile},
        connect_timeout=PATIENCE_SECONDS,
        control_connection_timeout=PATIENCE_SECONDS,
        **options,
    ) as cluster:
        yield cluster.connect(keyspace)


def rows(session, statement, values=None, page_size=5000):
    return [tuple(row) for row in session.execute(SimpleStatement(statement, fetch_size=page_size), values)]


def cqlsh(server, script, password=None):
    """Runs a script over TLS, with the variables and flags of Azure's instructions, and returns what it prints."""
    tls = {"SSL_VERSION": "TLSv1_2", "SSL_VALIDATE": "false", "HOME": str(server.folder), "LC_ALL": "C.UTF-8"}
    address = [server.host, str(server.port("cassandra")), "-u", "localhost", "-p", password or server.key]
    patience = [f"--{kind}-timeout={PATIENCE_SECONDS}" for kind in ["connect", "request"]]
    command = [Path(sys.executable).with_name("cqlsh"), *address, "--ssl", "--protocol-version=4", *patience]
    done = subprocess.run(command, input=script, env=os.environ | tls, capture_output=True, encoding="utf-8")
    assert done.returncode == 0 and "Failed" not in done.stdout + done.stderr, done.stdout + done.stderr
    return re.sub("Warning: Explicit SSL.*", "", done.stdout)


def sized(data):
    return struct.pack(">i", len(data)) + data


def envelope(opcode, body=b"", *, version=4, flags=0, stream=7):
    return struct.pack(">BBhB", version, flags, stream, opcode) + sized(body)


def query(text, stream=7):
    return envelope(QUERY, sized(text.encode()) + b"\0\x01\0", stream=stream)


class Wire(contextlib.AbstractContextManager):
    def __init__(self, server):
        self.key = server.key
        self.socket = socket.create_connection((server.host, server.port("cassandra")), PATIENCE_SECONDS)
        self.input = self.socket.makefile("rb")

    def __exit__(self, *_):
        self.input.close()
        self.socket.close()

    def start(self, **options):
        pairs = [text.encode() for pair in ({"CQL_VERSION": "3.0.0"} | options).items() for text in pair]
        body = struct.pack(">H", len(pairs) // 2) + b"".join(struct.pack(">H", len(text)) + text for text in pairs)
        assert self.ask(envelope(STARTUP, body))[1] == AUTHENTICATE
        return self

    def sign_in(self, **options):
        assert (
            self.start(**options).ask(envelope(AUTH_RESPONSE, sized(f"\0localhost\0{self.key}".encode())))[1] != ERROR
        )
        return self

    def ask(self, request):
        self.socket.sendall(request)
        return self.reply()

    def reply(self):
        """The stream, the opcode and the body; None if the server has closed the connection."""
        header = self.input.read(9)
        if not header:
            return None
        _, _, stream, opcode, length = struct.unpack(">BBhBi", header)
        return stream, opcode, self.input.read(length)

    def error(self, request):
        """The code and the message."""
        _, opcode, body = self.ask(request)
        assert opcode == ERROR
        code, length = struct.unpack_from(">iH", body)
        return code, body[6 : 6 + length].decode()
