// The webcam, as a source of `VideoFrame`s with their capture times on the page's clock, `performance.now()`.

const CONSTRAINTS = { width: { ideal: 1280 }, height: { ideal: 720 }, frameRate: { ideal: 30 } };
const MAX_BUFFERED_FRAMES = 30;
const CLOCK_WINDOW_FRAMES = 300;
const OPEN_ERRORS = {
  NotAllowedError: "Camera access was denied. Allow it in the address bar and in the system's privacy settings.",
  NotFoundError: "No camera was found. Connect one.",
  NotReadableError: "The camera cannot be started. Close any other program or tab that uses it.",
};

export class Camera {
  /** Called with each frame and its capture time in milliseconds. The frame is closed afterwards. */
  onFrame = () => {};
  #preview;
  #onFailure;
  #track;

  /** Frames are shown in the video element `preview`. `onFailure(error)` is called if the camera is lost. */
  constructor(preview, onFailure) {
    this.#preview = preview;
    this.#onFailure = onFailure;
  }

  get label() {
    return this.#track.label;
  }

  get deviceId() {
    return this.#track.getSettings().deviceId;
  }

  get size() {
    return { width: this.#preview.videoWidth, height: this.#preview.videoHeight };
  }

  /** Open the camera `deviceId`, or the default one, in place of the current one. */
  async open(deviceId) {
    this.close();
    const video = deviceId ? { ...CONSTRAINTS, deviceId: { exact: deviceId } } : CONSTRAINTS;
    const stream = await navigator.mediaDevices.getUserMedia({ video }).catch((error) => {
      throw new Error(OPEN_ERRORS[error.name] ?? `The camera cannot be opened (${error.message}).`);
    });
    [this.#track] = stream.getVideoTracks();
    this.#track.onended = () => this.#onFailure(new Error("The camera was disconnected. Connect it again."));
    this.#preview.srcObject = stream;
    await this.#preview.play();
    if (window.MediaStreamTrackProcessor) this.#readTrackFrames().catch(this.#onFailure);
    else this.#readPreviewFrames();
  }

  close() {
    this.#track?.stop();
  }

  /** Resolve with the current frame as a JPEG blob. */
  captureStill() {
    const canvas = new OffscreenCanvas(this.size.width, this.size.height);
    canvas.getContext("2d").drawImage(this.#preview, 0, 0);
    return canvas.convertToBlob({ type: "image/jpeg", quality: 0.9 });
  }

  // Receives every frame, even while the page is busy or hidden. The timestamps have an unknown origin. A frame arrives
  // after its capture, so the least delayed of the recent frames gives the offset to the page's clock.
  async #readTrackFrames() {
    const processor = new MediaStreamTrackProcessor({ track: this.#track, maxBufferSize: MAX_BUFFERED_FRAMES });
    const offsetsMs = [];
    for await (const frame of processor.readable) {
      const timestampMs = frame.timestamp / 1000;
      offsetsMs.push(performance.now() - timestampMs);
      if (offsetsMs.length > CLOCK_WINDOW_FRAMES) offsetsMs.shift();
      this.#emitFrame(frame, timestampMs + Math.min(...offsetsMs));
    }
  }

  // For Firefox and Safari, whose pages have no `MediaStreamTrackProcessor`. It misses frames while the page is hidden.
  #readPreviewFrames() {
    const track = this.#track;
    const handleFrame = (_, metadata) => {
      if (track.readyState === "ended") return;
      this.#preview.requestVideoFrameCallback(handleFrame);
      this.#emitFrame(new VideoFrame(this.#preview), metadata.captureTime ?? metadata.presentationTime);
    };
    this.#preview.requestVideoFrameCallback(handleFrame);
  }

  #emitFrame(frame, captureMs) {
    try {
      this.onFrame(frame, captureMs);
    } finally {
      frame.close();
    }
  }
}
