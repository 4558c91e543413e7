import assert from "node:assert/strict";
import { test } from "node:test";

import gremlin from "gremlin";

const { statics: __, P, t, order } = gremlin.process;
const url = `ws://127.0.0.1:${process.env.ORRERY_GREMLIN_PORT}/gremlin`;

function signIn(graph, key = process.env.ORRERY_GREMLIN_KEY) {
  return new gremlin.driver.auth.PlainTextSaslAuthenticator(`/dbs/javascript/colls/${graph}`, key);
}

for (const [graph, options] of [
  ["default", {}],
  ["graphson", { mimeType: "application/vnd.gremlin-v3.0+json" }],
]) {
  test(`bytecode in the ${graph} format`, async (context) => {
    const remote = new gremlin.driver.DriverRemoteConnection(url, { authenticator: signIn(graph), ...options });
    context.after(() => remote.close());
    const g = gremlin.process.AnonymousTraversalSource.traversal().with_(remote);

    const ages = Array.from({ length: 100 }, (_, age) => age);
    await Promise.all(ages.map((age) => g.addV("person").property(t.id, `p${age}`).property("age", age).iterate()));
    await g.V("p1").addE("knows").to(__.V("p2")).property("since", new Date(86400000)).iterate();
    assert.deepEqual(await g.V().order().by("age", order.desc).values("age").toList(), ages.toReversed());
    assert.deepEqual(await g.V().has("age", P.between(1, 3)).out().id().toList(), ["p2"]);
    assert.deepEqual(await g.E().valueMap().toList(), [new Map([["since", new Date(86400000)]])]);

    const transaction = g.tx();
    await transaction.begin().V().drop().iterate();
    assert.equal((await g.V().count().next()).value, 100);
    await transaction.commit();
    assert.equal((await g.V().count().next()).value, 0);
  });
}

test("as Microsoft's sample connects", async (context) => {
  const options = { authenticator: signIn("cosmos"), traversalsource: "g", mimeType: "application/vnd.gremlin-v2.0+json" };
  const client = new gremlin.driver.Client(url, options);
  context.after(() => client.close());
  const added = await client.submit("g.addV(label).property('id', id).property('age', age)", {
    label: "person",
    id: "thomas",
    age: 44,
  });
  assert.equal(added.first().properties.age[0].value, 44);
  assert.ok(added.attributes["x-ms-total-request-charge"] > 1);
  assert.deepEqual((await client.submit("g.V('nobody')")).toArray(), []);
});

test("a wrong key", async (context) => {
  const client = new gremlin.driver.Client(url, { authenticator: signIn("any", "wrong") });
  context.after(() => client.close());
  await assert.rejects(client.submit("g.V()"), { statusCode: 401 });
});
