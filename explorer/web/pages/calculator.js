// The RU calculator. Its figures follow the inputs as they are typed.

import { manage, path, readData } from "../lib/api.js";
import { fill, h, latest } from "../lib/dom.js";
import { bytes, counted, figure, number, sentence } from "../lib/format.js";
import { parseTyped } from "../lib/json.js";
import { chart } from "../widgets/chart.js";
import {
  badge,
  card,
  field,
  meter,
  notice,
  numberInput,
  page,
  problem,
  select,
  table,
  tile,
  toggle,
} from "../widgets/controls.js";
import { editor } from "../widgets/editor.js";
import { LEVELS } from "./consistency.js";
import { DEFAULT_POLICY } from "./create.js";

const SAMPLE = '{\n  "id": "1",\n  "category": "personal",\n  "name": "groceries",\n  "isComplete": false\n}';
const PAUSE_MS = 200;

/** @typedef {Record<string, [label: string, value: number, limits?: import("../lib/dom.js").Properties]>} Numbers */

/** @type {Numbers} */
const RATES = {
  reads: ["Point reads", 500],
  creates: ["Creates", 100],
  updates: ["Updates", 10],
  deletes: ["Deletes", 0],
  queries: ["Queries", 20],
  crossPartitionQueries: ["Fan-out queries", 0],
  queryResults: ["Items per query", 10, { step: 1 }],
  changedValues: ["Values per update", 1, { step: 1 }],
};
/** @type {Numbers} */
const ACCOUNT = {
  storageGb: ["Storage in GB", 10],
  regions: ["Regions", 1, { min: 1, step: 1 }],
  peakHours: ["Peak hours a day", 8, { max: 24 }],
  offPeakLoad: ["Off-peak load, %", 10, { max: 100 }],
};
/** @type {Numbers} */
const PRICES = {
  manual: ["Manual", 0.008],
  autoscale: ["Autoscale", 0.012],
  multiWrite: ["Multi-region writes", 0.016],
  serverless: ["Serverless", 0.25],
  storage: ["Storage", 0.25],
};

const money = (/** @type {number} */ amount) => amount.toLocaleString("en", { style: "currency", currency: "USD" });

/** @param {Numbers} numbers */
function numberFields(numbers) {
  const inputs = Object.entries(numbers).map(([name, [label, value, limits]]) => ({
    name,
    label,
    input: numberInput(value, { step: "any", ...limits }),
  }));
  return {
    element: h(
      "div",
      "pair",
      inputs.map(({ label, input }) => field(label, input)),
    ),
    values: () => Object.fromEntries(inputs.map(({ name, input }) => [name, Number(input.value)])),
  };
}

export async function calculatorPage() {
  const samples = editor({ label: "Sample items", grammar: "json", text: SAMPLE });
  const file = h("input", {
    type: "file",
    accept: ".json,.jsonl,.ndjson,.csv,.tsv,.txt",
    "aria-label": "A file of sample items",
  });
  const policy = editor({ label: "Indexing policy", grammar: "json", text: DEFAULT_POLICY });
  const [rates, account, prices] = [RATES, ACCOUNT, PRICES].map(numberFields);
  const consistency = select(
    Object.keys(LEVELS).map((level) => [level, sentence(level)]),
    "session",
  );
  const multiWrite = toggle("Writes in every region", false);
  const [failure, summary, operations] = [h("div", "failure"), h("div", "stack"), h("div", "stack")];
  const costs = chart("Monthly cost, by peak hours a day", "lines");
  const report = h("div", "stack", failure, summary, costs.element, operations);

  const estimate = latest(async (isLatest) => {
    try {
      const upload = file.files?.[0];
      samples.element.hidden = Boolean(upload);
      const name = upload?.name ?? "samples.json";
      const documents = await readData(path`samples/${name}`, upload ?? new Blob([samples.text()]));
      const shape = account.values();
      const request = {
        documents,
        indexingPolicy: parseTyped(policy.text(), "The indexing policy"),
        ...rates.values(),
        ...shape,
        offPeakLoad: shape.offPeakLoad / 100,
        consistency: consistency.value,
        multiWrite: multiWrite.querySelector("input")?.checked,
        prices: prices.values(),
      };
      const answer = /** @type {Estimate} */ (await manage("POST", "estimate", request));
      if (!isLatest()) return;
      fill(failure);
      fill(summary, summaryOf(answer));
      fill(
        operations,
        operationTable(answer),
        answer.notes.map((note) => notice("note", note)),
      );
      const { plans, byPeakHours } = answer;
      const series = Object.fromEntries(
        plans.map(({ name }) => [sentence(name), byPeakHours.map((point) => point[name])]),
      );
      await costs.update({ labels: byPeakHours.map(({ hours }) => `${hours} h`), unit: "$#", series });
    } catch (error) {
      if (isLatest()) fill(failure, problem(error));
    }
  });

  let timer = 0;
  const oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(estimate, PAUSE_MS);
  };
  const units = "Throughput is for 100 RU/s an hour, serverless for a million RU, and storage for a GB a month.";
  const inputs = h(
    "div",
    { class: "stack", oninput },
    card(
      "Sample items",
      "",
      h("div", "form", samples.element, file, h("details", {}, h("summary", {}, "Indexing policy"), policy.element)),
    ),
    card("Operations a second, at peak", "", h("div", "form", rates.element)),
    card(
      "Account",
      "",
      h(
        "div",
        "form",
        account.element,
        field("Consistency", consistency),
        multiWrite,
        h("details", {}, h("summary", {}, "Prices"), prices.element, h("p", "hint", units)),
      ),
    ),
  );
  await estimate();
  return page(
    "RU calculator",
    "Sizes throughput with the server’s own cost model",
    undefined,
    h("div", "planner", inputs, report),
  );
}

/** @param {Estimate} estimate */
function summaryOf({ ruPerSecond, itemBytes, indexTerms, plans, cheapest }) {
  const plan = (/** @type {Plan} */ { name, provisioned, unavailable, monthlyCost, throughputCost, storageCost }) => {
    const rate =
      provisioned === null ? "Pay by use" : `${name === "autoscale" ? "Up to " : ""}${number(provisioned)} RU/s`;
    return h(
      "section",
      { class: `tile plan ${name === cheapest ? "chosen" : ""}`, "aria-label": sentence(name) },
      h("span", {}, sentence(name), name === cheapest && badge("Cheapest", "accent")),
      h("strong", {}, unavailable ? "–" : [money(monthlyCost), h("small", {}, " a month")]),
      unavailable
        ? h("small", {}, unavailable)
        : [h("small", {}, `${rate}: ${money(throughputCost)}`), h("small", {}, `Storage: ${money(storageCost)}`)],
    );
  };
  const item = tile("A typical item", bytes(itemBytes), counted(Math.round(indexTerms), "index term"));
  return [
    h("div", "tiles", tile("Throughput needed", `${number(ruPerSecond)} RU/s`, "at peak"), item),
    h("div", "tiles", plans.map(plan)),
  ];
}

/** @param {Estimate} estimate */
function operationTable({ operations, ruPerSecond: all }) {
  const rows = operations.map(({ name, perSecond, charge, ruPerSecond }) => [
    sentence(name),
    figure(perSecond),
    figure(charge),
    figure(ruPerSecond),
    meter(all && ruPerSecond / all),
  ]);
  return card("Where the request units go", "", table(["Operation", "#A second", "#RU each", "#RU/s", "Share"], rows));
}
