// A column chart with one dashed level to compare against.

import { el } from "../dom.js";

/** The least round number that leaves some room above `value`. */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value || 1));
  return unit * [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10, 12].find((n) => n * unit >= value * 1.1);
}

/** Each column is `{ value, label }`. `summary` stands for the chart in a screen reader. */
export function columnChart({ columns, level, format, summary, ends }) {
  const top = ceiling(Math.max(...columns.map((column) => column.value)));
  const at = (kind, value, attributes, ...text) =>
    el("div", { class: kind, "--share": value / top, ...attributes }, text);
  return el(
    "figure",
    {},
    el("p", { class: "muted" }, summary),
    el(
      "div",
      { class: "chart", "aria-hidden": "true", "--count": columns.length },
      columns.map(({ value, label }) => at("column", value, { title: `${label}: ${format(value)}` })),
      at("level", level, {}),
      [0, top / 2, top].map((value) => at("tick", value, {}, value ? format(value) : "0")),
    ),
    el("figcaption", {}, ends.map((text) => el("span", {}, text))),
  );
}
