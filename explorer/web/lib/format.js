// Figures and names for people.

/** @type {Record<Api, string>} */
export const API_TITLES = {
  sql: "NoSQL",
  mongo: "MongoDB",
  cassandra: "Cassandra",
  gremlin: "Gremlin",
  table: "Table",
  postgres: "PostgreSQL",
};

const BYTE_UNITS = ["B", "KB", "MB", "GB", "TB"];

/** @type {(value: number, decimals?: number) => string} */
export const number = (value, decimals = 0) => value.toLocaleString("en", { maximumFractionDigits: decimals });

/** A figure with the decimals that its size deserves. */
export const figure = (/** @type {number} */ value) => number(value, value < 10 ? 2 : value < 100 ? 1 : 0);

export const percent = (/** @type {number} */ share) => `${number(100 * share)}%`;

/** @type {(count: number, one: string, many?: string) => string} */
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;

/** @param {number} size */
export function byteUnit(size) {
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), BYTE_UNITS.length - 1);
  return { name: BYTE_UNITS[power], size: 1024 ** power };
}

/** @param {number} size */
export function bytes(size) {
  const unit = byteUnit(size);
  return `${number(size / unit.size, size / unit.size < 100 ? 1 : 0)} ${unit.name}`;
}

/** @param {number} milliseconds */
export const duration = (milliseconds) =>
  milliseconds < 1000 ? `${figure(milliseconds)} ms` : `${figure(milliseconds / 1000)} s`;

/** @param {number} unixSeconds */
export const clockTime = (unixSeconds) => new Date(1000 * unixSeconds).toLocaleTimeString("en-GB");

/** `primary-read-only` becomes "Primary read only". */
export const sentence = (/** @type {string} */ name) => name[0].toUpperCase() + name.slice(1).replaceAll("-", " ");

/** @param {Offer} offer */
export function throughput({ mode, units }) {
  const rate = `${number(units ?? 0)} RU/s`;
  const texts = { manual: rate, autoscale: `Up to ${rate}`, shared: `Shares ${rate}`, serverless: "Serverless" };
  return mode === "default" || mode === "none" ? "Unlimited" : texts[mode];
}
