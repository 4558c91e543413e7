"""Checks the server with gremlinpython 3.4.13."""

import os
from datetime import datetime

from gremlin_python.driver import serializer
from gremlin_python.driver.client import Client
from gremlin_python.driver.driver_remote_connection import DriverRemoteConnection
from gremlin_python.process.anonymous_traversal import traversal
from gremlin_python.process.graph_traversal import __
from gremlin_python.process.traversal import Order, P, T

URL = f"ws://127.0.0.1:{os.environ['ORRERY_GREMLIN_PORT']}/"


def sign_in(graph):
    return {"username": f"/dbs/python/colls/{graph}", "password": os.environ["ORRERY_GREMLIN_KEY"]}


def as_microsofts_sample_connects():
    client = Client(URL, "g", message_serializer=serializer.GraphSONSerializersV2d0(), **sign_in("cosmos"))
    added = client.submit("g.addV('person').property('id', who).property('age', 44)", {"who": "thomas"})
    assert added.all().result()[0]["properties"]["age"][0]["value"] == 44
    assert added.status_attributes["x-ms-total-request-charge"] > 1
    assert client.submit("g.V('thomas').values('age')").all().result() == [44]
    client.close()


def bytecode(graph, **options):
    remote = DriverRemoteConnection(URL, "g", **sign_in(graph), **options)
    g = traversal().withRemote(remote)
    born = datetime(2001, 2, 3, 4, 5, 6)
    ann = g.addV("person").property("age", 30).property("born", born).next()
    g.addV("person").property(T.id, "bob").property("age", 40).addE("knows").to(ann).iterate()
    assert g.V().order().by("age", Order.decr).values("age").toList() == [40, 30]
    assert g.V().has("age", P.within(30, 31)).where(__.inE("knows")).values("born").toList() == [born]
    assert g.V("bob").out().path().next().objects[1] == ann
    remote.close()


as_microsofts_sample_connects()
bytecode("graphson")
bytecode("graphbinary", message_serializer=serializer.GraphBinarySerializersV1())
