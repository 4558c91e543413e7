// A container's heading and tabs.

import { containerAddress, databaseAddress, findContainer } from "../lib/catalog.js";
import { fill, h } from "../lib/dom.js";
import { bytes, counted, sentence } from "../lib/format.js";
import { pageHead } from "../widgets/controls.js";
import { settingsTab } from "./container-settings.js";
import { itemsTab } from "./items.js";
import { metricsTab } from "./metrics.js";
import { queryTab } from "./query.js";
import { scriptsTab } from "./scripts.js";

/** @type {Record<string, (visit: Visit, container: Container) => Promise<HTMLElement>>} */
const TABS = { items: itemsTab, query: queryTab, scripts: scriptsTab, metrics: metricsTab, settings: settingsTab };

/**
 * @param {Visit} visit
 * @param {Container} container
 * @param {string} [wanted]
 */
export async function containerPage(visit, container, wanted = "") {
  const { database, name, partitionKey } = container;
  const current = Object.hasOwn(TABS, wanted) ? wanted : "items";
  const tabs = Object.keys(TABS).map((tab) =>
    h(
      "a",
      { href: containerAddress(container, tab), "aria-current": tab === current && "page", "data-focus": tab },
      sentence(tab),
    ),
  );
  const size = h("span");
  const count = () => {
    const now = findContainer(database, name) ?? container;
    fill(size, `${counted(now.items, "item")} · ${bytes(now.bytes)}`);
  };
  count();
  addEventListener("catalog", count, { signal: visit.signal });
  const head = pageHead(
    [h("a", { href: databaseAddress(database) }, database), h("span", "muted", " / "), name],
    [size, partitionKey.length > 0 && [" · partition key ", h("code", {}, partitionKey.join(", "))]],
    undefined,
    h("nav", { class: "tabs", "aria-label": "Container" }, tabs),
  );
  return h("div", "page", head, await TABS[current](visit, container));
}
