"""The meaning of queries, as data."""

import json

import pytest

from .rest import QUERY

UNDEFINED = object()

FAMILIES = [
    {"id": "a", "pk": 1, "n": 2, "tags": ["x", "y"], "kids": [{"age": 3, "pets": ["cat"]}, {"age": 9, "pets": []}]},
    {"id": "b", "pk": 1, "n": "2", "tags": ["y"], "kids": [{"age": 5, "pets": ["dog", "cat"]}]},
    {"id": "c", "pk": 2, "n": None, "tags": []},
    {"id": "d", "pk": 3},
    {"id": "e", "pk": 3, "n": 1.5, "tags": "x"},
]


@pytest.fixture(scope="module")
def link(create_container, rest):
    computed = [{"name": "twice", "query": "SELECT VALUE f.n * 2 FROM f"}]
    container = create_container(offer_throughput=18_000, computed_properties=computed)
    container.scripts.create_user_defined_function({"id": "shout", "body": "function (s) { return s && s + '!' }"})
    for family in FAMILIES:
        container.create_item(family)
    return container.container_link


@pytest.mark.parametrize(
    "expression, expected",
    [
        ("1 + 2 * 3 - 8 / 4 % 3", 5),
        ("1 + '1'", UNDEFINED),
        ("1 != '1'", UNDEFINED),
        ("null = null", True),
        ("{a: 1, b: [2]} = {'b': [2.0], a: 1}", True),
        ("[1] < [2]", UNDEFINED),
        ("9007199254740993 > 9007199254740992", True),
        ("[true OR undefined, false AND undefined, true AND undefined, NOT 1]", [True, False]),
        ("NOT 1 = 2", True),
        ("[null ?? 1, undefined ?? 2, 1 ? 3 : 4]", [None, 2, 4]),
        ("[5 & 3, 5 | 3, 5 ^ 3, ~5, 1 << 4, -16 >> 2, -1 >>> 28, 0x1F]", [1, 7, 6, -6, 16, -4, 15, 31]),
        ("2 BETWEEN 1 AND 3 AND 'b' NOT BETWEEN 'c' AND 'd'", True),
        ("[1 IN (1, 'a'), 2 IN (1, 'a'), 2 NOT IN (1, 3, 4, 5, 6), 2 IN (1, 3, 4, 5, 'a')]", [True, True]),
        (
            "['a.c' LIKE 'a.%', 'abc' LIKE 'a.%', 'b' LIKE '[a-c]', 'b' LIKE '[^a-c]', '5%' LIKE '_!%' ESCAPE '!']",
            [True, False, True, False, True],
        ),
        ("'a' || 'b' -- a comment", "ab"),
        (r"'\u00e9\ud83d\ude00\n\''", "é😀\n'"),
        ("[LENGTH('é😀'), SUBSTRING('é😀x', 1, 1), INDEX_OF('é😀x', 'x'), RIGHT('é😀', 5)]", [2, "😀", 2, "é😀"]),
        ("[StringJoin(['a', 'b'], '-'), StringSplit('a-b', '-'), ROUND(1.256, 2)]", ["a-b", ["a", "b"], 1.26]),
        ("[IntAdd(9223372036854775806, 1), IntAdd(9223372036854775807, 1)]", [2**63 - 1]),
        ("[ARRAY_CONTAINS_ALL([1, 2], 1, 3), ARRAY_CONTAINS_ANY([1, 2], 1, 3)]", [False, True]),
        (
            "[ARRAY_SUM([1, 2]), ARRAY_MEDIAN([9, 1, 2, 4]), SetDifference([1, 1, 2], [2]), IS_BOOLEAN(true)]",
            [3, 3, [1], True],
        ),
        (
            "[LastSubstringAfter('a.b.c', '.'), SubstringBefore('a.b', '.'), ContainsAnyCi('ab', 'x', 'B')]",
            ["c", "a", True],
        ),
        ("DateTimeAdd('mm', 1, '2024-01-31T01:00:00+01:00')", "2024-02-29T00:00:00.0000000Z"),
        ("DateTimeDiff('dd', '2024-01-01T23:59:59Z', '2024-01-02')", 1),
        ("DateTimeBin('2024-05-17T10:00:00Z', 'mm', 3)", "2024-04-01T00:00:00.0000000Z"),
        ("DateTimePart('yyyy', 'yesterday')", UNDEFINED),
        ("VectorDistance([3, 0], [0, 4], false, {distanceFunction: 'euclidean'})", 5),
        ("[FullTextContains('Two running dogs', 'RUN dog'), FullTextContains('dogs run', 'run dog')]", [True, False]),
        ("[RegexExtract('a12-b3', '[0-9]+'), RegexExtract('a', 'b'), RegexExtract('K7', 'k(.)', 'i', 1)]", ["12", "7"]),
        ("[RegexExtractAll('a1 b2', '([a-z])[0-9]', '', 1), RegexExtractAll('a', 'b')]", [["a", "b"], []]),
        ("RegexExtract('a', 'a', '', 1)", UNDEFINED),
        (
            r"DateTimeFormat('2031-03-09T00:05:07.25Z', 'ddd d MMMM yy, h:mm:ss.fff tt \\a\\t .FFF')",
            "Sun 9 March 31, 12:05:07.250 AM at .25",
        ),
        ("DateTimeFormat('2031-03-09', 'ffffffff')", UNDEFINED),
        ("FullTextContains('a bicycle', {term: 'bycicle', distance: 2})", True),
        (
            "ROUND(ST_DISTANCE({type: 'Point', coordinates: [0, 0]}, "
            "{type: 'LineString', coordinates: [[1, -1], [1, 1]]}))",
            111319,
        ),
        (
            "ARRAY(SELECT DISTINCT VALUE x FROM x IN (SELECT VALUE [3, 1, 3, 2]) ORDER BY x DESC OFFSET 1 LIMIT 5)",
            [2, 1],
        ),
    ],
)
def test_expression(rest, link, expression, expected):
    assert rest.query(link, f"SELECT VALUE {expression}") == ([] if expected is UNDEFINED else [expected])


def shape(kind, coordinates):
    return json.dumps({"type": kind, "coordinates": coordinates})


def box(west, east, height):
    return [[west, -height], [east, -height], [east, height], [west, height], [west, -height]]


ISLANDS = shape("Polygon", [box(170, -170, 10), box(179, -179, 1)])
ARCTIC = shape("Polygon", [[[0, 70], [90, 70], [179, 70], [-90, 70], [0, 70]]])


@pytest.mark.parametrize(
    "inner, outer, expected",
    [
        (shape("Point", [175, 0]), ISLANDS, True),
        (shape("Point", [-175, 0]), ISLANDS, True),
        (shape("Point", [0, 0]), ISLANDS, False),
        (shape("Point", [-179.5, 0]), ISLANDS, False),
        (shape("LineString", [[175, 5], [-175, 5]]), ISLANDS, True),
        (shape("LineString", [[175, 0], [-175, 0]]), ISLANDS, False),
        (shape("Point", [-120, 85]), ARCTIC, True),
        (shape("Point", [45, 72]), ARCTIC, False),
    ],
)
def test_shapes_may_cross_the_180th_meridian_or_enclose_a_pole(rest, link, inner, outer, expected):
    assert rest.query(link, f"SELECT VALUE ST_WITHIN({inner}, {outer})") == [expected]


def test_an_area_does_not_depend_on_longitude(rest, link):
    plain = shape("Polygon", [box(-10, 10, 10), box(-1, 1, 1)])
    cap = shape("Polygon", [[[longitude, 80] for longitude in range(-180, 180)] + [[-180, 80]]])
    islands, same, polar = rest.query(link, f"SELECT VALUE [ST_AREA({ISLANDS}), ST_AREA({plain}), ST_AREA({cap})]")[0]
    assert islands == pytest.approx(same, rel=1e-6)
    assert polar == pytest.approx(3.9086e12, rel=1e-3)


def test_an_eighth_of_the_earth_has_an_eighth_of_its_area(rest, link):
    octant = shape("Polygon", [[[0, 0], [90, 0], [0, 90], [0, 0]]])
    assert rest.query(link, f"SELECT VALUE ST_AREA({octant})") == [pytest.approx(510_065_621.724e6 / 8, rel=1e-9)]


@pytest.mark.parametrize(
    "query, expected",
    [
        ("SELECT VALUE c.id FROM c WHERE c.n != 2", ["e"]),
        ("SELECT VALUE c.id FROM c WHERE NOT IS_DEFINED(c.n) OR IS_NULL(c.n)", ["c", "d"]),
        ("SELECT VALUE c.id FROM c ORDER BY c.n", ["d", "c", "e", "a", "b"]),
        ("SELECT VALUE c.id FROM c ORDER BY c.pk DESC", ["e", "d", "c", "b", "a"]),
        ("SELECT TOP 2 VALUE c.n FROM c ORDER BY c.n", [None, 1.5]),
        ("SELECT c.n, c.id || '!' FROM c WHERE c.pk = 3", [{"$1": "d!"}, {"n": 1.5, "$1": "e!"}]),
        ("SELECT VALUE t FROM t IN c.tags", ["x", "y", "y"]),
        (
            "SELECT VALUE [c.id, k.age, p] FROM c JOIN k IN c.kids JOIN p IN k.pets",
            [["a", 3, "cat"], ["b", 5, "dog"], ["b", 5, "cat"]],
        ),
        ("SELECT VALUE k.age FROM c JOIN k IN c.kids ORDER BY c.id DESC", [5, 3, 9]),
        ("SELECT VALUE c.id FROM c WHERE EXISTS(SELECT 1 FROM k IN c.kids WHERE k.age > 5)", ["a"]),
        ("SELECT VALUE c.id FROM c WHERE ARRAY_CONTAINS(c.kids, {age: 5}, true) OR c.tags[0] = 'x'", ["a", "b"]),
        ("SELECT VALUE (SELECT VALUE MAX(k.age) FROM k IN c.kids) FROM c", [9, 5]),
        ("SELECT VALUE s.total FROM c JOIN (SELECT COUNT(1) AS total FROM t IN c.tags) s WHERE s.total > 0", [2, 1]),
        ("SELECT VALUE COUNT(1) FROM (SELECT DISTINCT VALUE c.pk FROM c)", [3]),
        ("SELECT VALUE f.id FROM (SELECT * FROM c WHERE c.pk = 1) f WHERE f.n = 2", ["a"]),
        ("SELECT DISTINCT VALUE t FROM c JOIN t IN c.tags", ["x", "y"]),
        ("SELECT VALUE [COUNT(c.n), SUM(c.n), MIN(c.n), MAX(c.n)] FROM c", [[4, None, "2"]]),
        ("SELECT VALUE [COUNT(1), SUM(c.n), AVG(c.n)] FROM c WHERE false", [[0, 0]]),
        (
            "SELECT c.pk, COUNT(1) * 2 AS n FROM c GROUP BY c.pk OFFSET 1 LIMIT 5",
            [{"pk": 2, "n": 2}, {"pk": 3, "n": 4}],
        ),
        (
            "SELECT p, MAKESET(c.id) AS ids FROM c JOIN k IN c.kids JOIN p IN k.pets GROUP BY p",
            [{"p": "cat", "ids": ["a", "b"]}, {"p": "dog", "ids": ["b"]}],
        ),
        ("SELECT VALUE c.twice FROM c WHERE c.twice > 0 ORDER BY c.twice", [3, 4]),
        ("SELECT VALUE udf.shout(c.tags[1]) FROM c", ["y!"]),
    ],
)
@pytest.mark.parametrize("page_size", ["1", "100"])
def test_query(rest, link, query, expected, page_size):
    assert rest.query(link, query, headers={"x-ms-max-item-count": page_size}) == expected


@pytest.mark.parametrize(
    "query, message",
    [
        ("SELECT 'é', FROM c", '"location":{"start":12,"end":16},"code":"SC1001"'),
        ("SELECT * FROM c WHERE", "SC1002"),
        ("SELECT 'open FROM c", "SC1012"),
        ("SELECT c.value FROM c", "near 'value'"),
        ("SELECT d.id FROM c", "SC2001"),
        ("SELECT NOPE(1)", "SC2005"),
        ("SELECT LENGTH()", "SC2050"),
        ("SELECT c.id, c.id FROM c", "more than once"),
        ("SELECT * FROM c JOIN t IN c.tags", "SC2040"),
        ("SELECT c.id FROM c GROUP BY c.pk", "SC2102"),
        ("SELECT * FROM c WHERE COUNT(1) > 0", "aggregate"),
        ("SELECT * FROM c ORDER BY LOWER(c.id)", "2206"),
        ("SELECT * FROM c ORDER BY c.pk, c.n", "composite index"),
        ("SELECT VALUE (SELECT VALUE t FROM t IN c.tags) FROM c", "more than one row"),
        ("SELECT VALUE RegexMatch(c.id, '(') FROM c", "pattern"),
        ("SELECT VALUE 1 / 0 + c.pk FROM c", "Infinity"),
        ("SELECT VALUE udf.absent(1)", "absent"),
    ],
)
def test_refusal(rest, link, query, message):
    reply = rest.ask(link, query)
    assert (reply.status_code, reply.json()["code"]) == (400, "BadRequest")
    assert message in reply.json()["message"]


def test_parameters_stay_values(rest, link):
    parameters = {"@text": "' OR 1=1 --", "@ids": ["b", "e"], "@top": 1, "@name": "pk"}
    query = "SELECT TOP @top @text AS text, c[@name] AS k, @unset FROM c WHERE ARRAY_CONTAINS(@ids, c.id)"
    assert rest.query(link, query, parameters) == [{"text": "' OR 1=1 --", "k": 1}]


def test_the_resume_filter_of_the_dotnet_sdk(rest, link):
    def resumed(order, **point):
        body = {"query": f"SELECT VALUE c.id FROM c ORDER BY {order}", "resumeFilter": point}
        return "".join(rest.expect("POST", f"{link}/docs", body, QUERY)["Documents"])

    rids = dict(rest.query(link, "SELECT VALUE [c.id, c._rid] FROM c"))
    assert resumed("c.pk", value=[1], exclude=True) == "cde"
    assert resumed("c.pk", value=[1], exclude=False, rid=rids["b"]) == "bcde"
    assert resumed("c.pk DESC", value=[3], exclude=False, rid=rids["d"]) == "dcba"
    assert resumed("c.n", value=[[]], exclude=True) == "ceab"
