// Builds elements. Text only ever becomes a text node, so stored data cannot become markup.

/**
 * A property that starts with `on` is a listener; any other is an attribute, and left out if it is false or undefined.
 * @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Properties
 */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Properties | string} [properties] a string is the class
 * @param {Child[]} children
 */
export function h(tag, properties = {}, ...children) {
  return build(document.createElement(tag), properties, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Properties | string} [properties]
 * @param {Child[]} children
 */
export function svg(tag, properties = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);
}

/**
 * @template {HTMLElement | SVGElement} Built
 * @param {Built} element
 * @param {Properties | string} properties
 * @param {Child[]} children
 */
function build(element, properties, children) {
  for (const [name, value] of Object.entries(typeof properties === "string" ? { class: properties } : properties)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value === false || value === undefined || value === null) continue;
    // The page's policy forbids the attribute, but not this.
    else if (name === "style") element.style.cssText = String(value);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  return fill(element, children);
}

/**
 * Replaces an element's children. If the focus was on one with a `data-focus` name, its successor gets it.
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement?.getAttribute("data-focus");
  const fragment = document.createDocumentFragment();
  /** @param {Child} child */
  const add = (child) => void (Array.isArray(child) ? child.forEach(add) : child && fragment.append(child));
  add(children);
  parent.replaceChildren(fragment);
  const successor = focused && parent.querySelector(`[data-focus="${CSS.escape(focused)}"]`);
  if (successor instanceof HTMLElement || successor instanceof SVGElement) successor.focus({ preventScroll: true });
  return parent;
}

let lastId = 0;
export const newId = () => `e${++lastId}`;

/**
 * Lets the arrow keys, Home and End move the focus among the elements that match.
 * @param {string} selector
 * @param {(element: HTMLElement) => void} [arrive]
 */
export function arrowKeys(selector, arrive) {
  /** @param {KeyboardEvent & { currentTarget: HTMLElement }} event */
  return (event) => {
    const all = [.../** @type {NodeListOf<HTMLElement>} */ (event.currentTarget.querySelectorAll(selector))];
    const at = all.findIndex((element) => element === event.target);
    const next = all[{ ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: all.length - 1 }[event.key] ?? -1];
    if (at < 0 || !next) return;
    event.preventDefault();
    next.focus();
    arrive?.(next);
  };
}

/**
 * Repeats work while the page is in view. A round starts only when the one before has ended.
 * @param {AbortSignal} signal
 * @param {number} milliseconds
 * @param {() => Promise<unknown>} work
 */
export async function poll(signal, milliseconds, work) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
    if (signal.aborted) return;
    // The sidebar tells when the server is gone, and the next round may succeed.
    if (!document.hidden) await work().catch(() => {});
  }
}

/**
 * Wraps work so that only its latest call may show a result.
 * @template {unknown[]} Arguments
 * @param {(isLatest: () => boolean, ...given: Arguments) => Promise<void>} work
 * @returns {(...given: Arguments) => Promise<void>}
 */
export function latest(work) {
  let calls = 0;
  return (...given) => {
    const call = ++calls;
    return work(() => call === calls, ...given);
  };
}
