"""Writes a first corpus, from the statements and requests of the tests. `src/targets.rs` says what an input is."""

import contextlib
import json
import re
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from unittest import mock

import bson
from bson import json_util

from gremlin.util import MODERN, Socket
from harness import Server
from mongo.generated.answers import rounds
from postgres.statements import Generator
from safety import wires
from safety.mutation import EDGE_INTEGERS, Mutator, strings_in_tests
from safety.targets import TARGETS
from safety.targets.common import ITEM
from safety.targets.cql import TABLE
from safety.targets.table import ENTITY

ROOT, CORPUS = Path(__file__).parents[1], Path(sys.argv[1])
BREAK = b"\r\n\r\n"


def lines_of(name: str) -> list[str]:
    path = ROOT / f"fuzz/seeds/{name}.txt"
    return [line for line in path.read_text().splitlines() if not line.startswith("#")] if path.exists() else []


def names_in(folder: str) -> list[str]:
    source = "".join(path.read_text() for path in (ROOT / folder).rglob("*.rs"))
    return sorted(set(re.findall(r'"(\$?[A-Za-z]\w+)"', source)))


def write(folder: str, inputs: Iterable[str | bytes]) -> None:
    (CORPUS / folder).mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(dict.fromkeys(inputs)):
        (CORPUS / folder / str(number)).write_bytes(wires.as_bytes(data))


def language(target: str, api: str, texts: list[str], shapes: str = "{0} {0}(") -> None:
    """Beside the seeds go the phrases to change them with: their own, the adapter's names, and extreme values."""
    functions = names_in(f"api-{api}/src/language/{'steps' if api == 'gremlin' else 'functions'}") or [""]
    texts = texts + list(dict.fromkeys(line.replace("NAME", name) for line in lines_of(api) for name in functions))
    names = [shapes.format(name) for name in names_in(f"api-{api}/src/language")]
    edges = [line.split(": ", 1) for line in lines_of("edges")]
    values = [value for apis, line in edges if apis in (api, "all") for value in line.split(" | ")]
    values = [value.replace("'", '"') if api == "mongo" else value for value in values]
    write(target, texts)
    lines = [" ".join(text.split()) for text in texts] + names + ["", *values, *map(str, EDGE_INTEGERS)]
    (CORPUS / f"{target}.phrases").write_text("\n".join(lines))


def http(method: str, path: str, body: object = b"", headers: dict | None = None) -> bytes:
    fields = [name.encode() + b": " + wires.as_bytes(value) for name, value in (headers or {}).items()]
    return b"\r\n".join([f"{method} {path}".encode(), *fields]) + BREAK + wires.as_bytes(body)


class Sound(Mutator):
    def times(self) -> range:
        return range(0)


def recorded(target: str, owner: type, method: str, as_input: object, *names: str) -> None:
    """Takes what some targets of test_fuzz.py send, without the damage."""
    with mock.patch.object(owner, method, autospec=True, side_effect=getattr(owner, method)) as spy:
        for name in names:
            with contextlib.ExitStack() as cleanup:
                server = Server(Path(cleanup.enter_context(tempfile.TemporaryDirectory())), "--ephemeral").start()
                cleanup.callback(server.finish)
                make, send = cleanup.enter_context(TARGETS[name](server, Sound(0)))
                for _ in range(50):
                    send(make())
    inputs = [as_input(*call.args[1:]) for call in spy.call_args_list]
    # The console's scripts may rightly run for long, and a failed sign-in slows down the next.
    write(target, [data for data in inputs if not re.search(rb"/query/|sasl|^\x0f", data)])


def nosql() -> None:
    point = {"type": "Point", "coordinates": [1, 2]}
    items = [ITEM | {"id": str(n), "n": n, "at": "2020-01-31T09:30:00Z", "geo": point} for n in range(5)] + [ITEM]
    container = {"id": "c", "partitionKey": {"paths": ["/pk"]}}
    upsert = {"x-ms-documentdb-partitionkey": '["p"]', "x-ms-documentdb-is-upsert": "true"}
    setup = [http("POST", "/dbs", {"id": "d"}), http("POST", "/dbs/d/colls", container)]
    write("sql.setup", setup + [http("POST", "/dbs/d/colls/c/docs", item, upsert) for item in items])
    queries = strings_in_tests("sql", "(?i)select ")
    calls = strings_in_tests("sql", r"[A-Z]\w+\(.*\)$|.* [-+*/%<>=|&?]+ ")
    language("nosql_query", "sql", queries + [f"SELECT VALUE {call}" for call in calls])
    write("nosql_token", [f"{query}\n\1\5\1" for query in queries + lines_of("sql")[-1:]])
    requests = ["nosql_json", "nosql_resources", "nosql_headers", "nosql_hybrid_row"]
    recorded("nosql_request", wires.Http, "send", http, *requests)
    recorded("console_request", wires.Http, "send", http, "csv_files", "json_files", "console_requests")
    write("json", [json.dumps(item) for item in items])
    write("value", [bytes([kind, 3, 1, 1, 1]) for kind in range(20)])


def mongo() -> None:
    documents, _, commands = next(rounds(0, 1))
    commands += [command for _, _, more in rounds(1, 8) for command in more]
    index = {"createIndexes": "c", "indexes": [{"key": {"a": 1, "b": -1}, "name": "i"}]}
    setup = [{"drop": "c"}, {"insert": "c", "documents": documents[:6]}, index]
    write("mongo.setup", [b"\0" + bson.encode(command | {"$db": "d"}) for command in setup])
    texts = [json_util.dumps(command) for command in commands + setup[1:]]
    language("mongo_command", "mongo", texts, '"{}":')
    recorded("mongo_message", wires.Mongo, "send_sections", bytes, "mongo_bson", "mongo_resume_tokens")


def cassandra() -> None:
    row = "(k, c, v, n, d, b, l, m, u) VALUES ({}, {}, 'é', 7, 1.5e3, 7, [1], {{'a': {{1}}}}, (1, 1mo2d))"
    keyspace = "CREATE KEYSPACE d WITH replication = {'class': 'SimpleStrategy'}"
    setup = [keyspace, "USE d", "DROP TABLE t", TABLE, *(f"INSERT INTO t {row.format(n % 3, n)}" for n in range(7))]
    write("cassandra.setup", [b"\7" + wires.cql_query(text)[9:] for text in setup])
    tested = strings_in_tests("cassandra", "(SELECT|INSERT|UPDATE|DELETE|BEGIN|CREATE|ALTER|DESC)")
    language("cql_statement", "cassandra", setup[3:5] + tested)
    write("cql_token", [f"{query}\n\1\5\1" for query in lines_of("cassandra") if query.startswith("SELECT")])
    recorded("cql_frame", wires.Cql, "send", lambda frame: frame[4:5] + frame[9:], "cql_frames")


def gremlin() -> None:
    requests = [{"op": "eval", "args": {"gremlin": script}} for script in ["g.V().drop()", MODERN]]
    requests = [request | {"requestId": "00000000-0000-0000-0000-000000000001"} for request in requests]
    write("gremlin.setup", [b"\x10application/json" + json.dumps(request).encode() for request in requests])
    language("gremlin_script", "gremlin", strings_in_tests("gremlin", r"(?s)(?!.*Timeout).*\w\("), "{0} {0}( .{0}()")
    recorded("gremlin_message", Socket, "send_bytes", bytes, "gremlin_formats")


def postgres() -> None:
    cases = [line for line in (ROOT / "tests/postgres/cases.sql").read_text().splitlines() if line[:1].isalpha()]
    tables = [
        "DROP TABLE IF EXISTS t, t1, t2, t3",
        "CREATE TABLE t (k int PRIMARY KEY, v text, n numeric, at timestamptz, j jsonb)",
    ]
    generator = Generator(0)
    setup = [*tables, *generator.setup(), *(f"DELETE FROM t{n} WHERE id > 4" for n in (1, 2, 3))]
    write("postgres.setup", [f"Q{text}\0" for text in setup])
    texts = [text for text in cases + [generator.statement() for _ in range(400)] if "timeout" not in text]
    # One error hides the other columns of a query, so each call also stands alone.
    calls = re.findall(r"\b[a-z_]+\((?:[^()]|\([^()]*\))*\)", "\n".join(cases))
    language("postgres_statement", "postgres", texts + [f"SELECT {call}" for call in calls])
    recorded(
        "postgres_message", wires.Postgres, "send", lambda *all: BREAK.join(map(b"".join, all)), "postgres_messages"
    )


def table() -> None:
    bodies = [("/Tables", {"TableName": "things"}), *(("/things", ENTITY | {"RowKey": key}) for key in "rs")]
    write("table.setup", [http("POST", *request, {"content-type": "application/json"}) for request in bodies])
    language("table_filter", "table", strings_in_tests("table", r".* (eq|ne|gt|ge|lt|le) "))
    recorded("table_request", wires.Http, "send", http, "table_bodies", "table_continuations", "table_filters")


for seed in [nosql, mongo, cassandra, gremlin, postgres, table]:
    seed()
(CORPUS / "findings").mkdir()
