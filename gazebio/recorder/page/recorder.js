// Encodes the camera's frames and streams them to the server.
//
// `MediaRecorder` does not tell when its video starts. With `VideoEncoder`, the page assigns each frame's timestamp, so
// the video's clock is the page's clock minus the capture time of the first frame.

import { sleep } from "./dom.js";

// VP9, 8 bits, level 4.1. VP8's encoder threads busy-wait, and almost stop on a loaded CPU.
const CODEC = "vp09.00.41.08";
const KEYFRAME_INTERVAL_FRAMES = 150;
const MAX_ENCODER_QUEUE_FRAMES = 30;
const POLL_INTERVAL_MS = 10;
const FRAME_TIMEOUT_MS = 15_000;
const RECENT_FRAME_COUNT = 8;

export class Recorder {
  #encoder;
  #canvas;
  #originMs;
  #lastTimestampMs = -1;
  #frameCount = 0;
  #recentSentTimestampsMs = [];

  /** Start recording `camera` to `connection`. `onFailure(error)` is called if encoding fails. */
  constructor(camera, connection, bitrate, onFailure) {
    this.#encoder = new VideoEncoder({
      output: (chunk) => {
        connection.sendFrame(chunk);
        this.#recentSentTimestampsMs.push(chunk.timestamp / 1000);
        if (this.#recentSentTimestampsMs.length > RECENT_FRAME_COUNT) this.#recentSentTimestampsMs.shift();
      },
      error: (error) => onFailure(new Error(`The browser cannot encode the video (${error.message}).`)),
    });
    this.#encoder.configure({ codec: CODEC, ...camera.size, bitrate, framerate: 30, latencyMode: "realtime" });
    camera.onFrame = (frame, captureMs) => this.#encodeFrame(frame, captureMs);
  }

  /** Return the time `pageMs` of the page's clock in seconds on the video's clock. */
  toVideoSeconds(pageMs) {
    return (pageMs - this.#originMs) / 1000;
  }

  /** Resolve once `count` frames that were captured after `pageMs` are sent. Rejects if the camera stalls. */
  async waitForFrames(count, pageMs) {
    const isLater = (timestampMs) => this.#originMs + timestampMs > pageMs;
    let visibleMs = 0;
    while (this.#recentSentTimestampsMs.filter(isLater).length < count) {
      if (visibleMs > FRAME_TIMEOUT_MS) throw new Error("The camera has stopped sending frames. Connect it again.");
      await sleep(POLL_INTERVAL_MS);
      if (!document.hidden) visibleMs += POLL_INTERVAL_MS;
    }
  }

  stop() {
    if (this.#encoder.state !== "closed") this.#encoder.close();
  }

  #encodeFrame(frame, captureMs) {
    if (this.#encoder.state === "closed" || this.#encoder.encodeQueueSize > MAX_ENCODER_QUEUE_FRAMES) return;
    this.#originMs ??= captureMs;
    // WebM stores whole milliseconds.
    this.#lastTimestampMs = Math.max(Math.round(captureMs - this.#originMs), this.#lastTimestampMs + 1);
    const timedFrame = new VideoFrame(frame.format ? frame : this.#convertFrame(frame), { timestamp: 1000 * this.#lastTimestampMs });
    this.#encoder.encode(timedFrame, { keyFrame: this.#frameCount % KEYFRAME_INTERVAL_FRAMES === 0 });
    timedFrame.close();
    this.#frameCount += 1;
  }

  /** Return a canvas with `frame`, whose pixel format the encoder does not know, as with an infrared camera. */
  #convertFrame(frame) {
    this.#canvas ??= new OffscreenCanvas(frame.displayWidth, frame.displayHeight);
    this.#canvas.getContext("2d", { alpha: false }).drawImage(frame, 0, 0, this.#canvas.width, this.#canvas.height);
    return this.#canvas;
  }
}
