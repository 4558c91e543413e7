// Buttons, fields and the other small parts of pages.

import { fill, h, newId } from "../lib/dom.js";
import { icon } from "./icons.js";

/** @import { Properties } from "../lib/dom.js" */
/** @import { IconName } from "./icons.js" */

const TOAST_MS = { good: 3500, problem: 9000 };

/** @type {(message: string, level?: "good" | "problem") => void} */
export function toast(message, level = "good") {
  const element = h("div", `toast ${level}`, icon(level), h("span", {}, message));
  document.getElementById("toasts")?.replaceChildren(element);
  setTimeout(() => element.remove(), TOAST_MS[level]);
}

export const messageOf = (/** @type {unknown} */ error) => (error instanceof Error ? error.message : String(error));

/** @type {(level: "good" | "note" | "warning" | "problem", ...content: Child[]) => HTMLElement} */
export const notice = (level, ...content) =>
  h("div", { class: `notice ${level}`, role: level === "problem" && "alert" }, icon(level), h("div", {}, content));

export const problem = (/** @type {unknown} */ error) => notice("problem", messageOf(error));

/**
 * Runs one action of an element at a time. The element stays enabled meanwhile, so that it keeps the focus.
 * @param {Element} element
 * @param {() => unknown} action
 * @param {(error: unknown) => void} report
 */
async function whileBusy(element, action, report) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    report(error);
  } finally {
    element.ariaBusy = null;
  }
}

/**
 * Without an action, it submits its form.
 * @param {string} label
 * @param {(() => unknown) | null} action
 * @param {{ kind?: string, icon?: IconName, iconOnly?: boolean } & Properties} [options]
 */
export function button(label, action, { kind = "", icon: name, iconOnly, ...properties } = {}) {
  const naming = iconOnly ? { "aria-label": label, title: label } : {};
  const element = h(
    "button",
    {
      type: action ? "button" : "submit",
      class: `button ${kind} ${iconOnly ? "square" : ""}`,
      ...naming,
      ...properties,
    },
    name && icon(name),
    !iconOnly && label,
  );
  if (action) element.onclick = () => whileBusy(element, action, (error) => toast(messageOf(error), "problem"));
  return element;
}

/**
 * A form that shows why its action failed, above its buttons.
 * @param {() => unknown} action
 * @param {Child} content
 * @param {Child} buttons
 */
export function form(action, content, buttons) {
  const failure = h("div", "failure");
  const element = h("form", "form", content, failure, buttons && h("div", "actions", buttons));
  element.onsubmit = (event) => {
    event.preventDefault();
    fill(failure);
    whileBusy(element, action, (error) => fill(failure, problem(error)));
  };
  return element;
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export function field(label, control, hint) {
  const target = control.querySelector("textarea") ?? control;
  const hintId = newId();
  target.id ||= newId();
  if (hint) target.setAttribute("aria-describedby", hintId);
  return h(
    "div",
    "field",
    h("label", { for: target.id }, label),
    control,
    hint && h("p", { id: hintId, class: "hint" }, hint),
  );
}

export const textInput = (/** @type {Properties} */ properties = {}) =>
  h("input", { type: "text", spellcheck: "false", autocomplete: "off", autocapitalize: "off", ...properties });

/** @type {(value: number, properties?: Properties) => HTMLInputElement} */
export const numberInput = (value, properties) =>
  h("input", { type: "number", value, min: 0, required: true, ...properties });

/**
 * @param {[value: string, label: string][]} options
 * @param {string} [chosen]
 * @param {Properties} [properties]
 */
export const select = (options, chosen, properties) =>
  h(
    "select",
    properties,
    options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );

/**
 * Radio buttons that look like one control.
 * @template {string} Value
 * @param {string} label
 * @param {[Value, string][]} options
 * @param {Value} chosen
 * @param {(value: Value) => unknown} change
 */
export function segmented(label, options, chosen, change) {
  const name = newId();
  const radio = (/** @type {Value} */ value) =>
    h("input", {
      type: "radio",
      name,
      checked: value === chosen,
      "data-focus": label + value,
      onchange: () => change(value),
    });
  const segments = options.map(([value, text]) => h("label", {}, radio(value), h("span", {}, text)));
  return h("div", { class: "segmented", role: "radiogroup", "aria-label": label }, segments);
}

/** @type {(label: string, checked: boolean, properties?: Properties) => HTMLLabelElement} */
export const toggle = (label, checked, properties) =>
  h("label", "toggle", h("input", { type: "checkbox", role: "switch", checked, ...properties }), label);

/** @type {(text: string, kind?: string) => HTMLElement} */
export const badge = (text, kind = "") => h("span", `badge ${kind}`, text);

/** @type {(title: string, about: string, ...content: Child[]) => HTMLElement} */
export const card = (title, about, ...content) =>
  h(
    "section",
    { class: "card", "aria-label": title },
    h("header", {}, h("h2", {}, title), about && h("p", {}, about)),
    content,
  );

/** @type {(label: string, value: string, detail?: string) => HTMLElement} */
export const tile = (label, value, detail) =>
  h("div", "tile", h("span", {}, label), h("strong", {}, value), detail && h("small", {}, detail));

/** @type {(name: IconName, title: string, text: string, ...actions: Child[]) => HTMLElement} */
export const emptyState = (name, title, text, ...actions) =>
  h("div", "empty", icon(name), h("h2", {}, title), h("p", {}, text), actions);

/** @type {(share: number, kind?: string) => HTMLElement} */
export const meter = (share, kind = "") => h("span", `meter ${kind}`, h("i", { style: `width: ${100 * share}%` }));

/**
 * A heading that starts with `#` is that of a column of figures.
 * @param {string[]} headings
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  const kinds = headings.map((heading) => (heading.startsWith("#") ? "figure" : ""));
  const head = h(
    "tr",
    {},
    headings.map((heading, at) => h("th", kinds[at], heading.replace(/^#/, ""))),
  );
  const body = rows.map((cells) =>
    h(
      "tr",
      {},
      cells.map((cell, at) => h("td", kinds[at], cell)),
    ),
  );
  return h("div", "table", h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

/**
 * A page whose content scrolls under its title.
 * @type {(title: Child, about: Child, actions: Child, ...content: Child[]) => HTMLElement}
 */
export const page = (title, about, actions, ...content) =>
  h("div", "page", pageHead(title, about, actions), h("div", "scroller", h("div", "content", content)));

/** @type {(title: Child, about: Child, actions: Child, ...more: Child[]) => HTMLElement} */
export const pageHead = (title, about, actions, ...more) =>
  h(
    "header",
    "page-head",
    h("div", "title", h("h1", {}, title), h("p", {}, about)),
    h("div", "actions", actions),
    more,
  );

/** @type {(label: string, text: string) => HTMLElement} */
export const copyButton = (label, text) =>
  button(label, () => navigator.clipboard.writeText(text).then(() => toast("Copied.")), {
    icon: "copy",
    iconOnly: true,
    kind: "quiet",
  });
