// The playhead. It follows a <video> if the browser can play the file, and else its own clock.

import { frameUrl, videoPath } from "../api.js";
import { button, fill, h } from "../dom.js";
import { clamp, clock } from "../format.js";

/** Announces "time". */
export class Player extends EventTarget {
  time = 0;
  playing = false;
  #video;
  #media = null;
  #still = null;
  #frame = 0;

  constructor(video, signal) {
    super();
    this.#video = video;
    this.screen = h("div.screen", { onclick: () => this.toggle() });
    this.playButton = button("Play", () => this.toggle(), { class: "play" });
    this.readout = h("span.readout");
    if (!video.pictures) this.screen.hidden = true;
    else if (video.kind === "stills") this.#showStills();
    else this.#showMedia();
    signal.addEventListener("abort", () => this.#setPlaying(false));
  }

  seek(time) {
    this.#moveTo(time);
    if (this.#media) this.#media.currentTime = this.time;
  }

  toggle() {
    if (!this.playing && this.time >= this.#video.seconds - 0.05) this.seek(0);
    this.#setPlaying(!this.playing);
  }

  #setPlaying(playing) {
    if (playing === this.playing) return;
    this.playing = playing;
    this.playButton.textContent = playing ? "Pause" : "Play";
    cancelAnimationFrame(this.#frame);
    if (!playing) return this.#media?.pause();
    this.#media?.play().catch(() => {}); // a file that cannot play raises "error" as well
    let last = performance.now();
    const tick = () => {
      const now = performance.now();
      this.#frame = requestAnimationFrame(tick);
      this.#moveTo(this.#media ? this.#media.currentTime : this.time + (now - last) / 1000);
      last = now;
      if (this.time >= this.#video.seconds) this.#setPlaying(false);
    };
    this.#frame = requestAnimationFrame(tick);
  }

  #moveTo(time) {
    this.time = clamp(time, 0, this.#video.seconds);
    this.readout.textContent = `${clock(this.time)} / ${clock(this.#video.seconds)}`;
    this.#loadStill();
    this.dispatchEvent(new Event("time"));
  }

  #showMedia() {
    const giveUp = () =>
      this.#showStills("This browser cannot play the file, so it is shown frame by frame.");
    this.#media = h("video", {
      src: `/api${videoPath(this.#video.name, "/media")}`,
      preload: "auto",
      playsinline: true,
      onerror: giveUp,
      // With a known sound codec and an unknown picture codec there is no error, only no picture.
      onloadedmetadata: (event) => event.target.videoWidth || giveUp(),
      // Media keys and picture-in-picture windows seek too.
      onseeking: () => this.#media && this.#moveTo(this.#media.currentTime),
      onplay: () => this.#setPlaying(true),
      onpause: () => this.#media?.paused && this.#setPlaying(false),
    });
    fill(this.screen, this.#media);
  }

  #showStills(reason) {
    this.#media = null;
    this.#still = h("img", { alt: "The picture at the playhead", onload: () => this.#loadStill() });
    fill(this.screen, this.#still, reason && h("p", {}, reason));
    this.#loadStill();
  }

  /** One picture at a time; on its arrival, the one that is due by then. */
  #loadStill() {
    if (!this.#still?.complete) return;
    const source = frameUrl(this.#video.name, Math.floor(this.time * 2) / 2, 960);
    if (this.#still.getAttribute("src") !== source) this.#still.src = source;
  }
}
