// Planning: from a start to a goal, under constraints.

import { ask, get, latestOnly, videoLink } from "./api.js";
import { thumbnail } from "./clips.js";
import { button, empty, field, fill, h, meter, options, problem, waiting } from "./dom.js";
import { endPicker } from "./ends.js";
import { percent } from "./format.js";
import { jobEvents } from "./jobs.js";

const LENGTHS = [["", "Any"], ...Array.from({ length: 11 }, (_, at) => String(at + 2))];
const RULES = { done: "Already done", include: "Must include", exclude: "Must avoid" };

export async function planPage({ corpus, signal }) {
  if (!corpus.model && !corpus.procedure) {
    jobEvents.addEventListener("done", () => dispatchEvent(new Event("hashchange")), { signal });
    return empty(
      "Planning needs a model",
      "Label a few videos and press Train, or serve with --procedure FILE.",
    );
  }
  const [known, { videos }] = await Promise.all([get("/steps"), get("/videos", { limit: 50 })]);
  // A video that the model did not learn from makes the fairest first example.
  const video = videos.find((one) => one.side === "test") ?? videos[0];
  const results = h("div.plans");
  const showLatest = latestOnly();
  let scheduled;
  // Several changes in one turn, as when the page is built, make one question.
  const changed = () => {
    clearTimeout(scheduled);
    scheduled = setTimeout(plan);
  };
  const start = endPicker("Start", { video, share: 0.08, corpus, changed });
  const goal = endPicker("Goal", { video, share: 0.92, corpus, changed });
  const rules = constraints(known, changed);

  function plan() {
    if (!start.value() || !goal.value())
      return void fill(results, empty("Choose a start and a goal"));
    if (!results.firstChild) fill(results, waiting("Planning…"));
    results.ariaBusy = "true";
    const finish = (...shown) => (fill(results, shown).ariaBusy = "false");
    showLatest(
      () => ask("POST", "/plans", { start: start.value(), goal: goal.value(), ...rules.value() }),
      (plans) => finish(plans[0]?.known_task === false && unknownTask(), plans.map(planCard)),
      (error) => finish(problem(error)),
    );
  }

  jobEvents.addEventListener("done", changed, { signal });
  changed();
  const heading = h(
    "div",
    {},
    h("h1", {}, "Plan"),
    h("p.muted", {}, "The steps that lead from a start to a goal, likeliest first."),
  );
  return h(
    "div",
    {},
    h("div.heading", {}, heading),
    h("div.question", {}, start.element, goal.element, rules.element),
    results,
  );
}

const unknownTask = () =>
  h("p.advice", {}, "These seem to show none of the known tasks, so the plans are guesses.");

function constraints(known, changed) {
  const steps = h("datalist", { id: "plan-steps" });
  const offer = () =>
    fill(
      steps,
      options([...new Set(task.value ? known[task.value] : Object.values(known).flat())]),
    );
  const task = h(
    "select",
    { onchange: () => offer() && changed() },
    options([["", "Any"], ...Object.keys(known)]),
  );
  const length = h("select", { onchange: changed }, options(LENGTHS));
  const lists = Object.entries(RULES).map(([key, label]) => [key, stepChips(label, changed)]);
  offer();
  const choices = h("div.pair", {}, field("Task", task), field("Steps", length));
  return {
    element: h(
      "section.panel.rules",
      {},
      h("h2.section", {}, "Constraints"),
      choices,
      lists.map(([, list]) => list.element),
      steps,
    ),
    value: () => ({
      task: task.value || null,
      horizon: Number(length.value) || null,
      ...Object.fromEntries(lists.map(([key, list]) => [key, [...list.chosen]])),
    }),
  };
}

function stepChips(label, changed) {
  const [chosen, chips] = [new Set(), h("div.chips")];
  function update() {
    const chip = (step) =>
      button(`${step} ×`, () => chosen.delete(step) && update(), {
        class: "chip",
        "aria-label": `Remove ${step}`,
      });
    fill(chips, [...chosen].map(chip));
    changed();
  }
  function onchange() {
    if (!input.value.trim()) return;
    chosen.add(input.value.trim());
    input.value = "";
    update();
  }
  const input = h("input", {
    list: "plan-steps",
    placeholder: "Name a step",
    maxlength: 500,
    onchange,
  });
  return { element: h("div", {}, field(label, input), chips), chosen };
}

function planCard({ task, probability, steps }) {
  const item = ({ step, example }, at) => {
    const href = example && videoLink(example.video, example.start);
    const name = h("span.step-name", {}, h("b", {}, `${at + 1}`), h("span", {}, step));
    return h("li", {}, h("a", { href }, example?.pictures && thumbnail(example), name));
  };
  const head = h(
    "header",
    {},
    h("strong.figure", {}, percent(probability)),
    meter(probability),
    h("span.muted", {}, task),
  );
  return h("article.panel.plan", {}, head, h("ol", {}, steps.map(item)));
}
