// Stored procedures, triggers and user-defined functions.

import { arrowKeys, fill, h } from "../lib/dom.js";
import { duration, figure } from "../lib/format.js";
import { jsonView, parse, parseTyped } from "../lib/json.js";
import { containerLink, partitionKeyHeader, read, request } from "../lib/nosql.js";
import {
  badge,
  button,
  emptyState,
  field,
  form,
  notice,
  problem,
  select,
  textInput,
  toast,
} from "../widgets/controls.js";
import { confirmDiscard, dialog } from "../widgets/dialog.js";
import { editor } from "../widgets/editor.js";

/**
 * @typedef {{ id: string, body: string, _etag?: string, triggerType?: string, triggerOperation?: string }} Script
 * @typedef {{ segment: string, feed: string, title: string, one: string, example: string }} Kind
 * @type {Kind[]}
 */
const KINDS = [
  {
    segment: "sprocs",
    feed: "StoredProcedures",
    title: "Stored procedures",
    one: "stored procedure",
    example: `function countItems() {
  const container = getContext().getCollection();
  const query = "SELECT VALUE COUNT(1) FROM c";
  const isAccepted = container.queryDocuments(container.getSelfLink(), query, (error, results) => {
    if (error) throw error;
    getContext().getResponse().setBody({ items: results[0] });
  });
  if (!isAccepted) throw new Error("The query was not accepted.");
}
`,
  },
  {
    segment: "triggers",
    feed: "Triggers",
    title: "Triggers",
    one: "trigger",
    example: `function stamp() {
  const request = getContext().getRequest();
  request.setBody({ ...request.getBody(), writtenAt: new Date().toISOString() });
}
`,
  },
  {
    segment: "udfs",
    feed: "UserDefinedFunctions",
    title: "Functions",
    one: "function",
    example: "function withTax(price) {\n  return price * 1.2;\n}\n",
  },
];

/**
 * @param {Visit} visit
 * @param {Container} container
 */
export async function scriptsTab(visit, container) {
  const list = h("section", { class: "list scripts", "aria-label": "Scripts", onkeydown: arrowKeys(".row") });
  const pane = h("section", { class: "detail", "aria-label": "Script" });
  const feeds = () =>
    Promise.all(KINDS.map(async (kind) => (await read([...containerLink(container), kind.segment]))[kind.feed]));
  let all = /** @type {Script[][]} */ (await feeds());

  /** @type {(current?: Kind, id?: string) => void} */
  function drawList(current, id) {
    const group = (/** @type {Kind} */ kind, /** @type {number} */ at) => {
      const row = (/** @type {Script} */ script) => {
        const state = {
          "aria-current": kind === current && script.id === id && "true",
          "data-focus": kind.segment + script.id,
        };
        return h(
          "button",
          { class: "row", ...state, onclick: () => open(kind, script) },
          h("span", {}, script.id),
          script.triggerType && badge(script.triggerType),
        );
      };
      const add = button(`New ${kind.one}`, () => open(kind), { icon: "plus", iconOnly: true, kind: "quiet small" });
      return [
        h("div", "heading", h("h2", {}, kind.title), add),
        all[at].length ? all[at].map(row) : h("p", "hint", "None"),
      ];
    };
    fill(list, KINDS.map(group));
  }

  function showNothing() {
    visit.hasUnsavedWork = () => false;
    const create = button("Write a stored procedure", () => open(KINDS[0]), { icon: "plus" });
    fill(
      pane,
      emptyState(
        "play",
        "No script is open",
        "Scripts are JavaScript that runs in the server, within one partition.",
        create,
      ),
    );
  }

  /** @type {(kind: Kind, script?: Script) => Promise<void>} */
  async function open(kind, script) {
    if (visit.hasUnsavedWork() && !(await confirmDiscard())) return;
    drawList(kind, script?.id);
    const changed = async (/** @type {string | undefined} */ id) => {
      all = await feeds();
      drawList(kind, id);
      if (id === undefined) showNothing();
    };
    fill(pane, scriptEditor(visit, container, kind, script, changed));
    if (!script) pane.querySelector("input")?.focus();
  }

  drawList();
  showNothing();
  const first = all.findIndex((scripts) => scripts.length > 0);
  if (first >= 0) await open(KINDS[first], all[first][0]);
  return h("div", "split narrow", list, pane);
}

/**
 * @param {Visit} visit
 * @param {Container} container
 * @param {Kind} kind
 * @param {Script | undefined} stored
 * @param {(id: string | undefined) => Promise<void>} changed
 */
function scriptEditor(visit, container, kind, stored, changed) {
  const feed = [...containerLink(container), kind.segment];
  const choice = (/** @type {string} */ label, /** @type {string[]} */ names, /** @type {string=} */ chosen) =>
    select(
      names.map((name) => [name, name]),
      names.find((name) => name.toLowerCase() === chosen?.toLowerCase()),
      { "aria-label": label },
    );
  const id = textInput({
    value: stored?.id,
    placeholder: `Id of the ${kind.one}`,
    "aria-label": "Script id",
    readonly: Boolean(stored),
  });
  const type = choice("Trigger type", ["Pre", "Post"], stored?.triggerType);
  const operation = choice("Trigger operation", ["All", "Create", "Replace", "Delete"], stored?.triggerOperation);
  const isTrigger = kind.segment === "triggers";
  const failure = h("div", "failure");
  const saveButton = button(
    "Save",
    () =>
      save().then(
        () => toast("Saved."),
        (error) => fill(failure, problem(error)),
      ),
    { kind: "primary" },
  );
  const removeButton = button("Delete", remove, { icon: "trash", kind: "danger", hidden: !stored });
  const text = editor({
    label: "Script body",
    grammar: "script",
    text: stored?.body ?? kind.example,
    submit: () => saveButton.click(),
  });
  let savedText = text.text();
  visit.hasUnsavedWork = () => text.text() !== savedText;

  async function save() {
    fill(failure);
    if (!id.value) throw new Error(`Give the ${kind.one} an id.`);
    const body = {
      id: id.value,
      body: text.text(),
      ...(isTrigger && { triggerType: type.value, triggerOperation: operation.value }),
    };
    const reply = await (stored
      ? request("PUT", [...feed, stored.id], { body, headers: { "if-match": stored._etag ?? "*" } })
      : request("POST", feed, { body }));
    [stored, savedText, id.readOnly, removeButton.hidden] = [JSON.parse(reply.text), body.body, true, false];
    await changed(body.id);
  }

  async function remove() {
    const action = () => request("DELETE", [...feed, id.value]);
    const options = { title: `Delete the ${kind.one} “${id.value}”?`, confirm: "Delete", danger: true, action };
    if (await dialog(options, h("p", {}, "It cannot be undone."))) await changed(undefined);
  }

  const savedLink = async () => {
    if (!stored || visit.hasUnsavedWork()) await save();
    return [...feed, id.value];
  };
  return [
    h("div", "toolbar", id, isTrigger && [type, operation], h("span", "gap"), removeButton, saveButton),
    failure,
    h("div", "body", text.element),
    kind.segment === "sprocs" && runner(container, savedLink),
  ];
}

/**
 * @param {Container} container
 * @param {() => Promise<string[]>} savedLink saves the procedure if it has changed
 */
function runner({ partitionKey }, savedLink) {
  const paths = partitionKey.length ? partitionKey : ["/id"];
  const keys = paths.map(() => textInput({ class: "mono", placeholder: 'text, 7 or "7"' }));
  const parameters = textInput({ class: "mono", placeholder: '"a", 1, {"b": true}' });
  const outcome = h("div", { class: "outcome", role: "status" });

  const valueOf = (/** @type {HTMLInputElement} */ { value }) => {
    try {
      return parse(value);
    } catch {
      return value;
    }
  };

  const run = async () => {
    fill(outcome);
    const body = `[${parameters.value}]`;
    parseTyped(body, "The list of arguments");
    const headers = { ...partitionKeyHeader(keys.map(valueOf)), "x-ms-documentdb-script-enable-logging": "true" };
    const link = await savedLink();
    const started = performance.now();
    const reply = await request("POST", link, { body, headers });
    const log = decodeURIComponent(reply.headers.get("x-ms-documentdb-script-log-results") ?? "");
    const cost = `${figure(reply.charge)} RU · ${duration(performance.now() - started)}`;
    fill(
      outcome,
      h("p", "muted", reply.text ? cost : `${cost} · no response`),
      reply.text && jsonView(parse(reply.text)),
      log && notice("note", log),
    );
  };

  const fields = [keys.map((key, at) => field(`Partition key ${paths[at]}`, key)), field("Arguments", parameters)];
  return h(
    "div",
    "runner",
    form(run, h("div", "inline", fields, button("Run", null, { icon: "play" })), undefined),
    outcome,
  );
}
