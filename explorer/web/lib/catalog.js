// The databases and containers as last read, and the addresses of their pages.

import { manage, path } from "./api.js";

const ORDER = new Intl.Collator("en", { numeric: true });

/** @type {Catalog} */
export let catalog = { version: "", readOnly: false, languages: [], databases: [] };

/** Reads the catalog again, and fires `catalog` if it has changed. */
export async function refreshCatalog() {
  const read = /** @type {Catalog} */ (await manage("GET", "catalog"));
  const byName = (/** @type {{ name: string }} */ left, /** @type {{ name: string }} */ right) =>
    ORDER.compare(left.name, right.name);
  read.databases.sort(byName).forEach(({ containers }) => containers.sort(byName));
  read.databases.forEach(({ name, containers }) => containers.forEach((container) => (container.database = name)));
  const hasChanged = JSON.stringify(read) !== JSON.stringify(catalog);
  catalog = read;
  if (hasChanged) dispatchEvent(new Event("catalog"));
}

export const allContainers = () => catalog.databases.flatMap((database) => database.containers);

/** @type {(database: string, name: string) => Container | undefined} */
export const findContainer = (database, name) =>
  catalog.databases.find((one) => one.name === database)?.containers.find((one) => one.name === name);

export const databaseAddress = (/** @type {string} */ name) => path`#/data/${name}`;

/** @type {(container: { database: string, name: string }, tab?: string) => string} */
export const containerAddress = ({ database, name }, tab = "items") => path`#/data/${database}/${name}/${tab}`;
