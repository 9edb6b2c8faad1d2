// One video: watch it, compare the prediction with the labels, and correct them.

import { get, url, videoPath } from "../api.js";
import { button, field, fill, h, options } from "../dom.js";
import { clock } from "../format.js";
import { jobEvents } from "../jobs.js";
import { draftOf } from "./draft.js";
import { insight } from "./insight.js";
import { Player } from "./player.js";
import { saving } from "./saving.js";
import { stepList } from "./steps.js";
import { tracks } from "./tracks.js";

const FORMS = {
  vtt: "WebVTT",
  srt: "SubRip",
  txt: "YouTube chapters",
  ffmeta: "FFmpeg metadata",
  csv: "Step table",
  json: "JSON",
};
const KEYS = [
  ["Space", "play or pause"],
  ["← →", "seek, or move the focused boundary; with Shift finely, with Alt without its neighbour"],
  ["N", "add a step at the playhead"],
  ["Enter", "rename the focused step"],
  ["Delete", "delete the focused step"],
  ["[ ]", "start or end the focused step at the playhead"],
  ["Ctrl Z", "undo; with Shift, redo"],
  ["Ctrl S", "save"],
];

export async function videoPage({ name, query, corpus, signal }) {
  let latest = await get(videoPath(name));
  const [draft, player] = [draftOf(latest), new Player(latest, signal)];
  const list = stepList(draft, player);
  const saver = saving(name, draft, (stored) => (latest = stored));
  const shared = { video: () => latest, draft, player, signal, rename: list.rename };
  const actions = {
    add: () => list.rename(draft.add(player.time, "new step")),
    adopt: () => draft.replace(latest.predicted.task, latest.predicted.segments),
    save: saver.save,
  };
  const [head, side, timeline] = [heading(shared), insight(shared), tracks(shared)];
  const [tools, task] = [toolbar(shared, actions), taskField(draft, corpus)];
  const update = () => [head, timeline, side, tools, task, list].forEach((part) => part.update());
  const reread = async () => {
    latest = await get(videoPath(name));
    update();
  };
  draft.addEventListener("change", update, { signal });
  jobEvents.addEventListener("done", reread, { signal });
  addEventListener("keydown", (event) => shortcut(event, draft, player, actions), { signal });
  timeline.update(); // first, so that steps get their colours in their order
  player.seek(Number(query.get("at")) || 0);
  update();

  const keys = h(
    "dl.keys",
    {},
    KEYS.map(([key, does]) => [h("dt", {}, h("kbd", {}, key)), h("dd", {}, does)]),
  );
  const transport = h(
    "div.transport",
    {},
    player.playButton,
    player.readout,
    timeline.zoom,
    tools.element,
  );
  return h(
    "div.video-page",
    {},
    head.element,
    h("div.stage", {}, player.screen, side.element),
    h("div.panel.editor", {}, transport, saver.element, timeline.element),
    h("div.panel.labels", {}, task.element, list.element),
    h("div.panel.help", {}, h("h2.section", {}, "Keyboard"), keys),
  );
}

function heading({ video }) {
  const { name } = video();
  const about = h("p.muted");
  const links = Object.entries(FORMS).map(([form, title]) =>
    h("a", { href: url(`/api${videoPath(name, "/chapters")}`, { form }), download: true }, title),
  );
  const menu = h(
    "details.menu",
    {},
    h("summary", {}, "Download chapters"),
    h("div", { onclick: () => (menu.open = false) }, links),
  );
  function update() {
    const { task, predicted, seconds, side, pictures, labels } = video();
    const guess = predicted?.known_task ? `${predicted.task} (predicted)` : "no known task";
    const facts = [
      task ?? guess,
      clock(seconds),
      side === "test" && "held out for testing",
      !pictures && "features only",
    ];
    fill(about, facts.filter(Boolean).join(" · "));
    menu.hidden = !labels.length && !predicted;
  }
  return { element: h("div.heading", {}, h("div", {}, h("h1", {}, name), about), menu), update };
}

function toolbar({ video, draft }, actions) {
  const status = h("span.muted.status", { role: "status" });
  const adopt = button("Use prediction", actions.adopt, {
    title: "Start the labels from the predicted timeline",
  });
  const [undo, redo] = [button("Undo", () => draft.undo()), button("Redo", () => draft.redo())];
  // Never disabled: a field that is still being typed in becomes a change only on this click.
  const save = button("Save labels", actions.save);
  function update() {
    adopt.disabled = !video().predicted?.segments.length;
    [undo.disabled, redo.disabled] = [!draft.canUndo, !draft.canRedo];
    save.classList.toggle("primary", draft.dirty);
    fill(status, draft.dirty ? "Unsaved changes" : draft.labels.length ? "Saved" : "No labels yet");
  }
  return {
    element: h("div.tools", {}, status, adopt, button("Add step", actions.add), undo, redo, save),
    update,
  };
}

/** The task's name. The steps that are known for it are offered as names of labels. */
function taskField(draft, corpus) {
  const onchange = () => draft.change({ task: input.value.trim() });
  const input = h("input", {
    list: "known-tasks",
    maxlength: 500,
    placeholder: "What is being done",
    onchange,
  });
  const steps = h("datalist", { id: "known-steps" });
  const tasks = h("datalist", { id: "known-tasks" }, options(Object.keys(corpus.tasks)));
  let task;
  async function update() {
    if (task === draft.task) return;
    input.value = task = draft.task;
    const asked = [get("/steps", { task }), task ? get("/labelled-steps", { task }) : []];
    const [known, labelled] = await Promise.all(asked).catch(() => [{}, []]);
    fill(steps, options([...new Set([Object.values(known), labelled].flat(2))]));
  }
  return { element: h("div", {}, field("Task", input), steps, tasks), update };
}

function shortcut(event, draft, player, actions) {
  const [key, command] = [event.key?.toLowerCase(), event.ctrlKey || event.metaKey];
  const typing = event.target.matches("input:not([type=range])");
  const way = { arrowleft: -1, arrowright: 1 }[key];
  if (event.defaultPrevented) return;
  if (command && key === "s") {
    if (typing) event.target.blur(); // commits the field
    actions.save();
  } else if (typing) {
    if (key !== "enter") return;
    const id = event.target.closest("[data-id]")?.dataset.id;
    event.target.blur();
    document.querySelector(`.block[data-id="${id}"] button`)?.focus({ preventScroll: true });
  } else if (command && key === "z") event.shiftKey ? draft.redo() : draft.undo();
  else if (command && key === "y") draft.redo();
  else if (command || event.altKey) return;
  else if (key === " " && !event.target.matches("button:not(.block button), summary"))
    player.toggle();
  else if (way && !event.target.matches("input"))
    player.seek(player.time + way * (event.shiftKey ? 0.1 : 1));
  else if (key === "n") actions.add();
  else return;
  event.preventDefault();
}
