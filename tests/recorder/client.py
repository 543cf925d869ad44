"""Running `record_session` in a thread, and a scripted page that speaks its protocol without a browser."""

import asyncio
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from fractions import Fraction
from threading import Thread

import aiohttp
import av
import cv2
import numpy as np

from gazebio import record_session
from gazebio.demo.recordings import FRAME_SIZE
from gazebio.recorder.connection import BINARY_HEADER, DELTA_FRAME, KEYFRAME
from tests.recorder.media import RATE_HZ, render_face

#: Only a hang reaches this, even on a loaded machine.
TIMEOUT_S = 180
_FRAMES_PER_DOT = 4


def start_thread(function):
    """Return the future of `function()`, which runs in a daemon thread."""
    future = Future()

    def run():
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


@contextmanager
def serve_session(*arguments, **options):
    """Yield the URL and the future result of `record_session`. A session that is still open is closed afterwards."""
    url = Future()
    result = start_thread(lambda: record_session(*arguments, **options, open_url=url.set_result))
    wait([url, result], TIMEOUT_S, FIRST_COMPLETED)
    if result.done():
        result.result()
    try:
        yield url.result(0), result
    finally:
        # A take whose page has just closed may still be open, and rejects the request.
        for _ in range(TIMEOUT_S):
            if wait([result], 0.3).done:
                break
            wait([result, start_thread(lambda: _close_session(url.result()))], TIMEOUT_S, FIRST_COMPLETED)


def _close_session(url):
    with suppress(aiohttp.ClientError), ScriptedPage(url) as page:
        page.request("close")


class ScriptedPage:
    """A context manager that connects to the session at `url`."""

    def __init__(self, url):
        self._url = url
        self._runner = asyncio.Runner()
        self._frame_count = 0

    def __enter__(self):
        async def connect():
            self._client = aiohttp.ClientSession()
            try:
                return await self._client.ws_connect(self._url + "socket")
            except aiohttp.ClientError:
                await self._client.close()
                raise

        self._socket = self._runner.run(connect())
        return self

    def __exit__(self, *_):
        self._runner.run(self._socket.close())
        self._runner.run(self._client.close())
        self._runner.close()

    @property
    def time_s(self):
        """The timestamp of the next frame."""
        return self._frame_count / RATE_HZ

    def send_bytes(self, data):
        with suppress(ConnectionError):
            self._runner.run(self._socket.send_bytes(data))

    def receive(self):
        return self._runner.run(self._socket.receive(TIMEOUT_S))

    def request(self, request_type, **fields):
        """Return the reply to a request, or the error that an earlier frame caused."""
        with suppress(ConnectionError):
            self._runner.run(self._socket.send_json({"type": request_type, **fields}))
        return self.receive().json()

    def start_take(self, **overrides):
        width, height = FRAME_SIZE
        self._encoder = av.CodecContext.create("libvpx-vp9", "w")
        self._encoder.width = width
        self._encoder.height = height
        self._encoder.pix_fmt = "yuv420p"
        self._encoder.time_base = Fraction(1, RATE_HZ)
        self._encoder.bit_rate = 1_000_000
        self._encoder.thread_count = 1
        self._encoder.options = {"deadline": "realtime", "cpu-used": "8", "lag-in-frames": "0"}
        fields = {"frame_width_px": width, "frame_height_px": height, "screen_width_px": 1600, "screen_height_px": 900}
        return self.request("start", **(fields | {"diagonal_in": 15.6, "camera": "", "browser": ""} | overrides))

    def send_frames(self, images):
        for image in images:
            # The head sways, because the tracker treats identical frames as a frozen camera.
            sway_rad = 0.5 * self._frame_count
            transform = np.array([[1, 0, 2 * np.sin(sway_rad)], [0, 1, 2 * np.cos(sway_rad)]])
            frame = av.VideoFrame.from_ndarray(cv2.warpAffine(image, transform, FRAME_SIZE), format="rgb24")
            frame.pts = self._frame_count
            [packet] = self._encoder.encode(frame)
            kind = KEYFRAME if packet.is_keyframe else DELTA_FRAME
            self.send_bytes(BINARY_HEADER.pack(kind, round(1000 * self.time_s)) + bytes(packet))
            self._frame_count += 1

    def show_dots(self, phase):
        dots = []
        for x, y in self.request("describe")[f"{phase}_dots"]:
            start_s = self.time_s
            self.send_frames([render_face(x, y)] * _FRAMES_PER_DOT)
            dots.append({"x": x, "y": y, "start_s": start_s, "end_s": self.time_s - 0.001})
        self.send_frames([render_face()] * 3)
        return self.request("dots", phase=phase, dots=dots)

    def show_clip(self, index, images=None):
        start_s = self.time_s
        self.send_frames([render_face()] * 3 if images is None else images)
        end_s = self.time_s
        self.send_frames([render_face()] * 3)
        return self.request("clip", index=index, start_s=start_s, end_s=end_s, left_fullscreen=False, tab_hidden=False)

    def complete_take(self, images=None):
        """Consent, present everything that is pending with the camera frames `images`, and return the report."""
        self.request("consent")
        self.start_take()
        self.show_dots("calibration")
        for stimulus in self.request("describe")["stimuli"]:
            assert self.show_clip(stimulus["index"], images) == {}
        self.show_dots("validation")
        return self.request("finish")
