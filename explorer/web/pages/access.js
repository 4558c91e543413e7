// Who may connect: keys, connection strings and allowed addresses.

import { key as ownKey, manage, path, setKey } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { API_TITLES, sentence } from "../lib/format.js";
import { badge, button, card, copyButton, field, form, notice, page, toast } from "../widgets/controls.js";
import { dialog } from "../widgets/dialog.js";

/** What start-up prints after an address, to explain it. */
const REMARK = / {3}\(.*/;
const MASK = "••••••••••••••••";

/** @type {(label: Child, content: Child) => HTMLElement} */
const entry = (label, content) => h("div", "entry", h("div", {}, label), h("div", {}, content));

export async function keysPage() {
  const content = h("div", "stack");
  let keys = /** @type {Key[]} */ ([]);
  let connections = /** @type {{ api: Api, lines: string[] }[]} */ ([]);
  let isRevealed = false;

  async function load() {
    [{ keys }, connections] = await Promise.all([manage("GET", "keys"), manage("GET", "connections")]);
    draw();
  }

  /** @type {(label: string, text: string, ...more: Child[]) => HTMLElement} */
  function secret(label, text, ...more) {
    const masked = keys.reduce(
      (rest, { key }) => rest.replaceAll(key, MASK).replaceAll(encodeURIComponent(key), MASK),
      text,
    );
    return h(
      "div",
      "secret",
      h("code", {}, isRevealed ? text : masked),
      copyButton(`Copy ${label}`, text.replace(REMARK, "")),
      more,
    );
  }

  /** @param {Key} old */
  function regenerate(old) {
    const action = async () => {
      const renewed = /** @type {Key[]} */ ((await manage("POST", path`keys/${old.name}/regenerate`)).keys);
      if (ownKey() === old.key) setKey(renewed.find((one) => one.name === old.name)?.key ?? null);
      await load();
      toast("The key is new.");
    };
    const options = {
      title: `Regenerate the ${sentence(old.name).toLowerCase()} key?`,
      confirm: "Regenerate",
      danger: true,
      action,
    };
    return dialog(options, h("p", {}, "Every client that uses it is cut off at once. Move them to another key first."));
  }

  function draw() {
    const keyRows = keys.map((one) => {
      const title = one.canRegenerate ? undefined : "The server was started with this key.";
      const naming = { "aria-label": `Regenerate ${one.name}`, "data-focus": one.name, title };
      const renew = button("Regenerate", () => regenerate(one), {
        kind: "small",
        disabled: !one.canRegenerate,
        ...naming,
      });
      return entry(
        [sentence(one.name.replace("-read-only", "")), one.readOnly && badge("Read-only")],
        secret(one.name, one.key, renew),
      );
    });
    const connectionRows = connections.map(({ api, lines }) =>
      entry(
        API_TITLES[api],
        lines.map((line) => secret(`for ${API_TITLES[api]}`, line)),
      ),
    );
    const certificate = h("a", { href: "emulator.pem", download: "orrery.pem" }, "Download the certificate");
    fill(
      content,
      card(
        "Connection strings",
        "They hold the primary key.",
        h("div", "entries", connectionRows, entry("TLS", certificate)),
      ),
      card(
        "Account keys",
        "There are two of each kind, so that one can change while clients use the other.",
        h("div", "entries", keyRows),
      ),
    );
  }

  await load();
  const reveal = button(
    "Show keys",
    () => {
      isRevealed = !isRevealed;
      reveal.ariaPressed = String(isRevealed);
      draw();
    },
    { icon: "eye", "aria-pressed": "false" },
  );
  return page("Keys", "The user is localhost, and the password is a key", reveal, content);
}

export async function networkPage() {
  const rules = /** @type {{ addresses: string[], client: string, kept: boolean }} */ (
    await manage("GET", "allowed-addresses")
  );
  const typed = h(
    "textarea",
    { class: "mono", rows: 7, spellcheck: "false", placeholder: "10.0.0.0/8\n192.168.1.20" },
    rules.addresses.join("\n"),
  );
  const save = async () => {
    const addresses = typed.value.split(/[\s,;]+/).filter(Boolean);
    await manage("PUT", "allowed-addresses", { addresses });
    toast(addresses.length ? "Only these addresses may connect." : "Any address may connect.");
  };
  const fields = [
    field(
      "Addresses and blocks",
      typed,
      `One on each line. With none, any address may connect. You are at ${rules.client}.`,
    ),
    !rules.kept && notice("warning", "The server was started with --allow-from, which applies again after a restart."),
  ];
  const content = card(
    "Firewall",
    "It covers every API. This machine may always connect, and a key is always needed.",
    form(save, fields, button("Save", null, { kind: "primary" })),
  );
  return page("Allowed addresses", "Where clients may connect from", undefined, h("div", "stack narrow", content));
}
