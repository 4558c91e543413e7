const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const test = require("node:test");
const { Decimal128, GridFSBucket, MongoClient } = require("mongodb");
const mongoose = require("mongoose");

const uri = process.env.ORRERY_MONGO_URI;

test("the Node.js driver", async (t) => {
  const client = await MongoClient.connect(uri, { compressors: ["zlib"] });
  t.after(() => client.close());
  const db = client.db("node");
  const orders = await db.createCollection("orders");
  const changes = orders.watch([], { fullDocument: "updateLookup" });
  await changes.tryNext();

  await orders.insertMany([1, 2, 3].map((_id) => ({ _id, price: Decimal128.fromString("0.10") })));
  await client.withSession((session) =>
    session.withTransaction(() => orders.updateOne({ _id: 1 }, { $mul: { price: 3 } }, { session })),
  );
  const [{ total }] = await orders.aggregate([{ $group: { _id: null, total: { $sum: "$price" } } }]).toArray();
  assert.equal(total.toString(), "0.50");
  await assert.rejects(orders.insertOne({ _id: 1 }), { code: 11000, keyValue: { _id: 1 } });
  for (const kind of ["insert", "insert", "insert", "update"]) {
    assert.equal((await changes.next()).operationType, kind);
  }
  await changes.close();

  const files = new GridFSBucket(db);
  const contents = Buffer.alloc(600_000, "abc");
  await new Promise((resolve, reject) => files.openUploadStream("file").on("error", reject).end(contents, resolve));
  assert.deepEqual(Buffer.concat(await files.openDownloadStreamByName("file").toArray()), contents);
});

test("Mongoose", async (t) => {
  await mongoose.connect(uri, { dbName: "mongoose" });
  t.after(() => mongoose.disconnect());
  const Author = mongoose.model("Author", new mongoose.Schema({ name: { type: String, unique: true } }));
  const book = { title: { type: String, text: true }, tags: [String], author: { type: "ObjectId", ref: "Author" } };
  const Book = mongoose.model("Book", new mongoose.Schema(book, { timestamps: true }));
  await Promise.all([Author.init(), Book.init()]);

  const author = await Author.create({ name: "Austen" });
  await assert.rejects(Author.create({ name: "Austen" }), { code: 11000 });
  const saved = await Book.create({ title: "Pride and Prejudice", author });
  saved.tags.push("novel");
  await mongoose.connection.transaction((session) => saved.save({ session }));
  const found = await Book.findOne({ $text: { $search: "prejudices" }, tags: "novel" }).populate("author");
  assert.equal(found.author.name, "Austen");
  assert.deepEqual(await Book.syncIndexes(), []);
});

test("mongosh", () => {
  const home = fs.mkdtempSync(path.join(os.tmpdir(), "mongosh-"));
  const offline = { updateURL: "", telemetryEndpoint: "", snippetIndexSourceURLs: "", snippetAutoload: false };
  fs.mkdirSync(path.join(home, ".mongodb", "mongosh"), { recursive: true });
  const settings = JSON.stringify({ forceDisableTelemetry: true, enableTelemetry: false, ...offline });
  fs.writeFileSync(path.join(home, ".mongodb", "mongosh", "config"), settings);
  const script = `
    db = db.getSiblingDB("shell");
    db.items.insertMany([{ n: 1 }, { n: 2 }]);
    db.items.createIndex({ n: 1 });
    print(JSON.stringify([
      db.version(),
      db.getCollectionNames(),
      db.items.stats().count,
      db.stats().objects,
      db.items.find({ n: 2 }).explain().queryPlanner.winningPlan.inputStage.indexName,
      db.getMongo().getDBNames().includes("shell"),
      db.currentOp().inprog.length > 0,
      rs.status().members[0].stateStr,
    ]));`;
  const mongosh = path.join(__dirname, "node_modules", ".bin", "mongosh");
  const env = { ...process.env, HOME: home, MONGOSH_FORCE_DISABLE_TELEMETRY_FOR_TESTING: "1" };
  const output = execFileSync(mongosh, [uri, "--quiet", "--eval", script], { env });
  fs.rmSync(home, { recursive: true });
  assert.deepEqual(JSON.parse(output), ["7.0.0", ["items"], 2, 2, "n_1", true, true, "PRIMARY"]);
});
