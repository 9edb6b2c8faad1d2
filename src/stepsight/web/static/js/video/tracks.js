// The two timelines under the player: the predicted one, and the labelled one that can be edited.

import { button, fill, h, keyed, setVars } from "../dom.js";
import { clock, FINDINGS, hue, percent } from "../format.js";

const TICKS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600];
const TICK_PIXELS = 70;
// Labels that share less than this many seconds only touch.
const TOUCHING = 0.05;

export const isOutOfOrder = ({ step, start }, findings) =>
  findings.some((one) => one.kind === "out_of_order" && one.step === step && one.time === start);

/** `video()` gives the server's latest answer. `rename(id)` puts the cursor in a label's name. */
export function tracks({ video, draft, player, signal, rename }) {
  const { seconds } = draft;
  const ruler = h("div.ruler");
  const [predicted, labelled] = [h("div.track.predicted"), h("div.track.labelled")];
  const [predictedGaps, labelledGaps] = [h("div.gaps"), h("div.gaps")];
  const playhead = h("div.playhead");
  const reel = h("div.reel", {}, ruler, predictedGaps, predicted, labelledGaps, labelled, playhead);
  const viewport = h("div.viewport", {}, reel);
  const timeAt = (event) =>
    ((event.clientX - reel.getBoundingClientRect().left) / reel.offsetWidth) * seconds;
  const flagged = () => (draft.dirty ? [] : video().label_findings);
  const editing = { draft, player, reel, timeAt, rename, flagged };
  const showLabels = keyed(labelled, (id) => labelBlock(id, editing));

  function update() {
    const { predicted: timeline, findings } = video();
    fill(
      predicted,
      timeline?.segments.map((one) => predictedBlock(one, timeline.task, findings, seconds)),
    );
    fill(predictedGaps, missingMarks(findings, seconds));
    const placed = inLanes(draft.labels);
    showLabels(placed);
    setVars(labelled, { lanes: Math.max(0, ...placed.map(({ lane }) => lane)) + 1 });
    fill(labelledGaps, missingMarks(flagged(), seconds));
  }

  function follow() {
    setVars(playhead, { from: player.time / seconds });
    const x = playhead.offsetLeft - viewport.scrollLeft;
    if (x < 0 || x > viewport.clientWidth) viewport.scrollLeft += x - viewport.clientWidth / 4;
  }

  reel.addEventListener("click", (event) => event.detail && player.seek(timeAt(event)));
  ruler.addEventListener("pointerdown", (event) =>
    drag(event, reel, (move) => player.seek(timeAt(move))),
  );
  player.addEventListener("time", follow);
  const resizes = new ResizeObserver(() => fill(ruler, ticks(seconds, reel.offsetWidth)));
  resizes.observe(reel);
  signal.addEventListener("abort", () => resizes.disconnect());
  const oninput = (event) => {
    setVars(reel, { zoom: 2 ** event.target.value });
    follow();
  };
  const most = Math.max(2, Math.ceil(Math.log2(seconds / 20)));
  const zoom = h(
    "label.zoom",
    {},
    "Zoom",
    h("input", { type: "range", min: 0, max: most, step: 0.25, value: 0, oninput }),
  );
  const names = h("div.track-names", {}, h("span", {}, "Predicted"), h("span", {}, "Labelled"));
  return { element: h("div.tracks", {}, names, viewport), zoom, update };
}

/** Each label, given in order of start, with the first lane in which it covers no other. */
function inLanes(labels) {
  const ends = [];
  return labels.map((label) => {
    const free = ends.findIndex((end) => end <= label.start + TOUCHING);
    const lane = free < 0 ? ends.length : free;
    ends[lane] = label.end;
    return { ...label, lane };
  });
}

function ticks(seconds, width) {
  const every = TICKS.find((gap) => (gap / seconds) * width >= TICK_PIXELS) ?? TICKS.at(-1);
  const count = Math.ceil((seconds * (1 - 40 / Math.max(width, 41))) / every);
  return Array.from({ length: count }, (_, at) =>
    h("span", { vars: { from: (at * every) / seconds } }, clock(at * every)),
  );
}

const span = ({ step, start, end }, task, seconds) => ({
  from: start / seconds,
  to: end / seconds,
  hue: hue(task, step),
});

function predictedBlock(segment, task, findings, seconds) {
  const wrong = isOutOfOrder(segment, findings);
  const title = `${segment.step} · ${percent(segment.confidence)} sure${wrong ? " · out of order" : ""}`;
  const block = h(
    "div.block",
    { title, vars: span(segment, task, seconds) },
    h("span", {}, segment.step),
  );
  block.classList.toggle("out_of_order", wrong);
  block.classList.toggle("doubtful", segment.confidence < 0.5);
  return block;
}

/** One mark for all the steps that were due at one time. */
function missingMarks(findings, seconds) {
  const missing = findings.filter((finding) => finding.kind === "missing");
  return [...new Set(missing.map((finding) => finding.time))].map((time) => {
    const steps = missing.filter((finding) => finding.time === time).map((finding) => finding.step);
    const title = `${FINDINGS.missing}: ${steps.join(", ")}`;
    const words = steps.length > 1 ? `${steps.length} steps ${FINDINGS.missing}` : title;
    return h("span.gap", { title, vars: { from: time / seconds } }, h("span", {}, words));
  });
}

function labelBlock(id, editing) {
  const { draft, player, rename, flagged } = editing;
  const name = h("span");
  const onkeydown = (event) => {
    if (event.key === "F2" || event.key === "Enter") rename(id);
    else if (event.key === "Delete" || event.key === "Backspace") {
      (element.nextSibling ?? element.previousSibling)?.querySelector("button").focus();
      draft.remove(id);
    } else if (event.key === "[") draft.moveEdge(id, "start", player.time);
    else if (event.key === "]") draft.moveEdge(id, "end", player.time);
    else return;
    event.preventDefault();
  };
  const onclick = (event) => event.detail || player.seek(draft.find(id).start);
  const body = button(name, onclick, { onkeydown, ondblclick: () => rename(id) });
  const handles = ["start", "end"].map((edge) => handle(id, edge, editing));
  const element = h("div.block", { "data-id": id }, handles[0].element, body, handles[1].element);
  function update(label) {
    name.textContent = body.title = label.step;
    setVars(element, { ...span(label, draft.task, draft.seconds), lane: label.lane });
    element.classList.toggle("out_of_order", isOutOfOrder(label, flagged()));
    for (const one of handles) one.update(label);
  }
  return { element, update };
}

function handle(id, edge, { draft, player, reel, timeAt }) {
  const onpointerdown = (event) => {
    let amend = false;
    element.focus();
    drag(event, reel, (move) => {
      if (!draft.find(id)) return;
      amend = draft.moveEdge(id, edge, timeAt(move), { alone: move.altKey, amend }) || amend;
      player.seek(draft.find(id)[edge]);
    });
  };
  const onkeydown = (event) => {
    const way = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!way) return;
    event.preventDefault();
    draft.moveEdge(id, edge, draft.find(id)[edge] + way * (event.shiftKey ? 0.1 : 1), {
      alone: event.altKey,
    });
    player.seek(draft.find(id)[edge]);
  };
  const range = { "aria-valuemin": 0, "aria-valuemax": draft.seconds };
  const element = h(`span.handle.${edge}`, {
    role: "slider",
    tabindex: 0,
    ...range,
    onpointerdown,
    onkeydown,
  });
  function update(label) {
    element.setAttribute("aria-label", `${edge} of ${label.step}`);
    element.setAttribute("aria-valuenow", label[edge]);
  }
  return { element, update };
}

function drag(event, surface, move) {
  if (event.button) return;
  event.preventDefault();
  const dragging = new AbortController();
  const { signal } = dragging;
  surface.setPointerCapture(event.pointerId);
  surface.addEventListener("pointermove", move, { signal });
  surface.addEventListener("lostpointercapture", () => dragging.abort(), { signal });
}
