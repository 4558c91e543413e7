// A text area that lies, transparent, over a coloured copy of its text. The server says what the colours are.

import { manage } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";

const MAX_COLOURED_CHARACTERS = 40_000;

/** @typedef {[kind: string, length: number][]} Line */

/**
 * `submit` is called on Ctrl+Enter and Ctrl+S.
 * @param {{ label: string, grammar: "json" | "query" | "script", text?: string, placeholder?: string,
 *   change?: () => void, submit?: () => void }} options
 */
export function editor({ label, grammar, text = "", placeholder, change, submit }) {
  const copy = h("div", { class: "copy", "aria-hidden": "true" });
  const area = h("textarea", { "aria-label": label, placeholder, rows: 1, spellcheck: "false", autocapitalize: "off" });
  /** The colours of the text as it last was. They serve until the server has answered. */
  let known = { lines: [""], colours: /** @type {Line[]} */ ([]) };
  let isAsking = false;

  function paint() {
    if (area.value.length > MAX_COLOURED_CHARACTERS) return void fill(copy, `${area.value}\n`);
    const byText = new Map(known.lines.map((line, at) => [line, known.colours[at]]));
    const colours = (/** @type {string} */ line, /** @type {number} */ at) =>
      (line === known.lines[at] ? undefined : byText.get(line)) ?? known.colours[at] ?? [];
    fill(
      copy,
      area.value.split("\n").map((line, at) => colouredLine(line, colours(line, at))),
    );
  }

  async function recolour() {
    const asked = area.value;
    if (isAsking || asked.length > MAX_COLOURED_CHARACTERS) return;
    isAsking = true;
    const colours = await manage("POST", "drawing/code", { grammar, text: asked }).catch(() => []);
    isAsking = false;
    known = { lines: asked.split("\n"), colours };
    paint();
    if (area.value !== asked) recolour();
  }

  /** @param {string} newText */
  function set(newText) {
    area.value = newText;
    known = { lines: [], colours: [] };
    paint();
    recolour();
  }

  area.oninput = () => {
    paint();
    recolour();
    change?.();
  };
  area.onkeydown = (event) => {
    if ((event.ctrlKey || event.metaKey) && (event.key === "Enter" || event.key === "s")) {
      event.preventDefault();
      if (submit) submit();
      else area.form?.requestSubmit();
    } else if (event.key === "Enter" && !event.isComposing) {
      const before = area.value.slice(0, area.selectionStart);
      const line = before.slice(before.lastIndexOf("\n") + 1);
      const margin = (/^\s*/.exec(line)?.[0] ?? "") + (/[{[(]\s*$/.test(line) ? "  " : "");
      // Unlike a change to the value, this can be undone.
      if (document.execCommand("insertText", false, `\n${margin}`)) event.preventDefault();
    }
  };
  set(text);
  return { element: h("div", "editor", h("div", "sheet", copy, area)), area, set, text: () => area.value };
}

/**
 * @param {string} line
 * @param {Line} colours
 */
function colouredLine(line, colours) {
  let at = 0;
  const parts = colours.map(([kind, length]) => {
    const part = line.slice(at, (at += length));
    return kind ? h("span", `code-${kind}`, part) : part;
  });
  return h("div", {}, parts, line.slice(at));
}
