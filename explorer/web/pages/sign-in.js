// Asks for the key.

import { Refusal, setKey } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { button, field, form, notice, textInput } from "../widgets/controls.js";

/**
 * @param {() => Promise<void>} start
 * @param {string} [reason] why the user is not signed in
 */
export function signInPage(start, reason) {
  const typed = textInput({ type: "password", required: true });
  const why = reason ? notice("warning", reason) : undefined;
  const signIn = async () => {
    why?.remove();
    // A whole connection string will do.
    const key = /AccountKey=([^;]+)/.exec(typed.value)?.[1] ?? typed.value.trim();
    if (!/^[\w+/]+=*$/.test(key)) throw new Error("A key is base64 text.");
    setKey(key);
    await start().catch((error) => {
      setKey(null);
      throw error instanceof Refusal && error.status === 401 ? new Error("That key is not accepted.") : error;
    });
  };
  const hint = "“orrery serve” prints it at start-up, with a link that signs in.";
  return h(
    "main",
    "sign-in",
    h(
      "div",
      "card",
      h("img", { src: "icon.svg", alt: "" }),
      h("h1", {}, "Orrery Data Explorer"),
      form(signIn, [field("Account key", typed, hint), why], button("Sign in", null, { kind: "primary" })),
    ),
  );
}
