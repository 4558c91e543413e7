"""`orrery copy` between engines."""

import subprocess

import pytest
from gremlin_python.driver.client import Client
from pymongo.errors import DuplicateKeyError

from engine.load import ITEMS, create_container, rest
from harness import binary
from mongo.clients import connect
from server.refusal import refusal


def copy(source, target):
    command = [binary(), "copy", "--from", source, "--to", target]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def traverse(server, script):
    client = Client(server.ready["gremlin"], "g", username="/dbs/g/colls/g", password=server.key)
    try:
        return client.submit(script).all().result()
    finally:
        client.close()


def contents(server):
    with connect(server) as client:
        with pytest.raises(DuplicateKeyError):
            client.m.users.insert_one({"name": "ada"})
        users = list(client.m.users.find()), client.m.users.index_information()
    items = rest(server).query(ITEMS, "SELECT * FROM c WHERE c.size > 0 ORDER BY c.size DESC")
    return server.key, users, items, traverse(server, "g.V('a').out().id()")


def test_an_account_goes_to_postgresql_and_back(tmp_path, start_server, postgres, database):
    first = start_server("--data", tmp_path / "first", "--throttle", "off", embedded=True)
    create_container(first, ranges=3)
    rest(first).load(ITEMS, [{"id": str(number), "size": number} for number in range(600)])
    with connect(first) as client:
        client.m.users.create_index("name", unique=True)
        client.m.users.insert_many([{"name": "ada"}, {"name": "bob"}])
    traverse(first, "g.addV().property(id, 'a').as('a').addV().property(id, 'b').addE('to').from('a')")
    expected = contents(first)
    assert "another process" in copy(tmp_path / "first", database).stderr
    assert first.stop() == 0

    assert "605 items" in copy(tmp_path / "first", database).stdout
    assert "has held data" in copy(tmp_path / "first", database).stderr
    assert contents(start_server("--engine", database, "--throttle", "off")) == expected
    assert copy(database, tmp_path / "second").returncode == 0
    assert contents(start_server("--data", tmp_path / "second", "--throttle", "off", embedded=True)) == expected


def test_a_source_must_hold_an_account(tmp_path, database):
    assert "holds no account" in copy(database, tmp_path / "target").stderr
    assert "holds no account" in copy(tmp_path / "missing", database).stderr
    assert list(tmp_path.iterdir()) == []


def test_half_a_copy_is_not_served(tmp_path, start_server, postgres, database):
    source = start_server("--data", tmp_path / "source", embedded=True)
    create_container(source)
    rest(source).load(ITEMS, [{"id": "only"}])
    assert source.stop() == 0
    assert start_server("--engine", database).stop() == 0
    postgres.sql("ALTER TABLE orrery.item ADD CHECK (false)", database)
    assert copy(tmp_path / "source", database).returncode == 1
    assert "was not finished" in refusal(tmp_path, "--engine", database)
