import contextlib
import re
import struct
from pathlib import Path

from ..wires import Postgres
from .common import target


@contextlib.contextmanager
def postgres(server):
    """Gives a way to send messages, after which the session is much as it was."""
    with Postgres(server, "-c statement_timeout=200") as wire:
        wire.send((b"Q", b"CREATE TABLE t (k int PRIMARY KEY, v text, n numeric, at timestamptz, j jsonb)\0"))
        yield lambda messages: wire.send(*messages) and wire.send((b"Q", b"ROLLBACK\0"), (b"Q", b"DISCARD ALL\0"))


@target
def postgres_statements(server, chance):
    cases = (Path(__file__).parents[2] / "postgres/cases.sql").read_text().splitlines()
    seeds = [
        line for line in cases if re.match("(?i)(select|with|insert|update|delete|create|alter) (?!.*timeout)", line)
    ]
    with postgres(server) as send:
        send([(b"Q", line.encode() + b"\0") for line in seeds if re.match(r"\w+ (TABLE|INTO) (people|visits) ", line)])
        yield lambda: [(b"Q", chance.text(seeds).encode() + b"\0") for _ in range(5)], send


@target
def postgres_messages(server, chance):
    values = [bytes(4), b"a", struct.pack(">hhhhh", 1, 0, 0, 2, 7), bytes(8), b'\1{"a": [1]}']
    bound = struct.pack(">hhh", 1, 1, len(values)) + b"".join(struct.pack(">i", len(it)) + it for it in values)
    insert = b"INSERT INTO t VALUES ($1, $2, $3, $4, $5) ON CONFLICT (k) DO UPDATE SET n = $3 RETURNING *"
    extended = [(b"P", b"s\0" + insert + bytes(3)), (b"B", b"\0s\0" + bound + b"\0\1\0\1"), (b"D", b"P\0")]
    extended += [(b"E", bytes(5)), (b"S", b"")]
    rows = {b"": b"1\t\\\\a\t1.5\t2020-01-01 00:00+01\t\\N\n", b" CSV": b'2,"a""b",1e3,,"{}"\r\n'}
    copies = [[(b"Q", b"COPY t FROM STDIN" + form + b"\0"), (b"d", row), (b"c", b"")] for form, row in rows.items()]

    def make():
        messages = chance.choice([extended, extended, *copies])
        damaged = chance.choice([1, 1, chance.randrange(len(messages))])
        return [(kind, chance.bytes([body]) if at == damaged else body) for at, (kind, body) in enumerate(messages)]

    with postgres(server) as send:
        yield make, send
