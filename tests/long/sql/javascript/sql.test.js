import assert from "node:assert/strict";
import { after, before, test } from "node:test";

import { ChangeFeedMode, ChangeFeedStartFrom, CosmosClient } from "@azure/cosmos";

const client = new CosmosClient({ endpoint: process.env.ORRERY_SQL_URL, key: process.env.ORRERY_KEY });
const numbers = [...Array(120).keys()];
const rows = numbers.map((n) => ({ id: `i${n}`, pk: `p${n % 17}`, n, team: `t${n % 4}`, text: n % 40 ? "pear" : "apples" }));
let database, loaded;

async function createContainer(id, partitionKey = { paths: ["/pk"] }) {
  return (await database.containers.create({ id, partitionKey, throughput: 24_000 })).container;
}

async function load(container) {
  const results = await container.items.executeBulkOperations(
    rows.map((row) => ({ operationType: "Create", partitionKey: row.pk, resourceBody: row })),
  );
  assert.deepEqual(new Set(results.map((result) => result.response?.statusCode)), new Set([201]));
  return container;
}

before(async () => {
  ({ database } = await client.databases.create({ id: "javascript" }));
  loaded = await load(await createContainer("loaded"));
  assert.equal((await loaded.getFeedRanges()).length, 4);
});
after(() => database.delete());

test("items", async () => {
  const container = await createContainer("items", { paths: ["/a", "/b"], kind: "MultiHash", version: 2 });
  const { resource, item } = await container.items.create({ id: "é 1", a: "x", b: 2, n: 1 });
  assert.deepEqual((await item.read()).resource, resource);
  await assert.rejects(container.items.create(resource), { code: 409 });
  assert.equal((await item.patch([{ op: "incr", path: "/n", value: 2 }])).resource.n, 3);
  await assert.rejects(item.replace(resource, { accessCondition: { type: "IfMatch", condition: resource._etag } }), { code: 412 });
  const byPrefix = await container.items.query("SELECT VALUE c.n FROM c WHERE c.a = 'x'", { forceQueryPlan: true }).fetchAll();
  assert.deepEqual(byPrefix.resources, [3]);
  await item.delete();
  assert.equal((await item.read()).statusCode, 404);
  await container.items.create(resource);
  await container.deleteAllItemsForPartitionKey(["x", 2]);
  assert.equal((await item.read()).statusCode, 404);
});

const teams = [0, 1, 2, 3];
// No DISTINCT result is 0: when the SDK merges those itself, it drops falsy values.
const QUERIES = [
  ["SELECT VALUE c.n FROM c ORDER BY c.n DESC", numbers.toReversed()],
  ["SELECT c.n FROM c WHERE c.n > 9 ORDER BY c.n OFFSET 5 LIMIT 2", [{ n: 15 }, { n: 16 }]],
  ["SELECT TOP 3 VALUE c.id FROM c WHERE c.pk IN ('p1', 'p2') ORDER BY c.n", ["i1", "i2", "i18"]],
  ["SELECT DISTINCT VALUE c.team FROM c ORDER BY c.team", teams.map((team) => `t${team}`)],
  ["SELECT DISTINCT VALUE c.n % 4 + 1 FROM c", [1, 2, 3, 4], "unordered"],
  ["SELECT VALUE AVG(c.n) FROM c", [59.5]],
  ["SELECT VALUE COUNT(1) FROM c WHERE false", [0]],
  ["SELECT MIN(c.n) AS low, MAX(c.n) AS high, SUM(c.n) AS total FROM c", [{ low: 0, high: 119, total: 7140 }]],
  [
    "SELECT c.team, COUNT(1) AS size, AVG(c.n) AS mean FROM c GROUP BY c.team",
    teams.map((team) => ({ team: `t${team}`, size: 30, mean: 58 + team })),
    "unordered",
  ],
  ["SELECT VALUE COUNT(1) FROM (SELECT DISTINCT VALUE c.team FROM c)", [4], "whole"],
  ["SELECT TOP 1 c.id FROM c WHERE c.n > 50 ORDER BY RANK FullTextScore(c.text, 'apple')", [{ id: "i80" }]],
  ["SELECT TOP 1 VALUE c.n FROM c WHERE c.n < 30 ORDER BY RANK FullTextScore(c.text, 'apple')", [0], "whole"],
];

for (const [query, expected, manner] of QUERIES) {
  for (const forceQueryPlan of manner === "whole" ? [false] : [false, true]) {
    test(`${query}, ${forceQueryPlan ? "by its plan" : "as the SDK chooses"}`, async () => {
      const { resources } = await loaded.items.query(query, { forceQueryPlan, maxItemCount: 7 }).fetchAll();
      if (manner === "unordered") assert.deepEqual(new Set(resources), new Set(expected));
      else assert.deepEqual(resources, expected);
      assert.equal(resources.length, expected.length);
    });
  }
}

test("batch", async () => {
  const container = await createContainer("batch");
  const create = (id) => ({ operationType: "Create", resourceBody: { id, pk: "p" } });
  const patch = { operationType: "Patch", id: "a", resourceBody: { operations: [{ op: "add", path: "/n", value: 1 }] } };
  const statuses = async (operations) => (await container.items.batch(operations, "p")).result.map((one) => one.statusCode);
  assert.deepEqual(await statuses([create("a"), patch]), [201, 200]);
  assert.deepEqual(await statuses([create("b"), create("a")]), [424, 409]);
  assert.deepEqual((await container.items.query("SELECT VALUE c.n FROM c").fetchAll()).resources, [1]);
});

async function drain(iterator) {
  const changes = [];
  for (let quiet = 0; quiet < 3; ) {
    const page = await iterator.readNext();
    quiet = page.statusCode === 304 ? quiet + 1 : 0;
    changes.push(...page.result);
  }
  return changes;
}

test("change feed, across a split", async () => {
  const container = await createContainer("feed", { paths: ["/pk"], version: 2 });
  const latest = container.items.getChangeFeedIterator({ changeFeedStartFrom: ChangeFeedStartFrom.Beginning(), maxItemCount: 9 });
  const all = container.items.getChangeFeedIterator({ changeFeedMode: ChangeFeedMode.AllVersionsAndDeletes });
  assert.deepEqual(await drain(all), []);
  await load(container);
  assert.equal((await drain(latest)).length, rows.length);
  const { resource: offer, offer: handle } = await container.readOffer();
  await handle.replace({ ...offer, content: { offerThroughput: 80_000 } });
  await container.item("i1", "p1").delete();
  await container.items.upsert({ id: "i2", pk: "p2" });
  assert.deepEqual((await drain(latest)).map((item) => item.id), ["i2"]);
  const kinds = (await drain(all)).map((change) => change.metadata.operationType).filter((kind) => kind !== "create");
  assert.deepEqual(kinds.sort(), ["delete", "replace"]);
});

test("ten splits under writes, paged queries and a change feed", async () => {
  const { container } = await database.containers.create({ id: "splitting", partitionKey: { paths: ["/pk"], version: 2 } });
  await load(container);
  const text = `SELECT VALUE c.n + 1 FROM c WHERE c.n < ${rows.length}`;
  const queries = [text, `${text} ORDER BY c.n`].flatMap((query) =>
    [false, true].map((forceQueryPlan) => ({ pages: container.items.query(query, { maxItemCount: 7, forceQueryPlan }), seen: [] })),
  );
  const feed = container.items.getChangeFeedIterator({ changeFeedStartFrom: ChangeFeedStartFrom.Beginning(), maxItemCount: 20 });
  const changes = [];
  let written = rows.length;
  let isWriting = true;
  const writing = (async () => {
    for (; isWriting; written++) await container.items.create({ id: `i${written}`, pk: `p${written % 50}`, n: written });
  })();
  try {
    for (let splits = 0; splits < 10; splits++) {
      for (const { pages, seen } of queries) seen.push(...((await pages.fetchNext()).resources ?? []));
      changes.push(...(await feed.readNext()).result);
      const url = `${process.env.ORRERY_SQL_URL}_explorer/api/split?database=javascript&container=splitting`;
      assert.ok((await fetch(url, { method: "POST", headers: { authorization: `Bearer ${process.env.ORRERY_KEY}` } })).ok);
    }
  } finally {
    isWriting = false;
    await writing;
  }
  const sorted = (list) => list.toSorted((left, right) => left - right);
  for (const { pages, seen } of queries) {
    for (let left = 200; left > 0 && pages.hasMoreResults(); left--) seen.push(...((await pages.fetchNext()).resources ?? []));
    assert.deepEqual(sorted(seen), numbers.map((n) => n + 1));
  }
  changes.push(...(await drain(feed)));
  assert.deepEqual(sorted(changes.map((item) => item.n)), [...Array(written).keys()]);
});

test("retries finish a job that is throttled", async () => {
  const { container } = await database.containers.create({ id: "throttled", partitionKey: { paths: ["/pk"] }, throughput: 400 });
  await load(container);
  await Promise.all(rows.map((row) => container.items.create({ ...row, id: `single-${row.id}` })));
  assert.deepEqual((await container.items.query("SELECT VALUE COUNT(1) FROM c").fetchAll()).resources, [2 * rows.length]);
});

test("scripts", async () => {
  const body = function (step) {
    __.queryDocuments(__.getSelfLink(), "SELECT VALUE udf.twice(MAX(c.n)) FROM c", (error, [most]) => __.response.setBody(most + step));
  };
  await loaded.scripts.userDefinedFunctions.create({ id: "twice", body: (n) => 2 * n });
  const { storedProcedure } = await loaded.scripts.storedProcedures.create({ id: "most", body });
  assert.equal((await storedProcedure.execute("p0", [1])).resource, 239);
});
