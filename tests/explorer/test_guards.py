"""Who is let in, and what bad requests get."""

import json
import ssl
from urllib.parse import unquote

import pytest
import requests

from harness.server import WRONG_KEY

OTHER_SITE = "elsewhere.example"


def url(server, path):
    return f"{server.ready['sql']}_explorer/{path}"


def test_the_ready_file_and_start_up_give_a_url_with_the_key_in_its_fragment(server):
    address, _, key = server.ready["explorer"].partition("#key=")
    assert (address, unquote(key)) == (url(server, ""), server.key)
    assert server.ready["explorer"] in server.output
    page = requests.get(address)
    assert page.status_code == 200 and server.key not in page.text
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]


@pytest.mark.parametrize("host", ["localhost:1", "host.docker.internal:8081", "172.17.0.1:32768", OTHER_SITE])
def test_what_testcontainers_waits_for_needs_no_key_under_any_host(server, host):
    assert requests.get(url(server, "index.html"), headers={"Host": host}).status_code == 200
    served = requests.get(url(server, "emulator.pem"), headers={"Host": host}).text
    assert served.split() == ssl.get_server_certificate((server.host, server.port("sql"))).split()


def test_the_certificate_is_served_without_a_private_key_in_the_same_file(start_server, tmp_path):
    generated = json.loads((start_server().data / "tls.json").read_text())
    both = tmp_path / "both.pem"
    both.write_text(generated["private_key"] + generated["certificate"])
    served = requests.get(url(start_server("--tls-cert", both, "--tls-key", both), "emulator.pem")).text
    assert "BEGIN CERTIFICATE" in served and "PRIVATE" not in served


def test_data_needs_the_key(start_server, manage):
    server = start_server("--ephemeral")
    assert requests.get(url(server, "api/catalog")).status_code == 401
    refusal = manage(server, "GET", "catalog", key=WRONG_KEY)
    assert refusal.status_code == 401
    assert "refused the key" in refusal.text
    assert manage(server, "GET", "catalog").json()["databases"] == []


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": f"http://{OTHER_SITE}"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        # After DNS rebinding, a page's origin and the host agree.
        {"Host": f"{OTHER_SITE}:8081", "Origin": f"http://{OTHER_SITE}:8081"},
        {"Host": "127.0.0.1.example"},
        {"Host": "localhost.example"},
    ],
)
def test_other_sites_are_refused_even_with_the_key(server, manage, headers):
    response = manage(server, "GET", "catalog", headers=headers)
    assert response.status_code == 403
    assert not any(name.lower().startswith("access-control") for name in response.headers)


def test_an_advertised_name_is_known(start_server, manage):
    server = start_server("--ephemeral", "--advertise", "table=db.example:1")
    assert manage(server, "GET", "catalog", headers={"Host": "DB.example:8081"}).status_code == 200


def test_a_read_only_key_reads_but_neither_writes_nor_learns_another_key(server, manage):
    keys = manage(server, "GET", "keys").json()["keys"]
    key = next(key["key"] for key in keys if key["readOnly"])

    def run(api, text, key=None):
        statement = {"database": "explorer_read_only", "container": "c", "text": text, "pageSize": 10}
        return manage(server, "POST", f"query/{api}", statement, key=key)

    assert run("mongo", "db.c.insertOne({_id: 'a'})").ok
    assert run("mongo", "db.c.find()", key).json()["results"] == [{"_id": "a"}]
    assert not run("mongo", "db.c.deleteMany({})", key).ok
    assert not run("cassandra", "DELETE FROM c WHERE id = 'a'", key).ok
    assert not run("gremlin", "g.V().drop()", key).ok
    assert run("sql", "SELECT VALUE c.id FROM c", key).json()["results"] == ["a"]
    assert manage(server, "GET", "connections", key=key).status_code == 403


CHART = {"kind": "lines", "width": 300, "height": 200, "labels": ["a"], "series": [[1]], "unit": "#"}


@pytest.mark.parametrize(
    "path, body",
    [
        ("drawing/chart", CHART | {"width": 10**9}),
        ("drawing/chart", CHART | {"series": [[1e308]]}),
        ("drawing/chart", CHART | {"series": [[1, 2]]}),
        ("drawing/graph", {"vertices": 10**9, "edges": []}),
        ("drawing/graph", {"vertices": 2, "edges": [[0, 2]]}),
        ("drawing/code", {"grammar": "json", "text": " " * 200_000}),
        ("query/sql", {"database": "d", "container": "c", "text": "", "pageSize": 0}),
        ("query/lisp", {}),
        ("views", []),
    ],
)
def test_bad_input_is_refused_with_a_reason(server, manage, path, body):
    response = manage(server, "POST", path, body)
    assert response.status_code == 400 and response.json()["message"]


def test_drawings_take_edge_cases_and_keep_labels_as_text(server, manage):
    for change in [{"labels": [], "series": [[]]}, {"series": [[None]]}, {"series": [[0]]}, {"series": [[1e17]]}]:
        assert manage(server, "POST", "drawing/chart", CHART | change).ok
    svg = manage(
        server, "POST", "drawing/chart", CHART | {"kind": "bars", "labels": ["<b>"] * 3, "series": [[1, 2, 3]]}
    ).json()["svg"]
    assert "&lt;b&gt;" in svg and "<b>" not in svg
    places = manage(server, "POST", "drawing/graph", {"vertices": 3, "edges": [[0, 0], [0, 1], [0, 1]]}).json()
    assert len({tuple(place) for place in places}) == 3
    text = "SELECT\t'😀' -- é\n/* a\nb */ \"open"
    lines = manage(server, "POST", "drawing/code", {"grammar": "query", "text": text}).json()
    assert lines == [
        [["keyword", 6], ["", 1], ["string", 4], ["", 1], ["comment", 4]],
        [["comment", 4]],
        [["comment", 4], ["", 1], ["string", 5]],
    ]
