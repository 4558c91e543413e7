"""Filters, updates and pipelines, as whole commands whose answers have one right order."""

from bson import Regex

from .expressions import Expressions
from .values import NAMES

TYPE_NAMES = ["number", "int", "long", "double", "decimal", "string", "array", "object", "null", "bool", "date", 2]
COLLATIONS = [
    {"locale": "en", "strength": 1},
    {"locale": "en", "strength": 2},
    {"locale": "en", "numericOrdering": True},
]


class Commands(Expressions):
    def operators(self, depth=1):
        def regex():
            return Regex(self.one("^a", "b", "^a.*c$", "^[0-9]"), self.one("", "i"))

        simple = [
            *[lambda: {self.one("$eq", "$ne", "$gt", "$gte", "$lt", "$lte"): self.value(1)}] * 3,
            lambda: {self.one("$gt", "$gte"): self.small(), self.one("$lt", "$lte"): self.number()},
            lambda: {self.one("$in", "$in", "$nin", "$all"): self.several(lambda: self.value(1), 0, 3)},
            lambda: {"$exists": self.flag()},
            lambda: {"$type": self.one(lambda: self.choice(TYPE_NAMES), lambda: self.sample(TYPE_NAMES, 2))},
            lambda: {"$size": self.randint(0, 3)},
            lambda: {"$mod": [self.small(), self.randint(0, 2)]},
            lambda: {"$regex": regex()},
            lambda: {f"$bits{self.one('All', 'Any')}{self.one('Set', 'Clear')}": self.one(self.small, [0, 2])},
        ]
        nested = [
            lambda: {"$not": self.one(lambda: self.operators(0), regex)},
            lambda: {
                "$elemMatch": self.one(lambda: self.operators(0), lambda: {self.choice(NAMES): self.operators(0)})
            },
        ]
        return self.one(*simple, *nested * depth)

    def schema(self):
        rules = [
            {"bsonType": self.choice(TYPE_NAMES[:-1])},
            {"minimum": self.small()},
            {"maxLength": 1, "pattern": "a"},
            {"enum": [1, "a", None]},
            {"items": {"type": "number"}, "minItems": 1, "uniqueItems": True},
            {"required": ["a"], "additionalProperties": self.flag(), "properties": {"a": {}}},
        ]
        rule = self.one(lambda: self.choice(rules), lambda: {self.one("anyOf", "oneOf"): self.sample(rules, 2)})
        return {"properties": {self.choice(NAMES): rule}} | self.maybe(required=lambda: [self.choice(NAMES)])

    def filter(self, depth=1):
        if depth and self.chance(0.25):
            return self.one(
                *[lambda: {self.one("$and", "$or", "$or", "$nor"): self.several(lambda: self.filter(depth - 1))}] * 3,
                lambda: {"$expr": {self.one("$eq", "$gt", "$lte"): ["$" + self.path(), "$" + self.path()]}},
                lambda: {"$jsonSchema": self.schema()},
            )
        conditions = self.one(1, 1, 1, 2)
        return {self.path(): self.one(self.operators, self.operators, lambda: self.value(1)) for _ in range(conditions)}

    def sort(self):
        return {self.path(): self.one(1, -1) for _ in range(self.one(0, 1, 1, 2))} | {"_id": self.one(1, -1)}

    def projection(self):
        include = self.one(1, 0)
        special = [
            {self.one("l", "a", "a.b"): {"$slice": self.one(self.small, lambda: [self.small(), 2])}},
            {"r": {"$elemMatch": {"a": {"$gt": self.small()}}}},
            {self.one("x", "o.x", "r.x"): "$" + self.path()},
            {"_id": 0},
        ]
        return {self.path(): include for _ in range(self.randint(1, 2))} | self.one({}, {}, *special)

    def collation(self):
        return {"collation": self.choice(COLLATIONS)} if self.chance(0.08) else {}

    def find(self):
        options = self.maybe(projection=self.projection, limit=lambda: self.randint(1, 9), skip=lambda: 1)
        return {"find": "c", "filter": self.filter(), "sort": self.sort(), **options, **self.collation()}

    def positional_find(self):
        path, field = self.one(("l", "l"), ("r.a", "r"))
        return {
            "find": "c",
            "filter": {path: {"$gt": self.small()}},
            "projection": {f"{field}.$": 1},
            "sort": {"_id": 1},
        }

    def count(self):
        return {"count": "c", "query": self.filter(), **self.collation()}

    def distinct(self):
        return {"distinct": "c", "key": self.one("s", "l", "r.a", "r.b", "r.0", "d"), "query": self.filter()}

    def modifier(self):
        def push():
            order = {"$sort": lambda: self.one(1, -1, {"a": 1}), "$slice": self.small, "$position": self.small}
            return {"$each": self.several(self.value, 0, 3)} | self.maybe(**order)

        target = self.one(self.path, self.path, "l.$[]", "r.$[].a", "l.7", "x.y")
        array = self.one("l", "l", "r", self.path)
        return self.one(
            lambda: {self.one("$set", "$set", "$setOnInsert", "$min", "$max"): {target: self.value(), "w": 1}},
            lambda: {"$unset": {target: ""}},
            lambda: {self.one("$inc", "$mul"): {self.one(target, "n", "i"): self.one(self.number, self.number, "x")}},
            lambda: {"$rename": {self.path(): self.one(self.path, "x.y")}},
            lambda: {"$bit": {self.one(target, "i"): {self.one("and", "or", "xor"): self.small()}}},
            lambda: {"$push": {array: self.one(self.value, push)}},
            lambda: {"$addToSet": {array: self.one(self.value, lambda: {"$each": self.several(self.atom)})}},
            lambda: {"$pop": {array: self.one(1, -1)}},
            lambda: {"$pull": {array: self.one(self.value, self.operators, lambda: {"a": self.operators()})}},
            lambda: {"$pullAll": {array: self.several(self.atom)}},
        )

    def update(self):
        one = {"_id": self.randrange(44)}
        statement = self.one(
            *[lambda: {"q": one, "u": self.modifier() | self.one({}, self.modifier)}] * 6,
            lambda: {"q": one, "u": self.record()},
            lambda: {"q": one | self.filter(), "u": self.modifier(), "upsert": True},
            lambda: {"q": one, "u": [{"$set": {self.one("x", "a", "o.a"): self.expression()}}, {"$unset": "b"}]},
            lambda: {"q": one | {"l": {"$gt": self.small()}}, "u": {"$inc": {"l.$": 1}}},
            lambda: {"q": one | {"r": {"$elemMatch": {"a": self.operators(0)}}}, "u": {"$set": {"r.$.c": 1}}},
            lambda: {"q": one, "u": {"$set": {"r.$[e].b": 0}}, "arrayFilters": [{"e.a": self.operators()}]},
            lambda: {"q": self.filter(), "u": {"$inc": {"i": 1}, "$max": {"s": "b"}}, "multi": True},
        )
        return {"update": "c", "updates": [statement]}

    def delete(self):
        return {"delete": "c", "deletes": [{"q": self.filter(), "limit": 0}]}

    def find_and_modify(self):
        action = self.one({"remove": True}, lambda: {"update": self.modifier(), "new": self.flag()})
        fields = self.maybe(fields=self.projection)
        return {"findAndModify": "c", "query": self.filter(), "sort": self.sort(), **action, **fields}

    def accumulator(self):
        field = "$" + self.path()
        return self.one(
            lambda: {self.one("$sum", "$avg"): self.one("$i", "$n", 1, field)},
            lambda: {self.one("$min", "$max", "$first", "$last", "$push"): field},
            lambda: {self.one("$firstN", "$lastN", "$minN", "$maxN"): {"input": field, "n": 2}},
            lambda: {self.one("$top", "$bottom"): {"output": field, "sortBy": {"i": 1, "_id": 1}}},
            lambda: {self.one("$topN", "$bottomN"): {"output": field, "sortBy": {"s": -1, "_id": 1}, "n": 2}},
            {"$count": {}},
        )

    def window(self):
        bounds = self.one([-1, 1], ["unbounded", "current"], [0, 2], ["current", "unbounded"], [-3, -2])
        window = self.maybe(window=lambda: {self.one("documents", "documents", "range"): bounds})
        function = self.one(
            *[lambda: {self.one("$sum", "$avg", "$min", "$max", "$push", "$first", "$last"): "$i"} | window] * 4,
            lambda: {self.one("$rank", "$denseRank", "$documentNumber"): {}},
            lambda: {"$shift": {"output": "$s", "by": self.small(), "default": "none"}},
            lambda: {self.one("$locf", "$linearFill"): {"$first": "$l"}},
            lambda: {"$expMovingAvg": {"input": "$i", "alpha": 0.5}},
            lambda: {self.one("$derivative", "$integral"): {"input": "$i"}, "window": {"documents": bounds}},
        )
        spec = {"sortBy": {"_id": 1}, "output": {"w": function}} | self.maybe(partitionBy=lambda: "$g")
        return [{"$setWindowFields": spec}, {"$sort": {"_id": 1}}]

    def stages(self):
        """Stages that keep the documents in a defined order."""
        by_id = {"$sort": {"_id": 1}}
        joined_ids = {"$set": {"j": {"$sortArray": {"input": "$j._id", "sortBy": 1}}}}
        unwind = self.maybe(includeArrayIndex=lambda: "x", preserveNullAndEmptyArrays=self.flag)
        # For a position in the foreign path, mongod's $lookup disagrees with its own find about nested arrays.
        fields = {"localField": self.path(), "foreignField": self.one(*NAMES, "a.b", "o.a", "l", "n", "s", "r.a", "z")}
        correlated = {"let": {"v": "$i"}, "pipeline": [{"$match": {"$expr": {"$eq": ["$g", "$$v"]}}}]}
        graph = {"startWith": "$l", "connectFromField": "i", "connectToField": "_id"} | self.maybe(maxDepth=lambda: 1)
        keep = {"$cond": [{"$gt": ["$a", self.small()]}, self.one("$$PRUNE", "$$KEEP"), "$$DESCEND"]}
        return self.one(
            lambda: [{"$match": self.filter()}],
            lambda: [{"$project": {self.path(): self.one(0, 1), "_id": 1}}],
            lambda: [{"$addFields": {self.path(): "$" + self.path()}}],
            lambda: [{"$unset": self.path()}],
            lambda: [{"$unwind": {"path": "$" + self.path(), **unwind}}, {"$limit": 50}],
            lambda: [{self.one("$skip", "$limit"): self.randint(1, 20)}],
            lambda: [
                {"$group": {"_id": self.one("$g", "$s", None, "$" + self.path()), "v": self.accumulator()}},
                by_id,
            ],
            lambda: [{"$group": {"_id": {"g": "$g", "z": "$o.z"}, "v": self.accumulator()}}, by_id],
            lambda: [{"$lookup": {"from": "c", "as": "j", **self.one(fields, fields, correlated)}}, joined_ids],
            lambda: [{"$graphLookup": {"from": "c", "as": "j", **graph}}, joined_ids],
            lambda: [{"$bucket": {"groupBy": "$i", "boundaries": [0, 2, 5], **self.maybe(default=self.string)}}],
            lambda: [{"$bucketAuto": {"groupBy": self.one("$i", "$s", "$d"), "buckets": self.randint(1, 5)}}],
            lambda: [{"$sortByCount": "$s"}, by_id],
            lambda: [{"$facet": {"n": [{"$count": "n"}], "m": [{"$match": self.filter()}, {"$limit": 2}]}}],
            lambda: [{"$unionWith": {"coll": "c", "pipeline": [{"$match": self.filter()}, by_id]}}],
            lambda: [{"$replaceWith": self.one("$o", {"v": "$a"}, "$a")}],
            lambda: [{"$redact": keep}],
        )

    def pipeline(self):
        start = [{"$match": self.one({}, self.filter)}, {"$sort": self.sort()}]
        rest = self.one(*[self.stages] * 4, self.window, lambda: self.stages() + self.stages())
        return {"aggregate": "c", "pipeline": start + rest, "cursor": {}}

    def evaluation(self):
        stages = [
            {"$match": {"_id": self.randrange(40)}},
            {"$project": {"v": {"$let": {"vars": {}, "in": self.expression()}}}},
        ]
        return {"aggregate": "c", "pipeline": stages, "cursor": {}}

    def command(self):
        reads = [*[self.find] * 8, self.positional_find, self.count, self.count, self.distinct]
        writes = [*[self.update] * 7, self.delete, self.find_and_modify]
        return self.one(*reads, *writes, *[self.pipeline] * 7, *[self.evaluation] * 10)
