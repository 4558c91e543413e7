// The account's regions: where they are, how far behind, and which take writes.

import { manage, path } from "../lib/api.js";
import { fill, h, latest, newId, poll } from "../lib/dom.js";
import { API_TITLES, counted, duration, sentence } from "../lib/format.js";
import {
  badge,
  button,
  card,
  field,
  form,
  numberInput,
  page,
  select,
  table,
  textInput,
  toast,
  toggle,
} from "../widgets/controls.js";
import { dialog } from "../widgets/dialog.js";
import { PLACES, regionMap, regionNamed } from "../widgets/map.js";

const REFRESH_MS = 1500;
const STATES = {
  online: "Online",
  paused: "Paused: it receives nothing, and serves stale reads",
  offline: "Offline: an outage",
};

/** @typedef {(method: string, path: string, body?: object) => Promise<void>} Change */

/** @param {Visit} visit */
export async function regionsPage({ signal }) {
  const [map, list] = [h("div", "card"), h("div")];
  let account = /** @type {Regions} */ (await manage("GET", "regions"));
  const drawn = { map: "", list: "" };

  function draw() {
    const places = JSON.stringify(account.regions.map(({ name, state, writes }) => [name, state, writes]));
    if (places !== drawn.map) fill(map, regionMap(account.regions, add), mapLegend());
    if (JSON.stringify(account) !== drawn.list) fill(list, regionTable(account, change));
    Object.assign(drawn, { map: places, list: JSON.stringify(account) });
  }

  /** @type {Change} */
  const change = latest(async (isLatest, method, path, body) => {
    const answer = await manage(method, path, body);
    if (isLatest()) account = answer;
    draw();
  });

  /** @param {string} [suggested] */
  function add(suggested) {
    const free = [...PLACES.keys()].filter((place) => !regionNamed(account.regions, place));
    const choices = h(
      "datalist",
      { id: newId() },
      free.map((value) => h("option", { value })),
    );
    const name = textInput({ required: true, list: choices.id, value: suggested, placeholder: free[0] });
    const action = () =>
      change("POST", "regions", { name: name.value.trim() }).then(() => toast(`Added ${name.value}.`));
    const hint = "One of Azure’s regions, or a name of your own. It gets a port for each API.";
    return dialog({ title: "Add a region", confirm: "Add", action }, field("Region", name, hint), choices);
  }

  draw();
  poll(signal, REFRESH_MS, () => change("GET", "regions"));
  const about = account.simulated
    ? "Simulated on this machine, with real lag, for testing failover and stale reads"
    : "Each is a PostgreSQL standby";
  const action = button("Add region", () => add(), { icon: "plus", kind: "primary" });
  return page("Regions", about, action, map, list, account.simulated && replicationCard(account, change));
}

const mapLegend = () =>
  h(
    "div",
    "legend map-legend",
    [
      ["writes", "Reads and writes"],
      ["reads", "Reads"],
      ["free", "Click to add"],
    ].map(([kind, text]) => h("span", {}, h("i", `swatch ${kind}`), text)),
  );

/**
 * @param {Regions} account
 * @param {Change} change
 */
function regionTable(account, change) {
  const rows = account.regions.map((region, at) => {
    const { name, state, behind } = region;
    const address = path`regions/${name}`;
    const small = (/** @type {string} */ verb) => ({
      kind: "small",
      "aria-label": `${verb} ${name}`,
      "data-focus": verb + name,
    });
    const failOver = () =>
      dialog(
        { title: `Fail over to ${name}?`, confirm: "Fail over", action: () => change("POST", `${address}/failover`) },
        h("p", {}, `It becomes the write region in place of ${account.regions[0].name}.`),
      );
    const remove = () =>
      dialog(
        { title: `Remove ${name}?`, confirm: "Remove", danger: true, action: () => change("DELETE", address) },
        h("p", {}, "Its ports close, and its clients move to another region."),
      );
    const actions = [
      at > 0 && button("Fail over", failOver, small("Fail over to")),
      button("Edit", () => editRegion(account, region, change), small("Edit")),
      at > 0 && button("Remove", remove, { ...small("Remove"), kind: "small danger" }),
    ];
    return [
      h("strong", {}, name),
      region.writes ? badge("Reads and writes", "accent") : badge("Reads"),
      badge(sentence(state), { online: "good", paused: "warning", offline: "problem" }[state]),
      h("code", {}, region.endpoints.sql),
      account.simulated && (at > 0 || account.multiRegionWrites) ? duration(region.lagMs ?? account.lagMs) : "–",
      behind.versions
        ? `${counted(behind.versions, "write")}, ${duration(behind.ms)}`
        : h("span", "muted", "Up to date"),
      h("div", "actions", actions),
    ];
  });
  return card(
    "In failover order",
    "",
    table(["Region", "Role", "State", "NoSQL endpoint", "#Lag", "#Behind", "#"], rows),
  );
}

/**
 * @param {Regions} account
 * @param {Region} region
 * @param {Change} change
 */
function editRegion(account, { name, state, lagMs, endpoints }, change) {
  const chosen = select(Object.entries(STATES), state);
  const lag = numberInput(0, { value: lagMs, required: false, placeholder: account.lagMs });
  const action = () => {
    const ownLag = account.simulated ? { lagMs: lag.value === "" ? null : Number(lag.value) } : {};
    return change("PATCH", path`regions/${name}`, {
      ...(chosen.value !== state && { state: chosen.value }),
      ...ownLag,
    });
  };
  const ports = Object.entries(endpoints).map(([api, address]) => [
    h("dt", {}, API_TITLES[/** @type {Api} */ (api)]),
    h("dd", "mono", address),
  ]);
  return dialog(
    { title: name, confirm: "Save", action },
    field("State", chosen),
    account.simulated && field("Lag in milliseconds", lag, "Leave it empty for the account’s."),
    h("dl", {}, ports),
  );
}

/**
 * @param {Regions} account
 * @param {Change} change
 */
function replicationCard(account, change) {
  const lag = numberInput(account.lagMs);
  const everywhere = toggle("Accept writes in every region", account.multiRegionWrites);
  const save = async () => {
    await change("PATCH", "regions", {
      lagMs: Number(lag.value),
      multiRegionWrites: everywhere.querySelector("input")?.checked,
    });
    toast("Saved.");
  };
  const fields = [
    h("div", "pair", field("Lag in milliseconds", lag, "How long a write takes to reach another region.")),
    everywhere,
  ];
  return card("Replication", "", form(save, fields, button("Save", null, { kind: "primary" })));
}
