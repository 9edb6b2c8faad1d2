// The labels being corrected, with undo. Every state is immutable, so history is a list of them.

import { clamp } from "../format.js";

const SHORTEST = 0.1;
const NEW_STEP_SECONDS = 5;
const tenths = (seconds) => Math.round(seconds * 10) / 10;
const drafts = new Map();
let nextId = 0;

export const unsavedVideos = () =>
  [...drafts].filter(([, draft]) => draft.dirty).map(([name]) => name);

/** Unsaved changes are kept while other pages are visited. */
export function draftOf(video) {
  if (!drafts.get(video.name)?.dirty) drafts.set(video.name, new Draft(video));
  return drafts.get(video.name);
}

const plain = (labels) => labels.map(({ step, start, end }) => ({ step, start, end }));
const withIds = (labels) => plain(labels).map((label) => ({ ...label, id: nextId++ }));
const text = ({ task, labels }) => JSON.stringify([task, plain(labels)]);

/** Announces "change". */
class Draft extends EventTarget {
  #past = [];
  #future = [];
  #saved;

  constructor(video) {
    super();
    this.seconds = video.seconds;
    const guessed = video.predicted?.known_task ? video.predicted.task : "";
    this.state = { task: video.task ?? guessed, labels: withIds(video.labels) };
    this.#saved = text(this.state);
    this.revision = video.revision;
  }

  get task() {
    return this.state.task;
  }
  get labels() {
    return this.state.labels;
  }
  get dirty() {
    return text(this.state) !== this.#saved;
  }
  get canUndo() {
    return this.#past.length > 0;
  }
  get canRedo() {
    return this.#future.length > 0;
  }
  get correction() {
    return { revision: this.revision, task: this.task, labels: plain(this.labels) };
  }

  find(id) {
    return this.labels.find((label) => label.id === id);
  }

  /** With `amend`, the change joins the last one in the history, as the moves of one drag do. */
  change(changes, { amend = false } = {}) {
    const state = { ...this.state, ...changes };
    state.labels = state.labels.toSorted((a, b) => a.start - b.start || a.end - b.end);
    const changed = text(state) !== text(this.state);
    if (changed && !amend) this.#past.push(this.state);
    if (changed) this.#future = [];
    this.#become(changed ? state : this.state);
    return changed;
  }

  undo() {
    this.#travel(this.#past, this.#future);
  }
  redo() {
    this.#travel(this.#future, this.#past);
  }

  replace(task, segments) {
    this.change({ task, labels: withIds(segments) });
  }

  /** Take the server's labels as the saved ones. It may have tidied their spelling. */
  savedAs(video, sent) {
    const stored = { task: video.task ?? "", labels: withIds(video.labels) };
    this.revision = video.revision;
    this.#saved = text(stored);
    this.#become(this.state === sent && this.dirty ? stored : this.state);
  }

  rename(id, step) {
    this.change({
      labels: this.labels.map((label) => (label.id === id ? { ...label, step } : label)),
    });
  }

  remove(id) {
    this.change({ labels: this.labels.filter((label) => label.id !== id) });
  }

  /** Move an edge, "start" or "end". A neighbour that it touches follows, unless `alone`. */
  moveEdge(id, edge, time, { alone = false, amend = false } = {}) {
    const label = this.find(id);
    const [facing, way] = edge === "end" ? ["start", 1] : ["end", -1];
    const beside = this.labels[this.labels.indexOf(label) + way];
    const gap = beside ? way * (beside[facing] - label[edge]) : -1;
    const joined = Math.abs(gap) < 0.01 && !alone;
    let far = way > 0 ? this.seconds : 0;
    if (gap > -0.01) far = joined ? beside[edge] - way * SHORTEST : beside[facing];
    const [low, high] = [label[facing] + way * SHORTEST, far].sort((a, b) => a - b);
    const moved = clamp(Math.round(1000 * clamp(tenths(time), low, high)) / 1000, 0, this.seconds);
    const labels = this.labels.map((one) => {
      if (one === label) return { ...one, [edge]: moved };
      return one === beside && joined ? { ...one, [facing]: moved } : one;
    });
    return this.change({ labels }, { amend });
  }

  /** Begin a step at a time, cutting short the one that is under way. Returns its id. */
  add(time, step) {
    let start = Math.max(Math.min(tenths(time), tenths(this.seconds - 1)), 0);
    const under = this.labels.find((label) => label.start <= start && start < label.end);
    if (under?.start === start) start = tenths((under.start + under.end) / 2);
    const following = this.labels.find((label) => label.start > start)?.start ?? this.seconds;
    const added = {
      id: nextId++,
      step,
      start,
      end: under?.end ?? Math.min(start + NEW_STEP_SECONDS, following),
    };
    this.change({
      labels: [...this.labels.map((one) => (one === under ? { ...one, end: start } : one)), added],
    });
    return added.id;
  }

  #travel(from, to) {
    if (!from.length) return;
    to.push(this.state);
    this.#become(from.pop());
  }

  #become(state) {
    this.state = state;
    this.dispatchEvent(new Event("change"));
  }
}
