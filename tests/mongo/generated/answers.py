"""Runs generated commands, and reduces each reply to what two correct servers must agree on."""

import hashlib
import math

import bson
from bson import CodecOptions, Decimal128
from bson.codec_options import DatetimeConversion
from pymongo import IndexModel
from pymongo.errors import OperationFailure

from .commands import Commands

DOCUMENTS = 40
COMMANDS_PER_ROUND = 100
OPTIONS = CodecOptions(datetime_conversion=DatetimeConversion.DATETIME_AUTO)
INDEXES = [
    [("a", 1)],
    [("b", -1)],
    [("c", 1), ("g", 1)],
    [("a.b", 1)],
    [("s", 1), ("n", -1)],
    [("n", 1)],
    [("l", 1)],
    [("r.a", 1), ("r.b", 1)],
    [("$**", 1)],
]


def rounds(seed, count):
    """Yields (documents, indexes, commands). Every second round has indexes."""
    for number in range(count):
        source = Commands(seed * 100_000 + number)
        documents = [source.document(index) for index in range(DOCUMENTS)]
        chosen = source.sample(INDEXES, 5) if number % 2 else []
        indexes = [IndexModel(keys, sparse=keys[0][0] != "$**" and source.chance(0.2)) for keys in chosen]
        yield documents, indexes, [source.command() for _ in range(COMMANDS_PER_ROUND)]


def answers(database, documents, indexes, commands):
    """Yields one answer for each command, each run on the same documents."""
    database = database.with_options(codec_options=OPTIONS)
    database.c.drop()
    database.c.insert_many(documents)
    if indexes:
        database.c.create_indexes(indexes)
    original = {document["_id"]: bson.encode(document) for document in documents}
    for command in commands:
        try:
            answer = run(database, command)
        except OperationFailure as failure:
            answer = {"error": failure.code}
        if next(iter(command)) in ("update", "delete", "findAndModify"):
            answer["changes"] = undo_changes(database.c, original)
        yield settle(answer)


def run(database, command):
    if "find" in command or "aggregate" in command:
        return {"documents": list(database.cursor_command(command, codec_options=OPTIONS))}
    reply = database.command(command, codec_options=OPTIONS)
    if "writeErrors" in reply:
        return {"error": reply["writeErrors"][0]["code"]}
    if "values" in reply:
        return {"values": sorted(reply["values"], key=repr)}
    return {name: reply[name] for name in ("n", "nModified", "upserted", "value", "lastErrorObject") if name in reply}


def undo_changes(collection, original):
    """Puts the original documents back, and returns what had become of those that differed."""
    now = {document["_id"]: document for document in collection.find()}
    changed = sorted(key for key in now | original if key not in now or bson.encode(now[key]) != original.get(key))
    if changed:
        collection.delete_many({"_id": {"$in": changed}})
    if restored := [bson.decode(original[key]) for key in changed if key in original]:
        collection.insert_many(restored)
    return [now.get(key, key) for key in changed]


def settle(value):
    """Hides what the platform decides: a NaN's bits, and the last digits of a mathematical function."""
    if isinstance(value, dict):
        return {name: settle(field) for name, field in value.items()}
    if isinstance(value, list):
        return [settle(element) for element in value]
    if isinstance(value, float):
        return math.nan if math.isnan(value) else float(f"{value:.14g}")
    if isinstance(value, Decimal128) and value.to_decimal().is_nan():
        return Decimal128("NaN")
    return value


def digest(answer):
    return hashlib.sha256(bson.encode(answer)).hexdigest()[:8]
