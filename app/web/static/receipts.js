// An erasure's two receipts: one when it completes, and one after the next rebuild.

import { save } from "./dom.js";

export const stagesOf = (erasure) =>
  [erasure.status === "completed" && "erased", erasure.rebuilt_at && "rebuilt"].filter(Boolean);

/** `erasures` is the path of their list. */
export async function saveReceipt(service, erasures, id, stage) {
  const name = stage === "erased" ? `receipt-${id}.json` : `receipt-${id}-${stage}.json`;
  save(name, await service.blob(`${erasures}/${id}/receipt?stage=${stage}`));
}
