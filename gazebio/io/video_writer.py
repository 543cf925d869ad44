"""Encoding of RGB frames as H.264 in MP4, with a variable frame rate."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import cv2
import numpy as np

from gazebio.io.files import write_atomically

_ENCODER_OPTIONS = {
    # A constant quantizer needs no lookahead. With the fastest preset, it takes a quarter of the default encoding time.
    "preset": "ultrafast",
    "qp": "26",
    # OpenCV converts with BT.601, but players assume BT.709 for untagged HD video.
    "colorspace": "smpte170m",
}
_TIME_BASE = Fraction(1, 90_000)


def write_mp4(path: Path, frames: Iterable[tuple[float, np.ndarray]], nominal_rate_hz: float) -> None:
    """Write `frames`, at least one pair of a timestamp in seconds and a uint8 RGB image, starting at time 0."""
    frames = iter(frames)
    start_s, first_image = next(frames)
    with write_atomically(path) as temporary_path, av.open(f"file:{temporary_path}", "w", format="mp4") as container:
        rate = Fraction(nominal_rate_hz).limit_denominator(1001)
        stream = container.add_stream("h264", rate, options=dict(_ENCODER_OPTIONS))
        encoder = stream.codec_context
        encoder.height, encoder.width = _pad_to_even_size(first_image).shape[:2]
        encoder.time_base = _TIME_BASE
        encoder.thread_type = "FRAME"  # encodes while `frames` produces the next image
        pts = -1
        for time_s, image in chain([(start_s, first_image)], frames):
            yuv: np.ndarray = cv2.cvtColor(_pad_to_even_size(image), cv2.COLOR_RGB2YUV_I420)
            frame = av.VideoFrame.from_numpy_buffer(yuv, format="yuv420p")
            # Browser recordings contain duplicate timestamps, which MP4 forbids.
            pts = max(round((time_s - start_s) / _TIME_BASE), pts + 1)
            frame.pts = pts
            frame.time_base = _TIME_BASE
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _pad_to_even_size(image: np.ndarray) -> np.ndarray:
    """Return `image` with the even height and width that 4:2:0 chroma subsampling requires."""
    bottom, right = image.shape[0] % 2, image.shape[1] % 2
    return cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_REPLICATE) if bottom or right else image
