// The server-side API of stored procedures and triggers.
"use strict";

(() => {
  const MAX_LOG_CHARACTERS = 8192;
  const ErrorCodes = Object.freeze({
    BadRequest: 400,
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    PreconditionFailed: 412,
    RequestEntityTooLarge: 413,
    RetryWith: 449,
    InternalServerError: 500,
    NotAccepted: 499,
  });

  const waiting = [];
  const changed = {};
  let running, setting, deadline, abortion;
  let log = "";

  function failure(number, message) {
    return Object.assign(new Error(message), { number, body: message });
  }

  function stopIfAborted() {
    if (abortion) throw abortion.reason;
  }

  function enqueue(call, options, callback) {
    if (typeof options === "function") [options, callback] = [callback, options];
    if (typeof call.link !== "string") throw failure(ErrorCodes.BadRequest, "A link must be a string.");
    if (Date.now() > deadline) return false;
    const { pageSize, continuation, etag, ifNoneMatch, disableAutomaticIdGeneration } = options ?? {};
    const text = JSON.stringify({ ...call, pageSize, continuation, etag, ifNoneMatch, disableAutomaticIdGeneration });
    waiting.push({ text, callback });
    return true;
  }

  const withoutBody = (kind) => (link, options, callback) => enqueue({ kind, link }, options, callback);

  const withBody = (kind) => (link, body, options, callback) => {
    if (kind !== "query" && typeof body === "string") body = JSON.parse(body);
    return enqueue({ kind, link, body }, options, callback);
  };

  const collection = {
    getSelfLink: () => setting.selfLink,
    getAltLink: () => setting.altLink,
    readDocument: withoutBody("read"),
    readDocuments: (link, ...rest) => collection.queryDocuments(link, "SELECT * FROM c", ...rest),
    queryDocuments: withBody("query"),
    createDocument: withBody("create"),
    upsertDocument: withBody("upsert"),
    replaceDocument: withBody("replace"),
    deleteDocument: withoutBody("delete"),
    chain: () => chain([]),
  };

  // The query API that is integrated with the language. Each step maps an array of rows to another.
  const selector = (key) => (typeof key === "function" ? key : (row) => row?.[key]);
  const sorter = (sign) => (key) => (rows) => {
    const of = selector(key);
    return rows.sort((a, b) => sign * (of(a) < of(b) ? -1 : Number(of(a) > of(b))));
  };
  const STEPS = {
    filter: (predicate) => (rows) => rows.filter((row) => predicate(row)),
    map: (transform) => (rows) => rows.map((row) => transform(row)).filter((row) => row !== undefined),
    pluck: (name) => STEPS.map(selector(name)),
    flatten: (isShallow) => (rows) => rows.flat(isShallow ? 1 : Infinity),
    unwind: (elements, combine) => (rows) =>
      rows.flatMap((row) => (elements(row) ?? []).map((element) => (combine ? combine(row, element) : element))),
    sortBy: sorter(1),
    sortByDescending: sorter(-1),
  };

  function chain(steps) {
    const link = { value: (options, callback) => evaluate(steps, options, callback) };
    for (const [name, step] of Object.entries(STEPS)) link[name] = (...given) => chain([...steps, step(...given)]);
    return link;
  }

  // Reads the whole partition, applies the steps, and cuts out the page that was asked for.
  function evaluate(steps, options, callback) {
    if (typeof options === "function") [options, callback] = [callback, options];
    callback ??= (error, rows) => {
      if (error) throw error;
      response.setBody(rows);
    };
    let documents = [];
    const read = (continuation) =>
      collection.readDocuments(setting.selfLink, { pageSize: -1, continuation }, (error, page, info) => {
        if (error) return callback(error);
        documents = documents.concat(page);
        if (info.continuation) {
          if (!read(info.continuation)) callback(failure(ErrorCodes.NotAccepted, "The script ran out of time."));
          return;
        }
        const rows = steps.reduce((input, step) => step(input), documents);
        const start = Number(options?.continuation ?? 0);
        const end = options?.pageSize > 0 ? start + options.pageSize : rows.length;
        callback(undefined, rows.slice(start, end), { continuation: end < rows.length ? String(end) : undefined });
      });
    return { isAccepted: read() };
  }

  for (const [name, step] of Object.entries(STEPS)) {
    const arity = name === "unwind" ? 2 : 1;
    collection[name] = (...given) => evaluate([step(...given.slice(0, arity))], ...given.slice(arity));
  }

  function message(part) {
    const values = { Body: undefined };
    const self = {
      getValue: (name) => values[name],
      setValue(name, value) {
        values[name] = value;
        if (name === "Body") changed[part] = true;
      },
      appendValue: (name, value) => self.setValue(name, (values[name] ?? "") + value),
      getBody: () => values.Body,
      setBody: (value) => self.setValue("Body", value),
      appendBody: (value) => self.appendValue("Body", value),
    };
    return [self, values];
  }

  const [request, requestValues] = message("request");
  const [response, responseValues] = message("response");
  request.getOperationType = () => requestValues.OperationType;

  const context = {
    getCollection: () => collection,
    getRequest: () => request,
    getResponse() {
      if (!setting.hasResponse) throw failure(ErrorCodes.BadRequest, "A pre-trigger has no response.");
      return response;
    },
    // The transaction is lost even if the script catches the error.
    abort(reason) {
      abortion = { reason: reason ?? new Error("The script was aborted.") };
      stopIfAborted();
    },
  };

  function format(first, ...rest) {
    const show = (value) => (typeof value === "object" ? JSON.stringify(value) : String(value));
    const fill = (mark) => (mark === "%%" ? "%" : rest.length > 0 ? show(rest.shift()) : mark);
    const head = show(first).replace(/%[sdj%]/g, fill);
    return [head, ...rest.map(show)].join(" ");
  }

  Object.assign(globalThis, {
    ErrorCodes,
    getContext: () => context,
    console: { log: (...parts) => void (log = (log + format(...parts)).slice(0, MAX_LOG_CHARACTERS)) },
    __: Object.assign(Object.create(collection), { request, response }),
  });

  // An asynchronous function fails by its promise, which the server would not see.
  function watch(result) {
    if (result instanceof Promise) result.catch((reason) => (abortion ??= { reason }));
  }

  __host.start = (text) => {
    const [given, invocation] = JSON.parse(text);
    setting = { ...given, hasResponse: invocation.hasResponse };
    deadline = Date.now() + setting.acceptingMillis;
    Object.assign(requestValues, { Body: invocation.requestBody ?? undefined, OperationType: invocation.operationType });
    responseValues.Body = invocation.responseBody ?? undefined;
    watch(__host.load(setting.source)(...[invocation.arguments ?? []].flat()));
  };

  __host.nextCall = () => {
    stopIfAborted();
    running = waiting.shift();
    return running?.text;
  };

  __host.completeCall = (text) => {
    const { status, message, result, continuation } = JSON.parse(text);
    const error = message === undefined ? undefined : failure(status, message);
    if (running.callback) watch(running.callback(error, result, { continuation, notModified: status === 304 }));
    else if (error) throw error;
  };

  __host.finish = () => {
    stopIfAborted();
    const body = (part, values) => (changed[part] ? JSON.stringify(values.Body) : undefined);
    const [requestBody, responseBody] = [body("request", requestValues), body("response", responseValues)];
    return JSON.stringify({ requestBody, responseBody, log: log.toWellFormed() });
  };
})();
