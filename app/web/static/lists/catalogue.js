// What the page has seen of the catalogue: it suggests names, and tells what type a value has.

import { el, fill } from "../dom.js";
import { connect } from "../service.js";

const MOST_SUGGESTED = 200;

export const service = connect("api key");
export const nameOf = (item) => item.title ?? item.item_id;

const categories = new Set();
const types = new Map([["categories", "string"], ["published_at", "string"]]);

const options = (names) => [...names].slice(0, MOST_SUGGESTED).sort().map((value) => el("option", { value }));

/** No entries if the key may not read them: the lists work without. */
export async function readEntries(query) {
  const { items } = await service.json(`v1/items?${new URLSearchParams(query)}`).catch(() => ({ items: [] }));
  for (const entry of items) {
    for (const category of entry.categories) categories.add(category);
    for (const [name, value] of Object.entries(entry.attributes)) types.set(name, Array.isArray(value) ? "string" : typeof value);
  }
  fill("categories", options(categories));
  fill("attributes", options(types.keys()));
  return items;
}

/** A size of 42 may be a number or a text, as the catalogue has it. */
export function typed(attribute, text) {
  if (types.get(attribute) === "string") return text;
  if (text === "true" || text === "false") return text === "true";
  return Number.isFinite(Number(text)) ? Number(text) : text;
}
