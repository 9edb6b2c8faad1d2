// Beside the player: the step under the playhead, the forecast from there, and the findings.

import { get, videoPath } from "../api.js";
import { button, fill, h, meter } from "../dom.js";
import { clock, FINDINGS, hue, percent } from "../format.js";

export function insight({ video, draft, player, signal }) {
  const [now, next, found] = [h("div.now"), h("div.forecast"), h("div.findings")];
  const forecast = forecaster(video, player, next, signal);
  let shown;

  function showNow() {
    const at = ({ start, end }) =>
      start <= player.time && (player.time < end || end === draft.seconds);
    const { predicted } = video();
    const [guess, label] = [predicted?.segments.find(at), draft.labels.findLast(at)];
    if (shown && shown.guess === guess && shown.label === label) return;
    shown = { guess, label };
    const step = (label ?? guess)?.step;
    let source = label ? "as labelled" : "";
    if (guess && !label) source = `predicted, ${percent(guess.confidence)} sure`;
    else if (guess?.step === step && guess)
      source += `; the prediction agrees, ${percent(guess.confidence)} sure`;
    else if (guess) source += `; predicted as “${guess.step}”`;
    const dot =
      step && h("i.dot", { vars: { hue: hue(label ? draft.task : predicted.task, step) } });
    fill(now, h("p.step", { title: step }, dot, step ?? "No step"), h("p.muted", {}, source));
  }

  function update() {
    showNow();
    forecast();
    fill(found, findings(video(), draft, player));
  }

  player.addEventListener("time", showNow);
  player.addEventListener("time", forecast);
  const part = (title, body) => h("section", {}, h("h2.section", {}, title), body);
  return {
    element: h(
      "div.panel.insight",
      {},
      part("Now", now),
      part("Next", next),
      part("Findings", found),
    ),
    update,
  };
}

/** Keeps one request in flight, for the second that the playhead is in by then. */
function forecaster(video, player, element, signal) {
  let [asked, busy] = [{}, false];
  return async function refresh() {
    const current = video();
    const at = Math.min(Math.floor(player.time) + 1, current.seconds);
    if (busy || signal.aborted || (asked.at === at && asked.current === current)) return;
    asked = { at, current };
    if (!current.predicted)
      return void fill(element, h("p.muted", {}, `No forecast: ${current.note}.`));
    busy = true;
    try {
      const guesses = await get(videoPath(current.name, "/forecast"), { at });
      const row = ({ step, probability }) =>
        h(
          "li",
          {},
          h("span", { title: step }, step),
          meter(probability),
          h("span.figure", {}, percent(probability)),
        );
      fill(element, h("ol.ranked", {}, guesses.map(row)));
    } catch (error) {
      fill(element, h("p.muted", {}, error.message));
    }
    busy = false;
    refresh();
  };
}

/** Those of the saved labels if there are any, since a person has vouched for them. */
function findings(video, draft, player) {
  const labelled = video.labels.length > 0;
  const found = labelled ? video.label_findings : video.findings;
  const note = (text) => h("p.muted", {}, text);
  if (labelled && draft.dirty) return note("Save the labels to check them again.");
  if (!found.length) {
    if (!video.predicted) return note("Nothing to report.");
    if (!labelled && !video.predicted.known_task)
      return note("This seems to show none of the known tasks.");
    return h(
      "p.clear",
      {},
      `No step is missing or out of order${labelled ? " in the labels" : ""}.`,
    );
  }
  return found.map(({ kind, step, detail, time, probability }) => {
    const sure = labelled ? "" : ` · ${percent(probability)} sure`;
    const words = [
      h(`span.badge.${kind}`, {}, FINDINGS[kind]),
      h("strong", {}, step),
      h("span.muted", {}, `${detail} · ${clock(time)}${sure}`),
    ];
    return button(words, () => player.seek(time), { class: "finding" });
  });
}
