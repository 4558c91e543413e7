// Regions on a map of dots.

import { h, svg } from "../lib/dom.js";

/** Azure's larger regions, as longitude and latitude. */
export const PLACES = new Map(
  Object.entries({
    "Australia East": [151.2, -33.9],
    "Brazil South": [-46.6, -23.6],
    "Canada Central": [-79.4, 43.7],
    "Central India": [73.9, 18.6],
    "Central US": [-93.6, 41.6],
    "Chile Central": [-70.7, -33.4],
    "East Asia": [114.2, 22.3],
    "East US": [-79.8, 37.4],
    "France Central": [2.4, 46.4],
    "Germany West Central": [8.7, 50.1],
    "Japan East": [139.8, 35.7],
    "Korea Central": [127, 37.6],
    "Mexico Central": [-100.4, 20.6],
    "New Zealand North": [174.8, -36.8],
    "North Europe": [-6.3, 53.3],
    "South Africa North": [28.2, -25.7],
    "South Central US": [-98.5, 29.4],
    "Southeast Asia": [103.8, 1.3],
    "Sweden Central": [17.1, 60.7],
    "UAE North": [55.3, 25.3],
    "UK South": [-0.8, 50.9],
    "West Europe": [4.9, 52.4],
    "West US": [-122.4, 37.8],
    "West US 2": [-119.9, 47.2],
  }),
);

/** Rough coasts, as pairs of longitude and latitude. An outline inside another is a sea. */
const COASTS = [
  // North America, Greenland, the Arctic islands and Cuba
  `-166 68 -157 71 -141 70 -128 70 -110 68 -95 70 -84 69 -87 64 -94 60 -92 57 -82 55 -80 51 -77 56 -78 62 -72 62 -68 58
   -64 60 -56 53 -60 50 -66 49 -61 46 -70 43 -75 38 -76 35 -81 31 -80 25 -84 30 -94 30 -97 27 -97 21 -94 18 -90 21 -87 21
   -88 16 -83 15 -83 10 -77 9 -79 7 -85 9 -88 13 -96 15 -105 19 -109 25 -114 31 -110 23 -115 28 -118 34 -124 39 -124 48
   -131 55 -138 59 -148 60 -154 58 -163 55 -158 59 -165 61 -161 65`,
  "-72 78 -20 78 -22 70 -38 65 -43 60 -49 61 -54 68 -58 75",
  "-88 73 -76 73 -62 66 -65 62 -76 65 -73 68 -88 70",
  "-124 74 -104 74 -102 69 -116 69 -125 72",
  "-85 23 -79 23 -69 19 -74 18 -79 21",
  // South America
  `-77 8 -72 12 -62 11 -52 5 -50 0 -40 -3 -35 -6 -39 -14 -41 -22 -48 -26 -54 -35 -58 -38 -65 -41 -66 -47 -69 -52 -66 -55
   -74 -53 -75 -46 -73 -37 -70 -19 -76 -14 -81 -5 -80 1`,
  // Africa and Madagascar
  `-6 36 10 37 11 33 19 30 22 33 32 31 37 21 43 11 51 12 47 4 39 -5 41 -15 35 -21 33 -28 26 -34 18 -35 12 -18 13 -10
   9 -1 9 4 4 6 -8 4 -13 8 -17 14 -17 21 -10 30`,
  "49 -12 51 -16 47 -25 43 -24 44 -16",
  // Eurasia, with the Black Sea and the Caspian
  `-9 37 -9 43 -1 44 -4 48 4 52 8 54 8 57 11 57 12 54 21 55 23 59 29 60 22 60 21 63 25 65 21 66 17 62 19 60 15 55 11 59
   5 58 5 62 14 67 24 71 41 67 44 68 60 69 70 73 80 73 100 77 113 74 130 72 142 73 160 70 180 69 180 64 164 60 162 55
   157 51 155 57 160 61 143 59 136 55 141 52 137 45 129 40 130 35 126 34 125 39 118 39 122 37 120 35 122 29 116 22 106 21
   109 13 105 9 100 13 100 8 104 1 98 8 97 17 91 22 86 20 80 15 80 10 77 7 72 20 66 25 57 26 48 30 51 24 56 26 60 22
   55 17 44 12 39 21 34 29 36 36 27 37 26 40 23 37 19 42 13 45 18 40 16 38 9 44 3 43 -1 37`,
  "28 42 31 46 37 45 41 42",
  "47 45 52 47 54 37 49 38",
  // Iceland, Britain, Ireland and Japan
  "-24 66 -14 66 -14 64 -22 63",
  "-5 50 2 51 1 54 -2 59 -6 58 -5 55 -3 54",
  "-10 51 -6 52 -6 55 -10 55",
  "130 31 141 35 142 41 146 44 141 46 139 39 130 35",
  // The islands of South East Asia, Australia and New Zealand
  "95 6 104 -1 107 -6 116 -7 116 -9 104 -7",
  "109 2 117 7 119 1 116 -4 110 -3",
  "120 19 123 18 127 7 122 7",
  "119 1 124 1 123 -5 119 -5",
  "131 -1 141 -2 150 -10 138 -8",
  "114 -22 122 -17 131 -11 137 -12 136 -15 140 -17 142 -11 147 -19 153 -26 150 -38 141 -39 137 -33 130 -31 115 -35",
  "173 -35 179 -38 175 -42 170 -47 166 -46 173 -40",
];

const [WEST, EAST, NORTH, SOUTH] = [-170, 182, 76, -57];
const DOT_DEGREES = 2.2;
/** Stretching latitudes a little gives the continents their familiar shapes. */
const STRETCH = 1.15;

/** @param {number[]} place */
const project = ([longitude, latitude]) => [longitude - WEST, (NORTH - latitude) * STRETCH];

let dots = "";

function land() {
  const pen = document.createElement("canvas").getContext("2d");
  if (dots || !pen) return dots;
  const coasts = new Path2D(COASTS.map((coast) => `M${coast}z`).join(""));
  for (let latitude = NORTH - 1; latitude > SOUTH; latitude -= DOT_DEGREES / STRETCH) {
    for (let longitude = WEST; longitude < EAST; longitude += DOT_DEGREES) {
      if (pen.isPointInPath(coasts, longitude, latitude, "evenodd")) dots += `M${project([longitude, latitude])}h0`;
    }
  }
  return dots;
}

/** Azure takes `westus` for "West US". */
const plain = (/** @type {string} */ name) => name.toLowerCase().replace(/[^a-z\d]/g, "");

/** @type {(regions: Region[], name: string) => Region | undefined} */
export const regionNamed = (regions, name) => regions.find((region) => plain(region.name) === plain(name));

/**
 * A region with a name of the user's own has no place, and is left off.
 * @param {Region[]} regions
 * @param {(name: string) => void} add
 */
export function regionMap(regions, add) {
  const spots = [...PLACES].map(([name, place]) => ({ name, at: project(place), region: regionNamed(regions, name) }));
  const used = spots.filter((spot) => spot.region);
  const hub = used.find((spot) => spot.region === regions[0]);
  const links = used.map(({ at: [x, y], region }) => {
    if (!hub || region === hub.region) return undefined;
    const [fromX, fromY] = hub.at;
    const d = `M${fromX} ${fromY}Q${(fromX + x) / 2} ${(fromY + y) / 2 - Math.abs(x - fromX) / 5} ${x} ${y}`;
    return svg("path", { class: `link ${region?.state}`, d });
  });
  const markers = spots.map(({ name, at: [cx, cy], region }) =>
    region
      ? svg("circle", { class: `used ${region.writes ? "writes" : ""} ${region.state}`, cx, cy, r: 2.2 })
      : svg("circle", { class: "free", cx, cy, r: 1.3, onclick: () => add(name) }, svg("title", {}, `Add ${name}`)),
  );
  const labels = used.map(({ name, at: [x, y] }) => {
    const isCrowded = used.some(({ at }) => at[1] < y && y - at[1] < 8 && Math.abs(at[0] - x) < 40);
    return svg("text", { x: Math.min(x, EAST - WEST - 22), y: y + (isCrowded ? 7.5 : -4.5) }, name);
  });
  const label = `Map of ${regions.map(({ name }) => name).join(", ")}`;
  const picture = { viewBox: `0 0 ${project([EAST, SOUTH]).join(" ")}`, role: "img", "aria-label": label };
  return h("div", "map", svg("svg", picture, svg("path", { class: "land", d: land() }), links, markers, labels));
}
