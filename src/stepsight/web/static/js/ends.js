// Choosing the start or the goal of a plan: a moment of a video, a picture, or words.

import { ask, frameUrl, get, latestOnly } from "./api.js";
import { fileButton, fill, h, onDroppedFiles, options, problem } from "./dom.js";
import { clock } from "./format.js";

/** `video` is the one to begin with, and `share` how far into it. `value()` is the API's End. */
export function endPicker(title, { video, share, corpus, changed }) {
  let chosen = null;
  const [preview, trouble] = [h("div.preview"), h("div")];
  const words = h("input", {
    placeholder: "or describe it in words",
    maxlength: 500,
    "aria-label": `${title} in words`,
  });
  const fail = (error) => fill(trouble, problem(error));

  function choose(end, shown) {
    chosen = end;
    if (!end.text) words.value = "";
    fill(preview, shown);
    fill(trouble);
    changed();
  }

  async function choosePicture([file]) {
    const stored = await ask("POST", "/pictures", file).catch((error) => void fail(error));
    const onload = (event) => URL.revokeObjectURL(event.target.src);
    if (stored)
      choose(stored, h("img", { src: URL.createObjectURL(file), alt: file.name, onload }));
  }

  words.addEventListener("change", () => {
    const text = words.value.trim();
    if (text) choose({ text }, h("p", {}, `“${text}”`));
    else moment?.chooseAgain();
  });
  const picture =
    corpus.encoder &&
    fileButton(
      "Choose or drop a picture",
      { accept: "image/*", "aria-label": `${title} picture` },
      choosePicture,
    );
  const moment = video && momentPicker(title, video, share, choose, fail);
  const element = h(
    "section.panel.end",
    {},
    h("header", {}, h("h2.section", {}, title), picture),
    preview,
    moment?.element,
    words,
    trouble,
  );
  onDroppedFiles(element, choosePicture);
  return { element, value: () => chosen };
}

function momentPicker(title, video, share, choose, fail) {
  const readout = h("span.figure");
  const showTime = () => fill(readout, clock(slider.valueAsNumber));
  const slider = h("input", {
    type: "range",
    min: 0,
    step: 0.5,
    "aria-label": `${title} time`,
    oninput: showTime,
    onchange: chooseMoment,
  });

  function chooseMoment() {
    const time = slider.valueAsNumber;
    const shown = video.pictures
      ? h("img", { src: frameUrl(video.name, time, 640), alt: title })
      : h("p", {}, `Features of ${video.name} at ${clock(time)}`);
    showTime();
    choose({ video: video.name, time }, shown);
  }

  function chooseVideo(listed) {
    video = listed;
    slider.max = video.seconds;
    slider.value = share * video.seconds;
    chooseMoment();
  }

  chooseVideo(video);
  const name = videoField(title, video, chooseVideo, fail);
  return { element: h("div.moment", {}, name, slider, readout), chooseAgain: chooseMoment };
}

/** A name field that offers the videos which fit what has been typed, however many there are. */
function videoField(title, first, choose, fail) {
  const offered = h("datalist", { id: `videos-${title}` });
  const showLatest = latestOnly();
  const offer = (name) => {
    const show = ({ videos }) => {
      fill(offered, options(videos.map((video) => video.name)));
      const named = videos.find((video) => video.name === name);
      if (named) choose(named);
    };
    showLatest(() => get("/videos", { name, limit: 50 }), show, fail);
  };
  const input = h("input", {
    list: offered.id,
    value: first.name,
    "aria-label": `${title} video`,
    oninput: () => offer(input.value),
    onfocus: () => input.select(),
  });
  offer("");
  return [input, offered];
}
