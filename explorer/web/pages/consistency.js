// The account's default consistency level.

import { manage } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { badge, button, card, field, form, notice, numberInput, page, toast } from "../widgets/controls.js";

/** From the strongest to the weakest. */
export const LEVELS = {
  strong: "Every read sees the latest write. A write waits for every region.",
  "bounded-staleness": "Reads are behind by no more than a set number of writes or a set time.",
  session: "A client sees its own writes, and never goes back in time. Others may be behind.",
  "consistent-prefix": "Reads may be behind, but see writes in the order that they were made.",
  eventual: "Reads may be behind, and a later read may see an earlier state.",
};
const COSTLY = ["strong", "bounded-staleness"];

export async function consistencyPage() {
  const account = /** @type {Regions} */ (await manage("GET", "regions"));
  const versions = numberInput(account.stalenessVersions, { min: 1 });
  const seconds = numberInput(account.stalenessMs / 1000, { step: "any" });
  const bounds = h("div", "pair", field("Writes behind, at most", versions), field("Seconds behind, at most", seconds));
  let chosen = account.consistency;
  const choose = (/** @type {string} */ level) => {
    chosen = level;
    bounds.hidden = versions.disabled = seconds.disabled = level !== "bounded-staleness";
  };
  choose(chosen);

  const options = Object.entries(LEVELS).map(([level, about]) => {
    const radio = {
      type: "radio",
      name: "level",
      "aria-label": sentence(level),
      checked: level === chosen,
      onchange: () => choose(level),
    };
    const text = h("div", {}, h("strong", {}, sentence(level)), h("p", {}, about));
    return h("label", "choice", h("input", radio), text, COSTLY.includes(level) && badge("Reads cost double"));
  });
  const save = async () => {
    const limits = bounds.hidden
      ? {}
      : { stalenessVersions: Number(versions.value), stalenessMs: Math.round(1000 * Number(seconds.value)) };
    await manage("PATCH", "regions", { consistency: chosen, ...limits });
    toast(`The default is now ${sentence(chosen).toLowerCase()}.`);
  };
  const levels = h("div", { class: "choices", role: "radiogroup", "aria-label": "Level" }, options);
  const alone =
    account.regions.length === 1 &&
    notice(
      "note",
      "With one region, no read is behind. ",
      h("a", { href: "#/regions" }, "Add a region"),
      " to see the levels differ.",
    );
  const content = card(
    "Default level",
    "A request may ask for a weaker one.",
    form(save, [levels, bounds], button("Save", null, { kind: "primary" })),
  );
  return page(
    "Consistency",
    "How far behind a read in another region may be",
    undefined,
    h("div", "stack narrow", alone, content),
  );
}
