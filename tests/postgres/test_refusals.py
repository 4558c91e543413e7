"""What is outside the subset is refused by name, and no statement is too deep to refuse."""

import pytest

from .clients import answer, refusal, rows

OUTSIDE = {
    "SELECT * FROM t FOR UPDATE": "FOR UPDATE",
    "SELECT * INTO u FROM t": "SELECT INTO",
    "SELECT * FROM t TABLESAMPLE SYSTEM (5)": "TABLESAMPLE",
    "SELECT id FROM t GROUP BY ROLLUP (id)": "ROLLUP",
    "SELECT id FROM t ORDER BY id FETCH FIRST 1 ROW WITH TIES": "WITH TIES",
    "SELECT id FROM t ORDER BY id USING <": "USING",
    "SELECT sum(id) OVER () FROM t": "window function sum",
    "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY id) FROM t": "WITHIN GROUP",
    "SELECT t FROM t": "whole row",
    "SELECT 'a' SIMILAR TO 'a'": "SIMILAR TO",
    "SELECT 'a' COLLATE \"en_US\"": "en_US",
    "SELECT 'a' ~ '(?=a)'": "regular expression",
    "SELECT soundex('a')": "soundex",
    "SELECT pg_read_file('postgresql.conf')": "pg_read_file",
    "SELECT 'NaN'::numeric": "NaN",
    "SELECT 'infinity'::date": "infinite",
    "SELECT date '9999-12-31' + 1": "9999",
    "SELECT ~ 5 + 1": "~",
    "SELECT * FROM pg_stat_activity": "pg_stat_activity",
    "SELECT rolconfig FROM pg_roles": "rolconfig",
    "SELECT ARRAY[1] @> ARRAY[1]": "@>",
    "SELECT ARRAY[1] || 2 WHERE false": "||",
    "SELECT age(now())": "age(",
    "SELECT current_timestamp(0)": "current_timestamp(",
    "SELECT date_trunc('day', interval '1 day')": "date_trunc(",
    "SELECT string_agg('a'::bytea, 'b')": "string_agg(",
    "SELECT json_build_object() -> 'a'": "->",
    "SELECT 2 BETWEEN SYMMETRIC 3 AND 1": "SYMMETRIC",
    "SELECT concat(VARIADIC ARRAY['a'])": "VARIADIC",
    "SELECT '{}'::jsonb ? ANY (ARRAY['a'])": "? with ANY",
    "SELECT xmlelement(NAME a)": "XMLELEMENT",
    "SELECT * FROM t FOR NO KEY UPDATE": "NO KEY UPDATE",
    "UPDATE t SET details['a'] = '1'": "subscript",
    "DELETE FROM t WHERE CURRENT OF c": "CURRENT OF",
    "INSERT INTO t VALUES (1) ON CONFLICT (abs(id)) DO NOTHING": "ON CONFLICT",
    "CREATE TABLE u (LIKE t INCLUDING ALL)": "LIKE",
    "CREATE TABLE u (id int) USING columnar": "access method",
    "CREATE TABLE u (LIKE t, more int)": "LIKE",
    "CREATE TABLE u (id int) PARTITION BY HASH (id int4_ops)": "partitioned",
    "CREATE TABLE public.u OF pair": "typed table",
    "CREATE INDEX ON t (id int4_ops (size = 1))": "index option",
    "INSERT INTO t VALUES (1) ON CONFLICT (id int4_ops) DO NOTHING": "ON CONFLICT",
    "SELECT * FROM t, t u FOR UPDATE OF t, u": "FOR UPDATE",
    "SELECT id FROM t GROUP BY GROUPING SETS (GROUPING SETS ((id, 1)))": "GROUPING SETS",
    "SELECT sum(id) OVER (ORDER BY id RANGE '1'::int PRECEDING) FROM t": "window frame",
    "SELECT t.*::text FROM t": "whole row",
    "SELECT ROW(1) *<= ROW(2)": "*<=",
    "SELECT @#@ 1": "@#@",
    "SELECT 1 |> 2": "|>",
    "SELECT 'a' LIKE SOME (SELECT 'a')": "LIKE with ANY",
    "SET LOCAL SESSION AUTHORIZATION DEFAULT": "AUTHORIZATION",
    "EXPLAIN CREATE MATERIALIZED VIEW v AS SELECT 1 WITH NO DATA": "EXPLAIN",
    "SET CONSTRAINTS ALL DEFERRED": "CONSTRAINTS",
    "SET enable_seqscan = off": "enable_seqscan",
    "COPY t FROM STDIN WHERE id > 0": "WHERE",
    "WITH d AS (DELETE FROM t RETURNING id) SELECT * FROM d": "write within a query",
    "EXPLAIN ANALYZE DELETE FROM t": "ANALYZE",
    "DELETE FROM t LIMIT 1": "LIMIT",
    "CREATE TEMP TABLE u (id int)": "temporary",
    "CREATE TABLE u (id int) WITH (autovacuum_enabled = false)": "option",
    "CREATE TABLE u (id int REFERENCES t)": "REFERENCES",
    "CREATE TABLE u (id int UNIQUE DEFERRABLE)": "DEFERRABLE",
    "CREATE TABLE u (tags text[])": "text[]",
    "CREATE TABLE u (code bpchar)": "bpchar",
    "CREATE INDEX ON t (id) WHERE id > 0": "partial",
    "CREATE INDEX ON t USING gin (id)": "btree",
    "CREATE VIEW v AS SELECT 1": "CREATE VIEW",
    "CREATE EXTENSION hstore": "CREATE EXTENSION",
    "DO $$ BEGIN END $$": "DO",
    "LISTEN news": "LISTEN",
    "COMMIT AND CHAIN": "CHAIN",
    "SET DateStyle = 'German'": "German",
    "COPY t FROM 'rows.csv'": "file or a program",
    "COPY t TO PROGRAM 'cat'": "file or a program",
    "COPY t TO STDOUT (FORMAT binary)": "binary",
}


def test_everything_outside_the_subset_is_named(db):
    db.execute("CREATE TABLE t (id int); INSERT INTO t VALUES (1)")
    for statement, name in OUTSIDE.items():
        said = refusal(db, statement)
        assert (said.sqlstate, name in said.message_primary) == ("0A000", True), (statement, said.message_primary)
    assert rows(db, "SELECT * FROM t") == [(1,)]


SHAPES = {
    "brackets": lambda n: "SELECT " + "(" * n + "1" + ")" * n,
    "sums": lambda n: "SELECT id" + " + id" * n + " FROM t",
    "casts": lambda n: "SELECT id" + "::text::int" * n + " FROM t",
    "conditions": lambda n: "SELECT 1 FROM t WHERE id = 0" + " OR id = 1" * n,
    "negations": lambda n: "SELECT " + "NOT " * n + "true",
    "calls": lambda n: "SELECT " + "abs(" * n + "id" + ")" * n + " FROM t",
    "cases": lambda n: "SELECT " + "CASE WHEN id = 1 THEN " * n + "1" + " END" * n + " FROM t",
    "subqueries": lambda n: "SELECT " + "(SELECT " * n + "id" + ")" * n + " FROM t",
    "derived": lambda n: "SELECT * FROM (" * n + "SELECT 1" + ") d" * n,
    "unions": lambda n: "SELECT 1, 2" + " UNION SELECT 1, 2" * n,
    "joins": lambda n: "SELECT 1 FROM t" + "".join(f" JOIN t t{k} ON true" for k in range(n)),
    "with": lambda n: (
        "WITH w0 AS (SELECT 1)"
        + "".join(f", w{k + 1} AS (SELECT DISTINCT * FROM w{k} ORDER BY 1 LIMIT 1)" for k in range(n))
        + f" SELECT * FROM w{n}"
    ),
    "doubling": lambda n: "SELECT " + "(" * n + "(id = 1)" + " BETWEEN false AND true)" * n + " FROM t",
    "windows": lambda n: "SELECT 1" + "".join(f", rank() OVER (ORDER BY id + {k})" for k in range(n)) + " FROM t",
    "joined": lambda n: (
        "SELECT 1 FROM (" * (n // 60)
        + "SELECT 1"
        + (") d" + "".join(f" LEFT JOIN t t{k} ON true" for k in range(60))) * (n // 60)
    ),
    "stacked": lambda n: (
        "WITH w0 AS (SELECT 1 n)"
        + "".join(f", w{k + 1} AS (SELECT (SELECT n FROM w{k}){' + 1' * 30} n)" for k in range(n // 5))
        + f" SELECT * FROM w{n // 5}"
    ),
    "explains": lambda n: "EXPLAIN " * n + "SELECT 1",
    "json": lambda n: "SELECT '" + "[" * n + "]" * n + "'::jsonb",
    "types": lambda n: "SELECT NULL::int" + "[]" * n,
    "refused": lambda n: "CREATE VIEW v AS SELECT 1" + " + 1" * n,
    "defaults": lambda n: "CREATE TABLE IF NOT EXISTS t (id int DEFAULT 1" + " + 1" * n + ")",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_no_depth_overflows_the_stack(db, shape):
    db.execute("CREATE TABLE t (id int); INSERT INTO t VALUES (1)")
    for size in [5, 28, 60, 95, 190, 390, 2400, 4000]:
        given = answer(db, SHAPES[shape](size))
        assert not isinstance(given, str) or given in ["54001", "0A000", "42601"], size
    assert isinstance(given, str)
    assert rows(db, "SELECT 1") == [(1,)]
