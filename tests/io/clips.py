"""Small test videos with known content."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np


def make_test_image(index: int, width: int = 96, height: int = 64) -> np.ndarray:
    """Return a gray ramp with a bright top-left corner, and a dark bar that moves two pixels per `index`."""
    image = np.tile(np.linspace(80, 160, width), (height, 1)).astype(np.uint8)
    image[: height // 4, : width // 4] = 230
    bar_left = 2 * index % (width - 8)
    image[height // 2 :, bar_left : bar_left + 8] = 30
    return image


def write_video(
    path: Path,
    images: Sequence[np.ndarray],
    codec: str = "h264",
    *,
    pixel_format: str = "yuv420p",
    times_ms: Sequence[int] | None = None,
    options: dict[str, str] | None = None,
    muxer_options: dict[str, str] | None = None,
    pixel_aspect_ratio: Fraction | None = None,
    display_rotation: tuple[int, bool] | None = None,
) -> Path:
    """Encode grayscale or RGB `images` at 25 fps, or at `times_ms`.

    `options` go to the encoder. `display_rotation` is the angle in degrees, and whether to flip horizontally.
    """
    with av.open(f"file:{path}", "w", options=muxer_options) as container:
        stream = container.add_stream(codec, 25, options=options)
        encoder = stream.codec_context
        encoder.height, encoder.width = images[0].shape[:2]
        encoder.pix_fmt = pixel_format
        encoder.thread_count = 1
        if times_ms:
            encoder.time_base = Fraction(1, 1000)
        if pixel_aspect_ratio:
            encoder.sample_aspect_ratio = pixel_aspect_ratio
        if display_rotation:
            stream.set_display_rotation(display_rotation[0], hflip=display_rotation[1])
        for index, image in enumerate(images):
            rgb = np.dstack([image] * 3) if image.ndim == 2 else image
            frame = av.VideoFrame.from_ndarray(rgb, format="rgb24")
            frame.pts = times_ms[index] if times_ms else 40 * index
            frame.time_base = Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
