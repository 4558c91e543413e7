"""Stored procedures, triggers and functions: their API, their transactions and their limits."""

import concurrent.futures
import time
import urllib.parse
import uuid

import pytest


@pytest.fixture
def run(container):
    def run(body, *arguments, key=1, **options):
        name = container.scripts.create_stored_procedure({"id": str(uuid.uuid4()), "body": body})["id"]
        return container.scripts.execute_stored_procedure(name, partition_key=key, params=list(arguments), **options)

    return run


def ids(container):
    return [item["id"] for item in container.read_all_items()]


def test_a_procedure_reads_its_own_writes(container, run):
    container.create_item({"id": "other", "pk": 2})
    body = """
    // A comment with the word function (in it) comes first.
    function main(first, step) {
      const collection = getContext().getCollection();
      collection.createDocument(collection.getSelfLink(), first, (error, created) => {
        __.replaceDocument(created._self, bump(created, step), { etag: created._etag }, () => {
          __.upsertDocument(__.getAltLink(), { pk: 1, n: 0 });
          const query = { query: "SELECT VALUE c.n FROM c WHERE c.n >= @n", parameters: [{ name: "@n", value: 0 }] };
          __.queryDocuments(__.getSelfLink(), query, { pageSize: 1 }, (error, page, { continuation }) => {
            __.queryDocuments(__.getSelfLink(), query, { continuation }, (error, rest) => {
              __.readDocument(__.getAltLink() + "/docs/other", (missing) => {
                __.response.setBody([page.length, page.concat(rest).sort(), missing.number]);
              });
            });
          });
        });
      });
    }
    function bump(item, step) { return { ...item, n: item.n + step }; }
    """
    assert run(body, {"id": "a", "pk": 1, "n": 1}, 2) == [1, [0, 3], 404]
    assert len(ids(container)) == 3


def test_the_integrated_query_api(container, run):
    for number in range(4):
        container.create_item({"id": str(number), "pk": 1, "n": number})
    assert run("function () { __.chain().filter(d => d.n > 0).sortByDescending(d => d.n).pluck('n').value(); }") == [
        3,
        2,
        1,
    ]
    assert run("function () { __.filter(d => d.n > 2, (e, rows) => __.response.setBody(rows[0].id)); }") == "3"


def test_promises_run_to_their_end(container, run):
    body = """async function () {
      const create = (id) =>
        new Promise((done) => __.createDocument(__.getSelfLink(), { id, pk: 1 }, (e, d) => done(d)));
      __.response.setBody([(await create("a")).id, (await create("b")).id]);
    }"""
    assert run(body) == ["a", "b"] == ids(container)


@pytest.mark.parametrize(
    "ending, message",
    [
        ("throw new Error('no good')", "no good"),
        ("try { getContext().abort(new Error('given up')) } catch (e) {}", "given up"),
        ("__.createDocument(__.getSelfLink(), { id: 'b', pk: 2 })", "PartitionKey"),
        ("__.createDocument(__.getSelfLink(), { id: 'a', pk: 1 })", "already exists"),
        ("__.readDocument('dbs/x/colls/y/docs/z')", "only the container"),
        ("(function deeper() { deeper() })()", "stack"),
        ("for (const all = []; ; ) all.push(new Array(1e6).fill(1))", "memory"),
        ("require('fs')", "require is not defined"),
    ],
)
def test_a_failure_undoes_the_procedure(container, run, refused, ending, message):
    with refused(400, message):
        run(f"function () {{ __.createDocument(__.getSelfLink(), {{ id: 'a', pk: 1 }}, () => {{ {ending} }}); }}")
    assert ids(container) == []


def test_loops_are_stopped_while_others_carry_on(container, rest):
    container.create_item({"id": "kept", "pk": 1})
    endings = ["try { for (;;); } catch (e) {}", "(function again() { Promise.resolve().then(again) })()"]
    for number, ending in enumerate(endings):
        body = f"function () {{ __.createDocument(__.getSelfLink(), {{ id: 'lost', pk: 1 }}, () => {{ {ending} }}); }}"
        container.scripts.create_stored_procedure({"id": str(number), "body": body})

    container.scripts.create_user_defined_function({"id": "spin", "body": "function () { for (;;); }"})

    def run(number):
        if number == len(endings):
            return rest.ask(container.container_link, "SELECT VALUE udf.spin() FROM c").status_code
        link = f"{container.container_link}/sprocs/{number}"
        return rest.send("POST", link, [], {"x-ms-documentdb-partitionkey": "[1]"}).status_code

    with concurrent.futures.ThreadPoolExecutor() as pool:
        loops = [pool.submit(run, number) for number in range(len(endings) + 1)]
        time.sleep(0.3)
        container.upsert_item({"id": "kept", "pk": 1})
        assert not any(loop.done() for loop in loops)
        assert [loop.result() for loop in loops] == [408] * 3
    assert ids(container) == ["kept"]


def test_procedures_on_one_partition_are_serializable(container):
    body = """function () {
      __.queryDocuments(__.getSelfLink(), "SELECT VALUE COUNT(1) FROM c", (error, [count]) => {
        __.createDocument(__.getSelfLink(), { pk: 1, count });
      });
    }"""
    container.scripts.create_stored_procedure({"id": "next", "body": body})
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: container.scripts.execute_stored_procedure("next", partition_key=1), range(30)))
    assert sorted(item["count"] for item in container.read_all_items()) == list(range(30))


def test_the_log_comes_back_only_on_request(container, run):
    run("function () { console.log('%s of %d: é\\n', 'one', 2, {}); }", enable_script_logging=True)
    log = container.client_connection.last_response_headers["x-ms-documentdb-script-log-results"]
    assert urllib.parse.unquote(log) == "one of 2: é\n {}"


def test_triggers_run_when_named_and_share_the_write_s_transaction(container, refused):
    def trigger(name, phase, operation, statements):
        body = f"function () {{ {statements} }}"
        container.scripts.create_trigger(
            {"id": name, "triggerType": phase, "triggerOperation": operation, "body": body}
        )

    trigger(
        "stamp", "Pre", "Create", "__.request.setBody({ ...__.request.getBody(), by: __.request.getOperationType() })"
    )
    trigger(
        "audit", "Post", "All", "__.createDocument(__.getSelfLink(), { id: 'saw ' + __.response.getBody().id, pk: 1 })"
    )
    assert "by" not in container.create_item({"id": "plain", "pk": 1})
    both = {"pre_trigger_include": "stamp", "post_trigger_include": "audit"}
    assert container.create_item({"id": "a", "pk": 1}, **both)["by"] == "Create"
    with refused(400, "already exists"):
        container.delete_item("a", 1, post_trigger_include="audit")
    with refused(400, "not registered"):
        container.delete_item("a", 1, pre_trigger_include="stamp")
    with refused(400, "cannot run triggers"):
        container.execute_item_batch([("create", ({"id": "b", "pk": 1},))], 1, **both)
    with refused(400, "cannot run triggers"):
        container.delete_all_items_by_partition_key(1, **both)
    assert ids(container) == ["plain", "a", "saw a"]
