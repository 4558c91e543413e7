// The dialogs that create a database and a container, and the fields that settings share with them.

import { containerAddress, databaseAddress, refreshCatalog } from "../lib/catalog.js";
import { h } from "../lib/dom.js";
import { parseTyped } from "../lib/json.js";
import { request } from "../lib/nosql.js";
import { field, numberInput, segmented, textInput, toast } from "../widgets/controls.js";
import { dialog } from "../widgets/dialog.js";
import { editor } from "../widgets/editor.js";

export const DEFAULT_POLICY = JSON.stringify(
  {
    indexingMode: "consistent",
    automatic: true,
    includedPaths: [{ path: "/*" }],
    excludedPaths: [{ path: '/"_etag"/?' }],
  },
  null,
  2,
);
const MODES = {
  manual: { least: 400, step: 100, hint: "Requests beyond this rate are throttled." },
  autoscale: { least: 1000, step: 1000, hint: "It scales between a tenth of this and all of it." },
};

/** @typedef {"none" | "manual" | "autoscale"} Mode */

/**
 * @param {{ label: string, none?: string, mode?: Mode, units?: number | null }} options `none` names having none
 */
export function throughputField({ label, none, mode = "none", units }) {
  const rate = numberInput(units ?? 0);
  const rateField = field("RU/s", rate, " ");
  const choose = (/** @type {Mode} */ chosen) => {
    mode = chosen;
    rateField.hidden = rate.disabled = mode === "none";
    if (mode === "none") return;
    const { least, step, hint } = MODES[mode];
    Object.assign(rate, { min: least, step, value: Math.max(least, Math.ceil(Number(rate.value) / step) * step) });
    rateField.lastElementChild?.replaceChildren(hint);
  };
  /** @type {[Mode, string][]} */
  const modes = [
    ["manual", "Manual"],
    ["autoscale", "Autoscale"],
  ];
  if (none) modes.unshift(["none", none]);
  choose(mode);
  return {
    element: h(
      "div",
      "pair",
      h("div", "field", h("span", "label", label), segmented(label, modes, mode, choose)),
      rateField,
    ),
    value: () => ({ mode, units: Number(rate.value) }),
    /** @returns {Record<string, string>} */
    headers() {
      if (mode === "autoscale")
        return { "x-ms-cosmos-offer-autopilot-settings": `{"maxThroughput":${Number(rate.value)}}` };
      return mode === "manual" ? { "x-ms-offer-throughput": String(Number(rate.value)) } : {};
    },
  };
}

/** @param {number} [defaultTtl] as in a container's properties */
export function timeToLiveField(defaultTtl) {
  const seconds = numberInput(defaultTtl && defaultTtl > 0 ? defaultTtl : 3600, { min: 1 });
  const secondsField = field("Seconds", seconds, "Counted from an item’s last write.");
  let mode = defaultTtl === undefined ? "off" : defaultTtl < 0 ? "own" : "on";
  const choose = (/** @type {string} */ chosen) => (secondsField.hidden = seconds.disabled = (mode = chosen) !== "on");
  choose(mode);
  const modes = segmented(
    "Time to live",
    [
      ["off", "Off"],
      ["own", "Per item"],
      ["on", "Default"],
    ],
    mode,
    choose,
  );
  return {
    element: h("div", "pair", h("div", "field", h("span", "label", "Time to live"), modes), secondsField),
    value: () => ({ off: undefined, own: -1, on: Number(seconds.value) })[mode],
  };
}

/** @param {string} address */
async function created(address) {
  await refreshCatalog();
  location.hash = address;
}

/** @param {string} text */
const paths = (text) =>
  text
    .split(",")
    .map((path) => path.trim())
    .filter(Boolean)
    .map((path) => (path.startsWith("/") ? path : `/${path}`));

export function newDatabase() {
  const name = textInput({ required: true });
  const throughput = throughputField({ label: "Shared throughput", none: "None" });
  const action = async () => {
    await request("POST", ["dbs"], { body: { id: name.value }, headers: throughput.headers() });
    await created(databaseAddress(name.value));
    toast(`Created the database ${name.value}.`);
  };
  return dialog({ title: "New database", confirm: "Create", action }, field("Database id", name), throughput.element);
}

/**
 * @param {string} database
 * @param {boolean} canShare whether the database has throughput of its own
 */
export function newContainer(database, canShare) {
  const name = textInput({ required: true });
  const key = textInput({ required: true, placeholder: "/category" });
  const unique = textInput({ placeholder: "/email; /firstName, /lastName" });
  const throughput = throughputField({ label: "Throughput", none: canShare ? "Shared" : "Unlimited" });
  const timeToLive = timeToLiveField();
  const policy = editor({ label: "Indexing policy", grammar: "json", text: DEFAULT_POLICY });
  const action = async () => {
    const keyPaths = paths(key.value);
    const uniqueKeys = unique.value
      .split(";")
      .map(paths)
      .filter((one) => one.length)
      .map((one) => ({ paths: one }));
    const body = {
      id: name.value,
      partitionKey: { paths: keyPaths, kind: keyPaths.length > 1 ? "MultiHash" : "Hash", version: 2 },
      indexingPolicy: parseTyped(policy.text(), "The indexing policy"),
      defaultTtl: timeToLive.value(),
      uniqueKeyPolicy: uniqueKeys.length ? { uniqueKeys } : undefined,
    };
    await request("POST", ["dbs", database, "colls"], { body, headers: throughput.headers() });
    await created(containerAddress({ database, name: name.value }));
    toast(`Created the container ${name.value}.`);
  };
  return dialog(
    { title: `New container in ${database}`, confirm: "Create", action },
    field("Container id", name),
    field("Partition key", key, "It cannot change later. For a hierarchical key, give up to three paths with commas."),
    throughput.element,
    timeToLive.element,
    h(
      "details",
      {},
      h("summary", {}, "Indexing and unique keys"),
      field("Indexing policy", policy.element),
      field("Unique keys", unique, "Commas join the paths of one key, and semicolons part keys."),
    ),
  );
}
