"""The properties have names that mislead, or say nothing: the advisor must judge by the data."""

import datetime
import json
import random

import pytest

from .commands import json_lines, run

START = datetime.datetime(2026, 3, 1, tzinfo=datetime.timezone.utc)


def moment(seconds):
    return (START + datetime.timedelta(seconds=seconds)).isoformat()


def sensor_stream():
    """200 devices (/a) in 30 locations (/deviceId), over 661 seconds (/t)."""
    rng = random.Random(1)
    for second in range(661):
        for device in rng.sample(range(200), 12):
            readings = {"heat": round(rng.gauss(20, 5), 2), "damp": rng.randrange(1000)}
            yield {
                "id": f"{second}-{device}",
                "deviceId": f"l{device % 30}",
                "a": f"d{device}",
                "t": moment(second),
            } | readings


def orders(count, seconds_apart):
    """Customers (/c), the order date (/userId), and countries (/n) of which two dominate."""
    rng = random.Random(2)
    for number in range(count):
        time, customer = moment(number * seconds_apart), rng.randrange(count // 8)
        country = ["US", "DE"][customer % 2] if customer % 10 < 8 else f"x{customer % 37}"
        yield {"id": f"o{number}", "userId": time[:10], "t": time, "c": f"k{customer}", "n": country, "s": number % 3}


@pytest.fixture(scope="module")
def sensors(tmp_path_factory):
    return json_lines(tmp_path_factory.mktemp("advise") / "sensors.jsonl", sensor_stream())


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return json_lines(tmp_path_factory.mktemp("advise") / "shop.jsonl", orders(2000, 600))


def advise(*arguments):
    advice = json.loads(run("advise", *arguments, "--json").stdout)
    return advice["recommended"], {candidate["key"]: candidate for candidate in advice["candidates"]}


def test_a_sensor_stream_gets_the_device(sensors):
    best, keys = advise(sensors, "--keys", "/t,/deviceId,/a", "--time", "/t", "--workload", "write")
    assert best == "/a"
    assert [keys[key]["cardinality"] for key in ["/a", "/deviceId", "/t"]] == [200, 30, 661]
    assert (keys["/a"]["distinctPerSecond"], keys["/t"]["distinctPerSecond"]) == (12, 1)
    assert keys["/t"]["hotThroughput"] and not keys["/t"]["hotStorage"] and not keys["/a"]["hotThroughput"]
    largest = keys["/a"]["largestPartition"]
    assert largest["daysTo20Gb"] == pytest.approx(20 * 2**30 / (largest["bytes"] / 661 * 86400), rel=0.01)


def test_it_finds_candidates_and_the_time_itself(sensors):
    best, keys = advise(sensors)
    assert best == "/a" and "/heat" not in keys
    assert {candidate["kind"] for candidate in keys.values()} == {"single", "hierarchical", "synthetic"}


@pytest.mark.parametrize("seconds_apart", [0.05, 600, 30_000])
@pytest.mark.parametrize("time", ["/t", "/userId"])
def test_a_shops_writes_never_get_the_order_date(tmp_path, seconds_apart, time):
    items = list(orders(1000, seconds_apart))
    random.Random(3).shuffle(items)
    file = json_lines(tmp_path / "shop.jsonl", items)
    best, keys = advise(file, "--keys", "/userId,/t,/n", "--time", time, "--workload", "write")
    assert best == "/n" and keys["/userId"]["hotThroughput"]


@pytest.mark.parametrize("flags", [[], ["--keys", "/id,/userId,/c,/n", "--workload", "read"]])
def test_my_orders_get_the_customer(shop, flags):
    best, keys = advise(shop, "--query", "SELECT TOP @n * FROM o WHERE o.c = @me ORDER BY o.t DESC", *flags)
    assert best == "/c"
    assert (keys["/c"]["singlePartitionQueries"], keys["/id"]["singlePartitionQueries"]) == (1, 0)


@pytest.mark.parametrize("spelling", ["%m/%d/%Y %I:%M:%S %p", "%d/%m/%Y %H:%M", "%d.%m.%Y %H:%M:%S", "%d %b %Y %H:%M"])
def test_dates_as_spreadsheets_save_them_are_times(tmp_path, spelling):
    items = [item | {"t": datetime.datetime.fromisoformat(item["t"]).strftime(spelling)} for item in orders(1600, 1200)]
    advice = json.loads(run("advise", json_lines(tmp_path / "in.jsonl", items), "--json").stdout)
    assert (advice["recommended"], advice["time"], advice["spanSeconds"]) == ("/c", "/t", 1599 * 1200 + 1)


def test_only_an_equality_keeps_a_query_in_one_partition(shop):
    filters = ["c.c = 'k1' AND c.s > 1", "c.c = 'k1' OR c.s = 1", "c.c IN ('k1', 'k2')", "c.c > 'k'"]
    queries = [part for text in filters for part in ("--query", f"SELECT * FROM c WHERE {text}")]
    _, keys = advise(shop, "--keys", "/c,/c+/id,/c~10", *queries)
    shares = {key: (one["singlePartitionQueries"], one["prefixQueries"]) for key, one in keys.items()}
    assert shares == {"/c": (0.25, 0), "/c+/id": (0, 0.25), "/c~10": (0, 0)}


def test_two_countries_make_a_hot_storage_partition(shop):
    text = run("advise", shop, "--keys", "/n,/c").stdout
    [line] = [line for line in text.splitlines() if "Hot storage partition" in line]
    assert text.startswith("Recommended: /c\n") and '"US"' in line and '"DE"' in line


def test_storage_is_judged_in_bytes(tmp_path):
    items = [{"a": n % 50, "b": n // 10, "text": "x" * (5000 if n % 50 == 0 else 1)} for n in range(500)]
    _, keys = advise(json_lines(tmp_path / "in.jsonl", items), "--keys", "/a,/b")
    assert keys["/a"]["hotStorage"] and not keys["/b"]["hotStorage"]
    assert keys["/a"]["storageUniformity"] < keys["/b"]["storageUniformity"]


def test_many_values_are_estimated_and_a_late_large_one_is_found(tmp_path):
    items = ({"k": "late" if n > 20_000 and n % 4 == 0 else n} for n in range(30_000))
    _, keys = advise(json_lines(tmp_path / "in.jsonl", items), "--keys", "/k")
    assert not keys["/k"]["isExact"] and keys["/k"]["cardinality"] == pytest.approx(27_502, rel=0.03)
    assert keys["/k"]["largestValues"][0] == {"value": '"late"', "items": 2499, "bytes": 2499 * len('{"k":"late"}')}


def test_a_live_container_gets_the_same_advice_as_its_file(account, name, shop):
    account("import", shop, name)
    flags = ["--keys", "/n,/c,/userId", "--time", "/t"]
    assert advise(name, *flags, *account.flags) == advise(shop, *flags)


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["--keys", "/C"], "they do have /c"),
        (["--time", "/when"], "no item has a string, number or boolean at /when"),
        (["--time", "/c"], "line 1: "),
        (["--query", "SELECT FROM"], "Syntax error"),
        (["--keys", "/a" * 50_000], "is not the path of a property"),
        (["--keys", "/a+/b+/c+/d"], "at most 3 paths"),
    ],
)
def test_a_mistake_is_named(shop, flags, cause):
    assert cause in run("advise", shop, *flags, status=1).stderr


@pytest.mark.parametrize("first, is_doubted", [(45_296, True), (20240101, True), (1_704_067_200, False)])
def test_a_number_that_may_not_be_seconds_gets_a_note(tmp_path, first, is_doubted):
    file = json_lines(tmp_path / "days.jsonl", [{"k": n % 3, "t": first + n} for n in range(9)])
    notes = json.loads(run("advise", file, "--keys", "/k", "--time", "/t", "--json").stdout)["notes"]
    assert any("read as seconds since 1970" in note for note in notes) == is_doubted
