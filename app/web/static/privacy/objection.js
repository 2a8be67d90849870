// The switch with which a person objects to profiling, and how far their last choice has come.

import { byId, el, fill } from "../dom.js";
import { instant } from "../format.js";
import { stagesOf } from "../receipts.js";
import { isOpen } from "./removals.js";

const RECEIPTS = { erased: "Save the receipt of this choice", rebuilt: "Save its second receipt", proof: "Save proof that this choice is yours" };

function progress(latest, objects) {
  if (!latest || objects !== (latest.kind === "objection")) return null;
  const how = objects ? "without" : "with";
  if (latest.status === "failed") return `Retraining ${how} your activity is delayed. We keep trying; you need do nothing.`;
  if (isOpen(latest)) return `We are retraining our model ${how} your activity. You can close this page.`;
  return `Our model was retrained ${how} your activity on ${instant(latest.completed_at)}.`;
}

/** `receiptSaver(id, stage)` gives a receipt button's listener. */
export function showObjection({ objects, objections: [latest], suppression }, receiptSaver) {
  const said = progress(latest, objects);
  const button = (stage) => el("button", { id: `${stage}-${latest.id}`, onclick: receiptSaver(latest.id, stage) }, RECEIPTS[stage]);
  byId("profiling-card").hidden = suppression === "in_force";
  byId("profiling").checked = !objects;
  fill(
    "profiling-note",
    objects
      ? "This is off. We keep your activity, but do not choose your recommendations from it."
      : "Turn this off to object to profiling. We keep your activity, but stop using it. You can turn it on again at any time.",
  );
  fill("profiling-progress", said);
  fill("profiling-receipts", said && !isOpen(latest) && [...(latest.shared ? [] : stagesOf(latest)), "proof"].map(button));
}
