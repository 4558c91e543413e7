import contextlib
import struct

import bson

from mongo.generated.answers import rounds

from ..util import SEED
from ..wires import Mongo
from .common import ITEM, target

LIMITED = {"maxTimeMS": 200, "$db": "d"}


def commands_on_data(wire):
    documents, _, commands = next(rounds(SEED, 1))
    name = next(iter(commands[0].values()))
    index = {"key": {"a": 1, "b": -1}, "name": "i", "partialFilterExpression": {"a": {"$gt": 1}}}
    wire.run({"insert": name, "documents": documents[:10]})
    return commands + [{"insert": name, "documents": documents[:2]}, {"createIndexes": name, "indexes": [index]}] * 3


@target
def mongo_commands(server, chance):
    def send(command):
        with contextlib.suppress(bson.errors.InvalidDocument):
            wire.send_sections(b"\0" + bson.encode(command | LIMITED))

    with Mongo(server) as wire:
        seeds = commands_on_data(wire)
        yield lambda: chance.tree(seeds), send


@target
def mongo_bson(server, chance):
    sequence = b"documents\0" + bson.encode(ITEM)
    insert = b"\0" + bson.encode({"insert": "c", "$db": "d"}) + struct.pack("<Bi", 1, 4 + len(sequence)) + sequence
    with Mongo(server) as wire:
        seeds = [b"\0" + bson.encode(command | LIMITED) for command in commands_on_data(wire)] + [insert] * 9
        yield lambda: chance.bytes(seeds), wire.send_sections


@target
def mongo_resume_tokens(server, chance):
    def watch(**options):
        reply = wire.run({"aggregate": "c", "pipeline": [{"$changeStream": options}], "cursor": {}})
        wire.run({"killCursors": "c", "cursors": [reply["cursor"]["id"]]}) if reply["ok"] else None
        return reply

    def make():
        return {chance.choice(["resumeAfter", "startAfter"]): {"_data": chance.bytes(seeds).hex().upper()}}

    with Mongo(server) as wire:
        wire.run({"create": "c"})
        start = watch()["cursor"]["postBatchResumeToken"]
        wire.run({"insert": "c", "documents": [{}, {}, {}]})
        tokens = [start, *(event["_id"] for event in watch(resumeAfter=start)["cursor"]["firstBatch"])]
        seeds = [bytes.fromhex(token["_data"]) for token in tokens]
        yield make, lambda options: watch(**options)
