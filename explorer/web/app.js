// Signs in, and shows the page that the address names.

import { Refusal, key, setKey } from "./lib/api.js";
import { catalog, findContainer, refreshCatalog } from "./lib/catalog.js";
import { fill, h, poll } from "./lib/dom.js";
import { keysPage, networkPage } from "./pages/access.js";
import { advisorPage } from "./pages/advisor.js";
import { calculatorPage } from "./pages/calculator.js";
import { consistencyPage } from "./pages/consistency.js";
import { containerPage } from "./pages/container.js";
import { databasePage, overviewPage } from "./pages/overview.js";
import { regionsPage } from "./pages/regions.js";
import { signInPage } from "./pages/sign-in.js";
import { applyTheme, sidebar } from "./sidebar.js";
import { button, emptyState, messageOf, notice } from "./widgets/controls.js";
import { confirmDiscard } from "./widgets/dialog.js";

const CATALOG_REFRESH_MS = 5000;

/** @type {Map<string, (visit: Visit) => Promise<HTMLElement>>} */
const PAGES = new Map([
  ["", overviewPage],
  ["advisor", advisorPage],
  ["calculator", calculatorPage],
  ["regions", regionsPage],
  ["consistency", consistencyPage],
  ["network", networkPage],
  ["keys", keysPage],
]);

const root = /** @type {HTMLElement} */ (document.getElementById("app"));
const main = h("main", { tabindex: -1 });
let session = new AbortController();
let shown = { address: "", leave: new AbortController(), visit: { hasUnsavedWork: () => false } };

/** @param {Visit} visit */
async function pageAt(visit) {
  const [first = "", database, name, tab] = location.hash.split("/").slice(1).map(decodeURIComponent);
  const find = () => (name ? findContainer(database, name) : catalog.databases.find((one) => one.name === database));
  document.title = [name ?? database, "Orrery Data Explorer"].filter(Boolean).join(" · ");
  if (first === "data" && !find()) await refreshCatalog();
  const found = first === "data" && find();
  if (found) return "holds" in found ? containerPage(visit, found, tab) : databasePage(visit, found.name);
  return PAGES.get(first)?.(visit) ?? emptyState("warning", "Nothing is here", "It may have been deleted.");
}

async function showPage() {
  if (shown.visit.hasUnsavedWork()) {
    const wanted = location.hash;
    history.replaceState(null, "", shown.address);
    if (!(await confirmDiscard())) return;
    history.replaceState(null, "", wanted || "#/");
  }
  shown.leave.abort();
  const leave = new AbortController();
  const visit = { signal: leave.signal, hasUnsavedWork: () => false };
  shown = { address: location.hash || "#/", leave, visit };
  dispatchEvent(new Event("page"));
  const failed = (/** @type {unknown} */ error) =>
    emptyState("warning", "This page could not be shown", messageOf(error), button("Try again", showPage));
  const content = await pageAt(visit).catch(failed);
  if (leave.signal.aborted) return;
  const hadFocus = main.contains(document.activeElement);
  fill(main, content);
  if (hadFocus && document.activeElement === document.body) main.focus();
}

/** @param {string} [reason] */
function signOut(reason) {
  session.abort();
  shown.leave.abort();
  shown.visit.hasUnsavedWork = () => false;
  setKey(null);
  document.querySelector("dialog")?.close();
  fill(root, signInPage(start, reason)).querySelector("input")?.focus();
}

/** Loading the page again leaves no results in memory. */
function forget() {
  setKey(null);
  location.reload();
}

async function start() {
  await refreshCatalog();
  session.abort();
  const { signal } = (session = new AbortController());
  const offline = h("div", { class: "no-answer", hidden: true }, notice("warning", "The server does not answer."));
  const skip = button("Skip to the page", () => main.focus(), { kind: "skip" });
  fill(root, h("div", "frame", skip, sidebar(signal, forget), main, offline));
  addEventListener("signedout", () => signOut("The key is no longer accepted."), { signal });
  poll(signal, CATALOG_REFRESH_MS, async () => {
    offline.hidden = await refreshCatalog().then(
      () => true,
      () => false,
    );
  });
  await showPage();
}

/** The address that start-up prints carries the key after `#`, which is sent to no server. */
function arrive() {
  const given = /^#key=(.*)/.exec(location.hash)?.[1];
  if (given !== undefined) {
    history.replaceState(null, "", "#/");
    setKey(new URLSearchParams(`key=${given.replaceAll("+", "%2B")}`).get("key"));
  }
  if (!key()) return signOut();
  if (given === undefined && main.isConnected) return showPage();
  return start().catch((error) =>
    signOut(error instanceof Refusal && error.status === 401 ? "That key is not accepted." : messageOf(error)),
  );
}

applyTheme();
if (isSecureContext) {
  addEventListener("hashchange", arrive);
  addEventListener("beforeunload", (event) => shown.visit.hasUnsavedWork() && event.preventDefault());
  arrive();
} else {
  const link = h(
    "a",
    { class: "button primary", href: location.href.replace("http:", "https:") },
    "Continue over https",
  );
  fill(
    root,
    emptyState(
      "network",
      "This connection is not private",
      "Beyond this machine, the key travels only over TLS.",
      link,
    ),
  );
}
