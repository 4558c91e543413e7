"""Loads the toy graphs, and plays one scenario at a time."""

import json
import re

import notation
import translate
from codec import Number, serializer
from gremlin_python.driver.client import Client
from gremlin_python.driver.protocol import GremlinServerError
from gremlin_python.process.graph_traversal import __
from gremlin_python.process.traversal import Bytecode, Cardinality, T

FILES = {
    "modern": "tinkerpop-modern.json",
    "crew": "tinkerpop-crew.json",
    "sink": "tinkerpop-sink.json",
    "grateful": "grateful-dead.json",
}
EDGES_PER_REQUEST = 200


def _untyped(value):
    kinds = {"g:Int32": "i", "g:Int64": "l", "g:Double": "d", "g:Float": "f"}
    return Number.of(value["@value"], kinds[value["@type"]]) if "@type" in value else value


def _unquoted(text):
    return text.replace('\\"', '"')


class Graph:
    def __init__(self, server, name):
        self.client = Client(
            server.ready["gremlin"],
            name,
            pool_size=1,
            username="localhost",
            password=server.key,
            message_serializer=serializer(),
        )

    def submit(self, request, bindings=None):
        results = self.client.submit(request, bindings).all().result()
        if isinstance(request, Bytecode):
            return [result.object for result in results for _ in range(getattr(result.bulk, "value", result.bulk))]
        return results

    def load(self, path):
        vertices = [json.loads(line, object_hook=_untyped) for line in path.read_text(encoding="utf-8").splitlines()]
        edges = []
        for vertex in vertices:
            traversal = __.add_v(vertex["label"]).property(T.id, vertex["id"])
            for key, properties in vertex.get("properties", {}).items():
                for stored in properties:
                    meta = [part for pair in stored.get("properties", {}).items() for part in pair]
                    traversal.property(Cardinality.list_, key, stored["value"], *meta)
            self.submit(traversal.bytecode)
            edges += [(vertex, label, edge) for label, out in vertex.get("outE", {}).items() for edge in out]
        edges.sort(key=lambda entry: entry[2]["id"].value)
        for start in range(0, len(edges), EDGES_PER_REQUEST):
            traversal = __.start()
            for vertex, label, edge in edges[start : start + EDGES_PER_REQUEST]:
                traversal.V(vertex["id"]).add_e(label).to(__.V(edge["inV"])).property(T.id, edge["id"])
                traversal.property(edge.get("properties", {}))
            self.submit(traversal.bytecode)

    def element(self, name):
        if match := re.fullmatch(r"(.*)-(\w+)->(.*)", name):
            script = "g.V().has('name', a).outE(b).where(inV().has('name', c))"
            return self.submit(script, dict(zip("abc", match.groups(), strict=True)))[0]
        return self.submit("g.V().has('name', a)", {"a": name})[0]


class Runner:
    def __init__(self, server, graph_folder):
        self.server, self.graph_folder, self.graphs = server, graph_folder, {}

    def close(self):
        for graph in self.graphs.values():
            graph.client.close()

    def graph(self, name):
        if name not in self.graphs:
            self.graphs[name] = Graph(self.server, name)
            if name in FILES:
                self.graphs[name].load(self.graph_folder / FILES[name])
        if name == "empty":
            self.graphs[name].submit("g.V().drop()")
        return self.graphs[name]

    def failure(self, scenario, mode):
        """Why the scenario fails, or None."""
        play = Play(self, mode)
        try:
            for line in scenario.lines:
                play.perform(line)
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        return None


class Play:
    def __init__(self, runner, mode):
        self.runner, self.mode = runner, mode
        self.graph, self.traversal, self.results, self.error = None, None, None, None
        self.parameters, self.side_effects = {}, ""

    def value(self, text):
        return notation.parse(text, self.graph.element)

    def submit(self, script):
        if self.mode == "script":
            return self.graph.submit(script, self.parameters)
        return self.graph.submit(translate.bytecode(script, self.parameters))

    def perform(self, line):
        sentence = line.sentence
        if match := re.fullmatch(r"the (\w+) graph", sentence):
            self.graph = self.runner.graph(match[1])
        elif sentence == "the graph initializer of":
            self.submit(line.text)
        elif match := re.fullmatch(r'using the parameter (\w+) defined as "(.*)"', sentence):
            self.parameters[match[1]] = self.value(_unquoted(match[2]))
        elif match := re.fullmatch(r'using the side effect (\w+) defined as "(.*)"', sentence):
            self.parameters[f"initial_{match[1]}"] = self.value(_unquoted(match[2]))
            self.side_effects += f".withSideEffect('{match[1]}', initial_{match[1]})"
        elif sentence == "the traversal of":
            self.traversal = line.text
        elif sentence.startswith("iterated"):
            self.iterate(sentence == "iterated next")
        elif match := re.fullmatch(r'the traversal will raise an error(?: with message \w+ text of "(.*)")?', sentence):
            assert self.error, f"no error, but {self.results}"
            assert _unquoted(match[1] or "").lower() in self.error.lower(), self.error
        else:
            assert not self.error, self.error
            self.check(line)

    def iterate(self, only_first):
        try:
            self.results = self.submit("g" + self.side_effects + self.traversal[1:])
        except GremlinServerError as error:
            self.error = str(error)
            return
        if only_first:
            first = self.results[0]
            if isinstance(first, dict):
                first = [{key: value} for key, value in first.items()]
            self.results = list(first) if isinstance(first, list | set) else getattr(first, "objects", [first])

    def check(self, line):
        sentence, results = line.sentence, self.results
        expected = [self.value(row) for row in line.rows[1:]]
        if match := re.fullmatch(r'the graph should return (\d+) for count of "(.*)"', sentence):
            found = len(self.submit(_unquoted(match[2])))
            assert found == int(match[1]), f"{sentence}, but returned {found}"
            return
        if match := re.fullmatch(r"the result should have a count of (\d+)", sentence):
            holds = len(results) == int(match[1])
        elif sentence == "the result should be empty":
            holds = not results
        elif sentence == "the result should be ordered":
            holds = notation.same(expected, results)
        elif sentence == "the result should be unordered":
            holds = notation.same_members(expected, results)
        elif sentence == "the result should be of":
            holds = all(any(notation.same(option, result) for option in expected) for result in results)
        elif sentence == "the result should be a subgraph with the following":
            holds = notation.same_members(expected, getattr(results[0], line.rows[0]))
        elif sentence == "the result should be a tree with a structure of":
            expected = list(self.tree_paths(line.text))
            holds = notation.same_members(expected, _paths(results[0]))
        else:
            raise LookupError(f"the runner does not know the sentence: {sentence}")
        assert holds, f"{sentence}: got {results!s:.220}, expected {expected!s:.220}"

    def tree_paths(self, drawing):
        path = []
        for row in drawing.splitlines():
            indent, node = row.split("|--")
            path = [*path[: len(indent) // 3], self.value(node)]
            yield path


def _paths(tree):
    return [[key, *rest] for key, branch in tree.branches for rest in [[], *_paths(branch)]]
