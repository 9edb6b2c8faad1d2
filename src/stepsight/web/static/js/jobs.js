// Notices in the corner: uploads, and the server's jobs with their progress.

import { ask, get, upload, videoLink } from "./api.js";
import { button, fill, h } from "./dom.js";
import { clock } from "./format.js";

const POLL_MS = 500;
const RETRY_MS = 3000;
const LINGER_MS = 8000;
const TITLES = {
  add: { active: "Adding", done: "Added", failed: "Could not add", cancelled: "Did not add" },
  train: {
    active: "Training",
    done: "Trained",
    failed: "Could not train",
    cancelled: "Stopped training",
  },
};

/** Announces "done" whenever a job has changed the corpus or the model. */
export const jobEvents = new EventTarget();
const followed = new Map();
let timer;

function notice() {
  const [title, detail] = [h("strong"), h("span.muted")];
  const bar = h("progress", { max: 1, "aria-label": "Progress" });
  let cancel = null;
  const close = button("", () => (cancel ? cancel() : element.remove()), { class: "quiet" });
  const element = h("div.notice", {}, title, close, detail, bar);
  document.querySelector("#notices").append(element);
  return {
    element,
    show(state, heading, text, { share, onCancel } = {}) {
      element.dataset.state = state;
      fill(title, heading);
      fill(detail, text);
      cancel = onCancel;
      close.textContent = cancel ? "Cancel" : "Close";
      bar.hidden = state !== "active";
      if (share == null) bar.removeAttribute("value");
      else bar.value = share;
      if (state === "done") setTimeout(() => element.remove(), LINGER_MS);
    },
  };
}

export const complain = (title, error) => notice().show("failed", title, error.message);

function show(job, view) {
  const state = isActive(job) ? "active" : job.state;
  const title = `${TITLES[job.kind][state]} ${job.kind === "add" ? job.subject : "the model"}`;
  if (state === "active") {
    const elapsed = job.started ? ` · ${clock(Math.max(Date.now() / 1000 - job.started, 0))}` : "";
    const onCancel = () =>
      ask("DELETE", `/jobs/${job.id}`).catch((error) => complain("Could not cancel", error));
    view.show(state, title, job.stage + elapsed, { share: job.share, onCancel });
    return;
  }
  followed.delete(job.id);
  const added = state === "done" && job.kind === "add";
  const cause = state === "failed" && job.stage;
  view.show(state, title, added ? h("a", { href: videoLink(job.subject) }, "Open it") : cause);
  if (state === "done") jobEvents.dispatchEvent(new Event("done"));
}

const isActive = (job) => job.state === "waiting" || job.state === "running";

/** Follow the jobs until none is left, those begun in another tab or before a reload included. */
export async function watchJobs() {
  const jobs = await get("/jobs").catch(() => null);
  for (const job of jobs ?? []) {
    if (isActive(job) && !followed.has(job.id)) followed.set(job.id, notice());
    if (followed.has(job.id)) show(job, followed.get(job.id));
  }
  clearTimeout(timer);
  if (followed.size) timer = setTimeout(watchJobs, jobs ? POLL_MS : RETRY_MS);
}

function follow(job, view) {
  followed.get(job.id)?.element.remove();
  followed.set(job.id, view);
  show(job, view);
  watchJobs();
}

export async function addFiles(files, mostBytes) {
  for (const file of files) {
    const [view, stop] = [notice(), new AbortController()];
    const progress = (share) =>
      view.show("active", `Uploading ${file.name}`, "", { share, onCancel: () => stop.abort() });
    try {
      if (file.size > mostBytes) throw new Error("It is too large to upload; use stepsight add.");
      progress(0);
      follow(await upload(file, progress, stop.signal), view);
    } catch (error) {
      view.show("failed", `Could not add ${file.name}`, error.message);
    }
  }
}

export async function train() {
  try {
    follow(await ask("POST", "/training"), notice());
  } catch (error) {
    complain("Could not train", error);
  }
}
