// The NoSQL API, called as any SDK calls it.

import { key, refusal, send, serverTime } from "./api.js";

const MAX_ATTEMPTS = 8;

/** @param {Container} container */
export const containerLink = ({ database, name }) => ["dbs", database, "colls", name];

/**
 * @param {string} method
 * @param {string[]} link kinds and names in turn; it ends with a kind for a feed
 * @param {{ body?: string | object, headers?: Record<string, string>, byRid?: boolean }} [options]
 */
export async function request(method, link, { body, headers, byRid } = {}) {
  for (let attempt = 1; ; attempt++) {
    const response = await send(`/${link.map(encodeURIComponent).join("/")}`, {
      method,
      headers: { ...(await sign(method, link, byRid)), "x-ms-version": "2020-07-15", ...headers },
      body: typeof body === "string" ? body : JSON.stringify(body),
    });
    if (response.status === 429 && attempt < MAX_ATTEMPTS) {
      await new Promise((resolve) => setTimeout(resolve, Number(response.headers.get("x-ms-retry-after-ms"))));
      continue;
    }
    if (!response.ok) throw await refusal(response);
    const charge = Number(response.headers.get("x-ms-request-charge"));
    return { text: await response.text(), charge, headers: response.headers };
  }
}

/** @param {string[]} link */
export async function read(link) {
  return JSON.parse((await request("GET", link, { headers: { "x-ms-max-item-count": "1000" } })).text);
}

/**
 * @param {string} method
 * @param {string[]} link
 * @param {boolean} [byRid]
 */
async function sign(method, link, byRid) {
  const isFeed = link.length % 2 === 1;
  const kind = link.at(isFeed ? -1 : -2);
  const resource = byRid ? link.at(-1)?.toLowerCase() : link.slice(0, isFeed ? -1 : undefined).join("/");
  const date = serverTime().toUTCString();
  const text = `${method.toLowerCase()}\n${kind}\n${resource}\n${date.toLowerCase()}\n\n`;
  const secret = Uint8Array.from(atob(key() ?? ""), (character) => character.charCodeAt(0));
  const signer = await crypto.subtle.importKey("raw", secret, { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  const signature = new Uint8Array(await crypto.subtle.sign("HMAC", signer, new TextEncoder().encode(text)));
  const token = `type=master&ver=1.0&sig=${btoa(String.fromCharCode(...signature))}`;
  return { authorization: encodeURIComponent(token), "x-ms-date": date };
}

/** @param {Json[]} values */
export function partitionKeyHeader(values) {
  const escape = (/** @type {string} */ unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return { "x-ms-documentdb-partitionkey": JSON.stringify(values).replace(/[^ -~]/g, escape) };
}

/**
 * The names in a path such as `/address/"zip code"`.
 * @param {string} path
 */
export function pathSteps(path) {
  return [...path.matchAll(/\/(?:"([^"]*)"|'([^']*)'|([^/]+))/g)].map((match) => match[1] ?? match[2] ?? match[3]);
}
