"""Random statements within the subset, over three tables that have every type."""

import random

LITERALS = {
    "int2": ["0", "1", "-1", "2", "7", "300", "32767"],
    "int4": ["0", "1", "2", "3", "5", "-4", "10", "42", "100000", "2147483647"],
    "int8": ["0", "1", "3", "-2", "12", "9000000001", "-9007199254740993"],
    "numeric": ["0", "1", "1.50", "-2.5", "0.001", "3.14159", "10000", "99999.995", "0.5", "12345678901234567890.123"],
    "float4": ["0", "1.5", "-2.25", "0.125", "16", "1024.5"],
    "float8": ["0", "1", "2.5", "-0.5", "0.25", "3.5", "65536", "-1024.125"],
    "bool": ["true", "false"],
    "text": ["", "a", "B", "abc", "Abc d", " pad ", "a%_b", "é", "Łódź ß", "x,y,z", "it''s", "12", "日本"],
    "bytea": ["\\x", "\\x00ff", "\\x6162", "abc"],
    "uuid": [
        "00000000-0000-0000-0000-000000000001",
        "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        "ffffffff-0000-4000-8000-000000000000",
    ],
    "date": ["2016-01-12", "2000-02-29", "1969-12-31", "2024-12-30", "2021-01-31", "1/2/03"],
    "timestamp": ["1/12/16 5:22", "2020-02-29 23:59:59.999999", "1960-06-01 12:00", "2021-03-14 02:30:00.5"],
    "timestamptz": ["2016-01-12 05:22+02", "2021-11-07T06:30:00Z", "1999-12-31 23:00:01.25-05:30", "2024-07-01"],
    "interval": ["1 day", "-3 hours", "1 mon 2 days 03:04:05.5", "1.5 years", "90 min", "-1 day +2 sec", "0"],
    "jsonb": [
        '{"a": 1, "b": {"c": [1, 2.50, "x"]}}',
        '{"bb": null, "a": "abc", "a": 2}',
        '[1, "a", {"a": 1}, [2], null]',
        '{"b": true, "c": 1e3}',
        '"a"',
        "1.0",
        "null",
        "[]",
        "{}",
    ],
}
INTEGERS = ["int2", "int4", "int8"]
NUMBERS = [*INTEGERS, "numeric", "float4", "float8"]
TIMES = ["date", "timestamp", "timestamptz"]
COLUMN_TYPES = [name for name in LITERALS if name != "interval"]
# Equal values of these types can differ in their text, and either may stand for a group.
LOOSE = ["numeric", "jsonb", "interval", "float4", "float8"]
KEYS = {"t1": "id", "t2": "k, id", "t3": "id, k"}
INDEXES = ["t1 (c_int4)", "t1 (c_text DESC, c_int8)", "t2 (c_numeric)", "t2 (c_date)", "t3 (c_timestamptz)"]
PLACEMENTS = ["SELECT create_distributed_table('t3', 'k')", "SELECT create_reference_table('t1')"]

# In a form, each {type} is an expression. Those after the bar can fail for some values.
FORMS = {
    "int4": "length({text}); ascii({text}); strpos({text}, {text}); ({int4} % 7); ({int4} / 3); ({int4} & {int4}); "
    "({date} - {date}); octet_length({bytea}); ({bool})::int; position({text} in {text}) | ({int4} + {int2}); "
    "({int4} * {int4}); ({int4} - {int4}); ({int4} / {int4}); (-{int4}); abs({int4}); ({numeric})::int; "
    "({float8})::int; ({text})::int; ({int8})::int; jsonb_array_length({jsonb}); ({jsonb})::int; ({int4} << 3)",
    "int2": "({int2} % 5::int2) | ({int2} + {int2}); ({int4})::int2",
    "int8": "({int4}::int8 + {int4}); ({int8} % 10); mod({int8}, 4); ({int8} >> 1) | ({int8} * {int4}); "
    "({int8} - {int8}); ({numeric})::int8",
    "numeric": "({numeric} + {numeric}); ({numeric} - {int4}); ({numeric} * {numeric}); ({numeric} / 7); "
    "abs({numeric}); "
    "({int8} / 3.0); round({numeric}, 2); round({numeric}); trunc({numeric}, 1); ceil({numeric}); floor({numeric}); "
    "round({numeric}, -1); sign({numeric}); ({float8})::numeric; sqrt(abs({numeric})); ({numeric} % 0.7); "
    "extract(year from {date}); extract(epoch from {timestamptz}); extract(second from {timestamp}); "
    "extract(dow from {timestamp}); extract(week from {date}); extract(hour from {timestamptz}); "
    "extract(epoch from {interval}); extract(day from {interval}) | ({numeric} / {numeric}); ({numeric})::numeric(7,2)",
    "float4": "({int2})::real; abs({float4}); ({float4} + {float4}); ({float4} * {float4})",
    "float8": "({float8} + {float4}); ({float8} * {int2}); ({float8} / 3); ({numeric})::float8; round({float8}); "
    "floor({float8}); sqrt(abs({float8})); ({float4} - {numeric}); date_part('month', {timestamp}); ({int2} ^ 2); "
    "round({int4}) | ({float8} / {float8}); ln({float8})",
    "text": "({text} || {text}); ({text} || {int4}); upper({text}); lower({text}); initcap({text}); trim({text}); "
    "substr({text}, 2); substring({text} from 0 for 3); left({text}, {int2}); right({text}, -1); reverse({text}); "
    "replace({text}, {text}, 'Z'); concat({text}, {any}, {any}); concat_ws('-', {any}, {text}); md5({text}); "
    "lpad({text}, 5, 'xy'); rpad({text}, 2); split_part({text}, ',', 2); ({any})::text; ({jsonb} ->> 'a'); "
    "({jsonb} ->> 1); ({jsonb} #>> '{{b,c,1}}'); jsonb_typeof({jsonb}); encode({bytea}, 'hex'); btrim({text}, 'a '); "
    "to_char({timestamp}, 'YYYY-MM-DD HH24:MI:SS Dy FMMonth'); regexp_replace({text}, '[a-c]+', '<\\&>', 'g'); "
    "({text})::varchar(2)::text; translate({text}, 'ab', 'X'); format('%s=%L', {any}, {text})",
    "bytea": "({bytea} || {bytea}); substr({bytea}, 2)",
    "uuid": "({uuid})::text::uuid",
    "date": "({date} + 45); ({date} - 400); ({timestamp})::date; ({timestamptz})::date",
    "timestamp": "({timestamp} + {interval}); ({date} - {interval}); date_trunc('month', {timestamp}); "
    "date_trunc('week', {timestamp}); ({timestamptz} AT TIME ZONE 'America/New_York'); ({timestamp})::timestamp(0)",
    "timestamptz": "({timestamptz} + {interval}); ({timestamp} AT TIME ZONE 'America/New_York'); "
    "({date})::timestamptz; date_trunc('day', {timestamptz}); date_trunc('hour', {timestamptz})",
    "interval": "({timestamp} - {timestamp}); ({interval} + {interval}); ({interval} * 2.5); ({interval} / 7); "
    "(-{interval}); age({timestamp}, {timestamp}); ({timestamptz} - {timestamptz})",
    "jsonb": "({jsonb} -> 'b'); ({jsonb} -> -1); ({jsonb} #> '{{b,c}}'); ({jsonb} || {jsonb}); to_jsonb({any}); "
    "jsonb_build_object('k', {any}, 'aa', {any}); jsonb_build_array({any}, {any}); jsonb_strip_nulls({jsonb}) | "
    "({jsonb} - 'a'); ({jsonb} - 0); jsonb_set({jsonb}, '{{b,d}}', {jsonb}); ({jsonb} #- '{{b,c,0}}')",
    "bool": "({bool} AND {bool}); ({bool} OR {bool}); (NOT {bool}); ({bool} IS NOT TRUE); ({any} IS NULL); "
    "({text} LIKE 'a%'); ({text} NOT ILIKE '%B_'); ({text} LIKE {text}); ({text} ~ '^[a-z]+$'); ({text} !~* 'B'); "
    "({jsonb} @> {jsonb}); ({jsonb} ? 'a'); ({jsonb} ?| array['c', 'bb']); ({jsonb} <@ {jsonb})",
}


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.tables = []
        self.may_fail = False

    def pick(self, choices):
        return self.random.choice(list(choices))

    def chance(self, share):
        return self.random.random() < share

    def bare(self, kind):
        return "NULL" if self.chance(0.12) else f"'{self.pick(LITERALS[kind])}'"

    def literal(self, kind):
        return f"{self.bare(kind)}::{kind}"

    def row(self, number):
        return f"({number}, {self.random.randrange(5)}, {', '.join(map(self.bare, COLUMN_TYPES))})"

    def setup(self):
        columns = ", ".join(f"c_{kind} {kind}" for kind in COLUMN_TYPES)
        for (table, key), count in zip(KEYS.items(), [12, 30, 45], strict=True):
            yield f"CREATE TABLE {table} (id int, k int, {columns}, PRIMARY KEY ({key}))"
            yield f"INSERT INTO {table} VALUES {', '.join(map(self.row, range(count)))}"
        yield from (f"CREATE INDEX ON {index}" for index in INDEXES)

    def column(self, kind):
        name = self.pick(["id", "k", "c_int4"]) if kind == "int4" else f"c_{kind}"
        return f"{self.pick(self.tables)}.{name}"

    def value(self, kind, depth=2):
        if kind == "any":
            kind = self.pick(LITERALS)
        if depth == 0 or self.chance(0.25):
            return self.column(kind) if self.tables and kind != "interval" and self.chance(0.7) else self.literal(kind)
        if kind == "bool" and self.chance(0.6):
            return self.comparison(depth - 1)

        def same():
            return self.value(kind, depth - 1)

        if self.chance(0.2):
            test = self.value("bool", depth - 1)
            return self.pick(
                [
                    f"coalesce({same()}, {same()})",
                    f"CASE WHEN {test} THEN {same()} ELSE {same()} END",
                    f"CASE {self.value('int4', 0)} WHEN 1 THEN {same()} WHEN 2 THEN {same()} END",
                    f"nullif({same()}, {same()})",
                    f"{self.pick(['greatest', 'least'])}({same()}, {same()})",
                ]
            )
        safe, _, failing = FORMS[kind].partition(" | ")
        form = self.pick(safe.split("; ") + (failing.split("; ") if failing and self.may_fail else []))
        generator = self

        class Holes(dict):
            def __missing__(self, name):
                return generator.value(name, depth - 1)

        return form.format_map(Holes())

    def comparison(self, depth=0):
        kind = self.pick([*LITERALS, "int4", "int4", "text"])
        family = next((family for family in [NUMBERS, TIMES] if kind in family), [kind])
        left = self.value(kind, depth)

        def right():
            return self.bare(kind) if self.chance(0.4) else self.value(self.pick([kind, *family]), depth)

        operator = self.pick(["=", "=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM"])
        return self.pick(
            [
                *[f"({left} {operator} {right()})"] * 3,
                f"({left} {self.pick(['', 'NOT '])}BETWEEN {right()} AND {right()})",
                f"({left} {self.pick(['', 'NOT '])}IN ({self.bare(kind)}, {self.literal(kind)}, {self.bare(kind)}))",
            ]
        )

    def key_test(self):
        column, number = f"{self.pick(self.tables)}.{self.pick(['id', 'k'])}", self.random.randrange(6)
        return f"{column} {self.pick([f'= {number}', f'> {number}', f'<= {number}', f'IN ({number}, 3, 11)'])}"

    def subquery_test(self):
        kind, table = self.pick(["int4", "int8", "text", "numeric", "date"]), self.pick(KEYS)
        outer, self.tables = self.tables, [*self.tables, "s", "s"]
        inner = f"FROM {table} s WHERE {self.pick([self.comparison(), self.key_test(), f's.k = {outer[0]}.k'])}"
        inner += self.pick(["", f" AND s.c_{kind} = {outer[0]}.c_{kind}"])
        self.tables = outer
        return self.pick(
            [
                f"{self.pick(['', 'NOT '])}EXISTS (SELECT 1 {inner})",
                f"{self.column(kind)} {self.pick(['IN', 'NOT IN', '> ANY', '<= ALL'])} (SELECT s.c_{kind} {inner})",
                f"{self.column(kind)} >= (SELECT max(s.c_{kind}) {inner})",
            ]
        )

    def where(self):
        makers = [self.key_test, self.key_test, self.comparison, self.subquery_test, lambda: self.value("bool")]
        tests = [self.pick(makers)() for _ in range(self.pick([0, 1, 1, 2, 2]))]
        return f" WHERE {self.pick([' AND ', ' AND ', ' OR ']).join(tests)}" if tests else ""

    def source(self, most):
        self.tables, text = ["a"], f"{self.pick(KEYS)} a"
        for alias in "bc"[: self.random.randrange(most)]:
            other, kind = self.pick(self.tables), self.pick(["int4", "int8", "text", "numeric", "date"])
            self.tables.append(alias)
            table = self.pick([*KEYS, *KEYS, f"(SELECT * FROM {self.pick(KEYS)} WHERE k <> 1)"])
            on = self.pick(
                [f"{alias}.id = {other}.k", f"{alias}.k = {other}.id", f"{alias}.c_{kind} = {other}.c_{kind}"]
            )
            on += self.pick(["", f" AND {self.comparison()}", f" AND {self.key_test()}"])
            text += f" {self.pick(['', '', 'LEFT ', 'RIGHT ', 'FULL '])}JOIN {table} {alias} ON {on}"
        return f"FROM {text}{self.where()}"

    def direction(self):
        return self.pick(["", "", " DESC", " DESC", " NULLS FIRST", " DESC NULLS LAST"])

    def tail(self, keys):
        if self.chance(0.3):
            return ""
        order = ", ".join(f"{key}{self.direction()}" for key in keys)
        return f" ORDER BY {order}{self.pick(['', ' LIMIT 5', ' LIMIT 3 OFFSET 2', ' OFFSET 10'])}"

    def exact_value(self):
        return self.value(self.pick(kind for kind in LITERALS if kind not in LOOSE), 1)

    def constants(self):
        self.tables, self.may_fail = [], True
        return f"SELECT {self.value('any', 3)}, {self.value('any', 2)}"

    def plain(self):
        source = self.source(3)
        keys = [self.column(self.pick(COLUMN_TYPES)) for _ in range(self.random.randrange(2))]
        keys += [f"{table}.{name}" for table in self.tables for name in self.random.sample(["id", "k"], 2)]
        return f"SELECT a.id, {self.value('any')}, {self.value('any')} {source}{self.tail(keys)}"

    def aggregate(self):
        text, exact = self.value("text", 1), self.value(self.pick([*INTEGERS, "numeric"]), 1)
        return self.pick(
            [
                "count(*)",
                f"count({self.pick(['', 'DISTINCT '])}{self.value('any', 1)})",
                f"{self.pick(['sum', 'avg', 'stddev', 'var_pop'])}({exact})",
                f"{self.pick(['sum', 'avg'])}({self.column('float8')})",
                f"{self.pick(['min', 'max'])}({self.value(self.pick([*INTEGERS, *TIMES, 'text']), 1)})",
                f"sum({exact}) FILTER (WHERE {self.comparison()})",
                f"{self.pick(['bool_and', 'bool_or'])}({self.comparison()})",
                f"string_agg({text}, '|' ORDER BY {text} DESC)",
                f"array_agg(DISTINCT {text})",
                f"jsonb_agg({text} ORDER BY {text})",
            ]
        )

    def grouped(self):
        source, aggregates = self.source(3), f"{self.aggregate()}, {self.aggregate()}"
        if self.chance(0.25):
            return f"SELECT {aggregates} {source}"
        having = self.pick(["", "", " HAVING count(*) > 1", " HAVING min(a.id) < 9"])
        return f"SELECT {self.exact_value()}, a.k, {aggregates} {source} GROUP BY 1, a.k{having}{self.tail([1, 2])}"

    def distinct(self):
        source = self.source(2)
        return f"SELECT DISTINCT {self.exact_value()}, {self.exact_value()} {source}{self.tail([2, 1])}"

    def ranked(self):
        source, ranking = self.source(1), self.pick(["rank", "dense_rank"])
        window = f"PARTITION BY {self.column('int4')} ORDER BY {self.column(self.pick(COLUMN_TYPES))}{self.direction()}"
        return f"SELECT a.id, {ranking}() OVER ({window}) {source}"

    def combined(self):
        def side():
            source = self.source(1)
            return f"SELECT {self.value(self.pick(INTEGERS), 1)}, {self.column('text')} {source}"

        operator = self.pick(["UNION", "INTERSECT", "EXCEPT"]) + self.pick(["", " ALL"])
        return f"{side()} {operator} {side()}{self.tail([1, 2])}"

    def write(self):
        table, kind = self.pick(KEYS), self.pick(COLUMN_TYPES)
        self.tables, row = ["a"], self.row(self.random.randrange(50))
        conflict = f"ON CONFLICT ({KEYS[table]}) DO UPDATE SET c_{kind} = excluded.c_{kind} WHERE {self.comparison()}"
        # A value from a short list keeps later sums exact, and texts short.
        value = self.pick([self.literal(kind), f"CASE WHEN {self.comparison()} THEN {self.literal(kind)} END"])
        statement = self.pick(
            [
                *[f"INSERT INTO {table} AS a VALUES {row} {self.pick(['', 'ON CONFLICT DO NOTHING', conflict])}"] * 3,
                f"INSERT INTO {table} AS a SELECT * FROM {self.pick(KEYS)} "
                "WHERE id = k + 1 AND k = 2 ON CONFLICT DO NOTHING",
                *[f"UPDATE {table} a SET c_{kind} = {value} WHERE {self.key_test()} AND {self.comparison()}"] * 2,
                f"DELETE FROM {table} a WHERE a.id = {self.random.randrange(50)} AND {self.subquery_test()}",
            ]
        )
        return statement + self.pick(["", " RETURNING *", f" RETURNING a.id, {self.value('any', 1)}"])

    def statement(self):
        self.may_fail = False
        kinds = [self.constants, self.plain, self.grouped, self.write, self.distinct, self.combined, self.ranked]
        return self.random.choices(kinds, [5, 5, 4, 3, 1, 1, 1])[0]()
