// The recommendations, grouped by the person's own item that speaks most for each.

import { el } from "../dom.js";
import { nameOf } from "./held.js";

const VERBS = new Map([
  ["purchase", "bought"],
  ["buy", "bought"],
  ["order", "ordered"],
  ["watch", "watched"],
  ["play", "played"],
  ["listen", "listened to"],
  ["read", "read"],
  ["like", "liked"],
  ["click", "clicked"],
  ["view", "viewed"],
]);

/** Only what the item's events say, the weightiest first. */
function verbOf({ events, value }) {
  for (const [type, verb] of VERBS) if (events.some((event) => event.type === type)) return verb;
  return value !== null && events.every((event) => event.type === null) ? "rated" : "used";
}

function reason(own, onRemove) {
  const button = {
    id: `reason-${encodeURIComponent(own.item_id)}`,
    "aria-label": `Remove ${nameOf(own)} from your activity`,
    onclick: () => onRemove(own),
  };
  return el(
    "div",
    { class: "reason" },
    el("p", {}, `Because you ${verbOf(own)} `, el("strong", {}, el("bdi", {}, nameOf(own)))),
    el("button", button, "Remove"),
  );
}

/** `held` is what the page lists below, and `onRemove` is called with one of those. */
export function groupsOf(items, held, onRemove) {
  const heldBy = new Map(held.map((item) => [item.item_id, item]));
  // Items with no reason come first, where no reason stands above them.
  const groups = new Map([[undefined, []]]);
  for (const item of items) {
    const own = (item.because ?? []).map(({ item_id: id }) => heldBy.get(id)).find(Boolean);
    groups.set(own, [...(groups.get(own) ?? []), el("li", { dir: "auto" }, nameOf(item))]);
  }
  return [...groups].map(([own, lines]) => lines.length > 0 && el("div", {}, own && reason(own, onRemove), el("ol", {}, lines)));
}
