// The management API. The key is kept for this tab only, and is never a cookie.

import { parse } from "./json.js";

const KEY = "orrery.key";
const NEW_KEY_MS = 1000;

export class Refusal extends Error {
  /**
   * @param {number} status 0 if the server did not answer
   * @param {string} message
   */
  constructor(status, message) {
    super(message.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1)));
    this.status = status;
  }
}

export const key = () => sessionStorage.getItem(KEY);

/** @param {string | null} text */
export function setKey(text) {
  if (text === null) sessionStorage.removeItem(KEY);
  else sessionStorage.setItem(KEY, text);
}

let clockOffsetMs = 0;
/** Signatures carry the time, and a server in a virtual machine may have drifted. */
export const serverTime = () => new Date(Date.now() + clockOffsetMs);

/**
 * @param {string} path
 * @param {RequestInit} options
 */
export async function send(path, options) {
  const response = await fetch(path, { ...options, cache: "no-store", credentials: "omit" }).catch(() => {
    throw new Refusal(0, "The server does not answer.");
  });
  clockOffsetMs = Date.parse(response.headers.get("date") ?? "") - Date.now() || 0;
  return response;
}

/** @param {Response} response */
export async function refusal(response) {
  const body = await response.json().catch(() => ({}));
  return new Refusal(response.status, readable(body.message ?? `The server answered ${response.status}.`));
}

/**
 * The NoSQL API wraps some messages in JSON, as Azure does.
 * @param {string} message
 */
function readable(message) {
  try {
    const wrapped = JSON.parse(message.replace(/^Message: /, "").split("\r\n")[0]);
    const errors = /** @type {Json[]} */ (wrapped.errors ?? wrapped.Errors);
    return errors.map((error) => error.message ?? error).join("\n");
  } catch {
    return message;
  }
}

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body] sent as JSON, unless it is a file
 */
async function call(method, path, body) {
  const used = key();
  const response = await send(`api/${path}`, {
    method,
    headers: { authorization: `Bearer ${used}` },
    body: body instanceof Blob ? body : JSON.stringify(body),
  });
  // The page may be about to learn the key that replaces this one.
  if (response.status === 401) setTimeout(() => key() === used && dispatchEvent(new Event("signedout")), NEW_KEY_MS);
  if (!response.ok) throw await refusal(response);
  return response.text();
}

/** @type {(method: string, path: string, body?: unknown) => Promise<Json>} */
export const manage = async (method, path, body) => JSON.parse(await call(method, path, body));

/**
 * For an answer that holds users' data, whose numbers must keep every digit.
 * @type {(path: string, body: unknown) => Promise<Json>}
 */
export const readData = async (path, body) => parse(await call("POST", path, body));

/**
 * @param {Api} api
 * @param {Container} container
 * @param {string} text
 * @param {{ pageSize?: number, continuation?: string | null }} [paging]
 * @returns {Promise<Page>}
 */
export function query(api, { database, name }, text, { pageSize = 100, continuation } = {}) {
  return readData(`query/${api}`, { database, container: name, text, pageSize, continuation });
}

/** A template whose values are each one segment of a path. */
export function path(/** @type {TemplateStringsArray} */ texts, /** @type {string[]} */ ...values) {
  return String.raw({ raw: texts }, ...values.map(encodeURIComponent));
}
