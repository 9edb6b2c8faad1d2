// Pictures of clips, shared by the pages.

import { frameUrl, videoLink } from "./api.js";
import { h } from "./dom.js";
import { clock } from "./format.js";

/** The middle frame of a clip; for features alone, a low blank tile. */
export function thumbnail(clip, ...overlay) {
  if (!clip?.pictures) return h("span.thumb.blank", {}, overlay);
  const source = frameUrl(clip.video, (clip.start + clip.end) / 2, 400);
  const onerror = (event) => {
    event.target.parentElement.classList.add("blank");
    event.target.remove();
  };
  return h("span.thumb", {}, h("img", { loading: "lazy", src: source, alt: "", onerror }), overlay);
}

export function clipCard(clip) {
  return h(
    "a.card.clip",
    { href: videoLink(clip.video, clip.start) },
    thumbnail(clip, h("span.length", {}, `${clock(clip.start)}–${clock(clip.end)}`)),
    h("span.name", {}, clip.video),
  );
}
