// Icons, as strokes on a grid of 16.

import { svg } from "../lib/dom.js";

/** @type {(x: number, y: number, r: number) => string} */
const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const SHAPES = {
  advisor: `${ring(8, 8, 6)}M10.5 5.5 9.2 9.2 5.5 10.5 6.8 6.8z`,
  calculator: "M3.5 2h9v12h-9zM6 5h4M6 8.2h.01M10 8.2h.01M6 11.2h.01M10 11.2h.01",
  chevron: "m6 4 4 4-4 4",
  consistency: "M2 4.5h7M12.5 4.5H14M2 11.5h1.5M7 11.5h7" + ring(10.75, 4.5, 1.75) + ring(5.25, 11.5, 1.75),
  copy: "M6 6h7.5v7.5H6zM10 3.5v-1H2.5V10h1",
  database: "M3 4c0-2.6 10-2.6 10 0S3 6.6 3 4v8c0 2.6 10 2.6 10 0V4M3 8c0 2.6 10 2.6 10 0",
  documents: "M4 2h5l3.5 3.5V14H4zM9 2v3.5h3.5M6.5 8.5H10M6.5 11H10",
  entities: "M2 3h12v10H2zM2 6.5h12M6 3v10",
  eye: `M1.5 8C4.5 2.7 11.5 2.7 14.5 8 11.5 13.3 4.5 13.3 1.5 8${ring(8, 8, 1.75)}`,
  good: `${ring(8, 8, 6)}m3.5 .2 1.8 1.8 3.2-3.7`,
  graph: `${ring(4, 11.5, 2)}${ring(7, 3.5, 1.75)}${ring(12.5, 9.5, 1.75)}M4.7 9.6 6.4 5.2M8.2 4.8l3.1 3.4`,
  key: `${ring(5, 11, 3)}M7.2 8.8 13.5 2.5M11 5l2 2`,
  left: "m10 4-4 4 4 4",
  moon: "M13.5 9.5A5.8 5.8 0 1 1 6.5 2.5a4.9 4.9 0 0 0 7 7",
  network: "M8 1.8 13 3.7V8c0 3-2.2 5.2-5 6.2C5.2 13.2 3 11 3 8V3.7z",
  note: `${ring(8, 8, 6)}M8 7.5V11M8 5.2h.01`,
  overview: "M2.5 2.5h4.3v4.3H2.5zM9.2 2.5h4.3v4.3H9.2zM2.5 9.2h4.3v4.3H2.5zM9.2 9.2h4.3v4.3H9.2z",
  play: "M4.5 2.8 13 8l-8.5 5.2z",
  plus: "M8 3v10M3 8h10",
  problem: `${ring(8, 8, 6)}M6 6l4 4M10 6l-4 4`,
  refresh: "M13.2 9.5a5.4 5.4 0 1 1-.9-4.8L13.5 6M13.5 2.5V6H10",
  regions: `${ring(8, 8, 6)}h12M8 2c-3.3 3.3-3.3 8.7 0 12 3.3-3.3 3.3-8.7 0-12`,
  rows: "M2 3h12v10H2zM2 6.4h12M2 9.7h12",
  signOut: "M6 2.5H3v11h3M10.5 5l3 3-3 3M13.5 8H6.5",
  trash: "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9",
  warning: "M8 2.3 14.3 13.3H1.7zM8 6.7v3M8 11.5h.01",
};

/** @typedef {keyof typeof SHAPES} IconName */

/** @param {IconName} name */
export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: SHAPES[name] }));
