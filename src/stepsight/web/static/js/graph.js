// The graph of steps, one task at a time, so that its size never matters.

import { get, latestOnly, url } from "./api.js";
import { clipCard } from "./clips.js";
import { diagram } from "./diagram.js";
import { button, empty, fill, h, meter, options, problem } from "./dom.js";
import { counted, percent } from "./format.js";

const SOURCES = [
  ["knowledge", "Knowledge graph"],
  ["order", "Step order"],
];
const EVIDENCE = { articles: "written", videos: "seen", both: "written and seen" };

export async function graphPage({ corpus, query, signal }) {
  const source = corpus.knowledge_graph && query.get("source") !== "order" ? "knowledge" : "order";
  const path = `/graph/${source}`;
  const whole = await get(path);
  if (!whole.all_tasks)
    return empty("No steps yet", "Label a video, or serve with --procedure FILE.");
  const [canvas, detail] = [h("section.panel.canvas"), h("section.panel.detail")];
  const showLatest = latestOnly();
  let drawn = {};

  /** Show a step, or else a task's first. A step of another task brings that task with it. */
  async function fetchPlace({ task, id }) {
    let step = id == null ? null : await get(`${path}/steps/${id}`);
    task ??= drawn.graph?.nodes.some((node) => node.id === id) ? drawn.graph.task : step.tasks[0];
    const graph =
      task === drawn.graph?.task ? drawn.graph : await get(`${path}/task`, { name: task });
    if (!step && graph.nodes.length) step = await get(`${path}/steps/${graph.nodes[0].id}`);
    return { graph, step };
  }

  function show({ graph, step }, reveal) {
    if (graph !== drawn.graph) {
      drawn = { graph, ...diagram(graph, (id) => go({ id }, true)) };
      const part = graph.nodes.length < graph.steps ? `The first ${graph.nodes.length} of ` : "";
      const legend = `${part}${counted(graph.steps, "step")}. Skips ahead curve on the right, returns on the left.`;
      fill(canvas, h("h2", {}, graph.task), h("p.muted", {}, legend), drawn.element);
    }
    drawn.highlight(step?.id);
    finder.mark(graph.task);
    fill(detail, step && stepDetail(step, go));
    if (reveal) detail.scrollIntoView({ block: "nearest", behavior: "smooth" });
    if (!signal.aborted)
      history.replaceState(null, "", url("#/graph", { source, task: graph.task, step: step?.id }));
  }

  const go = (place, reveal = false) =>
    showLatest(
      () => fetchPlace(place),
      (found) => show(found, reveal),
      (error) => fill(detail, problem(error)),
    );
  const finder = search(path, whole, go);
  await go({
    task: query.get("task") ?? whole.tasks[0],
    id: query.has("step") ? Number(query.get("step")) : null,
  });
  const onchange = (event) => (location.hash = url("#/graph", { source: event.target.value }));
  const sources =
    corpus.knowledge_graph &&
    h("select", { "aria-label": "Source", onchange }, options(SOURCES, source));
  const size = h(
    "p.muted",
    {},
    `${counted(whole.all_nodes, "step")} in ${counted(whole.all_tasks, "task")}`,
  );
  const heading = h("div.heading", {}, h("div", {}, h("h1", {}, "Graph"), size), sources);
  return h("div", {}, heading, h("div.graph-page", {}, finder.element, canvas, detail));
}

function search(path, whole, go) {
  const found = h("div.found");
  const showLatest = latestOnly();
  let current;
  function mark(task) {
    current = task;
    for (const one of found.querySelectorAll(".task"))
      one.ariaPressed = String(one.textContent === task);
  }
  function show({ tasks, steps }) {
    fill(
      found,
      tasks.length && h("h2.section", {}, "Tasks"),
      tasks.map((task) => button(task, () => go({ task }), { class: "row task" })),
      steps.length && h("h2.section", {}, "Steps"),
      steps.map(({ id, step }) => button(step, () => go({ id }), { class: "row" })),
      !tasks.length && !steps.length && h("p.muted", {}, "Nothing has these words."),
      !input.value &&
        tasks.length < whole.all_tasks &&
        h("p.muted", {}, "Search to reach the others."),
    );
    mark(current);
  }
  const oninput = () =>
    showLatest(
      () => get(path, { words: input.value }),
      show,
      (error) => fill(found, problem(error)),
    );
  const input = h("input", {
    type: "search",
    maxlength: 200,
    placeholder: "Find a task or step",
    "aria-label": "Find a task or step",
    oninput,
  });
  show(whole);
  return { element: h("section.panel.finder", {}, input, found), mark };
}

function stepDetail({ headlines, tasks, before, after, clips, id }, go) {
  const part = (title, items, wrapper = "div") =>
    items.length && [h("h3.section", {}, title), h(wrapper, {}, items)];
  const neighbour = (one) => {
    const name = h(
      "span",
      {},
      one.step,
      one.source && h("small.muted", {}, ` ${EVIDENCE[one.source]}`),
    );
    const row = [name, meter(one.weight), h("span.figure", {}, percent(one.weight))];
    return button(row, () => go({ id: one.id }), { class: "row neighbour" });
  };
  return [
    h("h2", {}, headlines[0]),
    part(
      "Also written as",
      headlines.slice(1).map((text) => h("li", {}, text)),
      "ul.headlines",
    ),
    part("Comes after", before.map(neighbour), "div.before"),
    part("Leads to", after.map(neighbour), "div.after"),
    part("Clips", clips.map(clipCard), "div.grid.small"),
    part(
      "Part of",
      tasks.map((task) => button(task, () => go({ task, id }), { class: "chip" })),
      "div.chips",
    ),
  ];
}
