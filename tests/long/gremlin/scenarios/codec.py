"""Adds to gremlinpython's GraphBinary what the scenarios need: the width of each number, trees and graphs."""

import struct
from dataclasses import dataclass
from decimal import Decimal

from gremlin_python.driver.serializer import GraphBinarySerializersV1
from gremlin_python.structure.graph import Edge, Vertex
from gremlin_python.structure.io.graphbinaryV1 import DataType, GraphBinaryReader, GraphBinaryWriter

FIXED = {
    "b": (DataType.byte, ">b"),
    "s": (DataType.short, ">h"),
    "i": (DataType.int, ">i"),
    "l": (DataType.long, ">q"),
    "f": (DataType.float, ">f"),
    "d": (DataType.double, ">d"),
}


@dataclass(frozen=True)
class Number:
    """`kind` is the letter that the scenarios use for its type."""

    value: object
    kind: str

    @staticmethod
    def of(text, kind):
        value = Decimal(text) if kind == "m" else float(text) if kind in "fd" else int(text)
        return Number(struct.unpack("f", struct.pack("f", value))[0] if kind == "f" else value, kind)

    def __repr__(self):
        return f"{self.value}{self.kind}"


@dataclass
class Tree:
    branches: list


@dataclass
class Subgraph:
    vertices: list
    edges: list


def _count(buffer):
    return struct.unpack(">i", buffer.read(4))[0]


def _big_integer(buffer):
    return int.from_bytes(buffer.read(_count(buffer)), signed=True)


def _decimal(buffer, _reader):
    scale = _count(buffer)
    return Number(Decimal(f"{_big_integer(buffer)}e{-scale}"), "m")


def _tree(buffer, reader):
    return Tree([(reader.to_object(buffer), _tree(buffer, reader)) for _ in range(_count(buffer))])


def _subgraph(buffer, reader):
    def values(count):
        return [reader.to_object(buffer) for _ in range(count)]

    def head():
        return reader.to_object(buffer), reader.to_object(buffer, DataType.string, False)

    graph = Subgraph([], [])
    for _ in range(_count(buffer)):
        graph.vertices.append(Vertex(*head()))
        for _ in range(_count(buffer)):
            head(), values(2), values(_count(buffer))
    for _ in range(_count(buffer)):
        (id, label), (to, _, source, _, _) = head(), values(5)
        graph.edges.append(Edge(id, Vertex(source), label, Vertex(to)))
        values(_count(buffer))
    return graph


class _Reading:
    def __init__(self, read):
        self.read = read

    def objectify(self, buffer, reader, nullable=True):
        # Without a flag it is a part of another value, such as the offset of a date.
        if not nullable:
            return self.read(buffer, reader).value
        return None if buffer.read(1) == b"\1" else self.read(buffer, reader)


def _fixed(kind, layout):
    return lambda buffer, _: Number(struct.unpack(layout, buffer.read(struct.calcsize(layout)))[0], kind)


class _NumberWriting:
    @staticmethod
    def dictify(number, _writer, out, *_):
        if number.kind in FIXED:
            code, layout = FIXED[number.kind]
            out += bytes([code.value, 0]) + struct.pack(layout, number.value)
            return out
        whole = number.value
        if number.kind == "m":
            scale = -whole.as_tuple().exponent
            whole = int(whole.scaleb(scale))
            out += bytes([DataType.bigdecimal.value, 0]) + struct.pack(">i", scale)
        else:
            out += bytes([DataType.biginteger.value, 0])
        digits = whole.to_bytes(whole.bit_length() // 8 + 1, signed=True)
        out += struct.pack(">i", len(digits)) + digits
        return out


def serializer():
    readings = {code: _fixed(kind, layout) for kind, (code, layout) in FIXED.items()}
    readings |= {
        DataType.biginteger: lambda buffer, _: Number(_big_integer(buffer), "n"),
        DataType.bigdecimal: _decimal,
        DataType.tree: _tree,
        DataType.graph: _subgraph,
    }
    reader = GraphBinaryReader({code: _Reading(read) for code, read in readings.items()})
    return GraphBinarySerializersV1(reader=reader, writer=GraphBinaryWriter({Number: _NumberWriting}))
