// Loading and presenting clips and images. Times are milliseconds on the page's clock.

import { createElement, sleep, waitForEvent } from "./dom.js";

const ONSET_FRAME_COUNT = 15;

/** Resolve with the time at which the page's pending changes are displayed: the start of the frame after theirs. */
export async function waitForDisplay() {
  const waitForFrame = () =>
    new Promise((resolve) => {
      // A hidden page has no animation frames.
      if (document.hidden) resolve(performance.now());
      document.addEventListener("visibilitychange", () => resolve(performance.now()), { once: true });
      requestAnimationFrame(resolve);
    });
  await waitForFrame();
  return waitForFrame();
}

/** Resolve with the element of `stimulus`, ready to show. Rejects if the browser cannot decode it. */
export async function loadStimulus(stimulus) {
  const element = createElement(stimulus.is_image ? "img" : "video", {
    className: "stimulus",
    src: `stimuli/${stimulus.index}`,
  });
  try {
    if (stimulus.is_image) await element.decode();
    else await loadVideo(element);
  } catch {
    throw createPlaybackError(stimulus);
  }
  return element;
}

/** Remove `element`, and release its decoder. */
export function unloadStimulus(element) {
  element.remove();
  element.removeAttribute("src");
  element.load?.();
}

/** Show the `element` of `stimulus` in `stage`, and resolve with its start and end once it is over. */
export async function presentStimulus(stimulus, element, stage, imageMs) {
  stage.append(element);
  try {
    return await (stimulus.is_image ? presentImage(element, imageMs) : playClip(element));
  } catch {
    throw createPlaybackError(stimulus);
  } finally {
    unloadStimulus(element);
  }
}

async function loadVideo(video) {
  Object.assign(video, { preload: "auto", playsInline: true, disablePictureInPicture: true });
  await Promise.race([waitForEvent(video, "canplaythrough"), waitForEvent(video, "error")]);
  if (video.error || !video.videoWidth) throw new Error("no decodable video");
}

// Rasterizing a large image can delay it by several frames. Chromium reports when it reached the display.
async function presentImage(image, durationMs) {
  let renderMs;
  const observer = new PerformanceObserver((entries) => (renderMs ??= entries.getEntries()[0].renderTime));
  observer.observe({ type: "element" });
  image.setAttribute("elementtiming", "stimulus");
  const estimatedMs = await waitForDisplay();
  await sleep(estimatedMs + durationMs - performance.now());
  observer.disconnect();
  const startMs = renderMs || estimatedMs;
  await sleep(startMs + durationMs - performance.now());
  image.remove();
  return { startMs, endMs: await waitForDisplay() };
}

// Each displayed frame implies when the clip's time 0 was. The first frame alone would be early by the playback's
// start-up delay, so the start is a median over the first frames. The end includes any later stall.
async function playClip(video) {
  const originsMs = [];
  const handleFrame = (_, metadata) => {
    originsMs.push(metadata.expectedDisplayTime - 1000 * metadata.mediaTime);
    video.requestVideoFrameCallback(handleFrame);
  };
  video.requestVideoFrameCallback(handleFrame);
  const finished = Promise.race([waitForEvent(video, "ended"), waitForEvent(video, "error")]);
  // A media key must not leave the session waiting.
  video.onpause = () => video.ended || !video.isConnected || video.play();
  await video.play();
  const playMs = performance.now();
  await finished;
  if (video.error) throw video.error;

  const startMs = computeMedian(originsMs.slice(0, ONSET_FRAME_COUNT)) ?? playMs;
  const lastOriginMs = computeMedian(originsMs.slice(-ONSET_FRAME_COUNT)) ?? playMs;
  return { startMs, endMs: Math.max(startMs, lastOriginMs) + 1000 * video.currentTime };
}

function computeMedian(values) {
  return values.toSorted((first, second) => first - second)[Math.floor(values.length / 2)];
}

function createPlaybackError(stimulus) {
  return new Error(`This browser cannot play the stimulus "${stimulus.label}". Use Chrome, or export it again.`);
}
