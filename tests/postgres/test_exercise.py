"""Azure's loading exercise and psql's descriptions, which must print what PostgreSQL prints.

ORRERY_POSTGRES_EVENTS sets the number of events. There is a user for every four.
"""

import csv
import json
import os
import random

from .clients import psql

TABLES = """
CREATE TABLE payment_users (user_id bigint PRIMARY KEY, url text, login text, avatar_url text);
CREATE TABLE payment_events (event_id bigint, event_type text, user_id bigint, merchant_id bigint,
    event_details jsonb, created_at timestamp, PRIMARY KEY (event_id, user_id));
CREATE TABLE payment_merchants (merchant_id bigint PRIMARY KEY, name text, url text);
"""
DISTRIBUTION = """
SELECT create_distributed_table('payment_users', 'user_id');
SELECT create_distributed_table('payment_events', 'user_id');
SELECT create_reference_table('payment_merchants');
"""
LOAD = r"""
INSERT INTO payment_events VALUES (9000000001, 'SendFunds', 1, 3, '{"code": 3}', '1/12/16 5:22'),
    (9000000002, 'RequestFunds', 2, 4, '{"code": 4}', '1/12/16 5:22');
SELECT * FROM payment_events ORDER BY event_id;
SET CLIENT_ENCODING TO 'utf8';
\COPY payment_users FROM PROGRAM 'cat users.csv' WITH CSV
\COPY payment_events FROM PROGRAM 'cat events.csv' WITH CSV
SELECT COUNT(*) FROM payment_events;
"""
MERCHANTS = """INSERT INTO payment_merchants SELECT DISTINCT merchant_id, CONCAT('merchant', '_', merchant_id),
    CONCAT('shop/', merchant_id) FROM payment_events;
"""
QUERIES = """
SELECT * FROM payment_merchants ORDER BY merchant_id LIMIT 5;
SELECT m.name, e.event_type, count(*), count(DISTINCT u.login), sum((e.event_details ->> 'amount')::numeric)
FROM payment_events e JOIN payment_users u ON u.user_id = e.user_id
    JOIN payment_merchants m ON m.merchant_id = e.merchant_id
GROUP BY m.name, e.event_type ORDER BY 3 DESC, 1, 2 LIMIT 20;
"""


def write_files(folder, events):
    users, draw = events // 4, random.Random(1).randrange
    with open(folder / "users.csv", "w", newline="") as file:
        rows = (
            [n, f"https://example.com/users/{n}", f"üser{n}", f"avatar,{n}" if n % 9 else None] for n in range(users)
        )
        csv.writer(file).writerows(rows)
    with open(folder / "events.csv", "w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        for number in range(events):
            details = json.dumps({"amount": draw(10**5) / 100, "note": f'"{number}"'})
            kind, time = ["SendFunds", "RequestFunds"][draw(2)], f"1/{1 + draw(28)}/16 {draw(24)}:{draw(60):02}"
            writer.writerow([number, kind, draw(users), draw(200), details, time])


def test_the_loading_exercise(url, oracle_url, tmp_path):
    write_files(tmp_path, int(os.environ.get("ORRERY_POSTGRES_EVENTS", 12_000)))
    assert psql(url, TABLES) == psql(oracle_url, TABLES)
    assert psql(url, DISTRIBUTION).count("(1 row)") == 3
    assert psql(url, LOAD, cwd=tmp_path) == psql(oracle_url, LOAD, cwd=tmp_path)

    plan = psql(url, f"EXPLAIN {MERCHANTS} SELECT count(*) FROM payment_merchants", "-At").splitlines()
    assert [line.strip(" ->") for line in plan] == [
        "Insert on payment_merchants",
        "Unique",
        "Seq Scan on payment_events",
        "Partitions: 32 of 32",
        "0",
    ]
    printed = psql(url, MERCHANTS + QUERIES)
    assert printed == psql(oracle_url, MERCHANTS + QUERIES)
    assert "(20 rows)" in printed


def test_psql_describes_tables_as_it_does_on_postgresql(url, oracle_url):
    script = r"""
        CREATE TABLE "Odd table" (a int, b varchar(9) NOT NULL DEFAULT 'it''s', c numeric(10, 2) UNIQUE DEFAULT 0,
            "order" timestamptz(3) DEFAULT now(), e jsonb DEFAULT '{"a":1}', f bool DEFAULT true,
            g date DEFAULT current_date, PRIMARY KEY (a, b));
        CREATE INDEX ON "Odd table" (c DESC, "order");
        CREATE UNIQUE INDEX named ON "Odd table" (g);
        CREATE TABLE plain (id uuid DEFAULT gen_random_uuid());
        \d "Odd table"
        \d+ plain
        \dt
        \di
        \d
        \d nothing
        \d named
    """
    ours = psql(url, script, "-A").replace("|localhost", "|postgres")
    assert ours == psql(oracle_url, script, "-A")


def test_psql_lists_databases(url, db):
    assert f"{db.info.dbname}|localhost|UTF8|C.UTF-8|C.UTF-8||libc|" in psql(url, r"\l", "-At").splitlines()


def test_psql_lists_roles(url):
    assert psql(url, r"\du", "-At") == "localhost|Create DB|{}\n"
