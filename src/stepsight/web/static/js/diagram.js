// A task as an arc diagram: its steps down a column in their usual order, with straight arrows
// between neighbours, skips ahead on the right, and returns on the left. No edge crosses a step.

import { thumbnail } from "./clips.js";
import { button, h, svg } from "./dom.js";
import { percent } from "./format.js";

const [HEIGHT, GAP, SIDE] = [52, 32, 130];
const top = (row) => row * (HEIGHT + GAP);

/** `select(id)` is called on a click; `highlight(id)` shows that step and its edges. */
export function diagram({ nodes, edges }, select) {
  const rows = new Map(nodes.map((node, row) => [node.id, row]));
  const height = top(nodes.length) - GAP;
  const drawn = edges.map((edge) => {
    const [from, to] = [rows.get(edge.source), rows.get(edge.target)];
    const lane = to === from + 1 ? "next" : to > from ? "ahead" : "back";
    const shape = lane === "next" ? arrow(from, edge.weight) : arc(from, to);
    const title = svg(
      "title",
      {},
      `${nodes[from].step} → ${nodes[to].step}: ${percent(edge.weight)}`,
    );
    return { edge, lane, element: svg("g.edge", { vars: { weight: edge.weight } }, title, shape) };
  });
  const lane = (name) => drawn.filter((one) => one.lane === name).map((one) => one.element);
  const side = (name, left) =>
    svg(
      `svg.${name}`,
      { height, viewBox: `${left} 0 ${SIDE} ${height}`, preserveAspectRatio: "none" },
      lane(name),
    );
  const steps = nodes.map(({ id, step, example }) =>
    button([example?.pictures && thumbnail(example), h("span", {}, step)], () => select(id), {
      class: "node",
      title: step,
    }),
  );
  const column = h("div.column", {}, steps, svg("svg.next", { height, width: 1 }, lane("next")));
  const vars = { "node-height": `${HEIGHT}px`, "node-gap": `${GAP}px` };
  const element = h("div.diagram", { vars }, side("back", -SIDE), column, side("ahead", 0));

  function highlight(id) {
    steps.forEach((step, row) => (step.ariaPressed = String(nodes[row].id === id)));
    for (const { edge, element } of drawn)
      element.classList.toggle("lit", edge.source === id || edge.target === id);
  }
  return { element, highlight };
}

function arrow(row, weight) {
  const [start, end] = [top(row) + HEIGHT, top(row + 1)];
  return [
    svg("path.line", { d: `M0 ${start}V${end - 8}` }),
    svg("path.tip", { d: `M-6 ${end - 9}h12l-6 9z` }),
    svg("text", { x: 12, y: start + GAP / 2 + 3 }, percent(weight)),
  ];
}

function arc(from, to) {
  const way = Math.sign(to - from);
  const [start, end] = [top(from) + HEIGHT / 2 + way * 10, top(to) + HEIGHT / 2 - way * 10];
  const reach = way * 1.3 * SIDE * (1 - 0.75 ** Math.abs(to - from));
  return [
    svg("path.line", { d: `M0 ${start}C${reach} ${start} ${reach} ${end} ${way * 9} ${end}` }),
    svg("path.tip", { d: `M${way * 10} ${end - 5.5}v11L0 ${end}z` }),
  ];
}
