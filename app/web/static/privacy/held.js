// The list of what is held, and its search.

import { byId, el, fill, quoted } from "../dom.js";
import { count, day } from "../format.js";

const ITEMS_AT_A_TIME = 8;
// Letters that Unicode does not take apart into a plain one and a mark.
const PLAIN = { Æ: "AE", Đ: "D", Ł: "L", Ø: "O", Œ: "OE" };

export const nameOf = (item) => item.title ?? item.item_id;

/** Without case, accents and punctuation, which keyboards and catalogues spell differently. */
const folded = (text) =>
  text
    .replace(/[´`ʼ]/g, "")
    .normalize("NFKD")
    .toUpperCase()
    .replace(/[\p{M}\p{P}]/gu, "")
    .replace(/[ÆĐŁØŒ]/g, (letter) => PLAIN[letter]);

/** Such as "view ×3, purchase". A single event with no type needs no words. */
function eventsOf({ events }) {
  const counts = new Map();
  for (const { type } of events) counts.set(type, (counts.get(type) ?? 0) + 1);
  if (events.length === 1 && counts.has(null)) return "";
  return [...counts].map(([type, times]) => `${type ?? "used"}${times > 1 ? ` ×${times}` : ""}`).join(", ");
}

/** `onRemove` is called with the item whose button was pressed. */
export function heldList(onRemove) {
  let held = [];
  let shown = ITEMS_AT_A_TIME;
  // The body of the removal that awaits its answer.
  let removing = null;

  function line(item) {
    const facts = [item.timestamp && day(item.timestamp), item.value !== null && `Value ${item.value}`, eventsOf(item)];
    const text = removing?.everything || removing?.item_ids.includes(item.item_id) ? "Removing…" : "Remove";
    const button = {
      id: `item-${encodeURIComponent(item.item_id)}`,
      "aria-label": `${text} ${nameOf(item)}`,
      "aria-disabled": String(Boolean(removing)),
      onclick: () => onRemove(item),
    };
    return el(
      "li",
      {},
      el("div", {}, el("bdi", {}, nameOf(item)), el("small", {}, facts.filter(Boolean).join(" · "))),
      el("button", button, text),
    );
  }

  function draw() {
    byId("search").hidden = held.length <= ITEMS_AT_A_TIME;
    const words = folded(byId("search").hidden ? "" : byId("search").value).split(/\s+/);
    const matches = held.filter((item) => words.every((word) => item.folded.includes(word)));
    const none = held.length > 0 && el("li", { class: "muted" }, "No item has this in its name.");
    fill("held", matches.length ? matches.slice(0, shown).map(line) : none);
    byId("more").hidden = matches.length <= shown;
  }

  byId("search").oninput = draw;
  byId("more").onclick = () => {
    const firstNew = shown;
    shown *= 4;
    draw();
    byId("held").children[firstNew].querySelector("button").focus();
  };

  return {
    show({ user_id: userId, other_ids: others, interactions, suppression }) {
      const time = (item) => (item.timestamp ? Date.parse(item.timestamp) : Number.MIN_SAFE_INTEGER);
      held = interactions.map((item) => ({ ...item, folded: folded(nameOf(item)) })).sort((a, b) => time(b) - time(a));
      const erased = suppression === "in_force";
      const what = held.length ? `${count(held.length, "item")} that you used or rated,` : "We hold no activity";
      const also = others.length > 0 && ` and ${count(others.length, "other id")} of yours`;
      fill("held-note", `${what} under the id `, quoted(userId), also, erased ? ", and we record none." : ".");
      byId("everything-card").hidden = erased;
      draw();
    },
    markRemoving(body) {
      removing = body;
      byId("everything").ariaDisabled = String(Boolean(body));
      draw();
    },
  };
}
