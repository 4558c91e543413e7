// A chart that the server draws to fit, in the page's colours, with a readout for the pointer and the arrow keys.

import { manage } from "../lib/api.js";
import { fill, h, latest } from "../lib/dom.js";
import { byteUnit, bytes, figure } from "../lib/format.js";

const HEIGHT = 190;

/**
 * `unit` is a figure's text with `#` for its number, or "bytes". `details` name the points in the readout.
 * @typedef {{ labels: string[], details?: string[], unit: string, series: Record<string, (number | null)[]> }} Data
 */

/**
 * @param {string} title
 * @param {"lines" | "area" | "bars"} kind
 * @param {Data} [firstData]
 */
export function chart(title, kind, firstData) {
  const picture = h("div", "picture");
  const cursor = h("div", { class: "cursor", hidden: true });
  const legend = h("div", "legend");
  const plot = h("div", { class: "plot", tabindex: 0, role: "img", "aria-label": title }, picture, cursor);
  let data = firstData;
  let columns = /** @type {number[]} */ ([]);
  let pointed = -1;

  const draw = latest(async (isLatest) => {
    if (!data || plot.clientWidth < 100) return;
    const all = Object.values(data.series);
    const scale = data.unit === "bytes" ? byteUnit(Math.max(0, ...all.flat().map(Number))) : undefined;
    const series = all.map((values) => values.map((value) => value && value / (scale?.size ?? 1)));
    const unit = scale ? `# ${scale.name}` : data.unit;
    const request = { kind, width: plot.clientWidth, height: HEIGHT, labels: data.labels, series, unit };
    const drawing = await manage("POST", "drawing/chart", request);
    if (!isLatest()) return;
    columns = drawing.columns;
    fill(picture, themed(drawing.svg));
    const names = Object.keys(data.series);
    fill(legend, names.length > 1 && names.map((name, at) => h("span", {}, swatch(at), name)));
    point(pointed);
  });

  /** @param {number} at */
  function point(at) {
    pointed = at;
    cursor.hidden = !data || !(at in columns);
    if (!data || cursor.hidden) return;
    const { unit, series, labels, details = labels } = data;
    const shown = (/** @type {number | null} */ value) =>
      value === null ? "–" : unit === "bytes" ? bytes(value) : unit.replace("#", figure(value));
    const lines = Object.entries(series).map(([name, values], number) =>
      h("div", {}, swatch(number), name, h("b", {}, shown(values[at] ?? null))),
    );
    cursor.style.left = `${columns[at]}px`;
    fill(
      cursor,
      h("div", `readout ${columns[at] > plot.clientWidth / 2 ? "left" : ""}`, h("small", {}, details[at]), lines),
    );
  }

  plot.onpointermove = (event) => {
    const distances = columns.map((x) => Math.abs(event.clientX - plot.getBoundingClientRect().left - x));
    point(distances.indexOf(Math.min(...distances)));
  };
  plot.onpointerleave = plot.onblur = () => point(-1);
  plot.onkeydown = ({ key }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (step) point((Math.max(pointed, 0) + step + columns.length) % columns.length);
  };
  new ResizeObserver(() => draw().catch(() => {})).observe(plot);

  return {
    element: h("figure", "card chart", h("figcaption", {}, h("h2", {}, title), legend), plot),
    update: (/** @type {Data} */ newData) => ((data = newData), draw()),
  };
}

const swatch = (/** @type {number} */ at) => h("i", { class: "swatch", style: `background: var(--ink-${at + 1})` });

/**
 * The server writes the colour N as `#00000N`.
 * @param {string} text
 */
function themed(text) {
  const drawing = document.adoptNode(new DOMParser().parseFromString(text, "image/svg+xml").documentElement);
  for (const shape of /** @type {NodeListOf<SVGElement>} */ (drawing.querySelectorAll("*"))) {
    for (const paint of ["fill", "stroke"]) {
      const number = /^#00000([1-9])$/.exec(shape.getAttribute(paint) ?? "")?.[1];
      if (number) shape.style.setProperty(paint, `var(--ink-${number})`);
    }
  }
  return drawing;
}
