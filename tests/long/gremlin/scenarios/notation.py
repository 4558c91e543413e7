"""The notation of expected values, such as `d[1].l` and `v[marko]`, and how results are compared with them."""

import json
import math
import re
import uuid
from datetime import datetime

from codec import Number
from gremlin_python.process.traversal import Direction, Merge, T
from gremlin_python.structure.graph import Edge, Path, Property, Vertex, VertexProperty


def parse(text, elements):
    """`elements` finds a vertex by its name, and an edge by `name-label->name`."""
    if isinstance(text, dict):
        return {_key(parse(key, elements)): parse(value, elements) for key, value in text.items()}
    if isinstance(text, list):
        return [parse(item, elements) for item in text]
    if not isinstance(text, str):
        return text
    match = re.fullmatch(r"(\w+)\[(.*)\](?:\.(\w+))?", text, re.DOTALL)
    if not match:
        return {"null": None, "true": True, "false": False}.get(text, text)
    kind, inside, suffix = match.groups()
    if kind in "ve":
        element = elements(inside)
        return element.id if suffix else element
    if kind in "lsp":
        members = [parse(member, elements) for member in _split(inside)]
        return members if kind == "l" else set(members) if kind == "s" else Path([], members)
    if kind == "vp":
        key, value = re.fullmatch(r".*?-(.*?)->(.*)", inside).groups()
        return VertexProperty(None, key, parse(value, elements), None)
    return {
        "d": lambda: Number.of(inside, suffix or "d"),
        "m": lambda: parse(json.loads(inside), elements),
        "str": lambda: inside,
        "dt": lambda: datetime.fromisoformat(inside),
        "uuid": lambda: uuid.UUID(inside),
        "t": lambda: T[inside],
        "D": lambda: Direction[{"from": "OUT", "to": "IN"}.get(inside, inside)],
        "M": lambda: Merge[{"outV": "out_v", "inV": "in_v"}[inside]],
    }.get(kind, lambda: text)()


def _key(key):
    return tuple(key) if isinstance(key, list) else frozenset(key) if isinstance(key, set) else key


def _split(text):
    """At the commas outside brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character == "[") - (character == "]")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return parts if text else []


def same(expected, actual):
    if isinstance(expected, Number) and isinstance(actual, Number):
        both_nan = expected.kind == "d" and math.isnan(expected.value) and math.isnan(actual.value)
        return expected.kind == actual.kind and (expected.value == actual.value or both_nan)
    if isinstance(actual, Number):
        # A number in the JSON of a map has no stated type.
        return type(expected) in (int, float) and expected == actual.value
    if isinstance(expected, Path):
        return isinstance(actual, Path) and same(expected.objects, actual.objects)
    if isinstance(expected, list | tuple):
        return isinstance(actual, list | tuple) and len(expected) == len(actual) and all(map(same, expected, actual))
    if isinstance(expected, set | frozenset):
        return isinstance(actual, set | frozenset | tuple) and same_members(expected, actual)
    if isinstance(expected, dict):
        return isinstance(actual, dict) and same_members(expected.items(), actual.items())
    if isinstance(expected, VertexProperty | Property):
        return type(actual) is type(expected) and same((expected.key, expected.value), (actual.key, actual.value))
    if isinstance(expected, Vertex | Edge):
        return type(actual) is type(expected) and expected.id == actual.id
    return type(expected) is type(actual) and expected == actual


def same_members(expected, actual):
    left = list(actual)
    for wanted in expected:
        at = next((at for at, found in enumerate(left) if same(wanted, found)), None)
        if at is None:
            return False
        del left[at]
    return not left
