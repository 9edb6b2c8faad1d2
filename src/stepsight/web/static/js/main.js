// Routing. A page is `async (context) => element`; `context.signal` aborts when it is left.

import { get, latestOnly } from "./api.js";
import { empty, fill, h, waiting } from "./dom.js";
import { graphPage } from "./graph.js";
import { complain, jobEvents, train, watchJobs } from "./jobs.js";
import { libraryPage } from "./library.js";
import { planPage } from "./plan.js";
import { unsavedVideos } from "./video/draft.js";
import { videoPage } from "./video/page.js";

const PAGES = new Map(
  Object.entries({ library: libraryPage, video: videoPage, plan: planPage, graph: graphPage }),
);
const main = document.querySelector("main");
const trainButton = document.querySelector("#train");
const showLatest = latestOnly();
let leaving = new AbortController();

async function overview() {
  const corpus = await get("/corpus");
  const procedure = corpus.procedure ? `Reading by ${corpus.procedure}` : "No model yet";
  fill(document.querySelector("#reader"), corpus.model ? "Model ready" : procedure);
  trainButton.textContent = corpus.model ? "Retrain" : "Train";
  trainButton.title = `Learn from the saved labels, and write ${corpus.train_into}`;
  return corpus;
}

function route() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [first, subject = ""] = path.split("/");
  const page = PAGES.has(first) ? first : "library";
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.dataset.pages.includes(page) ? "page" : null;
  }
  fill(main, waiting("Loading…"));
  const build = async () => {
    const name = decodeURIComponent(subject);
    document.title = `${name || page[0].toUpperCase() + page.slice(1)} · stepsight`;
    return PAGES.get(page)({
      name,
      query: new URLSearchParams(query),
      corpus: await overview(),
      signal,
    });
  };
  const back = h("a", { href: "#/" }, "Back to the library");
  showLatest(
    build,
    (element) => fill(main, element),
    (error) => fill(main, empty("This page cannot be shown", error.message, h("br"), back)),
  );
}

trainButton.addEventListener("click", () => {
  const unsaved = unsavedVideos();
  if (!unsaved.length) train();
  else
    complain("Save first", new Error(`The labels of ${unsaved.join(", ")} have unsaved changes.`));
});
jobEvents.addEventListener("done", overview);
addEventListener("hashchange", route);
addEventListener("beforeunload", (event) => unsavedVideos().length && event.preventDefault());
// A file that misses its target must not replace the app.
for (const type of ["dragover", "drop"]) {
  addEventListener(
    type,
    (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
  );
}
route();
watchJobs();
