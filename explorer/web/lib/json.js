// JSON that keeps every digit, and how it is shown.

import { h } from "./dom.js";

/** Beyond this many characters, colours would cost more than they give. */
const MAX_COLOURED = 200_000;
/** A list or an object within another stays on one line if it is about this short. */
const MAX_INLINE_CHARACTERS = 72;
const TOKEN = /"(?:[^"\\]+|\\.)*"|[{[]\s*[}\]]|[{}[\],:]|[^\s{}[\],:"]+/g;

/**
 * A number that JavaScript would round stays as its text, which `JSON.stringify` writes back.
 * @param {string} text
 * @returns {Json}
 */
export function parse(text) {
  return JSON.parse(text, (_, value, /** @type {{ source?: string } | undefined} */ { source } = {}) => {
    const isRounded =
      typeof value === "number" && source && String(value) !== source && /\d[\d.]{15}|e\+?\d{3}/i.test(source);
    return (isRounded && JSON.rawJSON?.(source)) || value;
  });
}

/** @param {Json} value */
export const isObject = (value) =>
  value !== null && typeof value === "object" && !Array.isArray(value) && !JSON.isRawJSON?.(value);

/**
 * Parses what a user typed.
 * @param {string} text
 * @param {string} subject
 */
export function parseTyped(text, subject) {
  try {
    return parse(text);
  } catch (error) {
    throw new Error(`${subject} is not valid JSON: ${/** @type {Error} */ (error).message}`, { cause: error });
  }
}

/**
 * Lays out JSON text without parsing it, so no digit and no order of fields changes.
 * @param {string} text
 */
export function indent(text) {
  let depth = 0;
  const line = () => `\n${"  ".repeat(depth)}`;
  const laidOut = (text.match(TOKEN) ?? []).map((token) => {
    if (token === "{" || token === "[") return (depth++, token + line());
    if (token === "}" || token === "]") return (depth--, line() + token);
    return token === "," ? token + line() : token === ":" ? ": " : token;
  });
  return laidOut.join("");
}

/** @type {Record<string, (content: Json) => string>} */
const SHELL_FORMS = {
  $oid: (hex) => `ObjectId("${hex}")`,
  $numberInt: (digits) => digits,
  $numberDouble: (digits) => digits,
  $numberLong: (digits) => `Long("${digits}")`,
  $numberDecimal: (digits) => `Decimal128("${digits}")`,
  $date: ({ $numberLong }) => `ISODate("${new Date(Number($numberLong)).toJSON() ?? $numberLong}")`,
  $regularExpression: ({ pattern, options }) => `/${pattern}/${options}`,
  $timestamp: ({ t, i }) => `Timestamp({ t: ${t}, i: ${i} })`,
  $binary: ({ base64, subType }) => `BinData(${parseInt(subType, 16)}, "${base64}")`,
  $minKey: () => "MinKey()",
  $maxKey: () => "MaxKey()",
};

/**
 * A typed value of MongoDB's Extended JSON, as mongosh writes it.
 * @param {Json} value
 */
function shellForm(value) {
  const [name, ...others] = isObject(value) ? Object.keys(value) : [];
  const isTyped = others.length === 0 && Object.hasOwn(SHELL_FORMS, name) && value[name] !== null;
  return isTyped ? SHELL_FORMS[name](value[name]) : undefined;
}

/**
 * A value on one line, as in the cell of a table.
 * @param {Json} value
 * @param {Api} [api]
 * @returns {string}
 */
export function oneLine(value, api) {
  if (value === undefined || typeof value === "string") return value ?? "";
  return parts(value, api, null)
    .map(([, text]) => text)
    .join("");
}

/**
 * It stops counting once the room is used up.
 * @type {(value: Json, room: number) => number}
 */
function roomLeft(value, room) {
  if (value === null || typeof value !== "object") return room - String(value).length - 2;
  for (const name in value) {
    if (room <= 0) break;
    room = roomLeft(value[name], room - (Array.isArray(value) ? 2 : name.length + 4));
  }
  return room;
}

/**
 * The pieces of a value's text, each with its kind.
 * @param {Json} whole
 * @param {Api | undefined} api
 * @param {string | null} outermostMargin null for one line
 */
function parts(whole, api, outermostMargin) {
  /** @type {[string, string][]} */
  const out = [];
  /** @type {(value: Json, margin: string | null) => void} */
  const write = (value, margin) => {
    const typed = api === "mongo" && shellForm(value);
    const isList = Array.isArray(value);
    if (typed) return void out.push([/^[A-Z].*\)$/.test(typed) ? "call" : "number", typed]);
    if (!isList && !isObject(value)) {
      const kind = typeof value === "string" ? "string" : value === null || value === !!value ? "literal" : "number";
      return void out.push([kind, JSON.stringify(value)]);
    }
    const entries = Object.entries(value);
    const isShort = margin !== outermostMargin && roomLeft(value, MAX_INLINE_CHARACTERS) > 0;
    const inner = margin === null || isShort || !entries.length ? null : `${margin}  `;
    out.push(["", isList ? "[" : "{"]);
    entries.forEach(([name, member], at) => {
      out.push(["", (at ? "," : "") + (inner === null ? (at ? " " : "") : `\n${inner}`)]);
      if (!isList)
        out.push(["name", api === "mongo" && /^[\w$]+$/.test(name) ? name : JSON.stringify(name)], ["", ": "]);
      write(member, inner);
    });
    out.push(["", (inner === null ? "" : `\n${margin}`) + (isList ? "]" : "}")]);
  };
  write(whole, outermostMargin);
  return out;
}

/**
 * @param {Json} value
 * @param {Api} [api]
 */
export function jsonView(value, api) {
  const pieces = parts(value, api, "");
  const text = pieces.map(([, piece]) => piece).join("");
  const coloured = () => pieces.map(([kind, piece]) => (kind ? h("span", `code-${kind}`, piece) : piece));
  return h("pre", { class: "json", tabindex: 0 }, text.length > MAX_COLOURED ? text : coloured());
}
