"""Random tables, and random statements on them. Values are few, so that statements meet on the same cells."""

import time

USER_TYPE = "CREATE TYPE pair (a int, b text)"

VALUES = {
    "int": ["-7", "0", "1", "2147483647"],
    "bigint": ["-9223372036854775808", "-1", "3", "4"],
    "text": ["'a'", "'ab'", "'B'", "'é'"],
    "blob": ["0x00", "0x0000", "0x7f", "0xff"],
    "boolean": ["false", "true"],
    "double": ["-1.5", "0.0", "0.25", "1e100"],
    "decimal": ["-0.001", "1.50", "2", "1E+3"],
    "varint": ["-129", "0", "128", "18446744073709551616"],
    "date": ["'1969-12-31'", "'1970-01-01'", "'2024-02-29'"],
    "time": ["'00:00:00'", "'08:12:54.123456789'"],
    "timestamp": ["-1", "0", "'2024-02-29 10:00:00.123+0100'"],
    "inet": ["'10.0.0.1'", "'200.0.0.1'", "'::1'"],
    "uuid": [f"{start}-0000-{version}000-8000-000000000000" for start in ["0" * 8, "f" * 8] for version in "14"],
    "timeuuid": [
        f"{start}-1000-{end}00-000000000000" for start in ["ffffffff-0000", "00000000-0001"] for end in ["7f", "80"]
    ],
    "frozen<list<int>>": ["[]", "[1]", "[1, -2]", "[2]"],
    # Cassandra 5.0.9 fails on the empty map in a descending column.
    "frozen<map<int, text>>": ["{-1: ''}", "{1: 'a'}", "{2: 'a', 1: 'b'}"],
    "tuple<int, text>": ["(1, 'a')", "(1, null)", "(null, 'z')", "(2, '')"],
    "frozen<pair>": ["{a: 1}", "{a: 1, b: 'x'}", "{b: 'x'}"],
}
KEY_TYPES = [*VALUES, *["int", "text"] * 6]
VALUES |= {
    "list<int>": ["[]", "[1]", "[2, 1, 2]", "[3, 3]"],
    "set<text>": ["{}", "{'a'}", "{'b', 'a'}", "{'c'}"],
    "map<int, text>": ["{}", "{1: 'a'}", "{2: 'b', 1: 'c'}", "{3: 'a'}"],
    "pair": ["{a: 1}", "{a: 2, b: 'x'}", "{b: 'y'}"],
}
MULTI_CELL = ["list<int>", "set<text>", "map<int, text>", "pair"]
VALUE_TYPES = [*KEY_TYPES, *MULTI_CELL * 5]
NUMBERS = ["int", "bigint", "varint", "decimal"]

PART_EDITS = {
    "list<int>": ["{c} = {c} + {v}", "{c} = {v} + {c}", "{c} = {c} - {v}", "{c}[0] = 9", "{c}[1] = null"],
    "set<text>": ["{c} = {c} + {v}", "{c} = {c} - {v}"],
    "map<int, text>": ["{c} = {c} + {v}", "{c} = {c} - {{1}}", "{c}[2] = 'z'", "{c}[1] = null"],
    "pair": ["{c}.a = 5", "{c}.b = 'w'", "{c}.b = null"],
}
PARTS = {"list<int>": "[0]", "map<int, text>": "[1]", "pair": ".a"}
MEMBER_TESTS = {
    "list<int>": [" CONTAINS 1"],
    "set<text>": [" CONTAINS 'a'"],
    "map<int, text>": [" CONTAINS 'a'", " CONTAINS KEY 1", "[1] = 'a'"],
    "pair": [".a = 1"],
}
COMPARISONS = ["<", "<=", ">", ">="]


class Table:
    def __init__(self, rng, name):
        self.rng, self.name, self.clock = rng, name, 100
        self.partition = [f"p{at}" for at in range(rng.choice([1, 1, 2]))]
        self.clustering = [f"c{at}" for at in range(rng.choice([0, 1, 1, 2, 2, 3]))]
        self.statics = [f"s{at}" for at in range(rng.choice([0, 1, 2]) if self.clustering else 0)]
        self.regular = [f"v{at}" for at in range(rng.randint(1, 4))]
        self.key, self.cells = self.partition + self.clustering, self.statics + self.regular
        self.types = {
            name: rng.choice(KEY_TYPES if name in self.key else VALUE_TYPES) for name in self.key + self.cells
        }
        self.descending = {name: rng.random() < 0.4 for name in self.clustering}
        self.default_ttl = rng.choice([0, 0, 0, 50_000])
        self.index_class = rng.choice([None, None, "", " USING 'sai'"]) if self.types["v0"] != "pair" else None
        # Conditional writes take the server's time, which would then hide every write with a time of its own.
        self.is_conditional = rng.random() < 0.25

    def definitions(self):
        columns = ", ".join(f"{name} {kind}{' static' * (name in self.statics)}" for name, kind in self.types.items())
        key = ", ".join([f"({', '.join(self.partition)})", *self.clustering])
        order = ", ".join(f"{name} {'DESC' if descends else 'ASC'}" for name, descends in self.descending.items())
        options = f"default_time_to_live = {self.default_ttl}" + f" AND CLUSTERING ORDER BY ({order})" * bool(order)
        yield f"CREATE TABLE {self.name} ({columns}, PRIMARY KEY ({key})) WITH {options}"
        if self.index_class is not None:
            target = "FULL(v0)" if self.types["v0"].startswith(("frozen<list", "frozen<map")) else "v0"
            yield f"CREATE INDEX {self.name}_index ON {self.name} ({target}){self.index_class}"

    def wait_for_indexes(self, session):
        built = (
            f"""SELECT * FROM system."IndexInfo" WHERE table_name='differential' AND index_name='{self.name}_index'"""
        )
        for _ in range(100):
            if self.index_class is None or session.execute(built).one():
                return
            time.sleep(0.1)

    def chance(self, probability):
        return self.rng.random() < probability

    def some(self, names):
        return self.rng.sample(names, self.rng.randint(1, len(names)))

    def value(self, name, null=0.0):
        choices = VALUES[self.types[name]]
        return "null" if self.chance(null) else self.rng.choice(choices[:2] if name == "p1" else choices)

    def naming(self, names, any_of=0.0):
        def one(name):
            choices = ", ".join(self.value(name) for _ in range(self.rng.randint(2, 3)))
            return f"{name} IN ({choices})" if self.chance(any_of) else f"{name} = {self.value(name)}"

        return [one(name) for name in names]

    def clustering_relations(self):
        named = self.rng.randint(0, len(self.clustering))
        relations, rest = self.naming(self.clustering[:named], any_of=0.25), self.clustering[named:]
        as_tuple = self.chance(0.4)
        for operators in [COMPARISONS[:2], COMPARISONS[2:]] if rest else []:
            names = rest[: self.rng.randint(1, len(rest))]
            left, right = (f"({', '.join(parts)})" for parts in [names, map(self.value, names)])
            left, right = (left, right) if as_tuple else (rest[0], self.value(rest[0]))
            relations += [f"{left} {self.rng.choice(operators)} {right}"] * self.chance(0.5)
        return relations

    def test(self, name, operators, null=0.0):
        if self.types[name] in MEMBER_TESTS and self.chance(0.7):
            return name + self.rng.choice(MEMBER_TESTS[self.types[name]])
        operator = self.rng.choice(operators)
        return f"{name} {operator} {self.value(name, null * (operator not in COMPARISONS))}"

    def using(self, ttl):
        self.clock += 1
        options = [f"TIMESTAMP {self.clock // 4 + self.rng.randint(-6, 6)}"] * (not self.is_conditional)
        options += [f"TTL {self.rng.choice([0, 10_000, 20_000])}"] * (ttl and self.chance(0.25))
        return " USING " + " AND ".join(options) if options else ""

    def condition(self, existence):
        if not self.is_conditional or self.chance(0.2):
            return ""
        tests = [self.test(name, ["=", "=", "!=", "<", ">="], null=0.2) for name in self.some(self.cells)[:2]]
        return f" IF {existence if existence != 'EXISTS' or self.chance(0.3) else ' AND '.join(tests)}"

    def write(self, partition):
        names, kind = self.some(self.cells), self.rng.random()
        any_of = 0 if self.is_conditional else 0.1
        clustering = self.clustering if set(names) - set(self.statics) else []
        where = " AND ".join(partition + self.naming(clustering, any_of))
        if kind < 0.45:
            names = clustering + names[: self.rng.randint(0, len(names))]
            values = [relation.split(" = ")[1] for relation in partition]
            values += [self.value(name, null=0.15 * (name in self.cells)) for name in names]
            columns, ending = ", ".join(self.partition + names), self.condition("NOT EXISTS") + self.using(True)
            return f"INSERT INTO {self.name} ({columns}) VALUES ({', '.join(values)}){ending}"
        if kind < 0.8:
            edits = [self.rng.choice([*PART_EDITS.get(self.types[name], []), "{c} = {v}"]) for name in names]
            edits = [edit.format(c=name, v=self.value(name, 0.1)) for edit, name in zip(edits, names, strict=True)]
            return (
                f"UPDATE {self.name}{self.using(True)} SET {', '.join(edits)} WHERE {where}{self.condition('EXISTS')}"
            )
        cells = ", ".join(name + PARTS.get(self.types[name], "") * self.chance(0.5) for name in names)
        if kind > 0.88:
            cells, where = "", " AND ".join(partition + self.clustering_relations())
        return f"DELETE {cells} FROM {self.name}{self.using(False)} WHERE {where}{self.condition('EXISTS')}"

    def selection(self):
        """The selectors, and any GROUP BY."""
        kind, name = self.rng.random(), self.rng.choice(self.cells)
        if kind < 0.4:
            return self.rng.choice(["*", "*", "JSON *"]), ""
        if kind < 0.65:
            times = f"writetime({name}), " * (not self.is_conditional)
            return f"{', '.join(self.key)}, {name}, {times}ttl({name}), token({', '.join(self.partition)})", ""
        if kind < 0.75:
            return "DISTINCT " + ", ".join(self.partition + self.statics), ""
        grouped = self.key[: self.rng.randint(len(self.partition), len(self.key))] * self.chance(0.7)
        # Cassandra 5.0.9 takes the min and max of time UUIDs for blobs.
        functions = [
            "count",
            *["min", "max"] * (self.types[name] != "timeuuid"),
            *["sum", "avg"] * (self.types[name] in NUMBERS[:3]),
        ]
        selectors = [*grouped, "count(*)", f"{self.rng.choice(functions)}({name})"]
        return ", ".join(selectors), f" GROUP BY {', '.join(grouped)}" * bool(grouped)

    def read(self):
        (selectors, grouping), kind, order = self.selection(), self.rng.random(), ""
        is_distinct, needs_filtering = selectors.startswith("DISTINCT"), False
        relations = self.naming(self.partition, any_of=0.4) if kind < 0.55 else []
        # Cassandra 5.0.9 forgets to sort the rows of `SELECT JSON *` across partitions.
        if relations and self.clustering and selectors != "JSON *" and self.chance(0.4):
            flip, names = self.chance(0.7), self.clustering[: self.rng.randint(1, len(self.clustering))]
            order = " ORDER BY " + ", ".join(
                f"{name} {'DESC' if self.descending[name] != flip else 'ASC'}" for name in names
            )
        if kind > 0.85:
            key = ", ".join(map(self.value, self.partition))
            relations.append(f"token({', '.join(self.partition)}) {self.rng.choice(COMPARISONS)} token({key})")
        if not is_distinct and self.chance(0.6 if kind < 0.55 else 0.2):
            relations += self.clustering_relations()
            needs_filtering = kind >= 0.55
        if not is_distinct and self.chance(0.3):
            relations.append(self.test(self.rng.choice(["v0", *self.types]), ["=", "=", "=", *COMPARISONS]))
            needs_filtering = True
        where = " WHERE " + " AND ".join(relations) if relations else ""
        limits = f" PER PARTITION LIMIT {self.rng.randint(1, 3)}" * self.chance(0.15)
        limits += f" LIMIT {self.rng.randint(1, 8)}" * self.chance(0.25)
        filtering = " ALLOW FILTERING" * (needs_filtering and self.chance(0.8))
        return f"SELECT {selectors} FROM {self.name}{where}{grouping}{order}{limits}{filtering}"

    def statement(self):
        if self.chance(0.45):
            return self.read()
        partition = self.naming(self.partition)
        if self.chance(0.85):
            return self.write(partition)
        return f"BEGIN BATCH {'; '.join(self.write(partition) for _ in range(self.rng.randint(2, 3)))}; APPLY BATCH"
