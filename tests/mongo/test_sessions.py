"""Transactions, retryable writes and snapshot reads."""

import uuid
from concurrent.futures import ThreadPoolExecutor

from bson import Binary, Int64

from .clients import connect, ids, refused


def test_a_transaction_spans_collections_that_it_creates(client, db):
    with client.start_session() as session, session.start_transaction():
        db.orders.insert_one({"_id": 1}, session=session)
        db.stock.update_one({"_id": "pen"}, {"$inc": {"sold": 1}}, upsert=True, session=session)
        joined = db.orders.aggregate([{"$unionWith": "stock"}], session=session)
        assert ids(joined) == [1, "pen"]
        assert db.orders.find_one() is None
    assert db.orders.find_one() == {"_id": 1} and db.stock.find_one() == {"_id": "pen", "sold": 1}


def test_an_error_aborts_the_transaction(client, items):
    items.insert_one({"_id": 1})
    with client.start_session() as session:
        session.start_transaction()
        items.insert_one({"_id": 2}, session=session)
        with refused(11000):
            items.insert_one({"_id": 1}, session=session)
        with refused(251):
            session.commit_transaction()
    assert ids(items.find()) == [1]


def test_the_second_writer_fails_at_once(client, items):
    items.insert_many([{"_id": 1}, {"_id": 2}])
    with client.start_session() as first, client.start_session() as second:
        first.start_transaction()
        second.start_transaction()
        items.update_one({"_id": 1}, {"$set": {"by": "first"}}, session=first)
        with refused(112) as caught:
            items.update_one({"_id": 1}, {"$set": {"by": "second"}}, session=second)
        assert caught.value.has_error_label("TransientTransactionError")

        items.update_one({"_id": 2}, {"$set": {"by": "outsider"}})
        assert items.find_one({"_id": 2}, session=first) == {"_id": 2}
        with refused(112):
            items.delete_one({"_id": 2}, session=first)


def test_concurrent_transfers_keep_the_total(client, items):
    items.insert_many({"_id": number, "balance": 100} for number in range(4))

    def transfer(turn):
        def move(session):
            for account, change in [(turn % 4, -turn), ((turn + 1) % 4, turn)]:
                balance = items.find_one({"_id": account}, session=session)["balance"]
                items.update_one({"_id": account}, {"$set": {"balance": balance + change}}, session=session)

        with client.start_session() as session:
            session.with_transaction(move)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(transfer, range(40)))
    assert [account["balance"] for account in items.find()] == [130, 90, 90, 90]


def test_a_snapshot_session_reads_one_moment(client, items):
    items.insert_one({"_id": 1})
    with client.start_session(snapshot=True) as session:
        assert ids(items.find(session=session)) == [1]
        items.insert_one({"_id": 2})
        assert items.distinct("_id", session=session) == [1]


def test_a_repeated_write_or_commit_applies_once_even_after_a_crash(start_server):
    server, session_id = start_server(), {"id": Binary.from_uuid(uuid.uuid4())}
    increment = {"findAndModify": "items", "update": {"$inc": {"n": 1}}, "upsert": True, "new": True}

    def send(client, database, command, number, **fields):
        with client.start_session() as session:
            # PyMongo has no way to choose a session's id.
            session._materialize()
            session._server_session.session_id = session_id
            return client[database].command(command | {"txnNumber": Int64(number)} | fields, session=session)

    with connect(server) as client:
        assert send(client, "db", increment, 1)["value"]["n"] == 1
    with connect(server.crash_and_restart()) as client:
        assert send(client, "db", increment, 1)["value"]["n"] == 1
        send(client, "db", increment, 2, startTransaction=True, autocommit=False)
        send(client, "admin", {"commitTransaction": 1}, 2, autocommit=False)
    with connect(server.crash_and_restart()) as client:
        send(client, "admin", {"commitTransaction": 1}, 2, autocommit=False)
        with refused(225):
            send(client, "db", increment, 1)
        assert client.db.items.find_one()["n"] == 2
