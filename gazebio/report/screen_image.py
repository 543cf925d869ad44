"""An image of the screen with the stimulus on it, as the background of figures and replays."""

from collections.abc import Sequence

import cv2
import numpy as np

from gazebio.analysis.dwell_map import scale_screen_size
from gazebio.analysis.settings import Screen
from gazebio.errors import InputError

_IMAGE_SIZE_PX = 1280
#: The maximum size of the stimulus relative to the screen, which bounds the memory of resizing it.
_MAX_STIMULUS_SCALE = 8
_BLANK_SCREEN_GREY = 40


def render_background(stimulus: np.ndarray | None, screen: Screen, box_px: Sequence[float] | None) -> np.ndarray:
    """Return a new, scaled RGB image of the screen with `stimulus` at `box_px` (left, top, width, height).

    Without `box_px`, the stimulus is centred and scaled to fit. Without a stimulus, the screen is dark grey.
    """
    image_size = np.array(scale_screen_size(screen, _IMAGE_SIZE_PX))
    if stimulus is None:
        return np.full((image_size[1], image_size[0], 3), _BLANK_SCREEN_GREY, np.uint8)
    if box_px:
        top_left, box_size = np.array(box_px).reshape(2, 2) * image_size / screen.size_px
    else:
        stimulus_size = np.array(stimulus.shape[1::-1])
        box_size = stimulus_size * (image_size / stimulus_size).min()
        top_left = (image_size - box_size) / 2
    if (box_size > _MAX_STIMULUS_SCALE * image_size).any():
        raise InputError(
            f"box_px={box_px} is over {_MAX_STIMULUS_SCALE} times the size of the screen; "
            "give left, top, width and height in screen pixels."
        )
    resized = _resize_image(stimulus, np.maximum(np.rint(box_size), 1).astype(int))

    offset = np.rint(top_left).astype(int)
    left, top = offset.clip(0, image_size)
    right, bottom = (offset + resized.shape[1::-1]).clip(0, image_size)
    image = np.zeros((image_size[1], image_size[0], 3), np.uint8)
    if left < right and top < bottom:
        image[top:bottom, left:right] = resized[top - offset[1] :, left - offset[0] :][: bottom - top, : right - left]
    return image


def _resize_image(image: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return `image` at `size` (width, height). Halving first avoids aliasing, at a fraction of INTER_AREA's cost."""
    while (2 * size <= image.shape[1::-1]).all():
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, size.tolist(), interpolation=cv2.INTER_LINEAR)
