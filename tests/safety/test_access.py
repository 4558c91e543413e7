"""The four keys, their rotation, and the list of allowed addresses."""

import base64
import datetime
import hmac
import urllib.parse

import pymongo
import pytest
import requests
from azure.core.credentials import AzureNamedKeyCredential
from azure.data.tables import generate_table_sas

from harness import WRONG_KEY, Server

from .clients import APIS, DATABASE, Account, connect, create_containers, manage, orrery, own

NAMES = ["primary", "secondary", "primary-read-only", "secondary-read-only"]
ONE = {"one": Account(1, "first")}


def keys_of(server, key=None):
    return {entry["name"]: entry["key"] for entry in manage(server, "GET", "keys", key=key).json()["keys"]}


def filled(server):
    with connect(server) as clients:
        create_containers(clients)
        for api, client in clients.items():
            client.insert(own(api), ONE)
    return server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("access"), "--ephemeral").start()
    yield filled(server)
    server.finish()


@pytest.fixture(scope="module")
def readers(server):
    with connect(server, keys_of(server)["primary-read-only"]) as clients:
        yield clients


@pytest.mark.parametrize("api", APIS)
def test_a_read_only_key_reads_and_changes_nothing(readers, api):
    client = readers[api]
    old = client.read(own(api))["one"]
    for write in [
        lambda: client.insert(own(api), {"two": Account(2, "second")}),
        lambda: client.swap(own(api), {"one": (old, Account(3, "third"))}),
        lambda: client.create(f"new{api}"),
    ]:
        with pytest.raises(Exception, match="read-only|403"):
            write()
    assert client.read(own(api)) == ONE
    assert f"new{api}" not in readers["mongo"].database.list_collection_names()


def test_a_read_only_key_cannot_write_by_a_side_door(server, readers):
    mongo, cql, table = readers["mongo"].database, readers["cassandra"].session, f'"{DATABASE}".{own("cassandra")}'
    items, link = mongo[own("mongo")], f"dbs/{DATABASE}/colls/{own('sql')}"
    with connect(server, apis=["sql"]) as owners:
        body = "function () { __.createDocument(__.getSelfLink(), {id: 'x', pk: 'p'}); }"
        owners["sql"].rest.expect("POST", f"{link}/sprocs", {"id": "write", "body": body})
    writes = [
        lambda: items.aggregate([{"$out": "copy"}]),
        lambda: items.aggregate([{"$set": {"balance": 9}}, {"$merge": own("mongo")}]),
        lambda: items.find_one_and_delete({}),
        lambda: items.create_index("log"),
        items.drop,
        lambda: mongo.client.drop_database(DATABASE),
        lambda: mongo.client.admin.command("killOp", op=1),
        lambda: cql.execute(f"TRUNCATE {table}"),
        lambda: cql.execute(f"DELETE FROM {table} WHERE pk = 'p'"),
        lambda: cql.execute(f"ALTER TABLE {table} DROP log"),
        lambda: readers["gremlin"].run(own("gremlin"), "g.V().drop()"),
        lambda: readers["table"].service.delete_table(own("table")),
        lambda: readers["sql"].rest.expect("DELETE", link),
        lambda: readers["sql"].rest.expect(
            "POST", f"{link}/sprocs/write", [], {"x-ms-documentdb-partitionkey": '["p"]'}
        ),
    ]
    for write in writes:
        with pytest.raises(Exception, match="read-only"):
            write()
    assert all(client.read(own(api)) == ONE for api, client in readers.items())


def test_a_read_only_key_cannot_join_or_end_the_transaction_of_another(server, readers):
    with connect(server, apis=["mongo"]) as owners, owners["mongo"].client.start_session() as session:
        items = owners["mongo"].database.joined
        session.start_transaction()
        items.insert_one({"_id": "own"}, session=session)
        with readers["mongo"].client.start_session() as intruder:
            intruder.session_id["id"] = session.session_id["id"]
            intruder.start_transaction()
            with pytest.raises(pymongo.errors.OperationFailure, match="read-only"):
                readers["mongo"].database.joined.insert_one({"_id": "foreign"}, session=intruder)
        readers["mongo"].client.admin.command("killAllSessions", [])
        session.commit_transaction()
        assert list(items.find()) == [{"_id": "own"}]


def test_a_read_only_key_cannot_grant_more_than_it_has(server, readers):
    key, link = keys_of(server)["primary-read-only"], f"dbs/{DATABASE}/colls/{own('sql')}"
    for method, path, body in [
        ("GET", "keys", None),
        ("GET", "connections", None),
        ("DELETE", "faults", None),
        ("POST", "keys/secondary/regenerate", None),
        ("PUT", "allowed-addresses", {"addresses": []}),
        ("POST", "compact", {"discardHistory": True}),
    ]:
        assert manage(server, method, path, body, key).status_code == 403

    with connect(server, apis=["sql"]) as owners:
        owners["sql"].rest.expect("POST", f"dbs/{DATABASE}/users", {"id": "u"})
        permission = {"id": "p", "permissionMode": "All", "resource": link}
        token = owners["sql"].rest.expect("POST", f"dbs/{DATABASE}/users/u/permissions", permission)["_token"]
    rest = readers["sql"].rest
    assert rest.send("GET", f"dbs/{DATABASE}/users/u/permissions/p").status_code == 403
    claim = token.split(";", 1)[1].rstrip(";")
    for signer, status in [(server.key, 200), (key, 401)]:
        signature = base64.b64encode(
            hmac.digest(base64.b64decode(signer), f"resource token {claim}".encode(), "sha256")
        )
        header = urllib.parse.quote(f"type=resource&ver=1&sig={signature.decode()};{claim};", safe="")
        assert rest.send("GET", f"{link}/docs", headers={"authorization": header}).status_code == status

    expiry = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(hours=1)
    sas = generate_table_sas(AzureNamedKeyCredential("localhost", key), own("table"), permission="raud", expiry=expiry)
    url = f"http://{server.host}:{server.port('table')}/{own('table')}?{sas}"
    assert requests.get(url, headers={"Accept": "application/json"}).status_code == 200
    assert requests.post(url, json={"PartitionKey": "p", "RowKey": "x"}).status_code == 403


def test_a_rotated_key_stops_working_at_once_and_the_others_go_on(start_server):
    server = filled(start_server("--quiet", "--log", "debug"))
    before = keys_of(server)
    assert list(before) == NAMES and before["primary"] == server.key and len(set(before.values())) == 4
    with connect(server) as old, connect(server, before["secondary"]) as others:
        for clients in [old, others]:
            assert all(client.read(own(api)) == ONE for api, client in clients.items())
        listed = orrery("keys", "--regenerate", "primary", server=server)
        after = dict(line.split() for line in listed.splitlines())
        assert [name for name in NAMES if after[name] != before[name]] == ["primary"]
        for api in APIS:
            with pytest.raises(Exception, match="."):
                old[api].read(own(api))
            others[api].insert(own(api), {"two": Account(2, "a private value")})
    assert manage(server, "GET", "keys").status_code == 401
    with connect(server, after["primary"]) as new:
        assert all(len(client.read(own(api))) == 2 for api, client in new.items())

    server.crash_and_restart()
    assert keys_of(server) == after
    assert all(path.stat().st_mode & 0o777 == 0o600 for path in server.data.glob("key*"))
    assert not any(secret in server.output for secret in [*before.values(), after["primary"], "a private value"])


def test_a_given_key_is_neither_stored_nor_replaced(start_server):
    server = start_server("--key", WRONG_KEY)
    assert [entry["canRegenerate"] for entry in manage(server, "GET", "keys").json()["keys"]] == [
        False,
        True,
        True,
        True,
    ]
    assert "--key" in orrery("keys", "--regenerate", "primary", server=server, succeeds=False)
    assert manage(server, "POST", "keys/third/regenerate").status_code == 404
    assert not any(WRONG_KEY in path.read_text() for path in server.data.glob("key*"))


def test_the_allowed_addresses_change_while_running_and_are_kept(start_server):
    server, addresses = start_server(), ["10.0.0.0/8", "192.0.2.7", "fd00::/32"]
    assert manage(server, "GET", "allowed-addresses").json() == {"addresses": [], "client": "127.0.0.1", "kept": True}
    assert manage(server, "PUT", "allowed-addresses", {"addresses": addresses}).json()["addresses"] == addresses
    for bad in [{"addresses": ["10.0.0.0/33"]}, {"addresses": ["example"]}, {"addresses": ["::1"] * 1001}, {}]:
        assert manage(server, "PUT", "allowed-addresses", bad).status_code == 400
    assert manage(server.crash_and_restart(), "GET", "allowed-addresses").json()["addresses"] == addresses

    server.flags += ["--allow-from", "172.16.0.0/12"]
    shown = manage(server.crash_and_restart(), "GET", "allowed-addresses").json()
    assert (shown["addresses"], shown["kept"]) == (["172.16.0.0/12"], False)
