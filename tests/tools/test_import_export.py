import csv
import itertools
import json
import random
import re

import pytest

from gremlin.util import Scripts

from .commands import Account, by_id, json_lines
from .relay import Relay

TEXTS = ["", " ", " a ", "007", "12", "1.5", "1,200", "-5", "true", "null", "[1]", '"', "'", "''=x", "'s", "a\r\nb"]
TEXTS += ["=1+1", "+49", "@cmd", "\t=1", " =1", "a;=1", "Total", "é東😀", "1e5", "a:int", "```", "sep=;", "\0"]
VALUES = [*TEXTS, 0, -5, 1.234, 1e300, 2**53 + 1, 10**25 + 1, True, False, None, [], [1, "=a"], {"a": {"b": None}}]


def awkward_items(seed):
    rng = random.Random(seed)
    names = rng.sample([*TEXTS, "ID", "~id", "plain"], 12)
    columns = {name: rng.sample(VALUES, rng.choice([1, 1, 2, 5])) for name in names}
    ids = rng.sample([text for text in TEXTS if text], 8)
    return [{"id": id} | {name: rng.choice(columns[name]) for name in names if rng.random() < 0.8} for id in ids]


@pytest.mark.parametrize("seed, extension", [*((seed, "csv") for seed in range(12)), (1, "json"), (2, "jsonl")])
def test_an_export_imports_back_unchanged(account, name, tmp_path, seed, extension):
    items, file = awkward_items(seed), tmp_path / f"out.{extension}"
    account("import", json_lines(tmp_path / "in.jsonl", items), name)
    account("export", name, file)
    assert account("import", file, f"{name}2").stderr == ""
    assert by_id(account.items(f"{name}2")) == by_id(items)


def test_an_item_may_equal_the_header(account, name):
    account("import", "-", name, input=b'{"id": "id", "a": "a"}')
    account("import", "-", f"{name}2", input=account("export", name, "--format", "csv").stdout.encode())
    assert account.items(f"{name}2") == [{"id": "id", "a": "a"}]


def test_a_connection_string_in_place_of_the_url_is_not_repeated(account, name):
    message = Account(account.connection, account.key)("export", name, status=1).stderr
    assert "--url takes" in message and account.key not in message


def test_no_exported_cell_is_a_formula_in_any_locale(account, name, tmp_path):
    formulas = ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", " =1"]
    items = [{"id": text, text: text, "mixed": text} for text in formulas] + [{"id": "a;=1", "mixed": -5}]
    account("import", json_lines(tmp_path / "in.jsonl", items), name)
    text = account("export", name, "--format", "csv").stdout
    cells = set(itertools.chain(*csv.reader(text.splitlines(keepends=True))))
    assert {cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))} == {"-5"}
    assert '"a;=1"' in text


def test_codes_and_long_integers_survive_csv(account, name, tmp_path):
    text = "id,agent,big,huge\r\n007,007,9007199254740993,123456789012345678901\r\n8,8,1,1\r\n"
    account("import", "-", name, input=text.encode())
    first = {"id": "007", "agent": "007", "big": 9007199254740993, "huge": "123456789012345678901"}
    assert account.items(name)[0] == first
    assert account("export", name, "--format", "csv").stdout == text


def test_import_makes_the_container_and_checks_its_key(account, name, tmp_path):
    file = json_lines(tmp_path / "in.jsonl", [{"id": "1", "City": "Oslo", "at": {"zip": 1}}])
    assert "they do have /City" in account("import", file, name, "--partition-key", "/city", status=1).stderr
    account("import", file, name, "--partition-key", "/City,/at/zip")
    assert account.rest.expect("GET", account.link(name))["partitionKey"]["paths"] == ["/City", "/at/zip"]
    assert "cannot be changed" in account("import", file, name, "--partition-key", "/City", status=1).stderr


def test_items_without_ids_get_the_same_ones_each_time(account, name, tmp_path):
    file = json_lines(tmp_path / "in.jsonl", [{"sku": 1}, {"sku": 1}, {"sku": 2}])
    account("import", file, name)
    assert "Replaced 3 earlier items" in account("import", file, name).stdout
    assert len(account.items(name)) == 3
    account("import", file, f"{name}2", "--id", "/sku")
    assert account.items(f"{name}2") == [{"id": "1", "sku": 1}, {"id": "2", "sku": 2}]


def test_the_last_version_in_a_file_stays_unless_existing_items_are_kept(account, name, tmp_path):
    file = json_lines(tmp_path / "in.jsonl", [{"id": str(n % 1999), "n": n} for n in range(3 * 1999)])
    account("import", file, name)
    assert {item["n"] // 1999 for item in account.items(name)} == {2}
    account("import", file, f"{name}2", "--existing", "keep")
    assert {item["n"] // 1999 for item in account.items(f"{name}2")} == {0}


@pytest.mark.parametrize("bad_line, cause", [("{oops}", "not valid JSON"), ('{"id": "a/b"}', "is invalid")])
def test_a_failed_import_says_what_was_written_and_how_to_resume(account, name, tmp_path, bad_line, cause):
    items, file = [{"id": str(n)} for n in range(4500)], tmp_path / "in.jsonl"
    file.write_text("\n".join(bad_line if n == 2100 else json.dumps(item) for n, item in enumerate(items)))
    message = account("import", file, name, status=1).stderr
    assert "line 2101" in message and cause in message and "first 2,100 items" in message
    assert by_id(item for item in account.items(name) if int(item["id"]) < 2200) == by_id(items[:2100])
    result = account("import", json_lines(file, items), name, *re.search(r"(--skip) (\d+)", message).groups())
    assert "Imported 2,400 items" in result.stdout
    assert by_id(account.items(name)) == by_id(items)


def test_a_unique_key_stops_an_import_that_keeps_existing_items(account, name, tmp_path):
    account.create(name, "/team", uniqueKeyPolicy={"uniqueKeys": [{"paths": ["/mail"]}]})
    file = json_lines(tmp_path / "in.jsonl", [{"id": str(n), "team": 1, "mail": "a"} for n in range(2)])
    with Relay(account.url) as relay:
        for target in [account, Account(relay.url, account.key)]:
            assert re.search("line 2: .*Unique", target("import", file, name, "--existing", "keep", status=1).stderr)


def test_import_waits_for_provisioned_throughput(account, name, tmp_path):
    items = [{"id": str(n)} for n in range(150)]
    account("import", json_lines(tmp_path / "in.jsonl", items), name, "--throughput", "400")
    assert by_id(json.loads(line) for line in account("export", name).stdout.splitlines()) == by_id(items)


def test_any_other_server_gets_plain_requests_and_may_throttle_them(account, name, tmp_path):
    items = [{"id": f"é {n}", "key": key} for n, key in enumerate(["東😀", 1.5, None, True] * 15)] + [{"id": "none"}]
    turn, kinds = itertools.count(), set()

    def throttle(method, path, headers):
        kinds.add(headers["content-type"])
        return next(turn) % 3 == 0 and (429, {"x-ms-retry-after-ms": "2"})

    with Relay(account.url, throttle) as relay:
        other = Account(relay.url, account.key)
        other("import", json_lines(tmp_path / "in.jsonl", items), name, "--partition-key", "/key")
        assert by_id(json.loads(other("export", name, "--format", "json").stdout)) == by_id(items)
    assert kinds == {"application/json"}


def test_https_needs_a_trusted_certificate(server, name):
    secure, items = Account(f"https://localhost:{server.port('sql')}/", server.key), b'{"id":"1"}\n'
    assert "cannot reach" in secure("import", "-", name, input=items, status=1).stderr
    secure("import", "-", name, "--certificate", server.certificate, input=items)
    assert secure("export", name, "--certificate", server.certificate).stdout == items.decode()


def test_a_small_server_takes_large_chunks_in_parts(start_server, tmp_path):
    server = start_server("--ephemeral", "--memory", "32MB")
    account, items = (
        Account(server.ready["sql"], server.key),
        [{"id": str(n), "a": list(range(150))} for n in range(2000)],
    )
    account("import", json_lines(tmp_path / "in.jsonl", items), "db/items")
    assert by_id(account.items("db/items")) == by_id(items)


def test_a_failed_export_leaves_the_old_file(account, name, tmp_path):
    file = json_lines(tmp_path / "data.jsonl", [{"id": "1", "n": 2}])
    account("import", file, name)
    account("export", name, file, "--query", "SELEC", status=1)
    assert list(tmp_path.iterdir()) == [file] and json.loads(file.read_text()) == {"id": "1", "n": 2}
    assert account("export", name, "--query", "SELECT VALUE c.n FROM c").stdout == "2\n"


@pytest.mark.parametrize("key", ["/id", "/country", "/pk"])
def test_graph_csv_becomes_a_graph_and_comes_back(server, account, name, routes, tmp_path, key):
    assert "vertices first" in account("import", routes.edges_csv, name, "--partition-key", key, status=1).stderr
    account("import", routes.nodes_csv, name)
    account("import", routes.edges_csv, name)
    austin = next(node for node in routes.airports if node["code"] == "AUS")
    flights = [
        (routes.by_id[edge["to"]]["code"], edge["dist"]) for edge in routes.routes if edge["from"] == austin["id"]
    ]
    with Scripts(server, "/" + account.link(name)) as scripts:
        assert scripts("g.V().count()") + scripts("g.E().count()") == [len(routes.nodes), len(routes.edges)]
        assert scripts("g.V().has('code', 'AUS').values('lat')") == [austin["lat"]]
        found = scripts(
            "g.V().has('code', 'AUS').outE('route').project('to', 'dist').by(inV().values('code')).by('dist')"
        )
        assert sorted((row["to"], row["dist"]) for row in found) == sorted(flights)
    account("export", name, tmp_path / "air-routes-latest.csv", "--format", "graph")
    exported = type(routes)(tmp_path)
    assert by_id(exported.edges) == by_id(routes.edges)
    assert by_id({n: v for n, v in node.items() if n != "pk"} for node in exported.nodes) == by_id(routes.nodes)


def test_an_edge_may_have_the_id_of_a_vertex(server, account, name):
    account("import", "-", name, input=b"~id,~label,label,tags:string[]\n1,a,x,p;q\n2,a,y,\n")
    account("import", "-", name, input=b"~id,~from,~to,~label\n1,1,2,knows\n")
    with Scripts(server, "/" + account.link(name)) as scripts:
        assert scripts("g.E('1').inV().values('label')") + scripts("g.V('1').values('tags')") == ["y", "p", "q"]
