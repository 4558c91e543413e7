// A container's throughput, time to live and indexing policy.

import { manage, path } from "../lib/api.js";
import { databaseAddress, findContainer, refreshCatalog } from "../lib/catalog.js";
import { h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { parseTyped } from "../lib/json.js";
import { containerLink, read, request } from "../lib/nosql.js";
import { button, card, form, notice, toast } from "../widgets/controls.js";
import { confirmByName, dialog } from "../widgets/dialog.js";
import { editor } from "../widgets/editor.js";
import { throughputField, timeToLiveField } from "./create.js";

const save = () => button("Save", null, { kind: "primary" });

/**
 * @param {Offer} offer
 * @param {string} owner the query string that names the database or container
 */
export function throughputCard(offer, owner) {
  const { mode, units } = offer;
  if (mode === "serverless") return card("Throughput", "The account is serverless, so nothing is provisioned.");
  if (mode === "shared") return card("Throughput", `This container shares its database’s ${number(units ?? 0)} RU/s.`);
  const choice = throughputField({ label: "Mode", mode: mode === "autoscale" ? mode : "manual", units });
  const unlimited = mode === "default" ? notice("note", "None is provisioned, so no request is throttled.") : undefined;
  const provision = async () => {
    const saved = /** @type {Offer} */ (await manage("PUT", `throughput?${owner}`, choice.value()));
    unlimited?.remove();
    toast(`Provisioned ${number(saved.units ?? 0)} RU/s.`);
  };
  const about = owner.includes("&")
    ? "It is divided evenly among the physical partitions."
    : "The containers that have none of their own share it.";
  return card("Throughput", about, form(provision, [unlimited, choice.element], save()));
}

/**
 * @param {Visit} visit
 * @param {Container} container
 */
export async function settingsTab(visit, container) {
  const { database, name } = container;
  const link = containerLink(container);
  const owner = path`database=${database}&container=${name}`;
  const [offer, properties] = await Promise.all([manage("GET", `throughput?${owner}`), read(link)]);

  /** @param {object} change */
  const replace = async (change) => {
    const current = await read(link);
    await request("PUT", link, { body: { ...current, ...change }, headers: { "if-match": current._etag } });
    toast("Saved.");
  };

  const timeToLive = timeToLiveField(properties.defaultTtl);
  const saveTimeToLive = () => {
    const defaultTtl = timeToLive.value();
    const action = () => replace({ defaultTtl });
    if (defaultTtl === undefined) return action();
    const older = defaultTtl > 0 ? `last written more than ${counted(defaultTtl, "second")} ago, or ` : "";
    const warning = h("p", {}, `Items that were ${older}past their own “ttl” are deleted at once.`);
    return dialog({ title: "Let items expire?", confirm: "Save", danger: true, action }, warning);
  };

  let savedPolicy = JSON.stringify(properties.indexingPolicy, null, 2);
  const policy = editor({ label: "Indexing policy", grammar: "json", text: savedPolicy });
  const savePolicy = async () => {
    const text = policy.text();
    await replace({ indexingPolicy: parseTyped(text, "The indexing policy") });
    savedPolicy = text;
  };
  visit.hasUnsavedWork = () => policy.text() !== savedPolicy;

  const remove = async () => {
    await refreshCatalog();
    const loss = `${counted(findContainer(database, name)?.items ?? 0, "item")}, for every API`;
    if (!(await confirmByName("container", name, loss, () => request("DELETE", link)))) return;
    visit.hasUnsavedWork = () => false;
    await refreshCatalog();
    location.hash = databaseAddress(database);
    toast(`Deleted the container ${name}.`);
  };

  const content = [
    throughputCard(offer, owner),
    card("Expiry", "An item’s own “ttl” counts unless this is off.", form(saveTimeToLive, timeToLive.element, save())),
    card(
      "Indexing policy",
      "Fewer indexed paths make writes cheaper. Queries give the same results.",
      form(savePolicy, policy.element, save()),
    ),
    card(
      "Delete",
      "Removes the container with its items and scripts.",
      h("div", "actions", button("Delete container", remove, { icon: "trash", kind: "danger" })),
    ),
  ];
  return h("div", "scroller", h("div", "content narrow", content));
}
