// The list of erasures: its search, its pages, and each one's buttons.

import { byId, el, empty, fill } from "../dom.js";
import { count, day, dayAndTime, duration, number } from "../format.js";
import { saveProof, saveReceipt, stagesOf } from "../receipts.js";
import { action, change, refresh, service } from "./actions.js";
import { cause, code, state, table, took } from "./panels.js";

const NOUNS = { users: "user", items: "item", interactions: "interaction" };
const STANCES = { objection: "Objection", withdrawal: "Withdrawal" };
const RECEIPTS = { erased: "Receipt", rebuilt: "Second receipt" };
const WHOLE_ID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

// `filters` are those of GET /v1/erasures, or an `id`. `trail` has a `before` for each page turned.
let view = { filters: {}, trail: [] };
let next = null;

const shardList = (hit) => (hit.length > 4 ? count(hit.length, "shard") : hit.map((n) => `#${n}`).join(" ") || "–");

function buttons(erasure) {
  const { id, status } = erasure;
  const button = (text, act) => {
    const onclick = action("erasure-problem", act);
    // The row has room for one word.
    const [word] = text.split(" ");
    return el("button", { id: `${word}-${id}`, title: text, "aria-label": `${text} ${id.slice(0, 8)}`, onclick }, word);
  };
  if (status === "failed") return button("Retry", () => change(`v1/erasures/${id}/retry`, {}));
  const { user_id } = view.filters;
  return [
    stagesOf(erasure).map((stage) => button(RECEIPTS[stage], () => saveReceipt(service, "v1/erasures", id, stage))),
    user_id && status === "completed" && button("Proof for this user", () => saveProof(service, "v1/erasures", id, { user_id })),
  ];
}

function about({ kind, subjects, cutoff }) {
  if (kind === "expiry") return ["Expiry", el("small", {}, `before ${day(cutoff)}`)];
  return kind in STANCES ? [STANCES[kind], el("small", {}, count(subjects, "user"))] : count(subjects, NOUNS[kind]);
}

function unheld({ kind, subjects, subjects_held: held, rows_deleted: rows }) {
  if (kind === "expiry" || (kind in STANCES && held === null)) return null;
  if (!(held ?? rows)) return el("small", { class: "caution" }, "Nothing was held");
  return held !== null && held < subjects && el("small", { class: "caution" }, `${number(subjects - held)} not held`);
}

const rows = (listed) =>
  table(
    ["Erasure", "Status", "Accepted", "Of", "Rows", "Shards", "Took", el("span", { class: "unseen" }, "Action")],
    listed.map((erasure) => [
      [el("code", { class: "id", title: erasure.id }, erasure.id), erasure.reference && el("small", {}, erasure.reference)],
      [state(erasure.status), unheld(erasure), cause(erasure)],
      dayAndTime(erasure.accepted_at),
      about(erasure),
      number(erasure.rows_deleted),
      shardList(erasure.shards),
      erasure.completed_at ? duration(took(erasure)) : "–",
      el("div", { class: "buttons" }, buttons(erasure)),
    ]),
  );

async function readOne(id) {
  if (!WHOLE_ID.test(id)) return { items: [], hint: "Give all 36 characters of the id. A click on an id in the list selects them." };
  try {
    return { items: [await service.json(`v1/erasures/${id}`)] };
  } catch (error) {
    if (error.status !== 404) throw error;
    return { items: [] };
  }
}

async function read({ filters, trail }, recent) {
  const list = (query) => service.json(`v1/erasures?${new URLSearchParams(query)}`);
  if (filters.id) return readOne(filters.id);
  if (trail.length) return list({ ...filters, before: trail.at(-1) });
  if (Object.keys(filters).length) return list(filters);
  const { items: open } = await list({ status: "open" });
  return {
    items: [...open, ...recent.items.filter(({ id }) => !open.some((other) => other.id === id))],
    next: recent.next,
    hint: ["No erasures yet. Erase a user under “Try recommendations”, or send ", code("POST /v1/erasures"), "."],
  };
}

function show(content, following = null) {
  next = following;
  fill("erasures", content);
  fill("page-number", `Page ${view.trail.length + 1}`);
  byId("newer").ariaDisabled = String(!view.trail.length);
  byId("older").ariaDisabled = String(next === null);
  byId("pager").hidden = next === null && !view.trail.length;
}

/** `recent` is the newest page of all erasures. */
export async function lookAtErasures(recent) {
  const asked = view;
  const page = await read(asked, recent);
  if (view !== asked) return;
  show(page.items.length ? rows(page.items) : empty(page.hint ?? "No erasure matches."), page.next);
}

function turnTo(filters, trail) {
  view = { filters, trail };
  show(empty("Loading…"));
  refresh();
}

function search() {
  const [field, typed, status, from, to] = ["field", "search", "filter", "from", "to"].map((name) => byId(`erasure-${name}`).value);
  // Spaces count in the ids of users and items, and in references.
  const wanted = field === "id" ? typed.trim() : typed;
  const backwards = from && to && to < from;
  fill("erasure-problem", backwards ? "The period ends before it begins." : null);
  if (backwards) return;
  turnTo(Object.fromEntries(Object.entries({ [field]: wanted, status, from, to }).filter(([, value]) => value)), []);
}

export function resetErasures() {
  byId("find").reset();
  byId("erasure-filter").value = "";
  search();
}

byId("find").onsubmit = (event) => {
  event.preventDefault();
  search();
};
byId("erasure-search").oninput = (event) => event.target.value || search();
byId("erasure-filter").onchange = byId("erasure-field").onchange = search;
byId("older").onclick = () => next !== null && turnTo(view.filters, [...view.trail, next]);
byId("newer").onclick = () => view.trail.length && turnTo(view.filters, view.trail.slice(0, -1));
