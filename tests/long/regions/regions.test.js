import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";

import { CosmosClient } from "@azure/cosmos";

const { ORRERY_SQL_URL: endpoint, ORRERY_KEY: key } = process.env;
const [WEST, NORTH, EAST] = ["West US", "North Europe", "East Asia"];

async function manage(method, path, body) {
  const headers = { authorization: `Bearer ${key}` };
  const reply = await fetch(`${endpoint}_explorer/api/regions${path}`, { method, headers, body: JSON.stringify(body) });
  assert.ok(reply.ok, await reply.text());
}

async function setState(state, ...regions) {
  for (const region of regions) await manage("PATCH", `/${region}`, { state });
}

function connect(...preferredLocations) {
  const connectionPolicy = { preferredLocations, enableBackgroundEndpointRefreshing: false };
  return new CosmosClient({ endpoint, key, connectionPolicy });
}

/** The container, as a new client that prefers these regions sees it. */
async function open(id, regions, definition = {}) {
  const { database } = await connect(...regions).databases.createIfNotExists({ id: "javascript" });
  return (await database.containers.createIfNotExists({ id, partitionKey: "/id", ...definition })).container;
}

const read = async (container) => (await container.item("x", "x").read()).resource?.v;

beforeEach(async () => {
  await manage("PATCH", "", { regions: [WEST, NORTH, EAST], multiRegionWrites: false });
  await setState("online", NORTH, EAST);
});

test("it reads in its preferred region", async () => {
  const writer = await open("session", []);
  await writer.items.upsert({ id: "x", v: 1 });
  await setState("paused", NORTH);
  await writer.items.upsert({ id: "x", v: 2 });
  assert.equal(await read(writer), 2);
  assert.equal(await read(await open("session", [NORTH])), 1);
});

test("it follows a failover and an outage", async () => {
  const container = await open("failover", [WEST, NORTH, EAST]);
  await container.items.upsert({ id: "x", v: 1 });
  await manage("POST", `/${NORTH}/failover`);
  await container.items.upsert({ id: "x", v: 2 });
  await setState("offline", WEST, NORTH);
  assert.equal(await read(container), 2);
  await container.items.upsert({ id: "x", v: 3 });
});

test("it writes in its own region, and reads the conflicts feed", async () => {
  await manage("PATCH", "", { multiRegionWrites: true });
  const west = await open("conflicts", [WEST], { conflictResolutionPolicy: { mode: "Custom" } });
  const north = await open("conflicts", [NORTH]);
  await setState("paused", WEST, NORTH);
  await west.items.create({ id: "x", v: 1 });
  await north.items.create({ id: "x", v: 2 });
  assert.deepEqual([await read(west), await read(north)], [1, 2]);
  await setState("online", WEST, NORTH);
  assert.equal(await read(north), 1);
  const [conflict] = (await west.conflicts.readAll().fetchAll()).resources;
  assert.equal(JSON.parse(conflict.content).v, 2);
  await west.conflict(conflict.id, "x").delete();
  assert.deepEqual((await west.conflicts.readAll().fetchAll()).resources, []);
});
