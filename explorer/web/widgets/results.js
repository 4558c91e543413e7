// A page of results as a table.

import { h } from "../lib/dom.js";
import { isObject, oneLine } from "../lib/json.js";

const MAX_COLUMNS = 60;
const MAX_CELL_CHARACTERS = 200;
/** What every item has, and so says little in a table. The JSON view shows it. */
const BOOKKEEPING = /** @type {Partial<Record<Api, RegExp>>} */ ({
  sql: /^_(rid|self|etag|attachments)$/,
  table: /^odata\.|@odata\.type$/,
});

/**
 * A Gremlin element as a flat row.
 * @param {Json} result
 */
function flattened(result) {
  if (result?.type !== "vertex" && result?.type !== "edge") return result;
  const { properties = {}, ...own } = result;
  const plain = (/** @type {Json} */ values) => {
    const all = result.type === "vertex" && Array.isArray(values) ? values.map((one) => one?.value) : [values];
    return all.length === 1 ? all[0] : all;
  };
  const named = Object.entries(properties).map(([name, values]) => [name in own ? `~${name}` : name, plain(values)]);
  return { ...own, ...Object.fromEntries(named) };
}

/**
 * @param {Json[]} results
 * @param {Api} api
 */
export function resultTable(results, api) {
  const isRow = (/** @type {Json} */ one) => isObject(one) && oneLine(one, api).startsWith("{");
  const rows = results
    .map((one) => (api === "gremlin" ? flattened(one) : one))
    .map((one) => (isRow(one) ? one : { value: one }));
  const all = [...new Set(rows.flatMap(Object.keys))];
  const telling = all.filter((name) => !BOOKKEEPING[api]?.test(name));
  const names = telling.length ? telling : all;
  const shown = names.slice(0, MAX_COLUMNS);
  const cell = (/** @type {Json} */ value) => {
    const text = oneLine(value, api);
    const short = text.length > MAX_CELL_CHARACTERS ? `${text.slice(0, MAX_CELL_CHARACTERS)}…` : text;
    const kind = typeof value === "string" ? "" : /^-?\d/.test(text) ? "code-number" : "muted";
    return h("td", { class: kind, title: text.length > 40 && short }, short);
  };
  const more = names.length > shown.length && h("th", {}, `${names.length - shown.length} more in the JSON view`);
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      shown.map((name) => cell(Object.hasOwn(row, name) ? row[name] : undefined)),
    ),
  );
  const head = h(
    "tr",
    {},
    shown.map((name) => h("th", {}, name)),
    more,
  );
  return h("div", { class: "table data", tabindex: 0 }, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}
