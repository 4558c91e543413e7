// A tab for each query language. What was typed and found stays while the user looks elsewhere.

import { query } from "../lib/api.js";
import { catalog, refreshCatalog } from "../lib/catalog.js";
import { fill, h } from "../lib/dom.js";
import { API_TITLES, duration, figure, number } from "../lib/format.js";
import { jsonView } from "../lib/json.js";
import { button, copyButton, emptyState, notice, problem, segmented, select } from "../widgets/controls.js";
import { dialog } from "../widgets/dialog.js";
import { editor } from "../widgets/editor.js";
import { elementsIn, graphView } from "../widgets/graph.js";
import { resultTable } from "../widgets/results.js";

const PAGE_SIZES = ["25", "100", "500", "1000"];

/** @param {string} name */
const quotedName = (name) => (/^[a-z][a-z\d_]*$/.test(name) ? name : `"${name.replaceAll('"', '""')}"`);

/**
 * `deletes` only decides whether to ask first, so it may match too much.
 * @type {Record<Api, { grammar: "query" | "script", hint: string, deletes?: RegExp, example: (container: Container) => string }>}
 */
const LANGUAGES = {
  sql: { grammar: "query", hint: "SQL over the items, as in the Azure SDKs.", example: () => "SELECT * FROM c" },
  mongo: {
    grammar: "script",
    hint: "JavaScript, as in mongosh: find, aggregate, the writes, and db.runCommand.",
    deletes: /\b(drop(Database)?|delete(One|Many|s)?|findOneAndDelete|remove)\b["']?\s*[(:]|\$out\b/,
    example: ({ name }) =>
      `${/^[a-z_]\w*$/i.test(name) ? `db.${name}` : `db.getCollection(${JSON.stringify(name)})`}.find({})`,
  },
  cassandra: {
    grammar: "query",
    hint: "One CQL statement, as in cqlsh.",
    deletes: /\b(drop|truncate|delete)\s/i,
    example: ({ name, holds }) => `SELECT ${holds === "rows" ? "" : "JSON "}* FROM ${quotedName(name)}`,
  },
  gremlin: {
    grammar: "script",
    hint: "A traversal, as in the Gremlin console.",
    deletes: /\bdrop\s*\(/,
    example: () => "g.V()",
  },
  table: {
    grammar: "query",
    hint: "A $filter, such as Age gt 30. Leave it empty for every entity.",
    example: () => "",
  },
  postgres: {
    grammar: "query",
    hint: "SQL, as in psql.",
    deletes: /\b(drop|truncate|delete)\s/i,
    example: ({ name }) => `SELECT * FROM ${quotedName(name)}`,
  },
};

/**
 * `pages` are those read so far of the text that was `run`.
 * @typedef {{ text: string, pageSize: number, view?: string, failure?: unknown, run?: string, pages: Page[], at: number }} Work
 * @type {Map<string, { api: Api, work: Partial<Record<Api, Work>> }>}
 */
const remembered = new Map();

/** @type {(container: Container) => Api} */
function nativeApi({ database, holds, partitionKey }) {
  if (holds === "entities" && database !== "TablesDB") return "postgres";
  const others = /** @type {const} */ ({ rows: "cassandra", graph: "gremlin", entities: "table" });
  return holds === "documents" ? (partitionKey.length ? "sql" : "mongo") : others[holds];
}

/**
 * @param {Visit} _visit
 * @param {Container} container
 */
export async function queryTab(_visit, container) {
  const place = JSON.stringify([container.database, container.name]);
  const native = catalog.languages.includes(nativeApi(container)) ? nativeApi(container) : "sql";
  const state = remembered.get(place) ?? { api: native, work: {} };
  remembered.set(place, state);
  const element = h("div", "query");
  const show = (/** @type {Api} */ api) => {
    state.api = api;
    const work = (state.work[api] ??= { text: LANGUAGES[api].example(container), pageSize: 100, pages: [], at: 0 });
    const languages = segmented(
      "Language",
      catalog.languages.map((one) => [one, API_TITLES[one]]),
      api,
      show,
    );
    fill(element, workbench(container, api, work, languages));
  };
  show(state.api);
  return element;
}

/**
 * @param {Container} container
 * @param {Api} api
 * @param {Work} work
 * @param {HTMLElement} languages
 */
function workbench(container, api, work, languages) {
  const { grammar, hint, deletes } = LANGUAGES[api];
  const output = h("section", { class: "output", "aria-label": "Results" });
  const runButton = button("Run", run, { icon: "play", kind: "primary", title: "Ctrl+Enter" });
  const change = () => (work.text = text.text());
  const text = editor({
    label: "Query",
    grammar,
    text: work.text,
    placeholder: hint,
    change,
    submit: () => runButton.click(),
  });
  const pageSize = select(
    PAGE_SIZES.map((size) => [size, `${size} a page`]),
    String(work.pageSize),
    { "aria-label": "Page size" },
  );
  pageSize.onchange = () => (work.pageSize = Number(pageSize.value));

  async function run() {
    const { selectionStart, selectionEnd } = text.area;
    const chosen = work.text.slice(selectionStart, selectionEnd).trim() || work.text;
    const warning = h("p", {}, "It seems to delete data, which cannot be undone.");
    if (
      deletes?.test(chosen) &&
      !(await dialog({ title: "Run this statement?", confirm: "Run", danger: true }, warning))
    )
      return;
    Object.assign(work, { run: chosen, pages: [], at: 0 });
    await turnTo(0);
    if (deletes) refreshCatalog().catch(() => {});
  }

  /** @param {number} at */
  async function turnTo(at) {
    const { pages, run = "", pageSize } = work;
    output.ariaBusy = "true";
    try {
      pages[at] ??= await query(api, container, run, { pageSize, continuation: pages[at - 1]?.continuation });
      if (pages === work.pages) Object.assign(work, { at, failure: undefined });
    } catch (failure) {
      if (pages === work.pages) work.failure = failure;
    }
    output.ariaBusy = null;
    draw();
  }

  function draw() {
    const { pages, at, failure } = work;
    const page = pages[at];
    if (!page)
      return void fill(
        output,
        failure ? problem(failure) : emptyState("play", "Run a query", `${hint} Ctrl+Enter runs it.`),
      );
    const { results } = page;
    const isGraph = api === "gremlin" && elementsIn(results).length > 0;
    /** @type {[string, string][]} */
    const views = [
      ["json", "JSON"],
      ["table", "Table"],
    ];
    if (isGraph) views.push(["graph", "Graph"]);
    const usual = isGraph ? "graph" : api === "sql" || api === "mongo" || api === "gremlin" ? "json" : "table";
    const view = views.find(([name]) => name === work.view)?.[0] ?? usual;
    const before = pages.slice(0, at).reduce((sum, earlier) => sum + earlier.results.length, 0);
    const range = results.length ? `${number(before + 1)}–${number(before + results.length)}` : "0";
    const turn = { iconOnly: true, kind: "small" };
    const toolbar = h(
      "div",
      "toolbar",
      segmented("Show as", views, view, (chosen) => ((work.view = chosen), draw())),
      h("span", "gap"),
      h(
        "dl",
        { class: "cost", role: "status" },
        [
          ["Results", range],
          ["Charge", `${figure(page.charge)} RU`],
          ["Time", duration(page.milliseconds)],
        ].map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
      ),
      copyButton("Copy as JSON", JSON.stringify(results, null, 2)),
      button("Previous page", () => turnTo(at - 1), {
        icon: "left",
        disabled: at === 0,
        "data-focus": "previous",
        ...turn,
      }),
      button("Next page", () => turnTo(at + 1), {
        icon: "chevron",
        disabled: !page.continuation,
        "data-focus": "next",
        ...turn,
      }),
    );
    const body = () => {
      if (!results.length) return !page.notes.length && emptyState("note", at ? "No more results" : "No results", "");
      return view === "graph"
        ? graphView(container, results)
        : view === "table"
          ? resultTable(results, api)
          : jsonView(results, api);
    };
    fill(
      output,
      toolbar,
      failure ? problem(failure) : undefined,
      page.notes.length > 0 && notice("note", page.notes.join("\n")),
      body(),
    );
  }

  draw();
  return [h("div", "toolbar", languages, h("span", "gap"), pageSize, runButton), text.element, output];
}
