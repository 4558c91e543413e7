"""Airports and routes, in the two CSV files of Kelvin Lawrence's air-routes graph."""

import csv
import itertools
import random
import string
from pathlib import Path

NODES_FILE = "air-routes-latest-nodes.csv"
EDGES_FILE = "air-routes-latest-edges.csv"
NODE_COLUMNS = (
    "~id,~label,type:string,code:string,icao:string,desc:string,region:string,runways:int,longest:int,elev:int,"
    "country:string,city:string,lat:double,lon:double,author:string,date:string"
)
EDGE_COLUMNS = "~id,~from,~to,~label,dist:int"


class Routes:
    """The rows as dicts without their empty cells. `id`, `from` and `to` are strings; numbers have their types.

    nodes: id, label (airport, country, continent, version), type, code, desc; an airport also has icao, region,
    runways, longest, elev, country, city, lat, lon.
    edges: id, from, to, label (route, contains); a route also has dist.
    """

    def __init__(self, folder):
        self.nodes_csv = Path(folder) / NODES_FILE
        self.edges_csv = Path(folder) / EDGES_FILE
        self.nodes = _read(self.nodes_csv)
        self.edges = _read(self.edges_csv)
        self.by_id = {node["id"]: node for node in self.nodes}
        self.airports = [node for node in self.nodes if node["label"] == "airport"]
        self.routes = [edge for edge in self.edges if edge["label"] == "route"]

    @classmethod
    def generate(cls, folder, airports=120, routes=600, seed=7):
        """Writes a small data set of the same shape. It has AUS, LHR and the like, so one query suits both."""
        nodes, edges = _invent(random.Random(seed), airports, routes)
        _write(Path(folder) / NODES_FILE, NODE_COLUMNS, nodes)
        _write(Path(folder) / EDGES_FILE, EDGE_COLUMNS, edges)
        return cls(folder)


def _field(column):
    name, _, kind = column.lstrip("~").partition(":")
    return name, {"int": int, "double": float}.get(kind, str)


def _read(path):
    with open(path, newline="", encoding="utf-8") as file:
        rows = csv.reader(file)
        fields = [_field(column) for column in next(rows)]
        return [{name: kind(cell) for (name, kind), cell in zip(fields, row, strict=True) if cell} for row in rows]


def _write(path, columns, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        file.write(columns + "\r\n")
        csv.DictWriter(file, [_field(column)[0] for column in columns.split(",")]).writerows(rows)


def _invent(rng, airport_count, route_count):
    continent_of = {"US": "NA", "CA": "NA", "MX": "NA", "UK": "EU", "DE": "EU", "FR": "EU", "JP": "AS", "AU": "OC"}
    known = {"ATL": "US", "AUS": "US", "DFW": "US", "JFK": "US", "LHR": "UK", "FRA": "DE", "CDG": "FR", "SYD": "AU"}
    cities = ["Springfield", "São Tomé", "St. John's", "Zürich", 'The "Gap", North', "東京", "Port Royal"]
    others = ["".join(letters) for letters in itertools.product(string.ascii_uppercase, repeat=3)]
    codes = [*known, *rng.sample([code for code in others if code not in known], airport_count - len(known))]
    nodes, edges = [], []

    def add_node(label, code, desc, **fields):
        nodes.append({"id": len(nodes), "label": label, "type": label, "code": code, "desc": desc, **fields})
        return nodes[-1]

    def add_edge(source, target, label, **fields):
        edges.append(
            {"id": len(nodes) + len(edges), "from": source["id"], "to": target["id"], "label": label, **fields}
        )

    add_node("version", "1.0", "Generated routes", author="Orrery's tests", date="2025-01-01 00:00:00 UTC")
    airports = []
    for code in codes:
        country, city = known.get(code) or rng.choice(list(continent_of)), rng.choice(cities)
        place = {"country": country, "region": f"{country}-{rng.choice('ABC')}", "city": city}
        place |= {"lat": round(rng.uniform(-60, 70), 6), "lon": round(rng.uniform(-180, 180), 6)}
        size = {"runways": rng.randint(1, 7), "longest": rng.randint(1300, 18000), "elev": rng.randint(-70, 9000)}
        airports.append(add_node("airport", code, f"{city} {code} Airport", icao=f"K{code}", **place, **size))
    countries = {code: add_node("country", code, f"Country {code}") for code in continent_of}
    continents = {code: add_node("continent", code, f"Continent {code}") for code in sorted({*continent_of.values()})}

    # The first airports are hubs.
    weights = [1 / (rank + 3) for rank in range(airport_count)]
    pairs = set()
    while len(pairs) < route_count:
        source, target = rng.choices(range(airport_count), weights, k=2)
        if source != target:
            pairs.add((source, target))
    for source, target in sorted(pairs):
        add_edge(airports[source], airports[target], "route", dist=rng.randint(20, 9500))
    for airport in airports:
        add_edge(countries[airport["country"]], airport, "contains")
        add_edge(continents[continent_of[airport["country"]]], airport, "contains")
    return nodes, edges
