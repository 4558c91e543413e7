// The account's page, and a database's.

import { manage, path } from "../lib/api.js";
import { allContainers, catalog, containerAddress, refreshCatalog } from "../lib/catalog.js";
import { fill, h, poll } from "../lib/dom.js";
import { API_TITLES, bytes, counted, duration, figure, number, sentence, throughput } from "../lib/format.js";
import { request } from "../lib/nosql.js";
import { badge, button, card, emptyState, page, table, tile, toast } from "../widgets/controls.js";
import { confirmByName } from "../widgets/dialog.js";
import { icon } from "../widgets/icons.js";
import { throughputCard } from "./container-settings.js";
import { newContainer, newDatabase } from "./create.js";

const REFRESH_MS = 3000;
const MAX_LISTED = 200;
const MAX_SLOW_REQUESTS = 8;

/** @type {(containers: Container[], name: "items" | "bytes") => number} */
const total = (containers, name) => containers.reduce((sum, container) => sum + container[name], 0);

/**
 * Keeps an element filled from the catalog and the account's totals.
 * @param {Visit} visit
 * @param {(totals: Totals[]) => Child} draw
 */
async function live({ signal }, draw) {
  const element = h("div", "stack");
  let drawn = "";
  const refresh = async () => {
    const [stats] = await Promise.all([manage("GET", "stats"), refreshCatalog()]);
    const state = JSON.stringify([stats, catalog]);
    if (state !== drawn) fill(element, draw(stats.containers));
    drawn = state;
  };
  await refresh();
  poll(signal, REFRESH_MS, refresh);
  return element;
}

/**
 * @param {Container[]} containers
 * @param {Totals[]} totals
 * @param {boolean} namesDatabase
 */
function containerTable(containers, totals, namesDatabase) {
  const rows = containers.slice(0, MAX_LISTED).map((container) => {
    const { database, name, partitionKey } = container;
    const used = totals.find((one) => one.database === database && one.container === name);
    const href = containerAddress(container);
    return [
      h(
        "a",
        { class: "name", href, "data-focus": href },
        icon(container.holds),
        namesDatabase && h("span", "muted", `${database} /`),
        name,
      ),
      partitionKey.length ? h("code", {}, partitionKey.join(", ")) : h("span", "muted", "None"),
      used && throughput(used.throughput),
      number(container.items),
      bytes(container.bytes),
      number(used?.units ?? 0),
      used?.throttles ? badge(number(used.throttles), "warning") : "0",
    ];
  });
  const about = containers.length > MAX_LISTED ? `The first ${MAX_LISTED}. The tree has them all.` : "";
  const headings = ["Container", "Partition key", "Throughput", "#Items", "#Size", "#RU used", "#Throttled"];
  return card("Containers", about, table(headings, rows));
}

/** A read-only key may not see these. */
async function slowRequests() {
  if (catalog.readOnly) return undefined;
  const { thresholdMs, requests } = /** @type {SlowRequests} */ (await manage("GET", "slow-requests"));
  const rows = requests
    .slice(0, MAX_SLOW_REQUESTS)
    .map(({ time, api, operation, database, container, ms, charge, itemsExamined }) => [
      new Date(time).toLocaleTimeString("en-GB"),
      API_TITLES[api] ?? api,
      sentence(operation),
      `${database} / ${container}`,
      duration(ms),
      figure(charge),
      number(itemsExamined),
    ]);
  const headings = ["Time", "API", "Operation", "Container", "#Took", "#RU", "#Items read"];
  return (
    rows.length > 0 &&
    card("Slow requests", `The latest that took over ${duration(thresholdMs ?? 0)}.`, table(headings, rows))
  );
}

/** @param {Visit} visit */
export async function overviewPage(visit) {
  const create = () => button("New database", newDatabase, { icon: "plus", kind: "primary" });
  const content = await live(visit, (totals) => {
    const containers = allContainers();
    const sum = (/** @type {"requests" | "units"} */ name) => totals.reduce((all, one) => all + one[name], 0);
    const welcome = catalog.databases.length
      ? emptyState("documents", "No containers yet", "Open a database on the left to create one.")
      : emptyState(
          "database",
          "Start with a database",
          "Create one here or from any client. For examples, run “orrery serve --demo”.",
        );
    return [
      h(
        "div",
        "tiles",
        tile("Containers", number(containers.length), `in ${counted(catalog.databases.length, "database")}`),
        tile("Items", number(total(containers, "items")), "through every API"),
        tile("Stored", bytes(total(containers, "bytes")), "without indexes"),
        tile("Request units", number(sum("units")), `in ${counted(sum("requests"), "request")} since start-up`),
      ),
      containers.length ? containerTable(containers, totals, true) : h("div", "card", welcome),
    ];
  });
  const connect = h("a", { class: "button", href: "#/keys" }, icon("key"), "Connect a client");
  return page("Overview", `The account at ${location.host}`, [connect, create()], content, await slowRequests());
}

/**
 * @param {Visit} visit
 * @param {string} name
 */
export async function databasePage(visit, name) {
  const containers = () => allContainers().filter((container) => container.database === name);
  const offer = /** @type {Offer} */ (await manage("GET", path`throughput?database=${name}`));
  const shares = offer.mode === "manual" || offer.mode === "autoscale";
  const remove = async () => {
    await refreshCatalog();
    const loss = `${counted(containers().length, "container")} and ${counted(total(containers(), "items"), "item")}`;
    if (!(await confirmByName("database", name, loss, () => request("DELETE", ["dbs", name])))) return;
    await refreshCatalog();
    location.hash = "#/";
    toast(`Deleted the database ${name}.`);
  };
  const listing = await live(visit, (totals) =>
    containers().length
      ? containerTable(containers(), totals, false)
      : h(
          "div",
          "card",
          emptyState("documents", "No containers yet", "A container holds items, spread by a partition key."),
        ),
  );
  const actions = [
    button("Delete database", remove, { icon: "trash", kind: "danger" }),
    button("New container", () => newContainer(name, shares), { icon: "plus", kind: "primary" }),
  ];
  return page(name, "Database", actions, listing, shares && throughputCard(offer, path`database=${name}`));
}
