"""Drawing of lines and captions on video frames, which are uint8 RGB (H, W, 3)."""

from collections.abc import Sequence

import cv2
import numpy as np

type Colour = tuple[int, int, int]

_CAPTION_COLOUR = (235, 235, 235)
#: The fractional bits of OpenCV's fixed-point coordinates.
_SUBPIXEL_BITS = 4


def draw_polylines(
    image: np.ndarray,
    points_px: np.ndarray,
    colour: Colour,
    thickness: int,
    selections: Sequence[list[int] | slice] = (slice(None),),
    *,
    closed: bool = False,
) -> None:
    """Draw one polyline per selection of `points_px` (K, 2), or nothing if any point is not finite."""
    if np.isfinite(points_px).all():
        fixed_points = np.rint(points_px.clip(-1e5, 1e5) * 2**_SUBPIXEL_BITS).astype(np.int32)
        polylines = [fixed_points[selection] for selection in selections]
        cv2.polylines(image, polylines, closed, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)


def draw_caption(image: np.ndarray, text: str) -> None:
    """Draw `text` in place, on a darkened box in the top left corner."""
    font = cv2.FONT_HERSHEY_SIMPLEX
    font_scale = max(0.4, len(image) / 1000)
    (width, height), _ = cv2.getTextSize(text, font, font_scale, 1)
    image[: height + 14, : width + 16] //= 3
    cv2.putText(image, text, (8, height + 6), font, font_scale, _CAPTION_COLOUR, 1, cv2.LINE_AA)
