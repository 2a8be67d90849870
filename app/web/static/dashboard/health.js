// The header: the worst problem and what to do about it, or that all is well.

import { badge, byId, el, fill, withCode } from "../dom.js";
import { count } from "../format.js";
import { service } from "./actions.js";

const TONES = { error: "bad", warning: "busy" };

const words = ({ summary, advice }) => [el("strong", {}, summary), " ", withCode(advice)];

function show(label, tone, [worst, ...others]) {
  fill("health", label && badge(label, tone));
  byId("problems").className = tone;
  byId("problems").hidden = !worst;
  byId("other-problems").hidden = !others.length;
  fill("worst-problem", worst && words(worst));
  fill("other-problems-summary", count(others.length, "other problem"));
  fill("other-problems-list", others.map((problem) => el("li", {}, words(problem))));
}

export const clearHealth = () => show(null, "", []);

/** Why the replica that answers this page is not ready, or null. A proxy may hide the route. */
export async function readUnreadiness() {
  try {
    await service.blob("readyz");
  } catch (error) {
    if (error.status === 503) return error.message;
    if (error.unsure) throw error;
  }
  return null;
}

export function showHealth({ problems, model, stored }, unready) {
  const own = [];
  const trained = model.release !== null;
  if (trained && unready) {
    own.push({ severity: "error", summary: `This replica is not ready. ${unready}`, advice: "If that lasts, read its log." });
  } else if (trained && !model.interactions) {
    const advice = stored.interactions ? "Press “Rebuild now”." : "Run `unlearnd import FILE`, then rebuild.";
    own.push({ severity: "warning", summary: "The model holds no data, so it recommends nothing.", advice });
  }
  const all = ["error", "warning"].flatMap((level) => [...problems, ...own].filter(({ severity }) => severity === level));
  if (!all.length) return show("Serving", "good", []);
  const label = trained ? (unready ? "Not serving" : "Needs attention") : "Not trained";
  show(label, TONES[all[0].severity], all);
}

export function showOutOfDate(summary) {
  const advice = "Nothing below is current. Check that the service and its database are running. This page keeps trying.";
  show("Out of date", "bad", [{ summary, advice }]);
}
