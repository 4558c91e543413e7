// The partition key advisor, on a container or a file.

import { manage, path } from "../lib/api.js";
import { allContainers } from "../lib/catalog.js";
import { fill, h } from "../lib/dom.js";
import { bytes, clockTime, counted, figure, number, percent, sentence } from "../lib/format.js";
import { chart } from "../widgets/chart.js";
import {
  badge,
  button,
  card,
  emptyState,
  field,
  form,
  meter,
  notice,
  page,
  segmented,
  select,
  table,
  textInput,
} from "../widgets/controls.js";
import { editor } from "../widgets/editor.js";

const PARTS = /** @type {Record<string, string>} */ ({
  writes: "Writes spread out",
  storage: "Storage is even",
  cardinality: "Many values",
  growth: "Room to grow",
  grouping: "Keeps items together",
  queries: "Queries stay in one partition",
});

const scoreKind = (/** @type {number} */ share) => (share >= 0.7 ? "good" : share >= 0.4 ? "warning" : "problem");

export async function advisorPage() {
  const containers = allContainers().toSorted((left, right) => right.items - left.items);
  const container = select(
    containers.map(({ database, name }) => [path`${database}/${name}`, `${database} / ${name}`]),
    undefined,
    { required: true },
  );
  const file = h("input", { type: "file", required: true, accept: ".json,.jsonl,.ndjson,.csv,.tsv,.txt" });
  const sources = {
    container: field("Container", container),
    file: field("File", file, "JSON, JSON Lines or CSV, up to 64 MB."),
  };
  const choose = (/** @type {string} */ source) => {
    sources.container.hidden = container.disabled = source !== "container";
    sources.file.hidden = file.disabled = source !== "file";
  };
  const first = containers.length ? "container" : "file";
  choose(first);

  const keys = textInput({ class: "mono", placeholder: "/deviceId, /tenant+/user" });
  const time = textInput({ class: "mono", placeholder: "/timestamp" });
  const workload = select([
    ["", "Decide from the queries"],
    ["write", "Mostly writes"],
    ["read", "Mostly reads"],
  ]);
  const queries = editor({
    label: "Frequent queries",
    grammar: "query",
    placeholder: "SELECT * FROM c WHERE c.user = @id",
  });
  const report = h(
    "div",
    "stack",
    h(
      "div",
      "card",
      emptyState(
        "advisor",
        "Which key suits this data?",
        "The advisor reads every item, and scores each candidate by how it spreads storage, writes and your queries.",
      ),
    ),
  );

  const advise = async () => {
    const list = (/** @type {string} */ text, /** @type {string} */ separator) =>
      text
        .split(separator)
        .map((one) => one.trim())
        .filter(Boolean);
    const request = {
      keys: list(keys.value, ","),
      time: time.value.trim() || null,
      workload: workload.value || null,
      queries: list(queries.text(), "\n"),
    };
    const upload = !file.disabled && file.files?.[0];
    const advice = await (upload
      ? manage("POST", path`advice/files/${upload.name}?request=${JSON.stringify(request)}`, upload)
      : manage("POST", `advice/containers/${container.value}`, request));
    fill(report, adviceReport(advice)).firstElementChild?.scrollIntoView({ block: "nearest" });
  };

  const source = segmented(
    "Source",
    [
      ["container", "A container"],
      ["file", "A file"],
    ],
    first,
    choose,
  );
  const fields = h(
    "div",
    "thirds",
    h("div", "field", h("span", "label", "Data"), source),
    Object.values(sources),
    field("Workload", workload),
    field("Candidate keys", keys, "Empty: the advisor finds them. /a+/b is hierarchical, and /a~/b joins two values."),
    field("Time of an item", time, "Shows how writes spread in each second."),
    field("Frequent queries", queries.element, "One on each line."),
  );
  const inputs = h("div", "card", form(advise, fields, button("Advise", null, { kind: "primary" })));
  return page("Partition key advisor", "Finds the key that avoids hot partitions", undefined, inputs, report);
}

/** @param {number | null} days */
function timeToFill(days) {
  if (days === null) return "–";
  if (days > 36_500) return "Over 100 years";
  return days < 1
    ? "Under a day"
    : days < 730
      ? counted(Math.round(days), "day")
      : counted(Math.round(days / 365), "year");
}

/** @param {Advice} advice */
function adviceReport(advice) {
  const [candidates, detail] = [h("div"), h("div", "stack")];
  const has = (/** @type {"distinctPerSecond" | "singlePartitionQueries"} */ name) =>
    advice.candidates.some((one) => one[name] !== null);
  /** @type {[string, (candidate: Candidate) => Child, boolean?][]} */
  const figures = [
    ["Score", ({ score }) => h("span", "score", meter(score / 100, scoreKind(score / 100)), number(score))],
    ["#Values", (one) => `${one.isExact ? "" : "≈ "}${number(one.cardinality)}`],
    ["#Even storage", (one) => percent(one.storageUniformity)],
    ["#Values a second", (one) => figure(one.distinctPerSecond ?? 0), has("distinctPerSecond")],
    ["#20 GB in", (one) => timeToFill(one.largestPartition.daysTo20Gb), has("distinctPerSecond")],
    [
      "#Queries in one partition",
      (one) => percent((one.singlePartitionQueries ?? 0) + (one.prefixQueries ?? 0)),
      has("singlePartitionQueries"),
    ],
    [
      "Hot",
      (one) =>
        h(
          "div",
          "badges",
          one.hotStorage && badge("Storage", "problem"),
          one.hotThroughput && badge("Writes", "problem"),
        ),
    ],
  ];
  const columns = figures.filter(([, , isShown = true]) => isShown);

  /** @param {Candidate} chosen */
  function show(chosen) {
    const name = (/** @type {Candidate} */ one) =>
      h(
        "button",
        {
          class: "link mono",
          "aria-current": one === chosen && "true",
          "data-focus": one.key,
          onclick: () => show(one),
        },
        one.key,
      );
    const rows = advice.candidates.map((one) => [name(one), ...columns.map(([, cell]) => cell(one))]);
    const about = `From ${counted(advice.items, "item")} (${bytes(advice.bytes)}). Choose a key to see its details.`;
    fill(candidates, card("Candidates", about, table(["Key", ...columns.map(([heading]) => heading)], rows)));
    fill(detail, candidateDetail(chosen));
  }

  show(advice.candidates.find((one) => one.key === advice.recommended) ?? advice.candidates[0]);
  const verdict = h(
    "section",
    { class: "card verdict", "aria-label": "Recommendation" },
    h("span", {}, "Recommended"),
    h("code", {}, advice.recommended),
    h("p", {}, advice.reason),
  );
  return [verdict, advice.notes.map((note) => notice("note", note)), candidates, detail];
}

/** @param {Candidate} candidate */
function candidateDetail({ key, kind, findings, parts, largestValues, perSecond }) {
  const bars = Object.entries(parts).flatMap(([name, share]) =>
    share === null ? [] : [h("dt", {}, PARTS[name] ?? sentence(name)), h("dd", {}, meter(share, scoreKind(share)))],
  );
  const storage = chart("Largest logical partitions", "bars", {
    labels: largestValues.map((_, at) => String(at + 1)),
    details: largestValues.map(({ value, items }) => `${value}: ${counted(items, "item")}`),
    unit: "bytes",
    series: { Size: largestValues.map((one) => one.bytes) },
  });
  const spansDays = perSecond.length > 0 && perSecond[perSecond.length - 1].second - perSecond[0].second > 86_400;
  const writes = chart("Writes in one second", "lines", {
    labels: perSecond.map(({ second }) =>
      spansDays ? new Date(1000 * second).toLocaleDateString("en-CA") : clockTime(second),
    ),
    unit: "#",
    series: { "Distinct keys": perSecond.map((one) => one.distinct), Items: perSecond.map((one) => one.items) },
  });
  const reasons = h(
    "div",
    "findings",
    h(
      "div",
      {},
      findings.map(({ level, text }) => notice(level, text)),
    ),
    h("dl", {}, bars),
  );
  return [
    card(key, kind === "single" ? "" : `A ${kind} key`, reasons),
    h("div", "columns", storage.element, perSecond.length > 0 && writes.element),
  ];
}
