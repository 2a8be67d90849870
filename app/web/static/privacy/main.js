// The page on which one person sees, downloads and removes their data.

import { agree, byId, fill, oneAtATime, save } from "../dom.js";
import { saveReceipt } from "../receipts.js";
import { poller } from "../service.js";
import { heldList, nameOf } from "./held.js";
import { showObjection } from "./objection.js";
import { groupsOf } from "./recommended.js";
import { isOpen, showRemovals } from "./removals.js";
import { beginVisit, endVisit, service, visit } from "./visit.js";

const BUSY_POLL_MS = 1000;
const RETRY_MS = 3000;
// To notice a rebuild, and to take the data off the screen once the link has expired.
const IDLE_POLL_MS = 20_000;
const NOTICE_MS = 6000;
const NOT_REMOVED = "Nothing was removed just now. To remove it, open a new link and ask again.";
const MAYBE_REMOVED = "We could not confirm your last removal. Open a new link to see whether it happened.";
const MAYBE_SWITCHED = "We could not confirm your choice about personal recommendations. Open a new link to see how it stands.";

const list = heldList(removeItem);

let data = null;
let erasures = [];
// The removals' states when the data and the recommendations were last read.
let statesAtRead = null;
let lastLookFailed = false;
let removing = false;
let switching = false;
let noticeTimer;

function report(error, outcome = "") {
  if (!visit.open) return;
  if (error.status === 401) return endVisit("expired");
  // Only a refusal's words are meant for people.
  const refused = error.status && !error.unsure;
  fill("problem", outcome, refused ? error.message : "We could not reach our service. Check your connection, and try again soon.");
}

const reporting = (action) =>
  oneAtATime(() => {
    fill("problem");
    return action().catch(report);
  });

const receiptSaver = (id, stage) => reporting(() => saveReceipt(service, "privacy/erasures", id, stage));

const refresh = poller(async () => {
  if (!visit.open) return null;
  try {
    await look();
    if (lastLookFailed) fill("problem");
    lastLookFailed = false;
    return [...erasures, ...(data?.objections ?? [])].some(isOpen) ? BUSY_POLL_MS : IDLE_POLL_MS;
  } catch (error) {
    report(error);
    lastLookFailed = true;
    return RETRY_MS;
  }
});

/** An answer that was asked for before a removal was confirmed is out of date, and is dropped. */
async function look() {
  let known = erasures;
  const listed = await service.json("privacy/erasures");
  const choices = data?.objections.some(isOpen) ? await service.json("privacy/objections") : (data?.objections ?? []);
  const states = statesOf(listed, choices);
  const changed = states !== statesAtRead;
  const read = changed ? await service.json("privacy/data") : data;
  if (erasures !== known) return;
  known = erasures = listed;
  data = read;
  show();
  if (!changed) return;
  const recommended = await service.json("privacy/recommendations");
  if (erasures !== known) return;
  showRecommended(recommended);
  statesAtRead = statesOf(listed, read.objections);
}

const statesOf = (listed, choices) => [listed.map(isOpen), choices.map(({ status }) => status)].join(";");

function show() {
  list.show(data);
  showRemovals(erasures, receiptSaver);
  if (!switching) showObjection(data, receiptSaver);
  byId("loading").hidden = true;
  byId("content").hidden = false;
}

function showRecommended({ items, source }) {
  const why = source === "personal" ? "Chosen from your activity below." : "These are simply popular, and not chosen for you.";
  const kinds = new Set(erasures.filter((erasure) => !erasure.nothing_held).map((erasure) => erasure.kind));
  fill("recommended-note", items.length ? why : "There is nothing to recommend at the moment.");
  fill("recommended", groupsOf(items, data.interactions, removeItem));
  if (kinds.has("users")) {
    fill("recommended-again", "Things that you used may be among them, because we no longer know that you did.");
  } else if (kinds.size) {
    fill(
      "recommended-again",
      "Items that you removed are left out of this list. Elsewhere they may be recommended to you, like anything that you have not used.",
    );
  }
}

function announce(text) {
  clearTimeout(noticeTimer);
  fill("progress", text);
}

/** Shows what the answer proves, without waiting for another. */
function showRemoved(erasure, { everything, item_ids: itemIds }) {
  erasures = [erasure, ...erasures.filter(({ id }) => id !== erasure.id)];
  data = everything
    ? { ...data, interactions: [], suppression: "in_force" }
    : { ...data, interactions: data.interactions.filter((item) => !itemIds.includes(item.item_id)) };
  show();
  fill("recommended");
  fill("recommended-note", "Choosing again…");
  announce(erasure.nothing_held ? "We held no activity, so none was deleted." : "Deleted from our records.");
  noticeTimer = setTimeout(announce, NOTICE_MS);
  // After one item, the person stays by the list, where they may want to remove another.
  byId(everything ? "removals-heading" : "held-heading").focus({ preventScroll: !everything });
}

async function send(body) {
  let doubted = false;
  visit.unfinished = MAYBE_REMOVED;
  announce("Removing…");
  try {
    const erasure = await service.insist("privacy/erasures", body, () => {
      doubted = true;
      announce("We have not heard whether this was removed. Keep this page open, and we keep asking.");
    });
    showRemoved(erasure, body);
  } catch (error) {
    if (!visit.open) return;
    announce();
    if (!doubted) visit.unfinished = NOT_REMOVED;
    report(error, doubted ? "We could not confirm this removal. " : "Nothing was removed. ");
  }
}

async function remove(body, question, consequence, action) {
  if (removing) return;
  removing = true;
  visit.unfinished = NOT_REMOVED;
  if (await agree(question, consequence, action)) {
    fill("problem");
    list.markRemoving(body);
    await send(body);
    if (!visit.open) return;
    list.markRemoving(null);
    statesAtRead = null;
    refresh();
  }
  visit.unfinished = null;
  removing = false;
}

function removeItem(item) {
  remove(
    { item_ids: [item.item_id] },
    `Remove “${nameOf(item)}”?`,
    "We will forget that you used it, so it may be recommended to you. If you use it again, we record that only when it reaches us with a later date. This cannot be undone.",
    "Yes, remove it",
  );
}

byId("everything").onclick = () =>
  remove(
    { everything: true },
    "Remove everything?",
    "Your recommendations will no longer be personal. This cannot be undone, so download your data first if you want a copy.",
    "Yes, remove everything",
  );

byId("profiling").onclick = async (event) => {
  if (switching) return event.preventDefault();
  const objects = !event.target.checked;
  switching = true;
  visit.unfinished = MAYBE_SWITCHED;
  fill("problem");
  fill("profiling-progress", "Saving…");
  try {
    const choice = await service.insist("privacy/objections", { objects }, () =>
      fill("profiling-progress", "We have not heard whether this was saved. Keep this page open, and we keep asking."),
    );
    data = { ...data, objects, objections: [choice] };
    // A look that began before this answer is out of date.
    erasures = [...erasures];
  } catch (error) {
    report(error, "We could not confirm your choice. ");
  }
  if (!visit.open) return;
  visit.unfinished = null;
  switching = false;
  statesAtRead = null;
  show();
  refresh();
};

for (const button of document.querySelectorAll("[data-format]")) {
  const { format } = button.dataset;
  button.onclick = reporting(async () => save(`my-data.${format}`, await service.blob("privacy/downloads", { format })));
}

beginVisit();
refresh();
