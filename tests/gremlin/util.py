"""Clients for the tests."""

import asyncio
import base64
import contextlib
import itertools
import json
import uuid

import aiohttp
from gremlin_python.driver.client import Client
from gremlin_python.driver.driver_remote_connection import DriverRemoteConnection
from gremlin_python.driver.serializer import GraphSONSerializersV2d0
from gremlin_python.process.anonymous_traversal import traversal

MODERN = """
g.addV('person').property(id, 1).property('name', 'marko').property('age', 29).as('marko').
  addV('person').property(id, 2).property('name', 'vadas').property('age', 27).as('vadas').
  addV('software').property(id, 3).property('name', 'lop').property('lang', 'java').as('lop').
  addV('person').property(id, 4).property('name', 'josh').property('age', 32).as('josh').
  addV('software').property(id, 5).property('name', 'ripple').property('lang', 'java').as('ripple').
  addV('person').property(id, 6).property('name', 'peter').property('age', 35).as('peter').
  addE('knows').from('marko').to('vadas').property(id, 7).property('weight', 0.5).
  addE('knows').from('marko').to('josh').property(id, 8).property('weight', 1.0).
  addE('created').from('marko').to('lop').property(id, 9).property('weight', 0.4).
  addE('created').from('josh').to('ripple').property(id, 10).property('weight', 1.0).
  addE('created').from('josh').to('lop').property(id, 11).property('weight', 0.4).
  addE('created').from('peter').to('lop').property(id, 12).property('weight', 0.2).iterate()
"""
_numbers = itertools.count()


def new_user():
    """A user whose graph no other test has."""
    return f"/dbs/gremlin-tests/colls/graph{next(_numbers)}"


class Scripts:
    """`scripts("g.V()", name=value)` gives the results. Close it, or use it in a `with`."""

    def __init__(self, server, user, url=None, password=None, **options):
        url, password = url or server.ready["gremlin"], password or server.key
        self.client = Client(url, "g", username=user, password=password, pool_size=1, **options)

    def __call__(self, script, options=None, **bindings):
        return self.client.submit(script, bindings, options).all().result()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()


def cosmos(server, user, **options):
    """As Microsoft's Python sample connects."""
    return Scripts(server, user, message_serializer=GraphSONSerializersV2d0(), **options)


@contextlib.contextmanager
def source(server, user, **options):
    """A `g` that sends bytecode."""
    url = server.ready["gremlin"]
    remote = DriverRemoteConnection(url, "g", username=user, password=server.key, pool_size=1, **options)
    with contextlib.closing(remote):
        yield traversal().with_(remote)


class Socket:
    """A bare WebSocket that speaks GraphSON, for what the driver hides."""

    def __init__(self, server, mime_type="application/vnd.gremlin-v2.0+json"):
        self.server, self.prefix = server, bytes([len(mime_type)]) + mime_type.encode()
        self.loop = asyncio.new_event_loop()
        self.run = self.loop.run_until_complete
        self.run(self._connect())

    async def _connect(self):
        self.session = aiohttp.ClientSession()
        self.socket = await self.session.ws_connect(self.server.ready["gremlin"])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.run(self.session.close())
        self.loop.close()

    def send_bytes(self, message):
        self.run(self.socket.send_bytes(message))

    def send(self, op="eval", processor="", **args):
        request_id = str(uuid.uuid4())
        body = {"requestId": request_id, "op": op, "processor": processor, "args": args}
        self.send_bytes(self.prefix + json.dumps(body).encode())
        return request_id

    def message(self):
        return self.run(self.socket.receive())

    def receive(self):
        return json.loads(self.message().data)

    def sign_in(self, user):
        self.send(gremlin="1")
        assert self.receive()["status"]["code"] == 407
        self.send("authentication", sasl=base64.b64encode(f"\0{user}\0{self.server.key}".encode()).decode())
        assert self.receive()["status"]["code"] == 200
        return self

    def responses(self, script, **args):
        self.send(gremlin=script, **args)
        responses = [self.receive()]
        while responses[-1]["status"]["code"] == 206:
            responses.append(self.receive())
        return responses
