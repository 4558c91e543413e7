"""Aggregation expressions: mostly well typed, now and then given anything."""

from bson import Regex

from .values import Values

ZONES = ["UTC", "America/New_York", "Europe/London", "+05:30", "-08"]
UNITS = ["year", "quarter", "month", "week", "day", "hour", "minute", "second", "millisecond"]
DATE_PARTS = "year month dayOfMonth hour minute second millisecond dayOfYear dayOfWeek week isoWeek isoWeekYear"
TYPES = ["int", "long", "double", "decimal", "string", "bool", "date", "objectId"]


class Expressions(Values):
    depth = 0

    def typed(self, leaves, operators):
        if self.chance(0.04):
            return self.one(lambda: "$" + self.path(), lambda: {"$literal": self.value()}, None)
        if self.depth >= 2 or (self.depth > 0 and self.chance(0.7)):
            return self.one(*leaves)
        self.depth += 1
        try:
            return self.one(*operators)
        finally:
            self.depth -= 1

    def call(self, names, *arguments):
        return lambda: {"$" + self.choice(names.split()): [self.one(argument) for argument in arguments]}

    def named(self, names, optional=None, **arguments):
        def make():
            required = {name.rstrip("_"): self.one(argument) for name, argument in arguments.items()}
            return {"$" + self.choice(names.split()): required | self.maybe(**optional or {})}

        return make

    def zone(self):
        return self.choice(ZONES)

    def unit(self):
        return self.choice(UNITS)

    def pattern(self):
        return self.one("a", "^(a)(x)?", "[a-c]", Regex("B", "i"), r"\d+$")

    def numeric(self):
        number, whole, text, array, date = self.numeric, self.whole, self.text, self.array, self.instant
        zone = {"timezone": self.zone}
        return self.typed(
            ["$n", "$i", self.number, self.small],
            [
                self.call("add multiply sum avg min max", number, number, number),
                self.call("add subtract multiply divide mod", number, number),
                self.call("abs ceil floor round trunc sqrt", number),
                self.call("round trunc", number, self.small),
                self.call("pow", number, self.small),
                self.call("exp ln log10 sin cos atan tanh asin degreesToRadians radiansToDegrees", whole),
                self.call("log atan2", whole, whole),
                self.call("bitAnd bitOr bitXor", whole, whole),
                self.call("bitNot", whole),
                self.call("size sum avg min max stdDevPop stdDevSamp", array),
                self.call("strLenCP strLenBytes binarySize", text),
                self.call("bsonSize", self.object),
                self.call("indexOfCP indexOfBytes strcasecmp", text, text),
                self.call("indexOfCP indexOfBytes", text, text, whole),
                self.call("indexOfArray", array, self.anything),
                self.call("cmp", self.anything, self.anything),
                self.call("subtract", date, date),
                self.call("toInt toLong toDouble toDecimal", self.anything),
                self.named(DATE_PARTS + " isoDayOfWeek", zone, date=date),
                self.named("dateDiff", zone, startDate=date, endDate=date, unit=self.unit),
                self.named("reduce", input=array, initialValue=number, in_={"$add": ["$$value", "$$this"]}),
            ],
        )

    def whole(self):
        return self.one("$i", "$g", self.small)

    def text(self):
        text = self.text
        formats = {"format": lambda: self.one("%Y/%m/%d %H:%M", "%j %U %V %G %u %w", "%L %z %Z %%", "%b %B")}
        return self.typed(
            ["$s", self.string],
            [
                self.call("concat", text, text),
                self.call("toUpper toLower", text),
                self.call("substrCP substrBytes", text, self.whole, self.whole),
                self.call("toString type", self.anything),
                self.named("trim ltrim rtrim", {"chars": text}, input=text),
                self.named("replaceOne replaceAll", input=text, find=text, replacement=text),
                self.named("dateToString", formats | {"timezone": self.zone}, date=self.instant),
            ],
        )

    def instant(self):
        date, whole, zone = self.instant, self.whole, {"timezone": self.zone}
        parts = {name: whole for name in ("month", "day", "hour", "millisecond")}
        texts = ["2021-03-04", "2021-03-04T05:06:07.089Z", "2021-03-04 05:06:07", "2021-03-04T05:06+02:00", "no"]
        return self.typed(
            ["$d", self.date],
            [
                self.call("add subtract", date, whole),
                self.named("dateAdd dateSubtract", zone, startDate=date, unit=self.unit, amount=whole),
                self.named("dateTrunc", zone | {"binSize": whole}, date=date, unit=self.unit),
                self.named("dateFromParts", zone | parts, year=2021),
                self.named("dateFromString", zone | {"onError": self.string}, dateString=lambda: self.choice(texts)),
                self.named("dateFromString", zone, dateString="04/03/2021 17", format="%d/%m/%Y %H"),
            ],
        )

    def array(self):
        array, whole = self.array, self.whole

        def ordered(make):
            """Sets have no order of their own."""
            return lambda: {"$sortArray": {"input": make(), "sortBy": 1}}

        return self.typed(
            ["$l", "$l", "$r.a", "$r", lambda: self.several(self.small, 0, 4)],
            [
                self.call("concatArrays", array, array),
                self.call("reverseArray", array),
                self.call("slice", array, whole),
                self.call("slice", array, whole, whole),
                self.call("range", whole, whole, whole),
                self.call("split", self.text, self.text),
                self.call("objectToArray", self.object),
                ordered(self.call("setUnion setIntersection setDifference", array, array)),
                self.named("map", input=array, in_=lambda: ["$$this", self.anything()]),
                self.named("filter", {"limit": whole}, input=array, cond=lambda: {"$gt": ["$$this", self.small()]}),
                self.named("firstN lastN minN maxN", input=array, n=whole),
                self.named("sortArray", input=array, sortBy=lambda: self.one(1, -1)),
                self.named("sortArray", input="$r", sortBy={"a": -1, "b": 1}),
                self.named("zip", {"useLongestLength": self.flag}, inputs=lambda: [array(), array()]),
                self.named("regexFindAll", input=self.text, regex=self.pattern),
            ],
        )

    def object(self):
        return self.typed(
            ["$o", "$$ROOT", lambda: {"a": "$" + self.path()}],
            [
                self.call("mergeObjects", self.object, self.object),
                self.call("arrayToObject", lambda: [[self.text(), self.anything()]]),
                self.named("setField", field="a", input=self.object, value=self.anything),
                self.named("unsetField", field="b", input=self.object),
                self.named("dateToParts", {"timezone": self.zone, "iso8601": self.flag}, date=self.instant),
                self.named("regexFind", input=self.text, regex=self.pattern),
            ],
        )

    def condition(self):
        anything, array = self.anything, self.array
        return self.typed(
            [self.flag, lambda: {"$gt": ["$i", self.small()]}],
            [
                self.call("eq ne gt gte lt lte", anything, anything),
                self.call("and or", anything, anything),
                self.call("not isArray isNumber toBool", anything),
                self.call("in", anything, array),
                self.call("setEquals setIsSubset", array, array),
                self.call("anyElementTrue allElementsTrue", array),
                self.named("regexMatch", input=self.text, regex=self.pattern),
            ],
        )

    def anything(self):
        anything = self.anything
        fallbacks = {"onError": self.string, "onNull": self.small}

        def branches():
            return self.several(lambda: {"case": self.condition(), "then": anything()})

        return self.typed(
            [lambda: "$" + self.path(), lambda: "$" + self.path(), "$d", "$n", lambda: {"$literal": self.value()}],
            [
                self.call("cond", self.condition, anything, anything),
                self.call("ifNull", anything, anything),
                self.call("arrayElemAt", self.array, self.whole),
                self.call("first last", self.array),
                self.named("switch", {"default": anything}, branches=branches),
                self.named("let", vars=lambda: {"v": anything()}, in_=lambda: self.one("$$v", "$$v.a")),
                self.named("getField", field="a", input=self.object),
                self.named("convert", fallbacks, input=anything, to=lambda: self.choice(TYPES)),
            ],
        )

    def expression(self):
        numeric = [self.numeric] * 3
        return self.one(*numeric, self.text, self.instant, self.array, self.object, self.condition, self.anything)
