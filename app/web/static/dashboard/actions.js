// What every part of the dashboard needs to act: the service, a fresh look, and a guarded button.

import { fill, oneAtATime } from "../dom.js";
import { connect, poller } from "../service.js";

export const service = connect("api key");

let look;
export const refresh = poller(() => look());

/** `looker` returns the milliseconds until its next run, or nothing. */
export function refreshWith(looker) {
  look = looker;
}

/** A listener whose refusal is shown next to its button, in the element `where`. */
export const action = (where, act) =>
  oneAtATime(async () => {
    fill(where);
    await act().catch((error) => service.known() && fill(where, error.message));
  });

/** Posts a change, and returns when the page shows it. */
export async function change(path, body) {
  try {
    await service.json(path, body);
  } catch (error) {
    if (error.unsure) error.message += " It may have started all the same: see its status here.";
    refresh();
    throw error;
  }
  await refresh();
}
