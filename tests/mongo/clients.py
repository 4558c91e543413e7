import contextlib

import pytest
from pymongo import MongoClient
from pymongo.errors import BulkWriteError, OperationFailure


def connect(server, **options):
    return MongoClient(server.ready["mongo"], serverSelectionTimeoutMS=60_000, **options)


@contextlib.contextmanager
def refused(code, match=None):
    with pytest.raises(OperationFailure, match=match) as caught:
        yield caught
    error = caught.value
    assert (error.details["writeErrors"][0]["code"] if isinstance(error, BulkWriteError) else error.code) == code


def ids(documents):
    return [document["_id"] for document in documents]


def plan(cursor):
    """The stages of the winning plan from the outside in, with an index's name for its scan."""
    stage, names = cursor.explain()["queryPlanner"]["winningPlan"], []
    while stage:
        names.append(stage.get("indexName", stage["stage"]))
        stage = stage.get("inputStage")
    return names
