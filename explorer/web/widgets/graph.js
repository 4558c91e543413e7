// Gremlin's results, drawn. The server places the vertices; they can then be dragged, inspected and expanded.

import { manage, query } from "../lib/api.js";
import { fill, h, newId, svg } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { isObject, oneLine } from "../lib/json.js";
import { button, problem } from "./controls.js";

const MAX_VERTICES = 200;
const MAX_EDGES = 1000;
const NEIGHBOURS = 25;
/** With more edges than this, their labels would hide the drawing. */
const MAX_LABELLED_EDGES = 40;
const RADIUS = 13;
const COLOURS = 6;

/**
 * @typedef {{ id: string, label: string, properties?: Record<string, Json> }} Vertex
 * @typedef {Vertex & { outV: string, inV: string, outVLabel: string, inVLabel: string }} Edge
 * @typedef {{ x: number, y: number }} Point
 */

/** The vertices and edges anywhere in a value: in a list, a map, a path or a tree. */
export function elementsIn(/** @type {Json} */ value) {
  /** @type {Json[]} */
  const found = [];
  const visit = (/** @type {Json} */ part) => {
    if ((part?.type === "vertex" || part?.type === "edge") && typeof part.id === "string") found.push(part);
    else if (Array.isArray(part) || isObject(part)) Object.values(part).forEach(visit);
  };
  visit(value);
  return found;
}

const quoted = (/** @type {string} */ id) => `'${id.replace(/['\\]/g, "\\$&").replaceAll("\n", "\\n")}'`;

/** A vertex's property is a list of values; an edge's is the value. */
const valueText = (/** @type {Json} */ values) =>
  Array.isArray(values) ? values.map((one) => oneLine(isObject(one) ? one.value : one)).join(", ") : oneLine(values);

/** @param {Vertex} vertex */
function caption({ id, properties = {} }) {
  const text = valueText(properties.name ?? properties.title ?? properties.code ?? id);
  return text.length > 20 ? `${text.slice(0, 19)}…` : text;
}

/**
 * @param {Container} container
 * @param {Json[]} results
 */
export function graphView(container, results) {
  const vertices = /** @type {Map<string, Vertex>} */ (new Map());
  const edges = /** @type {Map<string, Edge>} */ (new Map());
  const canvas = h("div", "canvas");
  const legend = h("div", "legend");
  const inspector = h("aside", { class: "inspector", "aria-label": "Properties", hidden: true });
  const gremlin = async (/** @type {string} */ text) =>
    (await query("gremlin", container, text, { pageSize: MAX_EDGES })).results;

  /** @param {Json} element */
  function add(element) {
    if (element.type === "vertex") {
      if (vertices.has(element.id) || vertices.size < MAX_VERTICES) vertices.set(element.id, element);
      return;
    }
    for (const end of ["outV", "inV"]) {
      if (!vertices.has(element[end])) add({ type: "vertex", id: element[end], label: element[`${end}Label`] });
    }
    if (vertices.has(element.outV) && vertices.has(element.inV) && edges.size < MAX_EDGES)
      edges.set(element.id, element);
  }

  /** Fetches the vertices that only an edge has named, and the edges between vertices that came alone. */
  async function complete(/** @type {boolean} */ wantsEdges) {
    const ids = (/** @type {Vertex[]} */ some) => some.map(({ id }) => quoted(id)).join(",");
    const [all, bare] = [ids([...vertices.values()]), ids([...vertices.values()].filter((one) => !one.properties))];
    if (bare) (await gremlin(`g.V(${bare})`)).forEach(add);
    if (wantsEdges) (await gremlin(`g.V(${all}).outE().where(inV().hasId(${all}))`)).forEach(add);
    const ordered = [...vertices.keys()];
    const pairs = [...edges.values()].map((edge) => [ordered.indexOf(edge.outV), ordered.indexOf(edge.inV)]);
    const places = await manage("POST", "drawing/graph", { vertices: ordered.length, edges: pairs });
    const labels = [...new Set([...vertices.values()].map((vertex) => vertex.label))];
    const colour = (/** @type {string} */ label) => `var(--label-${labels.indexOf(label) % COLOURS})`;
    const points = new Map(ordered.map((id, at) => [id, { x: places[at][0], y: places[at][1] }]));
    fill(canvas, drawing({ vertices, edges, points, colour, inspect }, canvas));
    fill(
      legend,
      labels
        .slice(0, 12)
        .map((label) => h("span", {}, h("i", { class: "swatch", style: `background: ${colour(label)}` }), label)),
      h("span", {}, `${counted(vertices.size, "vertex", "vertices")}, ${counted(edges.size, "edge")}`),
      vertices.size === MAX_VERTICES && h("span", {}, "No more are drawn."),
    );
  }

  /** @param {Vertex | Edge} element */
  function inspect(element) {
    const expand = async () => {
      (await gremlin(`g.V(${quoted(element.id)}).bothE().limit(${NEIGHBOURS})`)).forEach(add);
      await complete(false);
    };
    const properties = [["id", element.id], ...Object.entries(element.properties ?? {})];
    inspector.hidden = false;
    fill(
      inspector,
      h("h2", {}, element.label),
      h(
        "dl",
        {},
        properties.map(([name, values]) => [h("dt", {}, name), h("dd", {}, valueText(values))]),
      ),
      !("outV" in element) && button("Show neighbours", expand, { icon: "graph", kind: "small" }),
    );
  }

  canvas.onclick = ({ target }) => void (target instanceof SVGSVGElement && (inspector.hidden = true));
  canvas.onkeydown = inspector.onkeydown = ({ key }) => void (key === "Escape" && (inspector.hidden = true));
  elementsIn(results).forEach(add);
  complete(edges.size === 0).catch((error) => fill(canvas, problem(error)));
  return h("div", "graph", canvas, legend, inspector);
}

/**
 * @param {{ vertices: Map<string, Vertex>, edges: Map<string, Edge>, points: Map<string, Point>,
 *   colour: (label: string) => string, inspect: (element: Vertex | Edge) => void }} graph
 * @param {HTMLElement} canvas
 */
function drawing({ vertices, edges, points, colour, inspect }, canvas) {
  const at = (/** @type {string} */ id) => /** @type {Point} */ (points.get(id));
  const arrow = newId();
  const head = { id: arrow, viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto" };
  const root = svg(
    "svg",
    { role: "group", "aria-label": "Graph" },
    svg("marker", head, svg("path", { d: "M0 0 8 4 0 8z" })),
  );
  /** What places each shape. */
  const movers = /** @type {(() => void)[]} */ ([]);
  const earlier = /** @type {Map<string, number>} */ (new Map());

  for (const edge of edges.values()) {
    const ends = JSON.stringify([edge.outV, edge.inV]);
    const rank = earlier.get(ends) ?? 0;
    earlier.set(ends, rank + 1);
    const line = svg("path", { "marker-end": `url(#${arrow})` });
    const label = svg("text", {}, edges.size <= MAX_LABELLED_EDGES && edge.label);
    root.append(svg("g", { class: "edge", onclick: () => inspect(edge) }, svg("title", {}, edge.label), line, label));
    movers.push(() => {
      const { path, middle } = curve(at(edge.outV), at(edge.inV), rank);
      line.setAttribute("d", path);
      label.setAttribute("transform", `translate(${middle.x} ${middle.y})`);
    });
  }
  for (const vertex of vertices.values()) {
    const shape = svg(
      "g",
      { class: "vertex", tabindex: 0, role: "button", "aria-label": `${vertex.label} ${caption(vertex)}` },
      svg("circle", { r: RADIUS, style: `fill: ${colour(vertex.label)}` }),
      svg("text", { y: RADIUS + 15 }, caption(vertex)),
    );
    shape.onfocus = shape.onclick = () => inspect(vertex);
    onDrag(shape, root, (dx, dy) => {
      points.set(vertex.id, { x: at(vertex.id).x + dx, y: at(vertex.id).y + dy });
      movers.forEach((move) => move());
    });
    root.append(shape);
    movers.push(() => shape.setAttribute("transform", `translate(${at(vertex.id).x} ${at(vertex.id).y})`));
  }
  movers.forEach((move) => move());
  frame(root, [...points.values()], canvas);
  return root;
}

/**
 * An edge bends to its right, so that those between the same vertices stay apart.
 * @param {Point} from
 * @param {Point} to
 * @param {number} rank
 */
function curve(from, to, rank) {
  if (from === to) {
    const [x, y, size] = [from.x, from.y - RADIUS, 30 + 12 * rank];
    const path = `M${x - 6} ${y}C${x - size} ${y - size} ${x + size} ${y - size} ${x + 6} ${y}`;
    return { path, middle: { x, y: y - size } };
  }
  const bend = 0.08 + 0.22 * rank;
  const control = { x: (from.x + to.x) / 2 - bend * (to.y - from.y), y: (from.y + to.y) / 2 + bend * (to.x - from.x) };
  const rim = (/** @type {Point} */ { x, y }) => {
    const share = (RADIUS + 3) / (Math.hypot(control.x - x, control.y - y) || 1);
    return `${x + share * (control.x - x)} ${y + share * (control.y - y)}`;
  };
  const middle = { x: (from.x + to.x + 2 * control.x) / 4, y: (from.y + to.y + 2 * control.y) / 4 };
  return { path: `M${rim(from)}Q${control.x} ${control.y} ${rim(to)}`, middle };
}

/**
 * Shows all the points, at no more than their natural size. Dragging pans; the wheel, + and - zoom.
 * @param {SVGSVGElement} root
 * @param {Point[]} points
 * @param {HTMLElement} canvas
 */
function frame(root, points, canvas) {
  const [xs, ys] = [points.map(({ x }) => x), points.map(({ y }) => y)];
  const [left, right, top, bottom] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
  const width = Math.max(right - left + 160, canvas.clientWidth / 1.15);
  const height = Math.max(bottom - top + 130, canvas.clientHeight / 1.15);
  let [x, y, zoom] = [(left + right) / 2, (top + bottom) / 2 + 24, 1];
  const show = () =>
    root.setAttribute(
      "viewBox",
      `${x - (width * zoom) / 2} ${y - (height * zoom) / 2} ${width * zoom} ${height * zoom}`,
    );
  const zoomBy = (/** @type {number} */ factor) => {
    zoom = Math.min(4, Math.max(0.1, zoom * factor));
    show();
  };
  onDrag(root, root, (dx, dy) => {
    [x, y] = [x - dx, y - dy];
    show();
  });
  root.onwheel = (event) => {
    event.preventDefault();
    zoomBy(1.002 ** event.deltaY);
  };
  root.onkeydown = ({ key }) => zoomBy({ "+": 0.8, "-": 1.25 }[key] ?? 1);
  show();
}

/**
 * @param {SVGElement} handle
 * @param {SVGSVGElement} root
 * @param {(dx: number, dy: number) => void} move in the drawing's units
 */
function onDrag(handle, root, move) {
  handle.onpointerdown = (event) => {
    if (handle !== root || event.target === root) handle.setPointerCapture(event.pointerId);
  };
  handle.onpointermove = (event) => {
    const scale = root.getScreenCTM()?.a ?? 1;
    if (handle.hasPointerCapture(event.pointerId)) move(event.movementX / scale, event.movementY / scale);
  };
}
