// A container's load and size, live.

import { manage, path } from "../lib/api.js";
import { fill, h, latest, poll } from "../lib/dom.js";
import { bytes, clockTime, counted, duration, figure, number, percent, throughput } from "../lib/format.js";
import { oneLine } from "../lib/json.js";
import { chart } from "../widgets/chart.js";
import { badge, card, meter, segmented, table, tile } from "../widgets/controls.js";

const REFRESH_MS = 2000;
const HEAT_COLUMNS = 60;
const LISTED_KEYS = 8;

const sum = (/** @type {number[]} */ values) => values.reduce((all, value) => all + value, 0);

/** A key's values are known only while an item has them. */
const keyText = (/** @type {KeyName} */ { key, hash }) =>
  key?.map((value) => oneLine(value)).join(", ") ?? `hash ${hash.slice(0, 8)}`;

/**
 * @param {Visit} visit
 * @param {Container} container
 */
export async function metricsTab({ signal }, { database, name }) {
  const [tiles, heat, keys] = [h("div", "tiles"), h("div"), h("div", "columns")];
  const charts = {
    units: chart("Request units a second", "area"),
    throttles: chart("Requests a second", "lines"),
    latency: chart("Latency", "lines"),
    storage: chart("Storage", "area"),
  };
  let seconds = "60";

  const refresh = latest(async (isLatest) => {
    const stats = /** @type {Statistics} */ (
      await manage("GET", path`stats?database=${database}&container=${name}&seconds=${seconds}&top=40`)
    );
    if (!isLatest()) return;
    // The last second is still being counted.
    const series = stats.series.slice(0, -1);
    const labels = series.map(({ time }) => clockTime(time));
    const values = (/** @type {Exclude<keyof Second, "p50Ms" | "p99Ms">} */ figure) =>
      series.map((second) => second[figure]);
    const latency = (/** @type {"p50Ms" | "p99Ms"} */ figure) =>
      series.map((second) => (second.requests ? second[figure] : null));
    const { enforced, units: limit } = stats.throughput;
    const [requests, throttles, peak] = [
      sum(values("requests")),
      sum(values("throttles")),
      Math.max(0, ...values("units")),
    ];
    // A limit far above the load would flatten its line.
    const provisioned = enforced && limit && limit < 5 * peak ? { Provisioned: series.map(() => limit) } : undefined;
    const { p50, p99 } = stats.latencyMs;
    fill(
      tiles,
      tile("Peak RU/s", figure(peak), throughput(stats.throughput)),
      tile(
        "Throttled",
        number(throttles),
        requests ? `${percent(throttles / requests)} of ${counted(requests, "request")}` : "no requests",
      ),
      tile(
        "Median latency",
        requests && p50 !== null ? duration(p50) : "–",
        requests && p99 !== null ? `p99 ${duration(p99)}` : "no requests",
      ),
      tile("Stored", bytes(stats.bytes), counted(stats.items, "item")),
    );
    fill(heat, heatMap(stats));
    fill(keys, keyTables(stats));
    await Promise.all([
      charts.units.update({ labels, unit: "#", series: { Used: values("units"), ...provisioned } }),
      charts.throttles.update({
        labels,
        unit: "#",
        series: { All: values("requests"), Throttled: values("throttles") },
      }),
      charts.latency.update({ labels, unit: "# ms", series: { Median: latency("p50Ms"), p99: latency("p99Ms") } }),
      charts.storage.update({ labels, unit: "bytes", series: { Stored: values("bytes") } }),
    ]);
  });

  await refresh();
  poll(signal, REFRESH_MS, refresh);
  const period = segmented(
    "Period",
    [
      ["60", "1 minute"],
      ["300", "5 minutes"],
      ["600", "10 minutes"],
    ],
    seconds,
    (chosen) => {
      seconds = chosen;
      refresh().catch(() => {});
    },
  );
  const content = [
    h("div", "inline", period, h("span", "gap"), badge("Live", "good live")),
    tiles,
    h(
      "div",
      "columns",
      Object.values(charts).map(({ element }) => element),
    ),
    heat,
    keys,
  ];
  return h("div", "scroller", h("div", "content", content));
}

/**
 * A row for each physical partition, and a cell for each stretch of time, shaded by its busiest second.
 * @param {Statistics} stats
 */
function heatMap({ ranges, series, hotKeys }) {
  const width = Math.max(1, Math.round(series.length / HEAT_COLUMNS));
  const stretches = (/** @type {number[]} */ values) =>
    Array.from({ length: Math.ceil(values.length / width) }, (_, at) =>
      Math.max(...values.slice(at * width, (at + 1) * width)),
    );
  const busiest = ranges.reduce((most, range) => Math.max(most, ...range.unitsSeries), 1);
  const rows = ranges.map((range) => {
    const throttles = stretches(range.throttlesSeries);
    const cells = stretches(range.unitsSeries).map((units, at) => {
      const title = `${clockTime(series[at * width].time)}: ${figure(units)} RU/s${throttles[at] ? ", throttled" : ""}`;
      return h("i", {
        class: throttles[at] > 0 && "throttled",
        title,
        style: `--heat: ${units && 10 + 90 * Math.sqrt(units / busiest)}%`,
      });
    });
    const hottest = hotKeys.find((key) => key.range === range.id);
    return [
      h("span", "nowrap", `Partition ${range.id}`),
      h("div", "heat", cells),
      figure(Math.max(0, ...range.unitsSeries)) + (range.share ? ` of ${number(range.share)}` : ""),
      hottest ? h("code", "clipped", keyText(hottest)) : h("span", "muted", "–"),
      bytes(range.bytes),
    ];
  });
  const about = "Stronger colour is more request units. Orange is a second in which requests were throttled.";
  return card(
    "Physical partitions",
    about,
    table(["Partition", "Load over time", "#Peak RU/s", "Hottest key", "#Size"], rows),
  );
}

/** @param {Statistics} stats */
function keyTables({ hotKeys, largestKeys }) {
  const key = (/** @type {KeyName} */ name) => h("code", "clipped", keyText(name));
  const hot = hotKeys
    .slice(0, LISTED_KEYS)
    .map((one) => [key(one), meter(one.units / hotKeys[0].units), number(one.units), number(one.throttles)]);
  const large = largestKeys
    .slice(0, LISTED_KEYS)
    .map((one) => [key(one), meter(one.bytes / largestKeys[0].bytes), bytes(one.bytes), number(one.items)]);
  return [
    card(
      "Hot keys",
      hot.length ? "The keys that use the most request units." : "No key has been used yet.",
      hot.length > 0 && table(["Key", "", "#RU", "#Throttled"], hot),
    ),
    card(
      "Largest keys",
      large.length ? "A logical partition may hold 20 GB." : "None is known yet.",
      large.length > 0 && table(["Key", "", "#Size", "#Items"], large),
    ),
  ];
}
