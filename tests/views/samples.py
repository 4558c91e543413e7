"""Random items in each API's own types, and each API's exact reading of what it stored.

`write(api, rng)` fills a new container, in whose items `age` counts from 0. `read(api, home)` gives each item's other
fields by its age, in a form that shows their types.
"""

import datetime
import decimal
import ipaddress
import math
import struct
import uuid

import bson
from azure.data.tables import EdmType, EntityProperty
from cassandra.util import Date, Duration, Time
from gremlin_python.driver.serializer import GraphSONMessageSerializer
from gremlin_python.statics import SingleChar, bigint, long, short
from gremlin_python.structure.io.graphsonV3d0 import GraphSONReader

ITEMS = 12

KEYS = ["it's", "a b", '"', "100%", "%2F", "a+b&c=d", "a,b)", "東京🛰", "7", "null", "$x", "k" * 600]
KEYS += ["~", "~~", "~int(7)", "~~int(7)", "~str(a)", "~vertex:a"]
# Keys that the NoSQL API or the Table API would not create.
FREER_KEYS = ["a/b", "a\\b", "a?b#c", "tab\t", "space ", ".."]

IDENTIFIERS = ["id", "_id", "label", "_ts", "_rid", "_etag", "_self", "_lsn", "_value", "_sink", "_vertexId", "Größe"]
IDENTIFIERS += ["PartitionKey", "RowKey", "Timestamp", "etag", "ttl", "Age", "select", "~id", "~~_id", "~RowKey"]
NAMES = [*IDENTIFIERS, "~", "~~", "a b", "a.b", "a/b", "1", "$x", 'q"q', "odata.etag", "odata.x", "x@odata.type"]


def pick(rng, *choices):
    return rng.choice(choices)


def integer(rng, bits):
    least = -(2 ** (bits - 1))
    return pick(rng, 0, 1, least, -least - 1, rng.randrange(least, -least))


def finite(rng):
    return pick(rng, 0.0, -0.0, 5.0, 0.1, 1e300, 5e-324, 2.0**53, 2.0**63, rng.uniform(-1e6, 1e6))


def double(rng):
    return pick(rng, finite(rng), finite(rng), math.nan, math.inf, -math.inf)


def single(rng):
    return struct.unpack("f", struct.pack("f", pick(rng, 0.1, 3.0, math.inf, rng.uniform(-1e6, 1e6))))[0]


def exact(rng):
    return decimal.Decimal(
        pick(rng, "0.10", "5", "1E+30", "-0.000000000000000000001", "1234567890.1234567890123456789")
    )


def text(rng):
    return pick(rng, "", "NaN", "5", "[1]", "2020-01-02T03:04:05Z", "\0\n\"\\'", "é☃🛰", "x" * 700)


def moment(rng):
    seconds = pick(rng, 0, -1, -11_000_000_000, rng.randrange(2**33))
    return datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=seconds, milliseconds=rng.randrange(1000))


def guid(rng):
    return uuid.UUID(int=rng.getrandbits(128), version=4)


def blob(rng):
    return rng.randbytes(pick(rng, 0, 1, 12, 16, 40))


def nested(rng, atoms, depth=2):
    shape = pick(rng, list, dict) if depth == 2 else pick(rng, list, dict, None, None) if depth else None
    if shape is None:
        return rng.choice(atoms(rng))
    values = [nested(rng, atoms, depth - 1) for _ in range(rng.randrange(4))]
    names = rng.sample([name for name in NAMES if name != "_value"], len(values))
    return values if shape is list else dict(zip(names, values, strict=True))


def random_items(rng, keys, names, values):
    """Each item has a value of every type, under awkward names as far as they go."""
    for age, key in enumerate(rng.sample(keys, ITEMS)):
        chosen = values(rng)
        rng.shuffle(chosen)
        labels = rng.sample(names, len(names) // 2) + [f"f{number}" for number in range(len(chosen))]
        yield key, {"age": age} | dict(zip(labels, chosen, strict=False))


def without(names, *reserved):
    return [name for name in names if name not in reserved]


def by_age(items, *unstable):
    """`repr` tells 1 from 1.0 and 0.0 from -0.0, and finds NaN equal to itself."""
    return {
        item["age"] % 100: {name: repr(value) for name, value in item.items() if name not in ("age", *unstable)}
        for item in items
    }


class Sql:
    def atoms(self, rng):
        return [None, True, integer(rng, 32), integer(rng, 64), finite(rng), text(rng)]

    def write(self, api, rng):
        home = api.create()
        names = without(NAMES, "id", "_ts", "_rid", "_etag", "_self", "_lsn", "ttl")
        items = random_items(rng, KEYS, names, lambda rng: [*self.atoms(rng), *(nested(rng, self.atoms) for _ in "ab")])
        for key, fields in items:
            api.insert(home, key, fields | {"pk": pick(rng, "", 7, 1.5, True, *KEYS[:8], "~int(7)")})
        return home

    def read(self, api, home):
        return by_age(api.all(home), "_etag", "_ts")


class Mongo:
    def atoms(self, rng):
        numbers = [integer(rng, 32), bson.Int64(integer(rng, 64)), double(rng), bson.Decimal128(exact(rng))]
        binaries = [blob(rng), guid(rng), bson.Binary(blob(rng), 128), bson.ObjectId(rng.randbytes(12))]
        times = [moment(rng), bson.DatetimeMS(integer(rng, 64)), bson.Timestamp(rng.randrange(1, 2**32), 1)]
        rare = [bson.Regex("^a/", "i"), bson.Code("f()"), bson.Code("x", {"x": 1}), bson.MinKey(), bson.MaxKey()]
        return [None, False, text(rng), bson.Decimal128("NaN"), *numbers, *binaries, *times, *rare]

    def write(self, api, rng):
        home = api.create()
        typed_keys = [7, bson.Int64(8), 1.5, True, None, guid(rng), blob(rng), moment(rng), {"a": 1, "b": ["c/"]}]
        keys = [*KEYS, *FREER_KEYS, "", *typed_keys, bson.ObjectId(rng.randbytes(12)), bson.Decimal128("0.10")]
        names = without(NAMES, "_id", "$x")
        items = random_items(
            rng, keys, names, lambda rng: [*self.atoms(rng), *(nested(rng, self.atoms) for _ in "abc")]
        )
        for key, fields in items:
            api.insert(home, key, fields)
        return home

    def read(self, api, home):
        options = api.database.codec_options
        exactly = [
            {name: bson.encode({"": value}, codec_options=options) for name, value in item.items()}
            | {"age": item["age"]}
            for item in api.all(home)
        ]
        return by_age(exactly)


class Cassandra:
    COLUMNS = {
        "ascii": lambda rng: "plain",
        "bigint": lambda rng: integer(rng, 64),
        "blob": blob,
        "boolean": lambda rng: True,
        "date": lambda rng: Date(pick(rng, 0, -1, 20_000, integer(rng, 32))),
        "decimal": exact,
        "double": double,
        "duration": lambda rng: Duration(rng.randrange(3), rng.randrange(3), rng.randrange(10**12)),
        "float": single,
        "inet": lambda rng: str(ipaddress.ip_address(rng.randbytes(pick(rng, 4, 16)))),
        "int": lambda rng: integer(rng, 32),
        "smallint": lambda rng: integer(rng, 16),
        "text": text,
        "time": lambda rng: Time(rng.randrange(86_400 * 10**9)),
        "timestamp": moment,
        "timeuuid": lambda rng: uuid.UUID(int=rng.getrandbits(128), version=1),
        "tinyint": lambda rng: integer(rng, 8),
        "uuid": guid,
        "varint": lambda rng: integer(rng, pick(rng, 8, 64, 200)),
        "list<timestamp>": lambda rng: [moment(rng) for _ in range(rng.randrange(3))],
        "set<uuid>": lambda rng: {guid(rng) for _ in range(rng.randrange(3))},
        "map<text, float>": lambda rng: {name: single(rng) for name in rng.sample(NAMES, 2)},
        "map<int, blob>": lambda rng: {integer(rng, 32): blob(rng)},
        "tuple<bigint, decimal>": lambda rng: (integer(rng, 64), exact(rng)),
    }

    def write(self, api, rng):
        names = without(NAMES, "id")
        labels = rng.sample(names, len(self.COLUMNS))
        quoted = ['"{}"'.format(label.replace('"', '""')) for label in labels]
        definitions = ", ".join(f"{name} {cql_type}" for name, cql_type in zip(quoted, self.COLUMNS, strict=True))
        home = api.create(f"age int, {definitions}")
        markers = ", ".join("?" * (len(quoted) + 3))
        insert = api.session.prepare(f"INSERT INTO {home.name} (pk, id, age, {', '.join(quoted)}) VALUES ({markers})")
        for age, key in enumerate(rng.sample([*KEYS, *FREER_KEYS, ""], ITEMS)):
            values = [make(rng) if rng.random() < 0.9 else None for make in self.COLUMNS.values()]
            api.session.execute(insert, [rng.choice(KEYS), key, age, *values])
        return home

    def read(self, api, home):
        return by_age(api.session.execute(f"SELECT * FROM {home.name}"))


class Gremlin:
    def atoms(self, rng):
        numbers = [short(integer(rng, 16)), integer(rng, 32), long(integer(rng, 64)), bigint(integer(rng, 200))]
        when = moment(rng).replace(tzinfo=datetime.timezone(datetime.timedelta(hours=pick(rng, 0, 2))))
        duration = datetime.timedelta(seconds=rng.randrange(10**6))
        return [True, text(rng), *numbers, double(rng), guid(rng), blob(rng), when, duration, SingleChar("x")]

    def values(self, rng):
        return [*self.atoms(rng), {1, 2}, {3: "three"}, nested(rng, self.atoms), nested(rng, self.atoms)]

    def write(self, api, rng):
        home = api.create()
        names = [name for name in without(NAMES, "id", "label", "ttl", "_ts", "_etag") if not name.startswith("~")]
        for key, fields in random_items(rng, without([*KEYS, *FREER_KEYS], "~vertex:a"), names, self.values):
            api.insert(home, key, fields)
        literals = "property('byte', 1b).property('float', 0.1f).property('decimal', 0.10m)"
        listed = "property(list, 'tags', 'a', 'since', 2001L).property(list, 'tags', 2L)"
        api.run(home, f"g.V().{literals}.{listed}.count()")
        return home

    def read(self, api, home):
        # With only these, every other value stays as GraphSON wrote it, with its type.
        reader = GraphSONReader()
        reader.deserializers = {name: reader.deserializers[name] for name in ["g:List", "g:Map"]}
        script = """g.V().project('age', 'id', 'label', 'properties').by('age').by(T.id).by(T.label).by(
            properties().not(hasKey('age')).
            project('id', 'key', 'value', 'meta').by(T.id).by(key()).by(value()).by(valueMap()).fold())"""
        vertices = api.run(home, script, GraphSONMessageSerializer(reader=reader))
        fields = [
            vertex | {("property", one["key"], one["id"]): one for one in vertex["properties"]} for vertex in vertices
        ]
        return by_age([vertex | {"age": vertex["age"]["@value"]} for vertex in fields], "properties")


class Table:
    def values(self, rng):
        when = EntityProperty(
            f"{moment(rng).isoformat(timespec='milliseconds')}{rng.randrange(10_000):04}Z", EdmType.DATETIME
        )
        big = EntityProperty(integer(rng, 64), EdmType.INT64)
        return [True, text(rng), integer(rng, 32), big, double(rng), double(rng), guid(rng), blob(rng), when]

    def write(self, api, rng):
        home = api.create()
        names = without(IDENTIFIERS, "PartitionKey", "RowKey", "Timestamp")
        for key, fields in random_items(rng, [*KEYS, "", "space ", ".."], names, self.values):
            api.insert(home, key, fields | {"PartitionKey": pick(rng, "", *KEYS)})
        return home

    def read(self, api, home):
        items = api.all(home)
        return by_age(
            {name: getattr(value, "tables_service_value", value) for name, value in item.items()} for item in items
        )


SAMPLES = {"sql": Sql(), "mongo": Mongo(), "cassandra": Cassandra(), "gremlin": Gremlin(), "table": Table()}
