"""Frames that repeat the previous one, because a recorder pads its frame rate or the image is frozen."""

import numpy as np
import torch

from gazebio.geometry.crops import ImageBatch
from gazebio.signals.repeats import compute_frozen_mask, detect_repeated_frames
from gazebio.tracking.measurements import FrameMeasurements

SAMPLES_PER_SIDE = 48  # the face region is subsampled to about this many pixels per side,
CELL_SIZE = 3  # and averaged over cells of this many samples per side, which suppresses compression noise
STATIC_CHANGE = 0.02  # in gray levels


def measure_face_changes(images: ImageBatch, previous_image: ImageBatch | None, face_px: np.ndarray) -> np.ndarray:
    """Return the RMS difference (frames,) of each image from the one before it, in gray levels, around the face.

    `face_px` (frames, points, 2) is NaN without a face. The result is NaN unless both images show the face, and
    `previous_image` is None if the frame before the first does not.
    """
    face_mask = np.isfinite(face_px).all((1, 2))
    changes = np.full(len(images), np.nan)
    if not face_mask.any():
        return changes
    points_px = face_px[face_mask]
    left, top = points_px.min((0, 1)).clip(0).astype(int)
    right, bottom = points_px.max((0, 1)).clip(0).astype(int)
    step_px = max(1, int(right - left) // SAMPLES_PER_SIDE)
    region = slice(top, bottom, step_px), slice(left, right, step_px)
    pixels = images.get_region(*region).float()
    if min(pixels.shape[1:]) < CELL_SIZE:
        return changes

    first_pixels = previous_image.get_region(*region).to(pixels) if previous_image else pixels[:1] * torch.nan
    differences = torch.nn.functional.avg_pool2d(pixels.diff(dim=0, prepend=first_pixels), CELL_SIZE)
    changes = differences.square().mean((1, 2)).sqrt().numpy(force=True)
    return np.where(face_mask & np.r_[True, face_mask[:-1]], changes, np.nan)


def mark_repeated_frames(measurements: FrameMeasurements) -> FrameMeasurements:
    """Return `measurements` with `repeated` decided from the neighbouring frames."""
    repeated_mask = detect_repeated_frames(measurements.timestamp_s, measurements.face_change, STATIC_CHANGE)
    return measurements._replace(repeated=repeated_mask)


def select_new_frames(measurements: FrameMeasurements) -> FrameMeasurements:
    """Return the first frame of `measurements`, and the later ones that are not repeated."""
    return measurements.select(_compute_new_mask(measurements))


def restore_repeated_frames(measurements: FrameMeasurements, new_frames: FrameMeasurements) -> FrameMeasurements:
    """Return `measurements` with the gaze, openness and person of the processed `select_new_frames(measurements)`.

    A frame of padding has the values of the frame that it repeats. A frozen frame has no gaze.
    """
    source_indices = np.cumsum(_compute_new_mask(measurements)) - 1
    frozen_mask = compute_frozen_mask(measurements.timestamp_s, measurements.repeated)
    return measurements._replace(
        gaze=np.where(frozen_mask[:, None, None], np.nan, new_frames.gaze[source_indices]),
        openness=new_frames.openness[source_indices],
        person=new_frames.person[source_indices],
    )


def _compute_new_mask(measurements: FrameMeasurements) -> np.ndarray:
    return np.r_[True, ~measurements.repeated[1:]]
