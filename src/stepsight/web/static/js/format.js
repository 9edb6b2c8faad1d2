// Numbers and names as the pages show them.

export function clock(seconds) {
  const whole = Math.floor(seconds + 1e-6);
  const two = (value) => String(value).padStart(2, "0");
  const minutes = Math.floor(whole / 60);
  const head = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes % 60)}`;
  return `${head}:${two(whole % 60)}`;
}

export const percent = (share) => (share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);
export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const FINDINGS = { missing: "missing", out_of_order: "out of order" };

const huesByTask = new Map();

/** Each new step of a task turns by the golden angle, so that no two are easily confused. */
export function hue(task, step) {
  if (!huesByTask.has(task)) huesByTask.set(task, new Map());
  const hues = huesByTask.get(task);
  if (!hues.has(step)) hues.set(step, Math.round(190 + 137.5 * hues.size) % 360);
  return hues.get(step);
}
