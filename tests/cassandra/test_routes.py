"""Airports go in through cqlsh and routes through the driver, and come back right before and after a crash."""

import collections
import csv

from cassandra.concurrent import execute_concurrent_with_args

from .clients import REPLICATION, connect, cqlsh, rows

PLACE = "id,label,type,code,icao,description,region,runways,longest,elev,country,city,lat,lon,author,written"
SCHEMA = f"""
CREATE KEYSPACE air WITH {REPLICATION};
CREATE TABLE air.places (id text PRIMARY KEY, label text, type text, code text, icao text, description text,
    region text, runways int, longest int, elev int, country text, city text, lat double, lon double, author text,
    written text);
CREATE INDEX ON air.places (code);
CREATE TABLE air.links (source text, label text, target text, dist int, PRIMARY KEY (source, label, target));
CREATE MATERIALIZED VIEW air.arrivals AS SELECT * FROM air.links
    WHERE source IS NOT NULL AND label = 'route' AND target IS NOT NULL AND dist IS NOT NULL
    PRIMARY KEY (target, dist, source, label) WITH CLUSTERING ORDER BY (dist DESC, source ASC, label ASC);
"""


def check(server, routes):
    austin = next(airport for airport in routes.airports if airport["code"] == "AUS")
    with connect(server, "air") as cql:
        places = rows(cql, "SELECT id, code, description, lat FROM places", page_size=50)
        assert sorted(places) == sorted((n["id"], n["code"], n.get("desc"), n.get("lat")) for n in routes.nodes)
        links = rows(cql, "SELECT source, label, target, dist FROM links")
        assert sorted(links) == sorted((e["from"], e["label"], e["to"], e.get("dist")) for e in routes.edges)

        assert (austin["id"], austin["city"]) in rows(cql, "SELECT id, city FROM places WHERE code = 'AUS'")
        outbound = rows(cql, "SELECT target FROM links WHERE source = %s AND label = 'route'", [austin["id"]], 7)
        assert outbound and outbound == sorted(
            (route["to"],) for route in routes.routes if route["from"] == austin["id"]
        )
        inbound = sorted((route["dist"] for route in routes.routes if route["to"] == austin["id"]), reverse=True)
        longest = rows(cql, "SELECT dist FROM arrivals WHERE target = %s LIMIT 5", [austin["id"]])
        assert longest == [(dist,) for dist in inbound[:5]]

        degrees = rows(cql, "SELECT source, count(*) FROM links WHERE label = 'route' GROUP BY source ALLOW FILTERING")
        assert dict(degrees) == collections.Counter(route["from"] for route in routes.routes)
    far = [route["dist"] for route in routes.routes if route["dist"] > 8000]
    printed = cqlsh(server, "SELECT count(*), sum(dist) FROM air.links WHERE dist > 8000 ALLOW FILTERING;")
    assert f"{len(far)}|{sum(far)}" in printed.replace(" ", "")


def test_routes_survive_a_crash(start_server, routes, tmp_path):
    # cqlsh escapes a quote with a backslash, where the file doubles it.
    with open(routes.nodes_csv, newline="", encoding="utf-8") as source, open(tmp_path / "places.csv", "w") as copy:
        csv.writer(copy, doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL).writerows(csv.reader(source))
    server = start_server()
    cqlsh(server, f"{SCHEMA} COPY air.places ({PLACE}) FROM '{tmp_path}/places.csv' WITH HEADER = true;")
    with connect(server, "air") as cql:
        insert = cql.prepare("INSERT INTO links (source, label, target, dist) VALUES (?, ?, ?, ?)")
        links = [(edge["from"], edge["label"], edge["to"], edge.get("dist")) for edge in routes.edges]
        execute_concurrent_with_args(cql, insert, links, concurrency=200)
    check(server, routes)
    check(server.crash_and_restart(), routes)
