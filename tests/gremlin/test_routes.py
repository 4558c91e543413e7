"""Loads the routes, and checks the answers against the CSV files, before and after a crash."""

from collections import Counter, defaultdict

from gremlin_python.process.graph_traversal import __
from gremlin_python.process.traversal import Order, P, T

from .util import Scripts, source

USER = "/dbs/travel/colls/routes"
BATCH = 200


def load(server, routes):
    with source(server, USER) as g:
        for start in range(0, len(routes.nodes), BATCH):
            batch = g.inject(0)
            for node in routes.nodes[start : start + BATCH]:
                properties = {key: value for key, value in node.items() if key not in ("id", "label")}
                batch = batch.add_v(node["label"]).property(T.id, node["id"]).property(properties)
            batch.iterate()
    add_edges = """
        for (row in rows)
            g.V(row.from).addE(row.label).to(V(row.to)).property(id, row.id).property('dist', row.dist).iterate()
    """
    with Scripts(server, USER) as scripts:
        for start in range(0, len(routes.edges), BATCH):
            scripts(add_edges, rows=routes.edges[start : start + BATCH])


def check(server, routes):
    code = {node["id"]: node["code"] for node in routes.nodes}
    onward = defaultdict(set)
    for route in routes.routes:
        onward[code[route["from"]]].add(code[route["to"]])
    austin = next(airport for airport in routes.airports if airport["code"] == "AUS")
    two_hops = {last for middle in onward["AUS"] for last in onward[middle]}
    reached, hops = {"AUS"}, 0
    while "SYD" not in reached:
        reached, hops = {last for middle in reached for last in onward[middle]}, hops + 1
    busiest = sorted((-len(onward[airport["code"]]), airport["code"]) for airport in routes.airports)[:5]

    with source(server, USER) as g, Scripts(server, USER) as scripts:

        def airport(code):
            return g.V().has("airport", "code", code)

        assert g.V().group_count().by(T.label).next() == Counter(node["label"] for node in routes.nodes)
        assert g.E().count().next() == len(routes.edges)
        shown = {{"id": T.id, "label": T.label}.get(key, key): value for key, value in austin.items()}
        assert airport("AUS").element_map().next() == shown
        assert sorted(airport("AUS").out("route").values("code").to_list()) == sorted(onward["AUS"])
        assert airport("AUS").out("route").out("route").dedup().count().next() == len(two_hops)
        assert airport("AUS").in_("route").count().next() == sum("AUS" in others for others in onward.values())
        assert g.E().has_label("route").values("dist").sum_().next() == sum(route["dist"] for route in routes.routes)
        assert g.E().has("dist", P.between(4000, 5000)).count().next() == sum(
            4000 <= route["dist"] < 5000 for route in routes.routes
        )
        by_routes = g.V().has_label("airport").order().by(__.out("route").count(), Order.desc).by("code")
        assert by_routes.limit(5).values("code").to_list() == [code for _, code in busiest]
        assert scripts("g.V().hasLabel('airport').groupCount().by('country')") == [
            Counter(airport["country"] for airport in routes.airports)
        ]
        assert sorted(scripts("g.V().has('runways', gte(n)).values('code')", n=6)) == sorted(
            airport["code"] for airport in routes.airports if airport["runways"] >= 6
        )
        [path] = scripts(
            "g.V().has('code', a).repeat(out('route').simplePath()).until(has('code', b)).limit(1).path().by('code')",
            a="AUS",
            b="SYD",
        )
        assert (path[0], path[-1], len(path)) == ("AUS", "SYD", hops + 1)
        assert all(last in onward[first] for first, last in zip(path.objects, path.objects[1:], strict=False))


def test_answers_equal_the_csv_files_before_and_after_a_crash(start_server, routes):
    server = start_server()
    load(server, routes)
    check(server, routes)
    server.crash_and_restart()
    check(server, routes)
