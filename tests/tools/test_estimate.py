import json

import pytest

from sql.rest import key

from .commands import json_lines, run

POLICIES = {
    "every path": {},
    "some paths": {
        "includedPaths": [{"path": "/n/?"}, {"path": "/group/?"}],
        "excludedPaths": [{"path": "/*"}],
        "spatialIndexes": [{"path": "/at/*", "types": ["Point"]}],
    },
}


def document(number):
    rest = {"tags": list(range(number % 9)), "text": "x" * 300 * number, "at": {"type": "Point", "coordinates": [1, 2]}}
    return {"id": f"d{number}", "group": number % 4, "n": number} | rest


def estimate(*arguments):
    return json.loads(run("estimate", *arguments, "--json").stdout)


@pytest.mark.parametrize(
    "policy, level", [("every path", "session"), ("some paths", "session"), ("every path", "strong")]
)
def test_the_estimate_is_what_the_server_then_charges(start_server, account, name, tmp_path, policy, level):
    if level == "strong":
        server = start_server("--ephemeral", "--consistency", level)
        account = type(account)(server.ready["sql"], server.key)
    documents, link = [document(n) for n in range(20)], account.create(name, "/group", indexingPolicy=POLICIES[policy])

    def each(method, path, body=lambda item: None):
        return [
            account.rest.send(method, link + path.format(**item), body(item), key(item["group"])) for item in documents
        ]

    replies = {
        "create": each("POST", "/docs", lambda item: item),
        "read": each("GET", "/docs/{id}"),
        "update": each("PUT", "/docs/{id}", lambda item: item | {"n": -1}),
        "query": [account.rest.ask(link, "SELECT * FROM c", headers=key(group)) for group in range(4)],
        "cross-partition query": [
            account.rest.ask(link, f"SELECT * FROM c WHERE c['group'] = {n} OR c.n = 99") for n in range(4)
        ],
        "delete": each("DELETE", "/docs/{id}"),
    }
    (tmp_path / "policy.json").write_text(json.dumps(POLICIES[policy]))
    rates = (
        "--creates 20 --reads 20 --updates 20 --deletes 20 --queries 4 --cross-partition-queries 4 --query-results 5"
    )
    flags = [*rates.split(), "--indexing-policy", tmp_path / "policy.json", "--consistency", level]
    found = estimate(json_lines(tmp_path / "samples.jsonl", documents), *flags)
    charged = {kind: sum(float(reply.headers["x-ms-request-charge"]) for reply in all) for kind, all in replies.items()}
    assert all(reply.ok for each_kind in replies.values() for reply in each_kind)
    assert {one["name"]: one["ruPerSecond"] for one in found["operations"]} == pytest.approx(charged, rel=0.01)
    assert found["ruPerSecond"] == pytest.approx(sum(charged.values()), rel=0.01)


@pytest.fixture
def sample(tmp_path):
    return json_lines(tmp_path / "sample.json", [{"name": "small"}])


def test_plans_are_priced_by_the_month(sample):
    found = estimate(sample, "--reads", "2450", "--storage-gb", "10", "--peak-hours", "6", "--price-storage", "1")
    manual, autoscale, serverless = found["plans"]
    assert (found["ruPerSecond"], manual["provisioned"], autoscale["provisioned"]) == (2450, 2500, 3000)
    assert manual["monthlyCost"] == pytest.approx(25 * 0.008 * 730 + 10)
    assert autoscale["monthlyCost"] == pytest.approx((25 / 4 + 3 * 3 / 4) * 0.012 * 730 + 10)
    assert serverless["monthlyCost"] == pytest.approx((2450 / 4 + 245 * 3 / 4) * 3600 * 730 / 1e6 * 0.25 + 10)


@pytest.mark.parametrize(
    "flags, plan",
    [("--reads 5000", "manual"), ("--reads 5000 --peak-hours 4", "autoscale"), ("--reads 2", "serverless")],
)
def test_the_cheapest_plan_follows_the_load(sample, flags, plan):
    assert f"The cheapest plan is {plan}." in run("estimate", sample, *flags.split()).stdout


def test_regions_multiply_the_cost_and_rule_out_serverless(sample):
    manual, _, serverless = estimate(sample, "--regions", "3", "--multi-write")["plans"]
    assert manual["monthlyCost"] == pytest.approx(4 * 0.016 * 730 * 3) and serverless["unavailable"]


def test_mistakes_are_named(sample, tmp_path):
    assert "no item has" in run("estimate", sample, "--partition-key", "/nope", status=1).stderr
    assert "from 0 to" in run("estimate", sample, "--reads", "NaN", status=1).stderr
    (tmp_path / "policy.json").write_text('{"excludePaths": []}')
    assert "'excludePaths'" in run("estimate", sample, "--indexing-policy", tmp_path / "policy.json", status=1).stderr


def test_a_saved_query_reply_is_not_quietly_taken_for_one_document(tmp_path):
    file = json_lines(tmp_path / "reply.json", [{"Documents": [document(1), document(2)]}])
    assert "its list 'Documents'" in estimate(file, "--reads", "1")["notes"][0]
