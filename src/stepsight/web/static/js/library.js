// The library: the videos, searching them, and adding more.

import { get, latestOnly, url, videoLink, videoPath } from "./api.js";
import { clipCard, thumbnail } from "./clips.js";
import {
  button,
  empty,
  fileButton,
  fill,
  h,
  onDroppedFiles,
  options,
  problem,
  waiting,
} from "./dom.js";
import { clock, counted, FINDINGS, hue } from "./format.js";
import { addFiles, jobEvents } from "./jobs.js";

const PAGE = 24;
const SHOWN = [
  ["", "Labelled or not"],
  ["labelled", "Labelled"],
  ["unlabelled", "Unlabelled"],
];

export async function libraryPage({ corpus, query, signal }) {
  const filter = {
    phrase: "",
    name: "",
    task: "",
    show: "",
    offset: 0,
    ...Object.fromEntries(query),
  };
  const [heading, advice, results] = [h("div"), h("div"), h("div")];
  const showLatest = latestOnly();

  function refresh(changes) {
    Object.assign(filter, changes);
    history.replaceState(null, "", url("#/", { ...filter, offset: filter.offset || null }));
    const { phrase, ...rest } = filter;
    const fail = (error) => fill(results, problem(error));
    if (phrase) {
      fill(results, waiting("Searching…"));
      showLatest(
        () => get("/search", { phrase }),
        (found) => fill(results, moments(found, phrase)),
        fail,
      );
    } else {
      const show = (page) => fill(results, listing(page, filter, corpus, refresh, signal));
      showLatest(() => get("/videos", { ...rest, limit: PAGE }), show, fail);
    }
  }

  const add = (files) => addFiles(files, corpus.upload_bytes);
  const adder = fileButton("Add videos", { multiple: true }, add);
  adder.firstChild.classList.add("primary");
  const head = h(
    "div.heading",
    {},
    heading,
    h("span.muted.wide-only", {}, "Drop a video here, or"),
    adder,
  );
  const page = h("div.library", {}, head, filters(filter, corpus, refresh), advice, results);
  onDroppedFiles(page, add);
  const reload = async () => {
    corpus = await get("/corpus");
    if (signal.aborted) return;
    describe(corpus, heading, advice);
    refresh();
  };
  jobEvents.addEventListener("done", reload, { signal });
  describe(corpus, heading, advice);
  if (!signal.aborted) refresh();
  return page;
}

async function describe(corpus, heading, advice) {
  const tasks = counted(Object.keys(corpus.tasks).length, "task");
  const counts = `${counted(corpus.videos, "video")} · ${corpus.labelled.toLocaleString("en")} labelled · ${tasks}`;
  fill(heading, h("h1", {}, corpus.name), h("p.muted", {}, counts));
  const names = corpus.labelled < corpus.videos ? await get("/label-next").catch(() => []) : [];
  const links = names.map((name) => h("a.chip", { href: videoLink(name) }, name));
  fill(advice, names.length && h("p.advice", {}, "Most worth labelling next:", links));
}

function filters(filter, corpus, refresh) {
  const phrase = h("input", {
    type: "search",
    value: filter.phrase,
    "aria-label": "Search by phrase",
    placeholder: corpus.encoder
      ? "Find a moment by describing it"
      : "Find a step that the model knows",
    oninput: () => phrase.value || refresh({ phrase: "" }),
  });
  const onsubmit = (event) => {
    event.preventDefault();
    refresh({ phrase: phrase.value.trim() });
  };
  const narrowing = (key) => (event) => {
    phrase.value = "";
    refresh({ [key]: event.target.value, offset: 0, phrase: "" });
  };
  const tasks = [["", "All tasks"], ...Object.keys(corpus.tasks)];
  return h(
    "div.filters",
    {},
    h("form", { role: "search", onsubmit }, phrase, h("button", {}, "Search")),
    h("input", {
      value: filter.name,
      placeholder: "Name",
      "aria-label": "Name",
      oninput: narrowing("name"),
    }),
    h("select", { "aria-label": "Task", onchange: narrowing("task") }, options(tasks, filter.task)),
    h(
      "select",
      { "aria-label": "Labels", onchange: narrowing("show") },
      options(SHOWN, filter.show),
    ),
  );
}

function moments(found, phrase) {
  if (!found.length) return empty("Nothing found", "No moment matches this phrase.");
  return [
    h("h2.section", {}, `Best moments for “${phrase}”`),
    h("div.grid", {}, found.map(clipCard)),
  ];
}

function listing({ total, videos }, filter, corpus, refresh, signal) {
  if (!corpus.videos)
    return empty("No videos yet", "Drop a video anywhere on this page to add it.");
  if (!total) return empty("No video fits", "Try other filters.");
  const cards = videos.map(card);
  const grid = h("div.grid", {}, cards);
  if (corpus.model || corpus.procedure)
    readInTurn(videos, cards, () => signal.aborted || !grid.parentNode);
  const offset = Number(filter.offset);
  const turn = (by) => () => {
    refresh({ offset: Math.max(offset + by, 0) });
    scrollTo(0, 0);
  };
  const pager = h(
    "div.pager",
    {},
    button("Previous", turn(-PAGE), { disabled: !offset }),
    h("span.muted", {}, `${offset + 1}–${offset + videos.length} of ${total.toLocaleString("en")}`),
    button("Next", turn(PAGE), { disabled: offset + PAGE >= total }),
  );
  return [grid, total > PAGE && pager];
}

/** The list comes at once; the model's reading of each unlabelled video follows. */
async function readInTurn(videos, cards, gone) {
  for (const [at, video] of videos.entries()) {
    if (video.findings) continue;
    const read = await get(videoPath(video.name, "/summary")).catch(() => null);
    if (!read || gone()) return;
    cards[at].lastChild.replaceWith(caption(read));
  }
}

function card(video) {
  const whole = { video: video.name, pictures: video.pictures, start: 0, end: video.seconds };
  const length = h("span.length", {}, clock(video.seconds));
  return h(
    "a.card.video",
    { href: videoLink(video.name) },
    thumbnail(whole, length),
    caption(video),
  );
}

function caption({ name, task, seconds, segments, findings, labelled, side }) {
  const stripe = segments.map(({ step, start, end }) =>
    h("i", {
      title: step,
      vars: { from: start / seconds, to: end / seconds, hue: hue(task, step) },
    }),
  );
  const flags = Object.entries(FINDINGS).map(([kind, words]) => {
    const own = (findings ?? []).filter((finding) => finding.kind === kind);
    const title = own.map((finding) => finding.step).join(", ");
    return own.length && h(`span.badge.${kind}`, { title }, `${own.length} ${words}`);
  });
  const state = labelled ? "labelled" : segments.length ? "predicted" : "unlabelled";
  return h(
    "span.caption",
    {},
    h("span.stripe", {}, stripe),
    h("span.name", {}, name),
    h("span.muted.task", {}, task ?? "No task yet"),
    h(
      "span.badges",
      {},
      h(`span.badge.${state}`, {}, state),
      side === "test" && h("span.badge", {}, "test"),
      flags,
    ),
  );
}
