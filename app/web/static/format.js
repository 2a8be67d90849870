// Numbers and times for reading.

const inWords = (options) => {
  const format = new Intl.DateTimeFormat(undefined, options);
  return (moment) => format.format(new Date(moment));
};

export const day = inWords({ dateStyle: "medium" });
export const dayAndTime = inWords({ month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
export const instant = inWords({ dateStyle: "medium", timeStyle: "medium" });
export const number = (value) => Math.round(value).toLocaleString();
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 90) return `${seconds.toFixed(1)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return `${(seconds / 3600).toFixed(1)} h`;
}
