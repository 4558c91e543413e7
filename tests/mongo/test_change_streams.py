import pytest
from bson import Timestamp

from ..throughput.clients import Management
from .clients import connect, refused


def take(stream, count):
    return [next(stream) for _ in range(count)]


def kinds(events):
    return [event["operationType"] for event in events]


def test_every_kind_of_write_with_its_images(db):
    items = db.create_collection("items", changeStreamPreAndPostImages={"enabled": True})
    with items.watch(full_document="required", full_document_before_change="required") as stream:
        items.insert_one({"_id": 1, "n": 1})
        items.update_one({}, {"$inc": {"n": 1}})
        items.replace_one({}, {"n": 3})
        items.delete_one({})
        items.drop()
        events = list(stream)
    assert kinds(events) == ["insert", "update", "replace", "delete", "drop", "invalidate"]
    assert [event["fullDocument"]["n"] for event in events[:3]] == [1, 2, 3]
    assert [event["fullDocumentBeforeChange"]["n"] for event in events[1:4]] == [1, 2, 3]
    tokens = [event["_id"]["_data"] for event in events]
    assert tokens == sorted(set(tokens))


@pytest.mark.parametrize(
    ("update", "updated", "removed"),
    [
        ({"$set": {"o.a": 5}, "$unset": {"n": 1}}, {"o.a": 5}, ["n"]),
        ({"$set": {"o": {"a": 1, "b": 3}}}, {"o": {"a": 1, "b": 3}}, []),
        ({"$push": {"list": 3}}, {"list.2": 3}, []),
        ({"$pull": {"list": 1}}, {"list": [2]}, []),
        ({"$inc": {"list.$[]": 1}}, {"list.0": 2, "list.1": 3}, []),
    ],
)
def test_an_update_is_described(items, update, updated, removed):
    items.insert_one({"n": 1, "o": {"a": 1, "b": 2}, "list": [1, 2]})
    with items.watch() as stream:
        items.update_one({}, update)
        description = next(stream)["updateDescription"]
    assert description == {"updatedFields": updated, "removedFields": removed, "truncatedArrays": []}


def test_a_database_stream_is_in_commit_order_across_collections(client, db):
    with db.watch(batch_size=2) as stream, client.watch([{"$match": {"ns.db": db.name}}]) as everything:
        for number in range(6):
            db[f"c{number % 3}"].insert_one({"_id": number})
        db.c0.rename("renamed")
        db.renamed.insert_one({"_id": 6})
        events = take(stream, 8)
        assert take(everything, 8) == events
    assert [event["ns"]["coll"] for event in events] == ["c0", "c1", "c2", "c0", "c1", "c2", "c0", "renamed"]
    assert events[6]["to"] == {"db": db.name, "coll": "renamed"}


def test_resuming_inside_a_transaction_after_a_crash(start_server):
    server = start_server()
    with connect(server) as client, client.db.watch() as stream:
        with client.start_session() as session, session.start_transaction():
            for number in range(4):
                client.db[f"c{number // 2}"].insert_one({"_id": number}, session=session)
        token = next(stream)["_id"]
    with connect(server.crash_and_restart()) as client, client.db.watch(resume_after=token) as stream:
        client.db.c0.insert_one({"_id": 4})
        assert [event["documentKey"]["_id"] for event in take(stream, 4)] == [1, 2, 3, 4]


def test_starting_at_the_time_of_a_write(client, items):
    items.insert_one({"_id": 1})
    with client.start_session() as session:
        items.insert_one({"_id": 2}, session=session)
        with items.watch(start_at_operation_time=session.operation_time) as stream:
            assert next(stream)["documentKey"] == {"_id": 2}


def test_a_stream_gives_nothing_from_before_it_was_opened_or_is_to_start(client, db, items):
    db.gone.insert_one({})
    db.gone.drop()
    items.insert_one({"_id": 1})
    own = [{"$match": {"ns.db": db.name}}]
    tomorrow = Timestamp(db.command("ping")["operationTime"].time + 86_400, 1)
    with client.watch(own) as now, items.watch(start_at_operation_time=tomorrow, max_await_time_ms=1) as later:
        items.insert_one({"_id": 2})
        items.drop()
        assert [event.get("documentKey") for event in take(now, 2)] == [{"_id": 2}, None]
        assert later.try_next() is None and later.alive


def test_a_stream_opens_on_an_account_that_was_idle_for_days(start_server):
    server = start_server("--ephemeral", embedded=True)
    with connect(server) as client:
        client.db.items.insert_one({"_id": 1})
        # The first round may set off a commit of the server's own.
        for _ in range(2):
            Management(server)("POST", "clock", {"advanceSeconds": 3 * 86_400})
            Management(server)("POST", "compact", {"discardHistory": False})
        with client.db.items.watch() as stream:
            client.db.items.insert_one({"_id": 2})
            assert next(stream)["documentKey"] == {"_id": 2}


@pytest.mark.parametrize(("images", "code"), [({"enable": True}, 40414), ({"enabled": "yes"}, 14)])
def test_a_mistyped_wish_for_images_is_refused(db, images, code):
    with refused(code):
        db.create_collection("items", changeStreamPreAndPostImages=images)


def test_only_start_after_goes_past_an_invalidate(items):
    items.insert_one({})
    with items.watch() as stream:
        items.drop()
        token = list(stream)[-1]["_id"]
    items.insert_one({"_id": 1})
    with refused(260):
        items.watch(resume_after=token)
    with items.watch(start_after=token) as stream:
        assert next(stream)["fullDocument"] == {"_id": 1}


def test_a_large_event_is_split_and_resumes_between_its_fragments(db):
    items = db.create_collection("items", changeStreamPreAndPostImages={"enabled": True})
    items.insert_one({"text": "a" * 9_000_000})
    options = {"pipeline": [{"$changeStreamSplitLargeEvent": {}}], "full_document_before_change": "required"}
    with items.watch(**options) as stream:
        items.update_one({}, {"$set": {"text": "b" * 9_000_000}})
        first, second = take(stream, 2)
    assert [first["splitEvent"], second["splitEvent"]] == [{"fragment": 1, "of": 2}, {"fragment": 2, "of": 2}]
    assert {"updateDescription", "fullDocumentBeforeChange"} <= set(first | second)
    with items.watch(resume_after=first["_id"], **options) as stream:
        assert next(stream) == second
