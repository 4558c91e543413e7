"""Citus's functions and views, and EXPLAIN."""

import pytest
from azure.cosmos import CosmosClient

from .clients import answer, refusal, rows


@pytest.fixture(autouse=True)
def events(db):
    db.execute("CREATE TABLE e (id int, owner text, n int, PRIMARY KEY (id, owner))")
    db.execute("INSERT INTO e SELECT n, 'o' || n % 50, n FROM generate_series(1, 400) n")


def plan(db, statement):
    return [line.strip(" ->") for (line,) in rows(db, f"EXPLAIN {statement}")]


def test_a_table_with_rows_is_distributed(db, server):
    before = rows(db, "SELECT * FROM e ORDER BY id")
    assert rows(db, "SELECT create_distributed_table(%s, %s, shard_count => 4)", "e", "owner") == [("",)]
    assert rows(db, "SELECT * FROM e ORDER BY id") == before
    listed = "SELECT table_name::text, citus_table_type, distribution_column, shard_count FROM citus_tables"
    assert rows(db, listed) == [("e", "distributed", "owner", 4)]
    sizes = "SELECT count(*), min(shard_size) > 0, sum(shard_size) = pg_table_size('e') FROM citus_shards"
    assert rows(db, sizes) == [(4, True, True)]
    with CosmosClient(server.ready["sql"], server.key) as client:
        container = client.get_database_client(db.info.dbname).get_container_client("e")
        assert container.read()["partitionKey"]["paths"] == ["/owner"]
        assert len(list(container.read_feed_ranges())) == 4


def test_what_cannot_be_distributed(db):
    db.execute("CREATE TABLE loose (owner text); INSERT INTO loose VALUES (NULL)")
    for arguments, state in [
        ("'e', 'n'", "0A000"),
        ("'e', 'x'", "42703"),
        ("'x', 'n'", "42P01"),
        ("'loose', 'owner'", "22004"),
    ]:
        assert refusal(db, f"SELECT create_distributed_table({arguments})").sqlstate == state
    assert rows(db, "SELECT * FROM citus_tables") == []
    db.execute("SELECT create_distributed_table('e', 'owner')")
    assert refusal(db, "CREATE UNIQUE INDEX ON e (n)").sqlstate == "0A000"
    assert refusal(db, "SELECT create_reference_table('e')").sqlstate == "42P16"


def test_explain_shows_the_access_path_and_its_partitions(db):
    db.execute("SELECT create_distributed_table('e', 'owner')")
    db.execute("CREATE INDEX by_n ON e (n)")
    for query, lines in {
        "WHERE id = 7 AND owner = 'o7'": ["Key Lookup on e", "Partitions: 1 of 32"],
        "WHERE owner = 'o7' ORDER BY id DESC": ["Key Range Scan on e", "Partitions: 1 of 32"],
        "WHERE n BETWEEN 3 AND 5": ["Index Scan using by_n on e", "Partitions: 32 of 32"],
        "ORDER BY n DESC LIMIT 3": ["Limit", "Index Scan using by_n on e"],
        "ORDER BY -n LIMIT 3": ["Limit", "Sort (keeps the first 3)"],
    }.items():
        assert plan(db, f"SELECT * FROM e {query}")[:2] == lines
    assert plan(db, "DELETE FROM e") == ["Delete on e", "Seq Scan on e", "Partitions: 32 of 32"]
    assert rows(db, "SELECT count(*) FROM e") == [(400,)]


def test_the_largest_table_is_streamed_unless_it_can_be_looked_up(db):
    db.execute("CREATE TABLE few (key int PRIMARY KEY); CREATE TABLE more (key int PRIMARY KEY)")
    db.execute("INSERT INTO few VALUES (1); INSERT INTO more SELECT generate_series(1, 100)")
    for by_few, by_more, first in [("n", "id", "e"), ("id", "n", "few")]:
        lines = plan(db, f"SELECT 1 FROM e JOIN few ON few.key = {by_few} JOIN more ON more.key = {by_more}")
        assert next(line for line in lines if " on " in line).split(" on ")[1].split()[0] == first


def test_trailing_spaces_do_not_move_a_padded_key(db):
    db.execute("CREATE TABLE lands (code char(3) PRIMARY KEY); INSERT INTO lands VALUES ('a'), ('bb '), ('ccc')")
    db.execute("SELECT create_distributed_table('lands', 'code')")
    for given in ["a", "a  ", "a     "]:
        assert rows(db, "SELECT code FROM lands WHERE code = %s", given) == [("a  ",)]
        assert answer(db, f"INSERT INTO lands VALUES ('{given}')") == "23505"
    assert rows(db, "SELECT code FROM lands ORDER BY code DESC") == [("ccc",), ("bb ",), ("a  ",)]
