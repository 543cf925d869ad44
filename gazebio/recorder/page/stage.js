// The full-screen part of a session: dots and stimuli, reported to the server on the video's clock.

import { getElement, showSection, sleep, waitForSubmit } from "./dom.js";
import { loadStimulus, presentStimulus, waitForDisplay } from "./stimuli.js";

// The analysis discards this much of each dot, while the eyes move to it: `SETTLING_TIME_S` in io/targets.py.
const SETTLING_TIME_MS = 400;
const MIN_FRAMES_PER_DOT = 3;
// The server's muxer holds back one frame.
const FRAMES_AFTER_INTERVAL = 2;

/** Enter full screen, and resolve once the page has its new size. Requires a recent click or key press. */
export async function enterFullscreen() {
  await document.documentElement.requestFullscreen({ navigationUI: "hide" }).catch((error) => {
    throw new Error(`The browser refused full screen (${error.message}).`);
  });
  // The screen must not dim while the subject only watches. A refusal, as in power-saving mode, is harmless.
  navigator.wakeLock.request().catch(() => {});
  showSection("stage");
  await waitForDisplay();
}

export class Stage {
  #connection;
  #recorder;
  #settings;
  #interruptions = {};

  constructor(connection, recorder, settings) {
    this.#connection = connection;
    this.#recorder = recorder;
    this.#settings = settings;
    const noteInterruptions = () => {
      this.#interruptions.left_fullscreen ||= !document.fullscreenElement;
      this.#interruptions.tab_hidden ||= document.hidden;
    };
    document.addEventListener("fullscreenchange", noteInterruptions);
    document.addEventListener("visibilitychange", noteInterruptions);
  }

  /** Show the dots at `positions`, fractions of the screen, and save them. An interrupted dot is shown again. */
  async presentDots(phase, positions) {
    await this.#showInstruction("Look at each dot");
    const dots = [];
    let endMs;
    while (dots.length < positions.length) {
      await this.#requireFullscreen();
      const [x, y] = positions[dots.length];
      const startMs = await this.#showDot(x, y);
      endMs = performance.now();
      const isInterrupted = Object.values(this.#interruptions).some(Boolean);
      if (!isInterrupted) dots.push({ x, y, ...this.#toVideoInterval(startMs, endMs) });
    }
    getElement("dot").hidden = true;
    await this.#recorder.waitForFrames(FRAMES_AFTER_INTERVAL, endMs + 1);
    await this.#connection.request("dots", { phase, dots });
  }

  /** Show a fixation cross and then `stimulus`, and save its row. */
  async presentClip(stimulus) {
    await this.#requireFullscreen();
    getElement("cross").hidden = false;
    const [element] = await Promise.all([loadStimulus(stimulus), sleep(1000 * this.#settings.cross_s)]);
    await this.#requireFullscreen();
    getElement("cross").hidden = true;

    const imageMs = 1000 * this.#settings.image_s;
    const { startMs, endMs } = await presentStimulus(stimulus, element, getElement("stage"), imageMs);
    const row = { index: stimulus.index, ...this.#toVideoInterval(startMs, endMs), ...this.#interruptions };
    await this.#recorder.waitForFrames(FRAMES_AFTER_INTERVAL, endMs + 1);
    await this.#connection.request("clip", row);
  }

  async #showInstruction(text) {
    Object.assign(getElement("stage-text"), { textContent: text, hidden: false });
    await sleep(1000 * this.#settings.dot_s);
    getElement("stage-text").hidden = true;
  }

  /** Show a dot for `dot_s`, or longer if the camera is slow, and resolve with the time of its onset. */
  async #showDot(x, y) {
    const dot = getElement("dot");
    Object.assign(dot.style, { left: `${100 * x}%`, top: `${100 * y}%` });
    dot.hidden = false;
    const startMs = await waitForDisplay();
    const durationMs = 1000 * this.#settings.dot_s;
    await this.#recorder.waitForFrames(MIN_FRAMES_PER_DOT, startMs + Math.min(SETTLING_TIME_MS, durationMs / 2));
    await sleep(startMs + durationMs - performance.now());
    return startMs;
  }

  /** Pause until the page is visible in full screen, and reset the interruptions. */
  async #requireFullscreen() {
    while (!document.fullscreenElement || document.hidden) {
      await waitForSubmit(showSection("paused"));
      await enterFullscreen();
    }
    this.#interruptions = { left_fullscreen: false, tab_hidden: false };
  }

  #toVideoInterval(startMs, endMs) {
    return { start_s: this.#recorder.toVideoSeconds(startMs), end_s: this.#recorder.toVideoSeconds(endMs) };
  }
}
