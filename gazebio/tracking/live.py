"""Online tracking, one frame at a time."""

import math
from dataclasses import replace

import cv2
import numpy as np
import torch

from gazebio.errors import InputError
from gazebio.geometry.crops import ImageBatch
from gazebio.io.tracks import Track
from gazebio.tracking.batching import FrameBatch
from gazebio.tracking.identity_change import IdentityChangeDetector
from gazebio.tracking.settings import TrackingSettings
from gazebio.tracking.tracker import GazeTracker


class LiveTracker:
    """Tracks the viewer's gaze in frames that arrive one at a time, such as a webcam's.

    It is causal, so it has no gaze refinement, and masks a blink only in the frames where the eye looks closed.
    `device="auto"` selects the CPU, because one frame cannot amortize a GPU's kernel launches.
    """

    def __init__(self, settings: TrackingSettings = TrackingSettings()) -> None:
        if settings.device == "auto":
            settings = replace(settings, device="cpu")
        self._tracker = GazeTracker(settings, core_count=1, refine=False)
        self._identity_detector = IdentityChangeDetector()
        self._frame_count = 0
        self._previous_time_s = -math.inf

    def update(self, frame: np.ndarray, seconds: float) -> Track:
        """Return the one-row track of `frame`: uint8, RGB (height, width, 3) or grayscale (height, width).

        `seconds` is the frame's timestamp, which must not decrease. After an `InputError`, tracking can continue.
        """
        luma = _convert_to_grayscale(np.asarray(frame))
        self._check_frame(luma, seconds)
        if self._tracker.settings.camera.mirrored:
            luma = cv2.flip(luma, 1)
        device = self._tracker.device
        images = ImageBatch.from_array(luma[None] if device.type == "cpu" else torch.tensor(luma[None], device=device))
        self._frame_count += 1
        self._previous_time_s = seconds

        batch = FrameBatch(images, np.array([self._frame_count]), np.array([float(seconds)]))
        measurements = self._identity_detector.assign_person_numbers(self._tracker.measure_batch(batch))
        return Track(measurements.to_columns(), {"kind": "gazebio", "models": self._tracker.weight_hashes})

    def _check_frame(self, luma: np.ndarray, seconds: float) -> None:
        if not self._previous_time_s <= seconds < math.inf:
            raise InputError(
                f"seconds={seconds} must be finite and not before the previous frame's, {self._previous_time_s}."
            )
        camera = self._tracker.camera
        height, width = luma.shape
        if camera and (width, height) != (camera.width, camera.height):
            raise InputError(
                f"frame is {width}x{height}, but the first frame was {camera.width}x{camera.height}; "
                "use a new LiveTracker for each camera."
            )


def _convert_to_grayscale(frame: np.ndarray) -> np.ndarray:
    """Return `frame` as a new array (height, width): the tracker keeps it, and the caller may reuse its buffer."""
    channel_shape = frame.shape[2:]
    if frame.dtype != np.uint8 or frame.ndim < 2 or channel_shape not in ((), (1,), (3,), (4,)) or not frame.size:
        raise InputError(
            f"frame must be uint8 with shape (height, width, 3) or (height, width), not {frame.dtype} {frame.shape}."
        )
    if channel_shape in ((3,), (4,)):
        return cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    return frame.reshape(frame.shape[:2]).copy()
