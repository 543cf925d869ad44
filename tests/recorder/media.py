"""Drawn faces, and clips whose frames encode their own number."""

from functools import cache

import av
import numpy as np

from gazebio.demo.portrait import PortraitRenderer
from gazebio.demo.recordings import render_frames

RATE_HZ = 30
CODE_BITS = 22
#: The drawn gaze at the screen's right and bottom edges.
_EDGE_GAZE_DEG = np.array([16.0, 10.0])


@cache
def render_face(x=0.5, y=0.5):
    """Return the RGB frame of a face that looks at the fractions `x`, `y` of a screen below the camera."""
    gaze_deg = (2 * np.array([[1 - x, y]]) - 1) * _EDGE_GAZE_DEG
    return next(render_frames(PortraitRenderer(), gaze_deg, np.zeros(1), np.random.default_rng(0)))


def read_binary_code(strip):
    """Return the number that the luma `strip` (height, width) shows as `CODE_BITS` bars, lowest bit first."""
    centres = ((np.arange(CODE_BITS) + 0.5) * strip.shape[1] / CODE_BITS).astype(int)
    return int((strip[len(strip) // 2, centres] > 128) @ (1 << np.arange(CODE_BITS)))


def write_numbered_clip(path, duration_s, codec="mpeg2video", audio_codec=None):
    """Write a clip whose frames show their number from 1; with `audio_codec`, a 440 Hz tone starts halfway."""
    with av.open(path, "w") as container:
        video = container.add_stream(codec, RATE_HZ, width=16 * CODE_BITS, height=192)
        audio = container.add_stream(audio_codec, 44_100, layout="mono") if audio_codec else None
        for number in range(1, round(duration_s * RATE_HZ) + 1):
            bars = (255 * (number >> np.arange(CODE_BITS) & 1)).astype(np.uint8)
            container.mux(video.encode(av.VideoFrame.from_ndarray(np.tile(bars.repeat(16), (192, 1)), format="gray")))
        container.mux(video.encode())
        if audio:
            times_s = np.arange(round(duration_s * 44_100)) / 44_100
            tone = np.where(times_s >= duration_s / 2, 20_000 * np.sin(2 * np.pi * 440 * times_s), 0)
            frame = av.AudioFrame.from_ndarray(tone.astype(np.int16)[None], layout="mono")
            frame.sample_rate = 44_100
            frame.pts = 0
            container.mux(audio.encode(frame))
            container.mux(audio.encode())
    return path
