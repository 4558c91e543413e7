// Dialogs. The browser keeps the focus inside one, and closes it on Escape.

import { h } from "../lib/dom.js";
import { button, field, form, textInput } from "./controls.js";

/**
 * Resolves to whether the action was carried out. If it fails, the dialog stays open and says why.
 * @param {{ title: string, confirm: string, danger?: boolean, action?: () => unknown }} options
 * @param {Child[]} content
 * @returns {Promise<boolean>}
 */
export function dialog({ title, confirm, danger, action }, ...content) {
  const cancel = button("Cancel", () => element.close());
  const submit = async () => {
    await action?.();
    element.close("done");
  };
  const buttons = [cancel, button(confirm, null, { kind: danger ? "danger solid" : "primary" })];
  const element = h("dialog", { "aria-label": title }, h("h2", {}, title), form(submit, content, buttons));
  document.body.append(element);
  element.showModal();
  return new Promise((resolve) => {
    element.onclose = () => {
      element.remove();
      resolve(element.returnValue === "done");
    };
  });
}

/**
 * Deleting all that a database or container holds takes its name, typed out.
 * @param {string} kind
 * @param {string} name
 * @param {string} loss
 * @param {() => unknown} remove
 */
export function confirmByName(kind, name, loss, remove) {
  const typed = textInput({ required: true });
  const action = () => {
    if (typed.value !== name) throw new Error(`That is not the name of the ${kind}.`);
    return remove();
  };
  return dialog(
    { title: `Delete the ${kind} “${name}”?`, confirm: "Delete", danger: true, action },
    h("p", {}, `This deletes ${loss}. It cannot be undone.`),
    field(`Type the ${kind}’s name to confirm`, typed),
  );
}

export const confirmDiscard = () =>
  dialog({ title: "Discard your changes?", confirm: "Discard", danger: true }, h("p", {}, "They have not been saved."));
