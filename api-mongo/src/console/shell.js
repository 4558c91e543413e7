// The part of mongosh that queries and writes. This script's value is a function: it takes `send`, which runs one
// command in Extended JSON, and a request; it returns three lists of text: results, notes, and at most one continuation.
(function shell(send, requestText) {
  "use strict";
  const { database, text, pageSize, continuation } = JSON.parse(requestText);
  const notes = [];

  // Values

  const isPlain = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
  const mapFields = (object, change) =>
    Object.fromEntries(Object.entries(object).map(([name, v]) => [name, change(v)]));

  /** To Extended JSON. As in mongosh, a number is an int if it fits one, and otherwise a double. */
  function encode(value) {
    if (typeof value === "number") return Object.is(value | 0, value) ? value : { $numberDouble: spell(value) };
    if (typeof value === "bigint") return { $numberLong: String(value) };
    if (typeof value === "function") return { $code: String(value) };
    if (value instanceof Date) return { $date: { $numberLong: String(value.getTime()) } };
    if (value instanceof RegExp) return { $regularExpression: { pattern: value.source, options: value.flags } };
    if (Array.isArray(value)) return value.map(encode);
    return isPlain(value) ? mapFields(value, encode) : (value ?? null);
  }

  function spell(number) {
    return Object.is(number, -0) ? "-0.0" : String(number);
  }

  function decode(value) {
    if (Array.isArray(value)) return value.map(decode);
    if (!isPlain(value)) return value;
    if ("$numberInt" in value || "$numberDouble" in value) return Number(value.$numberInt ?? value.$numberDouble);
    if ("$date" in value) {
      const date = new Date(Number(value.$date?.$numberLong));
      return Number.isNaN(date.getTime()) ? value : date;
    }
    return mapFields(value, decode);
  }

  const number = (value) => Number(value?.$numberLong ?? value);
  const randomHex = (digits) => Array.from({ length: digits }, () => ((Math.random() * 16) | 0).toString(16)).join("");
  const newId = () => Math.floor(Date.now() / 1000).toString(16) + randomHex(16);
  const newUuid = () => `${randomHex(8)}-${randomHex(4)}-4${randomHex(3)}-a${randomHex(3)}-${randomHex(12)}`;

  /** Each works with and without `new`. */
  const constructors = {
    ObjectId: (hex = newId()) => ({ $oid: hex }),
    UUID: (uuid = newUuid()) => ({ $uuid: uuid }),
    NumberInt: (value) => ({ $numberInt: String(value) }),
    NumberLong: (value) => ({ $numberLong: String(value) }),
    NumberDecimal: (value) => ({ $numberDecimal: String(value) }),
    Double: (value) => ({ $numberDouble: spell(Number(value)) }),
    BinData: (type, base64) => ({ $binary: { base64, subType: type.toString(16).padStart(2, "0") } }),
    Timestamp: (t, i) => ({ $timestamp: isPlain(t) ? t : { t, i } }),
    MinKey: () => ({ $minKey: 1 }),
    MaxKey: () => ({ $maxKey: 1 }),
    ISODate(time) {
      // mongosh reads a time without a zone as UTC.
      const date = time === undefined ? new Date() : new Date(/[T ][\d:.]+$/.test(time) ? `${time}Z` : time);
      if (Number.isNaN(date.getTime())) throw new RangeError(`${time} is not a valid ISODate`);
      return date;
    },
  };
  const { NumberInt: Int32, NumberLong: Long, NumberDecimal: Decimal128 } = constructors;
  for (const [name, make] of Object.entries({ ...constructors, Int32, Long, Decimal128 })) {
    globalThis[name] = function (...given) {
      return make(...given);
    };
  }

  // Commands

  function run($db, command) {
    const reply = decode(JSON.parse(send(JSON.stringify(encode({ ...command, $db })))));
    const failure = reply.ok ? (reply.writeErrors?.[0] ?? reply.writeConcernError) : reply;
    if (failure) throw Object.assign(new Error(failure.errmsg), { name: "MongoServerError", code: failure.code });
    delete reply.$clusterTime;
    delete reply.operationTime;
    return reply;
  }

  function readBatch({ cursor }) {
    const dot = cursor.ns.indexOf(".");
    const next = { $db: cursor.ns.slice(0, dot), collection: cursor.ns.slice(dot + 1), id: cursor.id };
    return { documents: cursor.firstBatch ?? cursor.nextBatch, next: number(cursor.id) ? next : undefined };
  }

  const getMore = ({ $db, collection, id }, batchSize) => readBatch(run($db, { getMore: id, collection, batchSize }));

  /** Nothing is sent until the documents are wanted. */
  class Cursor {
    #database;
    #command;
    #documents;
    #ahead;

    constructor(databaseName, command) {
      this.#database = databaseName;
      this.#command = command;
    }

    static {
      const options = [
        "sort",
        "limit",
        "skip",
        "projection",
        "hint",
        "collation",
        "maxTimeMS",
        "comment",
        "min",
        "max",
      ];
      for (const name of options) {
        Cursor.prototype[name] = function (value) {
          this.#command[name] = value;
          return this;
        };
      }
    }

    #firstBatch(batchSize) {
      const size = "find" in this.#command ? { batchSize } : { cursor: { batchSize } };
      return readBatch(run(this.#database, { ...this.#command, ...size }));
    }

    *#read() {
      for (let batch = this.#firstBatch(1000); batch; batch = batch.next && getMore(batch.next, 1000)) {
        yield* batch.documents;
      }
    }

    hasNext() {
      this.#ahead ??= (this.#documents ??= this.#read()).next();
      return !this.#ahead.done;
    }

    next() {
      const document = this.hasNext() ? this.#ahead.value : null;
      this.#ahead = undefined;
      return document;
    }

    *[Symbol.iterator]() {
      while (this.hasNext()) yield this.next();
    }

    /** What showing the cursor gives. One that has been read from cannot be continued later, so it gives the rest. */
    page(size) {
      return this.#documents ? { documents: this.toArray() } : this.#firstBatch(size);
    }

    itcount() {
      return this.toArray().length;
    }

    toArray() {
      return [...this];
    }

    forEach(visit) {
      for (const document of this) visit(document);
    }

    map(change) {
      return Array.from(this, (document) => change(document));
    }

    count() {
      const { find, filter, collation } = this.#command;
      if (!find) throw new TypeError("Only a find has count(); use itcount() or a $count stage");
      return number(run(this.#database, { count: find, query: filter, ...(collation && { collation }) }).n);
    }

    explain(verbosity = "queryPlanner") {
      const command = "find" in this.#command ? this.#command : { ...this.#command, cursor: {} };
      return run(this.#database, { explain: command, verbosity });
    }

    // Neither of these changes a result.

    pretty() {
      return this;
    }

    batchSize() {
      return this;
    }
  }

  function collection($db, name) {
    const command = (verb, fields) => run($db, { [verb]: name, ...fields });
    const find = (filter = {}, projection, options) =>
      new Cursor($db, { find: name, filter, ...(projection && { projection }), ...options });

    function insert(documents, options) {
      const identified = documents.map((document) => ({ _id: constructors.ObjectId(), ...document }));
      command("insert", { documents: identified, ...options });
      return identified.map((document) => document._id);
    }

    function update(q, u, options, multi, wantsOperators) {
      const hasOperators = Array.isArray(u) || Object.keys(u ?? {})[0]?.startsWith("$") === true;
      if (hasOperators !== wantsOperators) {
        throw new TypeError(
          wantsOperators ? "An update needs operators, such as $set" : "A replacement has no operators",
        );
      }
      const {
        n,
        nModified,
        upserted = [],
      } = command("update", { updates: [{ q: required(q), u, multi, ...options }] });
      const counts = { matchedCount: n - upserted.length, modifiedCount: nModified, upsertedCount: upserted.length };
      return { acknowledged: true, insertedId: upserted[0]?._id ?? null, ...counts };
    }

    const remove = (q, options, limit) => ({
      acknowledged: true,
      deletedCount: command("delete", { deletes: [{ q: required(q), limit, ...options }] }).n,
    });

    function modify(query, change, { projection, returnDocument, returnNewDocument, ...options } = {}) {
      const wantsNew = returnDocument === "after" || returnNewDocument === true;
      const shape = { ...(projection && { fields: projection }), ...(wantsNew && { new: true }) };
      return command("findAndModify", { query: required(query), ...change, ...shape, ...options }).value;
    }

    function aggregate(...given) {
      const [pipeline, options] = Array.isArray(given[0]) ? given : [given];
      const cursor = new Cursor($db, { aggregate: name, pipeline, ...options });
      // A pipeline that writes runs whether or not its cursor is read.
      return pipeline.some((stage) => "$out" in stage || "$merge" in stage) ? cursor.toArray() : cursor;
    }

    const methods = {
      find,
      aggregate,
      findOne: (...given) =>
        find(...given)
          .limit(1)
          .toArray()[0] ?? null,
      countDocuments: (query = {}, options) => number(command("count", { query, ...options }).n),
      count: (query, options) => methods.countDocuments(query, options),
      estimatedDocumentCount: () => number(command("count", {}).n),
      distinct: (key, query = {}, options) => command("distinct", { key, query, ...options }).values,
      insertOne: (document, options) => ({ acknowledged: true, insertedId: insert([document], options)[0] }),
      insertMany: (documents, options) => ({ acknowledged: true, insertedIds: { ...insert(documents, options) } }),
      updateOne: (filter, change, options) => update(filter, change, options, false, true),
      updateMany: (filter, change, options) => update(filter, change, options, true, true),
      replaceOne: (filter, document, options) => update(filter, document, options, false, false),
      deleteOne: (filter, options) => remove(filter, options, 1),
      deleteMany: (filter, options) => remove(filter, options, 0),
      findOneAndUpdate: (filter, change, options) => modify(filter, { update: change }, options),
      findOneAndReplace: (filter, document, options) => modify(filter, { update: document }, options),
      findOneAndDelete: (filter, options) => modify(filter, { remove: true }, options),
      createIndex(key, options) {
        const index = { key, name: Object.entries(key).flat().join("_"), ...options };
        command("createIndexes", { indexes: [index] });
        return index.name;
      },
      dropIndex: (index) => command("dropIndexes", { index }),
      getIndexes: () => new Cursor($db, { listIndexes: name }).toArray(),
      stats: () => command("collStats", {}),
      drop: () => Boolean(command("drop", {}).ok),
      getName: () => name,
    };
    return withChildren(methods, (child) => collection($db, `${name}.${child}`), `db.${name}`);
  }

  function required(filter) {
    if (!isPlain(filter)) throw new TypeError("The filter is missing; {} matches every document");
    return filter;
  }

  const NAME = Symbol("name");

  /** Any other property is a collection, as in `db.orders` and `db.system.views`. */
  function withChildren(methods, child, name) {
    return new Proxy(() => {}, {
      get(_, key) {
        if (key === NAME) return name;
        return typeof key === "symbol" ? undefined : Object.hasOwn(methods, key) ? methods[key] : child(key);
      },
      apply() {
        throw new TypeError(`${name} is not a function that the explorer has; db.runCommand() runs any command`);
      },
    });
  }

  function openDatabase(name) {
    const asCommand = (command) => (typeof command === "string" ? { [command]: 1 } : command);
    const collections = (filter = {}) => new Cursor(name, { listCollections: 1, filter });
    const methods = {
      runCommand: (command) => run(name, asCommand(command)),
      adminCommand: (command) => run("admin", asCommand(command)),
      getCollection: (collectionName) => collection(name, collectionName),
      getCollectionInfos: (filter) => collections(filter).toArray(),
      getCollectionNames: () => collections().map((info) => info.name),
      createCollection: (create, options) => run(name, { create, ...options }),
      getSiblingDB: openDatabase,
      stats: () => run(name, { dbStats: 1 }),
      getName: () => name,
    };
    return withChildren(methods, (child) => collection(name, child), "db");
  }

  // The request

  const db = (globalThis.db = openDatabase(database));
  const shown = (value) => JSON.stringify(encode(value?.[NAME] ?? value));
  globalThis.print = globalThis.printjson = (...values) => {
    notes.push(values.map((value) => (typeof value === "string" ? value : shown(value))).join(" "));
  };
  globalThis.console = { log: globalThis.print };

  function evaluate() {
    if (/^\s*show\s+(collections|tables)[\s;]*$/.test(text)) return db.getCollectionNames();
    if (/^\s*show\s+(dbs|databases)[\s;]*$/.test(text)) return db.adminCommand("listDatabases").databases;
    if (/^\s*use\s+\w/.test(text)) throw new SyntaxError('db is the tab\'s database; use db.getSiblingDB("name")');
    return (0, eval)(text);
  }

  function firstPage() {
    const value = evaluate();
    if (value instanceof Cursor) return value.page(pageSize);
    return { documents: value === undefined ? [] : Array.isArray(value) ? value : [value] };
  }

  const { documents, next } = continuation ? getMore(JSON.parse(continuation), pageSize) : firstPage();
  return [documents.map(shown), notes, next ? [JSON.stringify(next)] : []];
});
