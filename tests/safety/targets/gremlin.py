import contextlib
import json
import uuid

from gremlin_python.driver.request import RequestMessage
from gremlin_python.driver.serializer import GraphBinarySerializersV1, GraphSONSerializersV3d0
from gremlin_python.process.graph_traversal import __
from gremlin_python.process.traversal import P, T, TextP

from gremlin.util import MODERN, Socket

from ..clients import PATIENCE_SECONDS
from ..mutation import strings_in_tests
from .common import target


@contextlib.contextmanager
def gremlin(server):
    """Gives a way to send a message and wait for its last reply."""
    with contextlib.ExitStack() as cleanup:

        def connect():
            cleanup.close()
            return cleanup.enter_context(Socket(server)).sign_in("/dbs/d/colls/g")

        def send(message):
            nonlocal connection
            connection.send_bytes(message)
            while isinstance(reply := connection.run(connection.socket.receive(PATIENCE_SECONDS)).data, bytes | str):
                is_json = reply[:1] in (b"{", "{")
                if (json.loads(reply)["status"]["code"] if is_json else int.from_bytes(reply[18:22], "big")) != 206:
                    return
            connection = connect()

        connection = connect()
        connection.responses(MODERN)
        yield send, connection.prefix


@target
def gremlin_scripts(server, chance):
    # A script that sets its own time limit may rightly run for ever.
    seeds = strings_in_tests("gremlin", r"(?s)g\.(?!tx|.*Timeout)")
    with gremlin(server) as (send, prefix):

        def make():
            arguments = {"gremlin": chance.text(seeds), "evaluationTimeout": 50}
            return prefix + json.dumps({"requestId": str(uuid.UUID(int=1)), "op": "eval", "args": arguments}).encode()

        yield make, send


@target
def gremlin_formats(server, chance):
    values = [1.5, 2**40, "é", uuid.UUID(int=7), {"a": [1, None]}, {1, 2}, b"bytes", True]
    traversals = [
        __.V().has("age", P.between(1, 40).or_(P.within([1]))).has("name", TextP.containing("a")).value_map(True),
        __.inject(*values).fold(),
        __.V(1).repeat(__.out()).times(2).path().by(T.id).order().limit(2),
    ]
    arguments = [{"gremlin": it.bytecode, "aliases": {"g": "g"}, "evaluationTimeout": 50} for it in traversals]
    requests = [RequestMessage("traversal", "bytecode", dict(it)) for it in arguments]
    writers = [GraphBinarySerializersV1(), GraphSONSerializersV3d0()]
    seeds = [
        bytes(writer.serialize_message(str(uuid.UUID(int=1)), request._replace(args=dict(request.args))))
        for writer in writers
        for request in requests
    ]
    with gremlin(server) as (send, _):
        yield lambda: chance.bytes(seeds), send
