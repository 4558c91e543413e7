// The JavaScript SDK against the server that ORRERY_TABLE_CONNECTION names.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import {
  AzureNamedKeyCredential,
  AzureSASCredential,
  TableClient,
  TableServiceClient,
  TableTransaction,
  generateAccountSas,
  generateTableSas,
  odata,
} from "@azure/data-tables";

const connection = process.env.ORRERY_TABLE_CONNECTION;
const setting = (name) => connection.match(new RegExp(`${name}=([^;]*)`))[1];
const key = new AzureNamedKeyCredential(setting("AccountName"), setting("AccountKey"));
const options = { allowInsecureConnection: true, retryOptions: { maxRetries: 0 } };
const inAnHour = () => new Date(Date.now() + 3_600_000);
const status = (statusCode) => ({ statusCode });

async function newTable(endpoint = setting("TableEndpoint")) {
  const table = new TableClient(endpoint, `js${randomUUID().replaceAll("-", "")}`, key, options);
  await table.createTable();
  return table;
}

async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

async function rowKeys(table, filter) {
  return (await collect(table.listEntities({ queryOptions: { filter } }))).map((entity) => entity.rowKey);
}

test("tables are created, listed and deleted", async () => {
  const service = TableServiceClient.fromConnectionString(connection, options);
  const table = await newTable();
  const list = () => collect(service.listTables({ queryOptions: { filter: odata`TableName eq ${table.tableName}` } }));
  await table.createTable();
  assert.deepEqual(await list(), [{ name: table.tableName }]);
  await table.deleteTable();
  assert.deepEqual(await list(), []);
});

test("every type comes back as it was written", async () => {
  const table = await newTable();
  const properties = {
    text: "naïve ☃",
    whole: 7,
    fraction: 1.5,
    now: 1_700_000_000_000,
    truth: true,
    big: 9_223_372_036_854_775_807n,
    when: new Date("2020-01-02T03:04:05.678Z"),
    guid: { type: "Guid", value: randomUUID() },
    bytes: Buffer.from([0, 255]),
  };
  await table.createEntity({ partitionKey: "it's", rowKey: "a, b) 100%", ...properties });
  const entity = await table.getEntity("it's", "a, b) 100%");
  for (const [name, value] of Object.entries(properties)) assert.deepEqual(entity[name], value, name);
});

// On `localhost` the SDK takes the server for Cosmos DB, and sends a merge as a POST.
for (const host of ["127.0.0.1", "localhost"]) {
  const endpoint = setting("TableEndpoint").replace("127.0.0.1", host);

  test(`updates obey their ETag on ${host}`, async () => {
    const table = await newTable(endpoint);
    const keys = { partitionKey: "p", rowKey: "r" };
    const { etag } = await table.createEntity({ ...keys, a: 1 });
    await assert.rejects(table.createEntity(keys), status(409));
    await table.updateEntity({ ...keys, b: 2 }, "Merge", { etag });
    await assert.rejects(table.updateEntity(keys, "Replace", { etag }), status(412));
    const merged = await table.getEntity("p", "r");
    assert.deepEqual([merged.a, merged.b], [1, 2]);
    await table.upsertEntity({ ...keys, c: 3 }, "Replace");
    assert.equal((await table.getEntity("p", "r")).a, undefined);
    await table.deleteEntity("p", "r");
    await assert.rejects(table.getEntity("p", "r"), status(404));
  });

  test(`a transaction applies every kind of write on ${host}`, async () => {
    const table = await newTable(endpoint);
    for (const rowKey of ["merged", "replaced", "deleted"]) await table.createEntity({ partitionKey: "p", rowKey, a: 1 });
    const transaction = new TableTransaction();
    transaction.createEntity({ partitionKey: "p", rowKey: "created" });
    transaction.updateEntity({ partitionKey: "p", rowKey: "merged", b: 2 }, "Merge");
    transaction.updateEntity({ partitionKey: "p", rowKey: "replaced", b: 2 }, "Replace");
    transaction.upsertEntity({ partitionKey: "p", rowKey: "upserted", b: 2 });
    transaction.deleteEntity("p", "deleted");
    const result = await table.submitTransaction(transaction.actions);
    assert.deepEqual(result.subResponses.map((response) => response.status), [204, 204, 204, 204, 204]);
    assert.equal(result.getResponseForEntity("created").etag, (await table.getEntity("p", "created")).etag);
    assert.deepEqual(await rowKeys(table), ["created", "merged", "replaced", "upserted"]);
    assert.deepEqual(await rowKeys(table, "a eq 1 and b eq 2"), ["merged"]);
  });
}

test("a failed transaction names the operation and changes nothing", async () => {
  const table = await newTable();
  await table.createEntity({ partitionKey: "p", rowKey: "taken" });
  const creations = ["new", "taken"].map((rowKey) => ["create", { partitionKey: "p", rowKey }]);
  await assert.rejects(table.submitTransaction(creations), { code: "EntityAlreadyExists", message: /^1:/ });
  assert.deepEqual(await rowKeys(table), ["taken"]);
});

test("pages follow key order, empty keys included", async () => {
  const table = await newTable();
  const keys = [["", ""], ["", "é"], ["a", ""], ["a", "b"], ["b", ""]];
  for (const [partitionKey, rowKey] of keys.toReversed()) await table.createEntity({ partitionKey, rowKey });
  const pages = await collect(table.listEntities().byPage({ maxPageSize: 2 }));
  assert.deepEqual(pages.map((page) => page.length), [2, 2, 1]);
  assert.deepEqual(pages.flat().map((entity) => [entity.partitionKey, entity.rowKey]), keys);
  const resumed = await collect(table.listEntities().byPage({ continuationToken: pages[0].continuationToken }));
  assert.equal(resumed.flat().length, 3);
});

test("shared access signatures grant what they say", async () => {
  const table = await newTable();
  const withToken = (token) => new TableClient(table.url, table.tableName, new AzureSASCredential(token), options);
  const permissions = { query: true, add: true };
  const limited = withToken(generateTableSas(table.tableName, key, { permissions, expiresOn: inAnHour() }));
  await limited.createEntity({ partitionKey: "p", rowKey: "1" });
  await limited.submitTransaction([["create", { partitionKey: "p", rowKey: "2" }]]);
  await assert.rejects(limited.deleteEntity("p", "1"), status(403));
  const reader = withToken(generateAccountSas(key, { permissions: { query: true }, expiresOn: inAnHour() }));
  assert.deepEqual(await rowKeys(reader), ["1", "2"]);
});

test("access policies and service properties read back", async () => {
  const table = await newTable();
  const accessPolicy = { start: new Date("2020-01-01"), expiry: new Date("2100-01-01"), permission: "r" };
  await table.setAccessPolicy([{ id: "readers", accessPolicy }]);
  assert.deepEqual(await table.getAccessPolicy(), [{ id: "readers", accessPolicy }]);
  const service = TableServiceClient.fromConnectionString(connection, options);
  const rule = { allowedOrigins: "*", allowedMethods: "GET", allowedHeaders: "*", exposedHeaders: "*", maxAgeInSeconds: 9 };
  await service.setProperties({ cors: [rule] });
  assert.deepEqual((await service.getProperties()).cors, [rule]);
});
