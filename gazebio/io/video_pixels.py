"""Converting decoded video frames to arrays, as a player would display them."""

from functools import cache
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter
lazy import cv2

from gazebio.io.images import check_frame_size

_MIN_AREA_FILTER_RATIO = 1.5  # a larger reduction would alias with linear interpolation


class FrameConverter:
    """Converts the frames of `stream` to uint8 arrays: deinterlaced, with square pixels, and upright.

    The rotation and flip come from the display matrix of `first_frame`. `path` names the file in errors.
    """

    def __init__(self, path: Path, stream: av.VideoStream, first_frame: av.VideoFrame) -> None:
        self._pixel_aspect_ratio = float(stream.sample_aspect_ratio or 1)
        check_frame_size(path, round(first_frame.width * self._pixel_aspect_ratio), first_frame.height)
        # The display matrix is row-major 3x3, with the linear part [[a, b], [c, d]].
        matrix = first_frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        self._is_transposed = abs(b) > abs(a)
        y_scale, x_scale = (b, c) if self._is_transposed else (d, a)
        self._y_step = -1 if y_scale < 0 else 1
        self._x_step = -1 if x_scale < 0 else 1
        # A reformatter caches its scaler, which takes longer to create than to run.
        self._luma_reformatter = VideoReformatter()
        self._rgb_reformatter = VideoReformatter()

    def convert_to_luma(self, frame: av.VideoFrame) -> np.ndarray:
        """Return the luma (height, width) of `frame`; for 8-bit planar YUV, a view of the decoder's memory."""
        bit_depth = _get_luma_bit_depth(frame.format.name)
        if bit_depth is None:
            luma = self._luma_reformatter.reformat(frame, format="gray", threads=1).to_ndarray()
        else:
            luma = _read_luma_plane(frame, bit_depth)
        return self._apply_display_transform(luma, frame)

    def convert_to_rgb(self, frame: av.VideoFrame) -> np.ndarray:
        """Return `frame` as RGB (height, width, 3)."""
        rgb = self._rgb_reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray()
        return self._apply_display_transform(rgb, frame)

    def _apply_display_transform(self, image: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
        if frame.interlaced_frame:
            image = _deinterlace_image(image)
        if self._pixel_aspect_ratio != 1:
            image = _resize_image(image, round(image.shape[1] * self._pixel_aspect_ratio), image.shape[0])
        if self._is_transposed:
            image = image.swapaxes(0, 1)
        return image[:: self._y_step, :: self._x_step]


def letterbox_image(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return `image` scaled to fit `shape` (height, width) with its aspect ratio, centered and padded with zeros."""
    scale = min(shape[0] / image.shape[0], shape[1] / image.shape[1])
    scaled = _resize_image(image, round(image.shape[1] * scale), round(image.shape[0] * scale))
    margins = [shape[axis] - scaled.shape[axis] for axis in (0, 1)]
    padding = [(margin // 2, margin - margin // 2) for margin in margins]
    if image.ndim == 3:
        padding.append((0, 0))
    return np.pad(scaled, padding)


@cache
def _get_luma_bit_depth(pixel_format_name: str) -> int | None:
    """Return the bit depth of a format whose first plane is little-endian integer luma, and None for other formats."""
    pixel_format = av.VideoFormat(pixel_format_name)
    is_planar = pixel_format_name.startswith(("yuv", "gray", "nv12", "nv21"))
    is_float = "f" in pixel_format_name
    bit_depth = pixel_format.components[0].bits
    if is_planar and not is_float and not pixel_format.is_big_endian and 0 < bit_depth <= 16:
        return bit_depth
    return None


def _read_luma_plane(frame: av.VideoFrame, bit_depth: int) -> np.ndarray:
    """Return the first plane of `frame` as uint8 (height, width), without its row padding."""
    plane: Any = frame.planes[0]
    padded_rows = np.frombuffer(plane, np.uint8 if bit_depth == 8 else "<u2").reshape(plane.height, -1)
    luma = padded_rows[:, : plane.width]
    return luma if bit_depth == 8 else (luma >> (bit_depth - 8)).astype(np.uint8)


def _deinterlace_image(image: np.ndarray) -> np.ndarray:
    """Return the top field, with the other rows interpolated. Two fields would give a moving iris combed edges."""
    top_field = image[::2].astype(np.uint16)
    next_rows = np.concatenate([top_field[1:], top_field[-1:]])
    progressive = image.copy()
    progressive[1::2] = ((top_field + next_rows + 1) >> 1)[: len(image) // 2]
    return progressive


def _resize_image(image: np.ndarray, width: int, height: int) -> np.ndarray:
    size = max(width, 1), max(height, 1)
    if _MIN_AREA_FILTER_RATIO * width < image.shape[1]:
        return cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    # Equivalent to a bilinear `cv2.resize`, and three times as fast.
    x_scale, y_scale = np.divide(size, image.shape[1::-1])
    transform = np.array([[x_scale, 0, (x_scale - 1) / 2], [0, y_scale, (y_scale - 1) / 2]])
    return cv2.warpAffine(image, transform, size, borderMode=cv2.BORDER_REPLICATE)
