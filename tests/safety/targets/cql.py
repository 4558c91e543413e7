import struct

from cassandra.protocol import BatchMessage, ProtocolHandler, QueryMessage, RegisterMessage
from cassandra.query import BatchType

from ..mutation import strings_in_tests
from ..wires import Cql, cql_frame, cql_query, sized
from .common import target

TYPES = "v text, n int, d decimal, b varint, l list<int>, m map<text, frozen<set<int>>>, u tuple<int, duration>"
TABLE = f"CREATE TABLE IF NOT EXISTS t (k int, c int, {TYPES}, PRIMARY KEY (k, c))"


@target
def cql_statements(server, chance):
    seeds = (
        strings_in_tests("cassandra", "(SELECT|INSERT|UPDATE|DELETE|BEGIN|CREATE|ALTER) ")
        + [
            "INSERT INTO t (k, c, v, d, b, l, m, u) VALUES (1, 2, 'a', 1.5e3, 7, [1], {'a': {1}}, (1, 1mo2d))",
            "UPDATE t USING TIMESTAMP 5 SET l = l + [1], l[0] = 2, m['a'] = {2} WHERE k = 1 AND c IN (1, 2)",
            "SELECT k, avg(d), d * 2 / b, cast(n AS text), ttl(v) FROM t WHERE token(k) > 0 GROUP BY k LIMIT 3",
            """INSERT INTO t JSON '{"k": 1, "c": 1, "d": 1.5, "m": {"a": [1]}, "u": [1, "1h"]}'""",
        ]
        * 20
    )
    with Cql(server, TABLE) as wire:
        yield lambda: chance.text(seeds), lambda text: wire.send(cql_query(text))


@target
def cql_frames(server, chance):
    insert = "INSERT INTO t (k, c, d, l, m, u) VALUES (?, ?, ?, ?, ?, ?)"
    one = struct.pack(">i", 1)
    listed = one + sized(one)
    values = [one, one, one + b"\x07", listed, one + sized(b"a") + sized(listed), sized(one) + sized(b"\2\2\2")]
    with_values = QueryMessage(insert, 1, timestamp=5)
    with_values.query_params = values
    messages = [
        with_values,
        QueryMessage("SELECT * FROM t", 1, fetch_size=1, paging_state=b"\x01\x02\x03"),
        BatchMessage(BatchType.LOGGED, [(False, insert, values)], 1),
        RegisterMessage(["SCHEMA_CHANGE"]),
    ]
    frames = [ProtocolHandler.encode_message(message, 1, 4, None, False) for message in messages]

    def make():
        frame = chance.choice(frames)
        return frame[4] if chance.random() < 0.9 else chance.randrange(17), chance.bytes([frame[9:]])

    with Cql(server, TABLE) as wire:
        yield make, lambda frame: wire.send(cql_frame(*frame))


@target
def cql_paging_states(server, chance):
    queries = [
        "SELECT * FROM t",
        "SELECT * FROM t WHERE k IN (0, 1) PER PARTITION LIMIT 2 LIMIT 3",
        "SELECT * FROM t WHERE k = 1 ORDER BY c DESC",
        "SELECT k, count(*) FROM t GROUP BY k",
        "SELECT DISTINCT k FROM t",
        "SELECT * FROM system_schema.columns",
    ]

    def ask(query, state=None):
        message = QueryMessage(query, 1, fetch_size=1, paging_state=state)
        return wire.send(ProtocolHandler.encode_message(message, 1, 4, None, False))

    def state_in(reply):
        rows = reply[reply.index(b"RequestCharge") + 25 :]
        return rows[16 : 16 + int.from_bytes(rows[12:16], "big")]

    def make():
        query = chance.choice(queries)
        return query, chance.bytes([states[chance.choice([query, query, chance.choice(queries)])]])

    with Cql(server, TABLE, *(f"INSERT INTO t (k, c) VALUES ({n % 3}, {n})" for n in range(9))) as wire:
        states = {query: state_in(ask(query)) for query in queries}
        assert all(ask(*sound)[4] == Cql.RESULT for sound in states.items())
        yield make, lambda request: ask(*request)
