"""Sends the same generated commands to Orrery and to mongod 7.0, and prints where they disagree.

Run from `tests/` as `python -m long.mongo.differential --orrery URI --mongod URI`. It drops `differential.c` on both.
"""

import argparse
import sys
from pathlib import Path

from pymongo import MongoClient

from mongo.generated.answers import COMMANDS_PER_ROUND, answers, digest, rounds

REQUIRED_AGREEMENT = 0.99


def difference(ours, theirs):
    """Narrows two answers to the first document that differs."""
    for name in ("documents", "changes"):
        left, right = ours.get(name), theirs.get(name)
        if left is not None and right is not None and "error" not in ours | theirs:
            for mine, other in zip([*left, None], [*right, None], strict=False):
                if digest({"": mine}) != digest({"": other}):
                    return f"{len(left)} {name}, {mine}", f"{len(right)} {name}, {other}"
    return ours, theirs


def compare(orrery, mongod, seed, count):
    total = agreed = 0
    for number, (documents, indexes, commands) in enumerate(rounds(seed, count)):
        both = [answers(database, documents, indexes, commands) for database in (orrery, mongod)]
        for command, ours, theirs in zip(commands, *both, strict=True):
            total += 1
            if digest(ours) == digest(theirs):
                agreed += 1
            else:
                ours, theirs = difference(ours, theirs)
                print(f"round {number}: {command}\n  Orrery: {ours!s:.700}\n  mongod: {theirs!s:.700}")
    print(f"{agreed}/{total} agree")
    return agreed >= REQUIRED_AGREEMENT * total


def record(mongod, seed, count, path):
    lines = (" ".join(map(digest, answers(mongod, *inputs))) for inputs in rounds(seed, count))
    path.write_text("\n".join(lines) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mongod", required=True, help="URI of a one-member replica set")
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--orrery", help="URI of the server to compare")
    target.add_argument("--record", type=Path, help="write digests of mongod's answers here, for the quick test")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=60, help=f"each has {COMMANDS_PER_ROUND} commands")
    options = parser.parse_args()
    mongod = MongoClient(options.mongod, w=1).differential
    if options.record:
        record(mongod, options.seed, options.rounds, options.record)
    elif not compare(MongoClient(options.orrery).differential, mongod, options.seed, options.rounds):
        sys.exit(1)


if __name__ == "__main__":
    main()
