// Saving labels, and settling a clash with labels that were saved elsewhere.

import { ask, get, videoPath } from "../api.js";
import { button, fill, h, problem } from "../dom.js";

/** `accept` is given each new answer of the server about the video. */
export function saving(name, draft, accept) {
  const element = h("div");
  let busy = false;

  async function attempt(work) {
    if (busy) return;
    busy = true;
    try {
      await work();
      fill(element);
    } catch (error) {
      fill(element, error.status === 409 ? clash() : problem(error));
    }
    busy = false;
  }

  async function send(revision) {
    const sent = draft.state;
    const stored = await ask("PUT", videoPath(name, "/labels"), { ...draft.correction, revision });
    accept(stored);
    draft.savedAs(stored, sent);
  }

  async function loadTheirs() {
    const stored = await get(videoPath(name));
    accept(stored);
    draft.replace(stored.task ?? "", stored.labels);
    draft.savedAs(stored, draft.state);
  }

  const overwrite = async () => send((await get(videoPath(name))).revision);
  const clash = () =>
    h(
      "div.problem.clash",
      { role: "alert" },
      h(
        "span",
        {},
        "These labels were changed elsewhere since you began, so yours are not saved yet.",
      ),
      button("Load theirs", () => attempt(loadTheirs), { title: "Undo brings yours back" }),
      button("Overwrite with mine", () => attempt(overwrite)),
    );

  return { element, save: () => draft.dirty && attempt(() => send(draft.revision)) };
}
