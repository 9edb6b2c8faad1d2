// The labels as a list of fields, for exact times and for names.

import { button, h, keyed, setVars } from "../dom.js";
import { hue } from "../format.js";

export function stepList(draft, player) {
  const rows = h("ol.step-rows");
  const show = keyed(rows, (id) => row(id, draft, player));
  const head = h(
    "div.step-head",
    {},
    ["", "Step", "Start, s", "End, s"].map((text) => h("span", {}, text)),
  );
  return {
    element: h("div", {}, head, rows),
    update() {
      head.hidden = !draft.labels.length;
      show(draft.labels);
    },
    rename(id) {
      const input = rows.querySelector(`[data-id="${id}"] input`);
      input.focus();
      input.select();
    },
  };
}

function row(id, draft, player) {
  const onchange = () =>
    draft.find(id) && draft.rename(id, name.value.trim() || draft.find(id).step);
  const name = h("input", { list: "known-steps", maxlength: 500, onchange });
  const [start, end] = ["start", "end"].map((edge) => {
    const onchange = ({ target: { valueAsNumber } }) =>
      Number.isNaN(valueAsNumber) ? draft.change({}) : draft.moveEdge(id, edge, valueAsNumber);
    return h("input", { type: "number", min: 0, step: "any", onchange });
  });
  const number = button("", () => player.seek(draft.find(id).start), { class: "number" });
  const remove = button("×", () => draft.remove(id), { class: "quiet" });
  const element = h("li", { "data-id": id }, number, name, start, end, remove);
  let shown;

  function update(label, at) {
    const controls = [
      [number, "Go to"],
      [name, "Name of"],
      [start, "Start of"],
      [end, "End of"],
      [remove, "Delete"],
    ];
    for (const [control, words] of controls)
      control.setAttribute("aria-label", `${words} step ${at + 1}`);
    number.textContent = at + 1;
    setVars(number, { hue: hue(draft.task, label.step) });
    // An answer from the server must not wipe a name that is being typed.
    if (label.step !== shown?.step || document.activeElement !== name) name.value = label.step;
    [start.value, end.value] = [label.start, label.end].map((time) => Number(time.toFixed(3)));
    shown = label;
  }
  return { element, update };
}
