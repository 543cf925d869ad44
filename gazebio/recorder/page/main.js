// The flow of a session. The server keeps its state, so a reload continues with the stimuli that remain.

import { Camera } from "./camera.js";
import { runCameraCheck } from "./camera_check.js";
import { Connection } from "./connection.js";
import { createElement, getElement, showSection, sleep, waitForSubmit } from "./dom.js";
import { Recorder } from "./recorder.js";
import { Stage, enterFullscreen } from "./stage.js";
import { loadStimulus, unloadStimulus } from "./stimuli.js";

// macOS animates the change to full screen, and resizes the page during it.
const FULLSCREEN_TRANSITION_MS = 700;

const connection = new Connection(showFailure);
const camera = new Camera(getElement("preview"), showFailure);
let recorder;
let hasFailed = false;

async function runSession() {
  if (!window.VideoEncoder) throw new Error("This browser cannot encode video. Use a current Chrome or Edge.");
  const session = await connection.request("describe");
  for (const stimulus of session.stimuli) unloadStimulus(await loadStimulus(stimulus));

  if (session.consent_text && !(await askForConsent(session))) return closeSession("decline");
  if (session.stimuli.length) await recordTake(session);

  showSection("analysing");
  if ((await showReport(await connection.request("finish"))) === "close") return closeSession("close");
  await connection.request("repeat");
  connection.close();
  location.reload();
}

async function askForConsent(session) {
  getElement("labels").textContent = `Subject ${session.subject}, session ${session.session}`;
  getElement("consent-text").textContent = session.consent_text;
  const isAgreed = (await waitForSubmit(showSection("consent"))) === "agree";
  if (isAgreed) await connection.request("consent");
  return isAgreed;
}

async function recordTake(session) {
  await runCameraCheck(camera, connection);
  if (!session.has_screen) await waitForSubmit(showSection("screen-size"));
  getElement("stimulus-instruction").textContent = describeStimuli(session);
  do {
    await waitForSubmit(showSection("instructions"));
    await enterFullscreen();
    await sleep(FULLSCREEN_TRANSITION_MS);
  } while (!document.fullscreenElement);

  const { bitrate } = await connection.request("start", {
    frame_width_px: camera.size.width,
    frame_height_px: camera.size.height,
    screen_width_px: Math.round(innerWidth * devicePixelRatio),
    screen_height_px: Math.round(innerHeight * devicePixelRatio),
    diagonal_in: session.has_screen ? null : getElement("diagonal").valueAsNumber,
    camera: camera.label,
    browser: navigator.userAgent,
  });
  recorder = new Recorder(camera, connection, bitrate, showFailure);
  await recorder.waitForFrames(1, -Infinity);

  const stage = new Stage(connection, recorder, session.settings);
  await stage.presentDots("calibration", session.calibration_dots);
  for (const stimulus of session.stimuli) await stage.presentClip(stimulus);
  await stage.presentDots("validation", session.validation_dots);
  stopRecording();
}

function describeStimuli({ stimuli, stimulus_count: totalCount }) {
  const noun = stimuli.every((stimulus) => stimulus.is_image) ? "image" : "clip";
  const remaining = stimuli.length < totalCount ? "remaining " : "";
  return `Watch ${stimuli.length} ${remaining}${noun}${stimuli.length > 1 ? "s" : ""} as you normally would.`;
}

/** Show the results, and resolve with "close" or "repeat". */
function showReport({ results, problems }) {
  for (const [heading, text] of Object.entries(results)) {
    getElement("results").append(createElement("dt", { textContent: heading }));
    getElement("results").append(createElement("dd", { textContent: text }));
  }
  getElement("problems").append(...problems.map((text) => createElement("li", { textContent: text })));
  return waitForSubmit(showSection("result"));
}

async function closeSession(requestType) {
  await connection.request(requestType);
  connection.close();
  showSection("closed", { final: true });
}

function stopRecording() {
  recorder?.stop();
  camera.close();
  if (document.fullscreenElement) document.exitFullscreen();
}

async function showFailure(error) {
  if (hasFailed) return;
  hasFailed = true;
  stopRecording();
  connection.close(error.message);
  for (const element of document.querySelectorAll(".stimulus")) unloadStimulus(element);
  getElement("failure-text").textContent = error.message;
  await waitForSubmit(showSection("failure", { final: true }));
  location.reload();
}

document.addEventListener("submit", (event) => event.preventDefault());
runSession().catch(showFailure);
