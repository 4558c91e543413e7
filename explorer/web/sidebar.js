// The links to pages, and the tree of databases and containers.

import { catalog, containerAddress, databaseAddress } from "./lib/catalog.js";
import { arrowKeys, fill, h } from "./lib/dom.js";
import { newDatabase } from "./pages/create.js";
import { badge, button, textInput } from "./widgets/controls.js";
import { icon } from "./widgets/icons.js";

/** @import { IconName } from "./widgets/icons.js" */

const THEME = "orrery.theme";
/** With more containers than this, the tree starts folded and gets a filter. */
const FEW_CONTAINERS = 14;
const MAX_LISTED = 300;

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (localStorage.getItem(THEME) ?? system) === "dark" ? "light" : "dark";
  if (next === system) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, next);
  applyTheme();
}

/**
 * @param {AbortSignal} signal
 * @param {() => void} signOut
 */
export function sidebar(signal, signOut) {
  const [top, tree, bottom] = [h("div"), h("ul", "tree"), h("div")];
  const filter = textInput({ type: "search", placeholder: "Filter", "aria-label": "Filter containers", oninput: draw });
  /** The databases that the user has opened or folded. */
  const chosen = /** @type {Map<string, boolean>} */ (new Map());
  const openDatabase = () => location.hash.split("/")[2];

  /** @type {(href: string, name: IconName, text: string, scope?: string) => HTMLElement} */
  const link = (href, name, text, scope) => {
    const isCurrent = scope ? location.hash.startsWith(scope) : (location.hash || "#/") === href;
    return h(
      "a",
      { href, "aria-current": isCurrent && "page", "data-focus": href, title: text },
      icon(name),
      h("span", {}, text),
    );
  };

  /** @param {Database} database */
  function branch({ name, containers }) {
    const matches = (/** @type {string} */ text) => text.toLowerCase().includes(filter.value.toLowerCase());
    const listed = containers.filter((container) => matches(name) || matches(container.name));
    if (!matches(name) && !listed.length) return undefined;
    const isOpen =
      filter.value !== "" || (chosen.get(name) ?? (filter.hidden || openDatabase() === encodeURIComponent(name)));
    const fold = (/** @type {boolean} */ opens) => {
      chosen.set(name, opens);
      draw();
    };
    const folder = {
      class: "fold",
      tabindex: -1,
      "aria-label": `Containers of ${name}`,
      "aria-expanded": String(isOpen),
    };
    const onkeydown = (/** @type {KeyboardEvent} */ { key }) =>
      /^Arrow(Left|Right)$/.test(key) && fold(key === "ArrowRight");
    const leaf = (/** @type {Container} */ container) =>
      h("li", {}, link(containerAddress(container), container.holds, container.name, containerAddress(container, "")));
    return h(
      "li",
      {},
      h(
        "div",
        { class: "branch", onkeydown },
        h("button", { ...folder, onclick: () => fold(!isOpen) }, icon("chevron")),
        link(databaseAddress(name), "database", name),
      ),
      isOpen && h("ul", {}, listed.slice(0, MAX_LISTED).map(leaf)),
      isOpen && listed.length > MAX_LISTED && h("p", "hint", "Filter to see the rest."),
    );
  }

  function draw() {
    filter.hidden =
      !filter.value && catalog.databases.flatMap((one) => [one, ...one.containers]).length <= FEW_CONTAINERS;
    fill(top, link("#/", "overview", "Overview"));
    fill(tree, catalog.databases.length ? catalog.databases.map(branch) : h("li", "hint", "No databases yet"));
    fill(
      bottom,
      h("h2", {}, "Plan"),
      link("#/advisor", "advisor", "Partition key advisor"),
      link("#/calculator", "calculator", "RU calculator"),
      h("h2", {}, "Account"),
      link("#/regions", "regions", "Regions"),
      link("#/consistency", "consistency", "Consistency"),
      link("#/network", "network", "Allowed addresses"),
      link("#/keys", "key", "Keys"),
    );
  }

  addEventListener("catalog", draw, { signal });
  addEventListener("page", draw, { signal });
  draw();
  const quiet = { iconOnly: true, kind: "quiet small" };
  return h(
    "nav",
    { class: "sidebar", "aria-label": "Pages", onkeydown: arrowKeys("a") },
    h(
      "div",
      "brand",
      h("img", { src: "icon.svg", alt: "" }),
      h("strong", {}, "Orrery"),
      h("span", {}, "Data Explorer"),
    ),
    top,
    h("div", "heading", h("h2", {}, "Data"), button("Add a database", newDatabase, { icon: "plus", ...quiet })),
    filter,
    tree,
    bottom,
    h(
      "footer",
      {},
      catalog.readOnly ? badge("Read-only key", "warning") : h("span", {}, `Version ${catalog.version}`),
      button("Switch between light and dark", switchTheme, { icon: "moon", ...quiet }),
      button("Sign out", signOut, { icon: "signOut", ...quiet }),
    ),
  );
}
