// The WebSocket to `gazebio record`. connection.py describes the protocol.

const JPEG_STILL = 0;
const KEYFRAME = 1;
const DELTA_FRAME = 2;
const HEADER_BYTES = 5;

export class Connection {
  #socket;
  #opened;
  #replyResolvers = [];
  #isClosing = false;

  /** `onFailure(error)` is called if the server reports an error or goes away. Pending requests never resolve then. */
  constructor(onFailure) {
    this.#socket = new WebSocket(`ws://${location.host}${location.pathname}socket`);
    this.#opened = new Promise((resolve) => (this.#socket.onopen = resolve));
    this.#socket.onmessage = ({ data }) => {
      const reply = JSON.parse(data);
      if (reply.error) {
        this.close();
        onFailure(new Error(reply.error));
      } else {
        this.#replyResolvers.shift()(reply);
      }
    };
    this.#socket.onclose = () => {
      if (this.#isClosing) return;
      onFailure(new Error("gazebio record is no longer running. Start it again with --resume to continue."));
    };
  }

  /** Send a request, and resolve with its reply. */
  async request(type, fields = {}) {
    await this.#opened;
    return this.#sendAndReceive(JSON.stringify({ type, ...fields }));
  }

  /** Resolve with the camera check of the JPEG `blob`. */
  async checkStill(blob) {
    const message = createBinaryMessage(JPEG_STILL, 0, blob.size);
    message.set(new Uint8Array(await blob.arrayBuffer()), HEADER_BYTES);
    return (await this.#sendAndReceive(message)).checks;
  }

  /** Send an `EncodedVideoChunk`. */
  sendFrame(chunk) {
    const kind = chunk.type === "key" ? KEYFRAME : DELTA_FRAME;
    const message = createBinaryMessage(kind, Math.round(chunk.timestamp / 1000), chunk.byteLength);
    chunk.copyTo(message.subarray(HEADER_BYTES));
    this.#socket.send(message);
  }

  /** Close the socket after the queued messages. `failureText` is shown in the researcher's terminal. */
  close(failureText) {
    if (failureText && this.#socket.readyState === WebSocket.OPEN) {
      this.#sendAndReceive(JSON.stringify({ type: "failure", text: failureText.slice(0, 1000) }));
    }
    this.#isClosing = true;
    this.#socket.close();
  }

  #sendAndReceive(message) {
    this.#socket.send(message);
    return new Promise((resolve) => this.#replyResolvers.push(resolve));
  }
}

function createBinaryMessage(kind, timestampMs, dataBytes) {
  const message = new Uint8Array(HEADER_BYTES + dataBytes);
  message[0] = kind;
  new DataView(message.buffer).setUint32(1, timestampMs, true);
  return message;
}
