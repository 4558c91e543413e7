// Lists a container's items a page at a time, and edits one.

import { Refusal, query, readData } from "../lib/api.js";
import { refreshCatalog } from "../lib/catalog.js";
import { arrowKeys, fill, h, latest } from "../lib/dom.js";
import { API_TITLES, counted, figure } from "../lib/format.js";
import { indent, isObject, jsonView, oneLine, parse, parseTyped } from "../lib/json.js";
import { containerLink, partitionKeyHeader, pathSteps, read, request } from "../lib/nosql.js";
import { button, emptyState, notice, problem, segmented, textInput, toast } from "../widgets/controls.js";
import { confirmDiscard, dialog } from "../widgets/dialog.js";
import { editor } from "../widgets/editor.js";

/** @typedef {{ id: string, self: string, key: Json[] }} ItemName */

/** An absent key is `{}`, and so is one that is an object. */
const keyValue = (/** @type {Json} */ value) => (value === undefined || isObject(value) ? {} : value);

/**
 * @param {Visit} visit
 * @param {Container} container
 */
export async function itemsTab(visit, container) {
  const keyPaths = /** @type {string[]} */ ((await read(containerLink(container))).partitionKey.paths);
  const pane = h("section", { class: "detail", "aria-label": "Item" });
  const mayLeave = async () => !visit.hasUnsavedWork() || confirmDiscard();

  const showNothing = () => {
    visit.hasUnsavedWork = () => false;
    fill(pane, emptyState("documents", "No item is open", "Choose one from the list, or create one."));
  };

  const open = latest(async (isLatest, /** @type {ItemName | undefined} */ name) => {
    if (!(await mayLeave())) return;
    list.mark(name);
    const text = await (name && itemRequest(container, "GET", name).then((reply) => reply.text, problem));
    if (!isLatest()) return;
    visit.hasUnsavedWork = () => false;
    if (text instanceof HTMLElement) return void fill(pane, text);
    /** @type {(before?: ItemName, after?: ItemName) => void} */
    const changed = (before, after) => {
      list.replace(before, after);
      if (!after) showNothing();
      refreshCatalog().catch(() => {});
    };
    fill(pane, itemEditor(visit, { container, keyPaths, changed }, text));
    if (!name) pane.querySelector("textarea")?.focus();
  });

  const list = itemList(container, keyPaths, open);
  showNothing();
  const first = await list.load();
  if (first) await open(first);
  return h("div", "split", list.element, pane);
}

/**
 * @param {Container} container
 * @param {string} method
 * @param {ItemName} name
 * @param {{ body?: string, etag?: string }} [options]
 */
function itemRequest(container, method, { id, self, key }, { body, etag } = {}) {
  // Some ids cannot stand in a URL.
  const byRid = /^\.{0,2}$|[/\\?#]/.test(id);
  const link = byRid ? self.split("/").filter(Boolean) : [...containerLink(container), "docs", id];
  return request(method, link, {
    body,
    byRid,
    headers: { ...partitionKeyHeader(key), ...(etag && { "if-match": etag }) },
  });
}

/**
 * @param {Container} container
 * @param {string[]} keyPaths
 * @param {(name?: ItemName) => Promise<void>} open
 */
function itemList(container, keyPaths, open) {
  const keyColumns = keyPaths.map(
    (path, at) =>
      `c${pathSteps(path)
        .map((step) => `[${JSON.stringify(step)}]`)
        .join("")} AS k${at}`,
  );
  const showsKey = keyPaths.join() !== "/id";
  const filter = textInput({ class: "mono", placeholder: "WHERE c.id = '…'", "aria-label": "Filter" });
  const rows = h("div", { class: "rows", onkeydown: arrowKeys(".row", (row) => row.click()) });
  const footer = h("footer");
  const bySelf = /** @type {Map<string, HTMLElement>} */ (new Map());
  let [text, continuation] = ["", /** @type {string | null} */ (null)];

  /** @param {ItemName} name */
  const row = (name) => {
    const key = name.key.map((value) => (isObject(value) ? "–" : oneLine(value))).join(", ");
    const cells = [h("span", { title: name.id }, name.id), showsKey && h("span", { class: "muted", title: key }, key)];
    const element = h("button", { class: "row", tabindex: bySelf.size ? -1 : 0, onclick: () => open(name) }, cells);
    bySelf.set(name.self, element);
    return element;
  };

  const count = () =>
    fill(
      footer,
      h("span", {}, bySelf.size ? `${counted(bySelf.size, "item")}${continuation ? " so far" : ""}` : "No items"),
      continuation && button("Load more", more, { kind: "small", "data-focus": "more" }),
    );

  /** @returns {Promise<ItemName | undefined>} the first of the page */
  async function more() {
    const asked = text;
    const page = await query("sql", container, text, { continuation });
    if (asked !== text) return undefined;
    const named = (/** @type {Json} */ item) => ({
      id: item.id,
      self: item._self,
      key: keyPaths.map((_, at) => keyValue(item[`k${at}`])),
    });
    const names = page.results.map(named).filter((name) => !bySelf.has(name.self));
    continuation = page.continuation;
    rows.append(...names.map(row));
    count();
    return names[0];
  }

  function load() {
    const typed = filter.value.trim().replace(/^SELECT\s+\*\s+FROM\s+c\b\s*/i, "");
    const clauses = /^(WHERE|ORDER|JOIN|OFFSET)\b|^$/i.test(typed) ? typed : `WHERE ${typed}`;
    [text, continuation] = [`SELECT c.id, c._self, ${keyColumns.join(", ")} FROM c ${clauses}`, null];
    bySelf.clear();
    fill(rows);
    return more().catch((error) => void (fill(rows, problem(error)), count()));
  }

  /** @param {ItemName} [name] */
  function mark(name) {
    const chosen = name && bySelf.get(name.self);
    const stop = chosen ?? rows.firstElementChild;
    for (const element of bySelf.values()) {
      element.ariaCurrent = element === chosen ? "true" : null;
      element.tabIndex = element === stop ? 0 : -1;
    }
  }

  /** @type {(before?: ItemName, after?: ItemName) => void} */
  function replace(before, after) {
    const old = before && bySelf.get(before.self);
    if (before) bySelf.delete(before.self);
    if (after && old) old.replaceWith(row(after));
    else if (after) rows.prepend(row(after));
    else old?.remove();
    mark(after);
    count();
  }

  const onsubmit = (/** @type {Event} */ event) => (event.preventDefault(), load());
  const element = h(
    "section",
    { class: "list", "aria-label": "Items" },
    h(
      "form",
      { class: "toolbar", onsubmit },
      filter,
      button("Apply the filter", null, { icon: "refresh", iconOnly: true }),
      button("New item", () => open(), { icon: "plus" }),
    ),
    h("div", "row head", h("span", {}, "id"), showsKey && h("span", {}, keyPaths.join(", "))),
    rows,
    footer,
  );
  return { element, load, mark, replace };
}

/** @param {string[]} keyPaths */
function template(keyPaths) {
  /** @type {Json} */
  const item = Object.assign(Object.create(null), { id: crypto.randomUUID() });
  for (const steps of keyPaths.map(pathSteps)) {
    steps.reduce((parent, step, at) => (parent[step] ??= at === steps.length - 1 ? "" : Object.create(null)), item);
  }
  return JSON.stringify(item);
}

/** Whether items open in the editor or in every API's form. It lasts while the user goes down the list. */
let chosenView = "edit";

/**
 * @param {Visit} visit
 * @param {{ container: Container, keyPaths: string[], changed: (before?: ItemName, after?: ItemName) => void }} place
 * @param {string} [storedText] none for a new item
 */
function itemEditor(visit, { container, keyPaths, changed }, storedText) {
  const keyOf = (/** @type {Json} */ item) =>
    keyPaths.map((path) => keyValue(pathSteps(path).reduce((parent, step) => parent?.[step], item)));
  /** @type {(text: string) => ItemName & { etag: string }} */
  const nameOf = (text) => {
    const item = parse(text);
    return { id: item.id, self: item._self, key: keyOf(item), etag: item._etag };
  };
  let stored = storedText === undefined ? undefined : nameOf(storedText);
  let savedText = indent(storedText ?? template(keyPaths));
  let view = stored ? chosenView : "edit";

  const [toolbar, failure, body] = [h("div", "toolbar"), h("div", "failure"), h("div", "body")];
  const saveButton = button("Save", () => save().catch((error) => fill(failure, problem(error))), {
    kind: "primary",
    title: "Ctrl+S",
  });
  const text = editor({
    label: "Item JSON",
    grammar: "json",
    text: savedText,
    change: enable,
    submit: () => saveButton.click(),
  });
  visit.hasUnsavedWork = () => text.text() !== savedText;

  function enable() {
    saveButton.disabled = stored !== undefined && text.text() === savedText;
  }

  async function save() {
    fill(failure);
    const item = parseTyped(text.text(), "The item");
    if (!isObject(item)) throw new Error("An item is a JSON object.");
    if (stored && JSON.stringify(keyOf(item)) !== JSON.stringify(stored.key)) {
      throw new Error("An item’s partition key cannot change. Create a new item, and delete this one.");
    }
    const reply = await (stored
      ? itemRequest(container, "PUT", stored, { body: text.text(), etag: stored.etag }).catch(explainConflict)
      : request("POST", [...containerLink(container), "docs"], {
          body: text.text(),
          headers: partitionKeyHeader(keyOf(item)),
        }));
    const before = stored;
    stored = nameOf(reply.text);
    text.set((savedText = indent(reply.text)));
    changed(before, stored);
    draw();
    toast(`Saved, for ${figure(reply.charge)} RU.`);
  }

  async function remove() {
    const name = stored;
    if (!name) return;
    const action = () => itemRequest(container, "DELETE", name, { etag: name.etag }).catch(explainConflict);
    const warning = h("p", {}, "The item ", h("code", {}, name.id), " is deleted for every API. It cannot be undone.");
    if (await dialog({ title: "Delete this item?", confirm: "Delete", danger: true, action }, warning))
      changed(name, undefined);
  }

  function draw() {
    const choose = (/** @type {string} */ chosen) => {
      chosenView = view = chosen;
      draw();
    };
    enable();
    fill(
      toolbar,
      stored
        ? segmented(
            "View",
            [
              ["edit", "JSON"],
              ["views", "In every API"],
            ],
            view,
            choose,
          )
        : h("h2", {}, "New item"),
      h("span", "gap"),
      stored && button("Delete", remove, { icon: "trash", kind: "danger" }),
      view === "edit" && saveButton,
    );
    const shown = view === "views" && stored ? everyView(container, stored) : text.element;
    if (shown.parentNode !== body) fill(body, shown);
  }

  draw();
  return [toolbar, failure, body];
}

/**
 * @param {unknown} error
 * @returns {never}
 */
function explainConflict(error) {
  const isStale = error instanceof Refusal && error.status === 412;
  throw isStale ? new Error("Another client has changed this item since it was opened. Open it again.") : error;
}

/**
 * @param {Container} container
 * @param {ItemName} name
 */
function everyView({ database, name: container }, { id, key }) {
  const element = h("div", "views");
  /** @param {{ api: Api, item: Json, message: string | null }} view */
  const panel = ({ api, item, message }) => {
    const remark = api === "table" && database !== "TablesDB" && h("span", "muted", "as it would be in TablesDB");
    const content = message === null ? jsonView(item, api) : notice("note", message);
    return h(
      "section",
      { "aria-label": API_TITLES[api] },
      h("header", {}, h("h2", {}, API_TITLES[api]), remark),
      content,
    );
  };
  readData("views", { database, container, id, partitionKey: key }).then(
    (views) => fill(element, h("div", {}, views.map(panel))),
    (error) => fill(element, problem(error)),
  );
  return element;
}
