"""With every thread for long work taken, further long work is told to retry, and short work goes on."""

import pymongo
import pytest

from gremlin.util import Socket
from safety.clients import connect
from safety.util import eventually

LONG_REQUESTS = 128


def test_overload_is_retryable_and_spares_point_requests(start_server):
    server = start_server("--ephemeral")
    with connect(server, apis=["mongo"]) as clients:
        items = clients["mongo"].database.items
        items.insert_many({"_id": n} for n in range(20_000))
        scan = {"$expr": {"$lt": ["$_id", 0]}}
        with Socket(server) as hog:
            hog.sign_in("/dbs/d/colls/g")
            for _ in range(LONG_REQUESTS + 1):
                hog.send(gremlin="g.inject(1).repeat(identity())", evaluationTimeout=60_000)
            status = hog.receive()["status"]
            assert (status["code"], status["attributes"]["x-ms-status-code"]) == (596, 503)
            assert items.find_one({"_id": 7}) == {"_id": 7}
            items.insert_one({"_id": "new"})
            with pytest.raises(pymongo.errors.PyMongoError, match="overloaded"):
                items.find_one(scan)
        assert eventually(lambda: list(items.find(scan))) == []
