"""Values of every BSON type, drawn from small pools so that filters often match."""

import random
from datetime import datetime

from bson import Binary, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp

SMALL = [0, 1, 2, 3, 4, 5, -1, -3, 7, 10]
NUMBERS = [
    *SMALL,
    *[Int64(n) for n in (0, 1, 2, 5, -7, 2**40, 2**53 + 1, 2**63 - 1)],
    *[0.0, 1.0, 2.5, -1.5, 3.0, 0.1, 1e10, 2.0**53, float("inf"), float("nan"), 2**31 - 1],
    *[Decimal128(text) for text in ("1.00", "2.5", "0.1", "-3", "1E+3", "12.345")],
]
STRINGS = ["", "a", "A", "ab", "abc", "b", "B", "b c", " pad ", "10", "9", "2.5", "é", "Éa", "zebra", "a,b,c"]
DATES = [
    datetime(1970, 1, 1),
    datetime(1969, 12, 31, 23, 59, 59),  # With a fraction, $dateAdd on mongod 7.0 would lose a second.
    datetime(2020, 2, 29, 12, 30, 45, 123000),
    datetime(2021, 1, 3, 0, 0, 1),
    datetime(2021, 3, 14, 7, 0),
    datetime(2021, 10, 31, 1, 30),
    datetime(2024, 12, 31, 23, 59),
]
RARE = [
    ObjectId("5f0000000000000000000001"),
    ObjectId("600000000000000000000002"),
    Binary(b"\x05", 0),
    Binary(b"\x01\x02", 0),
    Binary(b"\x09", 128),
    Binary(bytes(range(16)), 4),
    Timestamp(1600000000, 2),
    Regex("^a", "i"),
    MinKey(),
    MaxKey(),
]
NAMES = ["a", "b", "c"]
PATHS = [*NAMES, *NAMES, "a.b", "b.c", "c.a", "a.0", "b.1", "a.b.c", "a.0.b", "o.a", "l", "n", "s", "r.a", "r.b", "z"]


class Values(random.Random):
    def one(self, *options):
        """Picks an option, and calls it if it is a function."""
        option = self.choice(options)
        return option() if callable(option) else option

    def chance(self, probability):
        return self.random() < probability

    def several(self, make, least=1, most=3):
        return [make() for _ in range(self.randint(least, most))]

    def maybe(self, **makers):
        """A random subset of optional arguments."""
        return {name: make() for name, make in makers.items() if self.chance(0.4)}

    def small(self):
        return self.choice(SMALL)

    def number(self):
        return self.choice(NUMBERS)

    def string(self):
        return self.choice(STRINGS)

    def date(self):
        return self.choice(DATES)

    def flag(self):
        return self.chance(0.5)

    def path(self):
        return self.choice(PATHS)

    def atom(self):
        common = (self.small, self.small, self.number, self.number, self.string, self.string)
        return self.one(*common, self.date, self.flag, None, lambda: self.choice(RARE))

    def value(self, depth=2):
        if depth == 0 or self.chance(0.55):
            return self.atom()
        return self.record(depth - 1) if self.flag() else self.several(lambda: self.value(depth - 1), 0, 3)

    def record(self, depth=1):
        return {name: self.value(depth) for name in self.sample(NAMES, self.randint(0, 3))}

    def document(self, number):
        """Fields `a`, `b` and `c` hold anything; the others keep to one kind of value."""
        typed = {
            "g": number % 4,
            "i": self.small(),
            "n": self.number(),
            "s": self.string(),
            "d": self.date(),
            "l": self.several(self.small, 0, 5),
            "o": self.record(),
            "r": self.several(lambda: {"a": self.small(), "b": self.string()}, 0, 3),
        }
        return {"_id": number, **{name: self.value(3) for name in NAMES if self.chance(0.85)}, **typed}
