// An erasure's two receipts: one when it completes, and one after the next rebuild.

import { save } from "./dom.js";

export const stagesOf = (erasure) =>
  [erasure.status === "completed" && "erased", erasure.rebuilt_at && "rebuilt"].filter(Boolean);

/** What ties the receipts to one person. A privacy link needs no `query` to say who that is. */
export async function saveProof(service, erasures, id, query = {}) {
  save(`proof-${id}.json`, await service.blob(`${erasures}/${id}/proof?${new URLSearchParams(query)}`));
}

/** `erasures` is the path of their list. In place of a stage, "proof" saves one's own proof. */
export async function saveReceipt(service, erasures, id, stage) {
  if (stage === "proof") return saveProof(service, erasures, id);
  const name = stage === "erased" ? `receipt-${id}.json` : `receipt-${id}-${stage}.json`;
  save(name, await service.blob(`${erasures}/${id}/receipt?stage=${stage}`));
}
