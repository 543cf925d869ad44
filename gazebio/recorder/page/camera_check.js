// The camera check: a preview, the tracker's result for it, and a choice of camera.

import { createElement, getElement, showSection, sleep, waitForSubmit } from "./dom.js";

const CHECK_INTERVAL_MS = 300;

/** Open `camera`, and show its checks until the subject continues. */
export async function runCameraCheck(camera, connection) {
  const section = showSection("camera-check");
  await camera.open();
  getElement("camera-hint").textContent = "Sit as you will during the session, and look at the screen.";
  const cameraSelect = await listCameras(camera.deviceId);
  let selectedId = cameraSelect.value;

  let isSubmitted = false;
  const submitted = waitForSubmit(section).then(() => (isSubmitted = true));
  while (!isSubmitted) {
    if (cameraSelect.value !== selectedId) {
      selectedId = cameraSelect.value;
      await camera.open(selectedId);
    }
    showChecks(await connection.checkStill(await camera.captureStill()));
    await Promise.race([submitted, sleep(CHECK_INTERVAL_MS)]);
  }
}

async function listCameras(currentId) {
  const devices = await navigator.mediaDevices.enumerateDevices();
  const cameras = devices.filter((device) => device.kind === "videoinput");
  const select = getElement("cameras");
  select.append(...cameras.map(({ label, deviceId }) => new Option(label, deviceId, false, deviceId === currentId)));
  getElement("camera-choice").hidden = cameras.length < 2;
  return select;
}

function showChecks(checks) {
  const items = checks.map(({ passed, text }) =>
    createElement("li", { className: passed ? "passed" : "", textContent: text }),
  );
  // Screen readers announce every replacement.
  const list = getElement("checks");
  if (list.textContent !== checks.map(({ text }) => text).join("")) list.replaceChildren(...items);

  const button = getElement("camera-continue");
  button.textContent = checks.every(({ passed }) => passed) ? "Continue" : "Continue anyway";
  if (button.disabled) {
    button.disabled = false;
    button.focus();
  }
}
