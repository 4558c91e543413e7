"""Bare connections, for what no driver would send, and at a small part of a driver's cost."""

import base64
import contextlib
import functools
import hashlib
import hmac
import itertools
import json
import os
import socket
import struct
import sys
import time
import urllib.parse

import bson
import psycopg

from sql.rest import Rest

from .clients import PATIENCE_SECONDS

STRANGERS = itertools.count()


class Stream:
    """A socket that opens again, with `greet`, after the server has hung up."""

    def __init__(self, server, api, greet=lambda _: None):
        self.address, self.greet, self.socket = (server.host, server.port(api)), greet, None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def connect(self):
        return socket.create_connection(self.address, PATIENCE_SECONDS)

    def connect_as_stranger(self):
        """Where all of 127/8 is loopback, each has its own address, and so does not wait for the others' failures."""
        number = next(STRANGERS)
        source = (f"127.1.{number // 250 % 250}.{number % 250 + 1}", 0) if sys.platform == "linux" else None
        return socket.create_connection(self.address, PATIENCE_SECONDS, source)

    def exchange(self, request, read_reply):
        """Gives nothing if the server hangs up."""
        if not self.socket:
            self.socket = self.connect()
            self.input = self.socket.makefile("rb")
            self.greet(self)
        with contextlib.suppress(ConnectionError, EOFError):
            self.socket.sendall(request)
            return read_reply()
        self.close()

    def read(self, length):
        if len(data := self.input.read(length)) < length:
            raise EOFError
        return data

    def ask(self, request, header_bytes, rest_bytes):
        return self.exchange(request, lambda: (header := self.read(header_bytes)) + self.read(rest_bytes(header)))

    def close(self):
        if self.socket:
            self.input.close(), self.socket.close()
        self.socket = None


def converse(connection, request):
    """Sends a last request, and gives all that comes back."""
    reply = bytearray()
    with connection, contextlib.suppress(ConnectionError):
        connection.sendall(request)
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_WR)
        while piece := connection.recv(1 << 16):
            reply += piece
    return bytes(reply)


def as_bytes(value):
    return value if isinstance(value, bytes) else (value if isinstance(value, str) else json.dumps(value)).encode()


def http_request(method, path, body=b"", headers=None):
    body = as_bytes(body)
    fields = {"host": "localhost", "content-length": len(body)} | (headers or {})
    lines = [name.encode() + b": " + as_bytes(value) for name, value in fields.items()]
    return b"\r\n".join([f"{method} {path} HTTP/1.1".encode(), *lines, b"", body])


class Http(Stream):
    """A reply is its status, its headers and its body. A request is signed for the management API."""

    def __init__(self, server, api="sql"):
        super().__init__(server, api)
        self.key = server.key

    def signature(self, method, path):
        return {"authorization": f"Bearer {self.key}"}

    def request(self, method, path, body=b"", headers=None):
        return http_request(method, path, body, self.signature(method, path) | (headers or {}))

    def send(self, *request):
        return self.exchange(self.request(*request), self.read_reply)

    def read_reply(self):
        status = self.read(12)[9:]
        self.input.readline()
        lines = iter(lambda: self.input.readline().rstrip().decode("latin-1"), "")
        headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
        return int(status), headers, self.read(int(headers.get("content-length", 0)))


def this_minute():
    return time.strftime("%a, %d %b %Y %H:%M:00 GMT", time.gmtime())


class NoSql(Http):
    def __init__(self, server):
        super().__init__(server)
        self.authorization = functools.cache(Rest(server.ready["sql"], server.key).authorization)

    def signature(self, method, path):
        return {"x-ms-date": (date := this_minute()), "authorization": self.authorization(method, path, date)}


class Table(Http):
    def __init__(self, server):
        super().__init__(server, "table")

    def signature(self, method, path):
        date, (path, _, query) = this_minute(), path.partition("?")
        component = "".join(f"?{part}" for part in query.split("&") if part.startswith("comp="))
        digest = hmac.digest(base64.b64decode(self.key), f"{date}\n/localhost{path}{component}".encode(), "sha256")
        authorization = b"SharedKeyLite localhost:" + base64.b64encode(digest)
        return {"x-ms-date": date, "x-ms-version": "2019-02-02", "authorization": authorization}


def quote(text):
    return urllib.parse.quote(text, safe="")


def mongo_message(body, opcode=2013):
    return struct.pack("<iiii", 16 + len(body), 1, 0, opcode) + body


class Mongo(Stream):
    def __init__(self, server):
        super().__init__(server, "mongo", Mongo.sign_in)
        self.key = server.key

    def send(self, message):
        return self.ask(message, 4, lambda header: struct.unpack("<i", header)[0] - 4)

    def send_sections(self, sections):
        return self.send(mongo_message(bytes(4) + sections))

    def run(self, command, database="d"):
        reply = self.send_sections(b"\0" + bson.encode(command | {"$db": database}))
        return reply and bson.decode(reply[21:])

    def sign_in(self):
        first = b"n=localhost,r=nonce"
        start = {"saslStart": 1, "mechanism": "SCRAM-SHA-256", "payload": b"n,," + first}
        challenge = self.run(start, "admin")["payload"]
        nonce, salt, iterations = (part[2:] for part in challenge.split(b","))
        client_key, last = scram_client_key(self.key, salt, int(iterations)), b"c=biws,r=" + nonce
        signature = hmac.digest(hashlib.sha256(client_key).digest(), b",".join([first, challenge, last]), "sha256")
        proof = base64.b64encode(bytes(left ^ right for left, right in zip(client_key, signature, strict=True)))
        assert self.run({"saslContinue": 1, "conversationId": 1, "payload": last + b",p=" + proof}, "admin")["ok"]


@functools.cache
def scram_client_key(password, salt, iterations):
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), base64.b64decode(salt), iterations)
    return hmac.digest(salted, b"Client Key", "sha256")


def sized(data):
    return struct.pack(">i", len(data)) + data


def cql_frame(opcode, body, version=4, flags=0):
    return struct.pack(">BBhB", version, flags, 1, opcode) + sized(body)


def cql_query(text):
    return cql_frame(7, sized(text.encode()) + b"\0\x01\0")


class Cql(Stream):
    """Each time that it connects, it signs in and runs the statements `first`."""

    ERROR, RESULT, EVENT, AUTH_SUCCESS = 0, 8, 12, 16

    def __init__(self, server, *first):
        super().__init__(server, "cassandra", Cql.sign_in)
        self.key, self.first = server.key, first

    def send(self, frame):
        while (reply := self.ask(frame, 9, lambda header: int.from_bytes(header[5:], "big"))) and reply[4] == Cql.EVENT:
            frame = b""
        return reply

    def sign_in(self):
        self.send(cql_frame(1, b"\0\x01\0\x0bCQL_VERSION\0\x053.0.0"))
        assert self.send(cql_frame(15, sized(f"\0localhost\0{self.key}".encode())))[4] == Cql.AUTH_SUCCESS
        keyspace = "CREATE KEYSPACE IF NOT EXISTS d WITH replication = {'class': 'SimpleStrategy'}"
        for statement in [keyspace, "USE d", *self.first]:
            self.send(cql_query(statement))


def postgres_message(letter, body=b""):
    return letter + struct.pack(">i", 4 + len(body)) + body


class Postgres(Stream):
    def __init__(self, server, options=""):
        super().__init__(server, "postgres")
        self.url, self.options = server.ready["postgres"], options

    def connect(self):
        """Signs in through libpq, which is then left with a socket that leads nowhere."""
        with contextlib.closing(psycopg.connect(self.url, sslmode="disable", options=self.options)) as driver:
            bare = socket.socket(fileno=os.dup(driver.fileno()))
            with socket.socket() as nowhere:
                os.dup2(nowhere.fileno(), driver.fileno())
        bare.settimeout(PATIENCE_SECONDS)
        return bare

    def send(self, *messages):
        """Gives the replies to messages of any kind, as (letter, body), and leaves no COPY or failed step open."""
        ending = [(b"f", b"\0"), (b"S", b""), (b"D", b"Pthe end\0"), (b"S", b"")]

        def read_reply():
            header = self.read(5)
            return header[:1], self.read(int.from_bytes(header[1:], "big") - 4)

        def read_replies():
            replies = []
            while b'"the end"' not in (reply := read_reply())[1]:
                replies.append(reply)
            read_reply()
            return replies

        return self.exchange(b"".join(postgres_message(*message) for message in [*messages, *ending]), read_replies)
