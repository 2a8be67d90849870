// An erasure's two receipts: one when it completes, and one after the next rebuild.

import { save } from "./dom.js";

export const stagesOf = (erasure) =>
  [erasure.status === "completed" && "erased", erasure.rebuilt_at && "rebuilt"].filter(Boolean);

/** `erasures` is the path of their list. The stage "proof" is what ties its receipts to a person. */
export async function saveReceipt(service, erasures, id, stage) {
  if (stage === "proof") return save(`proof-${id}.json`, await service.blob(`${erasures}/${id}/proof`));
  const name = stage === "erased" ? `receipt-${id}.json` : `receipt-${id}-${stage}.json`;
  save(name, await service.blob(`${erasures}/${id}/receipt?stage=${stage}`));
}
