"""Turns a scenario's script into gremlinpython's bytecode, without the server's help."""

import re
import uuid
from datetime import datetime

from codec import Number
from gremlin_python.process import traversal as gremlin
from gremlin_python.process.traversal import Bytecode, CardinalityValue, P, TextP, TraversalStrategy, WithOptions

LEXEME = re.compile(r"""\s*("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[-+]?\d[\d.]*(?:[eE][-+]?\d+)?[a-zA-Z]?|[-+]?\w+|\S)""")
FAMILIES = [
    "T",
    "Column",
    "Scope",
    "Order",
    "Direction",
    "Cardinality",
    "Pop",
    "Pick",
    "Merge",
    "DT",
    "Barrier",
    "Operator",
    "GType",
]
COMPARISONS = ["eq", "neq", "lt", "lte", "gt", "gte", "inside", "outside", "between", "within", "without", "typeOf"]
TEXT_TESTS = re.compile(r"(not)?(containing|startingWith|endingWith|regex)$", re.IGNORECASE)
CONSTANTS = {"null": None, "true": True, "false": False}


def bytecode(script, parameters):
    return _Translator(script, parameters).value()


def _token(families, name):
    name = {"from": "OUT", "to": "IN"}.get(name, name)
    for family in families:
        for member in getattr(gremlin, family):
            if member.name.replace("_", "").lower() == name.lower():
                return member
    raise KeyError(name)


def _number(text):
    if text[-1].isalpha():
        return Number.of(text[:-1], text[-1].lower())
    if not re.fullmatch(r"[-+]?\d+", text):
        return Number.of(text, "d")
    return Number.of(text, "i" if abs(int(text)) < 2**31 else "l" if abs(int(text)) < 2**63 else "n")


def _unescape(match):
    escape = match[1]
    return chr(int(escape[1:], 16)) if len(escape) > 1 else {"n": "\n", "t": "\t"}.get(escape, escape)


def _predicate(name, args):
    if name in ("within", "without") and not (len(args) == 1 and isinstance(args[0], list)):
        args = [args]
    return (TextP if TEXT_TESTS.match(name) else P)(name, *args)


class _Translator:
    def __init__(self, script, parameters):
        self.lexemes = [*LEXEME.findall(script), ""][::-1]
        self.parameters = parameters

    def accept(self, lexeme):
        return self.lexemes[-1] == lexeme and self.lexemes.pop()

    def members(self, close):
        """A list, or a dict if the members have keys."""
        items, entries = [], {}
        if self.accept(":"):
            return self.accept(close) and {}
        while not self.accept(close):
            item = self.lexemes.pop() if self.lexemes[-2] == ":" and self.lexemes[-1].isidentifier() else self.value()
            if self.accept(":"):
                entries[item] = self.value()
            else:
                items.append(item)
            self.accept(",")
        return entries or items

    def value(self):
        value = self.primary()
        while self.accept("."):
            name, _ = self.lexemes.pop(), self.accept("(")
            args = self.members(")")
            if isinstance(value, P):
                value = P("not", value) if name == "negate" else P(name, value, *args)
            elif name.startswith("with") and not value.step_instructions:
                value.add_source(name, *args)
            else:
                value.add_step(name, *args)
        return value

    def primary(self):
        first = self.lexemes.pop()
        if first[0] in "'\"":
            return re.sub(r"\\(u....|.)", _unescape, first[1:-1])
        if first.lstrip("+-") in ("NaN", "Infinity"):
            return Number.of(first, "d")
        if first.lstrip("+-")[0].isdigit():
            return _number(first)
        if first in "[{(":
            members = self.members({"[": "]", "{": "}", "(": ")"}[first])
            return members if first == "[" else set(members) if first == "{" else members[0]
        if first in ("g", "__"):
            return Bytecode()
        if first == "new":
            return self.primary()
        if first in (*FAMILIES, "P", "TextP", "WithOptions") and self.accept("."):
            return self.named(self.lexemes.pop(), first)
        return self.named(first, None)

    def named(self, name, family):
        args = self.members(")") if self.accept("(") else None
        if name.endswith("Strategy"):
            return TraversalStrategy(strategy_name=name, configuration=args or {}, fqcn=name)
        if args is None:
            if family == "WithOptions":
                return getattr(WithOptions, name)
            known = CONSTANTS | self.parameters
            return known[name] if name in known and not family else _token([family] if family else FAMILIES, name)
        if name in COMPARISONS or TEXT_TESTS.match(name) or (name == "not" and isinstance(args[0], P)):
            return _predicate(name, args)
        if name in ("single", "list", "set"):
            return CardinalityValue(_token(["Cardinality"], name), args[0])
        if name in ("datetime", "DateTime"):
            return datetime.fromisoformat(args[0])
        if name == "UUID":
            return uuid.UUID(args[0]) if args else uuid.uuid4()
        anonymous = Bytecode()
        anonymous.add_step(name, *args)
        return anonymous
