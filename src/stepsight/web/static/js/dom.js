// Building elements. Text only ever becomes text nodes, so nothing a user wrote can be markup.

/** `h("a.card.wide", {href}, ...children)`. An "on…" key is a listener; `vars` are CSS variables. */
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  return filled(document.createElement(tag), classes, properties, children);
}

export function svg(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return filled(element, classes, properties, children);
}

function filled(element, classes, properties, children) {
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (name === "vars") setVars(element, value);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false)
      element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function setVars(element, vars) {
  for (const [name, value] of Object.entries(vars)) element.style.setProperty(`--${name}`, value);
}

/** Replace an element's children, leaving out the falsy ones. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

export function button(text, onclick, properties = {}) {
  return h("button", { type: "button", onclick, ...properties }, text);
}

export function field(label, control) {
  control.setAttribute("aria-label", label);
  return h("label.field", {}, h("span", {}, label), control);
}

/** Options from texts, or from [value, text] pairs. */
export function options(items, chosen) {
  return items.map((item) => {
    const [value, text] = Array.isArray(item) ? item : [item, item];
    return h("option", { value, selected: value === chosen }, text);
  });
}

export function empty(title, ...explanation) {
  return h("div.empty", {}, h("h2", {}, title), h("p", {}, explanation));
}

export const problem = (error) => h("p.problem", { role: "alert" }, error.message);
export const waiting = (text) => h("p.waiting", { role: "status" }, text);
export const meter = (share) => h("span.meter", { vars: { share } });

/** Keep one element for each item's id, so that the focus survives every update. */
export function keyed(container, make) {
  const views = new Map();
  return (items) => {
    const ids = new Set(items.map((item) => item.id));
    for (const [id, view] of [...views]) {
      if (!ids.has(id) && views.delete(id)) view.element.remove();
    }
    items.forEach((item, at) => {
      if (!views.has(item.id)) views.set(item.id, make(item.id));
      const view = views.get(item.id);
      view.update(item, at);
      if (container.children[at] !== view.element) {
        container.insertBefore(view.element, container.children[at] ?? null);
      }
    });
  };
}

export function onDroppedFiles(element, take) {
  element.addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    element.classList.add("dropping");
  });
  element.addEventListener("dragleave", () => element.classList.remove("dropping"));
  element.addEventListener("drop", (event) => {
    event.preventDefault();
    element.classList.remove("dropping");
    if (event.dataTransfer.files.length) take([...event.dataTransfer.files]);
  });
}

/** A button that opens the file dialog. */
export function fileButton(text, properties, take) {
  const input = h("input", { type: "file", hidden: true, ...properties });
  input.addEventListener("change", () => {
    if (input.files.length) take([...input.files]);
    input.value = "";
  });
  return h(
    "span.file",
    {},
    button(text, () => input.click()),
    input,
  );
}
