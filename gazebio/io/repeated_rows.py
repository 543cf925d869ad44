"""Finding the repeated frames of a track that has no `repeated` column, from its measurements."""

import numpy as np

from gazebio.signals.repeats import compute_frozen_mask, detect_regular_padding, detect_repeated_frames
from gazebio.signals.sampling import estimate_sampling_rate_hz

#: The displacement of the face in millimetres per unit of each pose column, and per radian of each gaze angle.
_POSE_WEIGHTS = np.array([1, 1, 0.2, 80, 80, 80])
_GAZE_WEIGHT = 17.0
_STATIC_CHANGE_MM = 0.015
#: A head pose that changes in fewer frames than this was not measured from a video.
_MIN_MOVING_FRAME_COUNT = 10
#: Faster trackers do not pad, and repeat values through rounding.
_MAX_PADDED_RATE_HZ = 125


def infer_repeated_rows(times_s: np.ndarray, gaze_rad: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """Return the mask (N,) of the rows that repeat the previous frame, from `gaze_rad` (N, 2) and `pose` (N, 6).

    `pose` is NaN if the track has none. Gaze alone is constant in a fixation too, so only identical values in a fixed
    cadence then count.
    """
    gaze_changes = _GAZE_WEIGHT * _compute_step_sizes(gaze_rad)
    pose_changes = _compute_step_sizes(pose * _POSE_WEIGHTS)
    if (pose_changes > 0).sum() >= _MIN_MOVING_FRAME_COUNT:
        return detect_repeated_frames(times_s, np.hypot(pose_changes, np.nan_to_num(gaze_changes)), _STATIC_CHANGE_MM)

    identical_mask = gaze_changes == 0
    if not identical_mask.any() or not estimate_sampling_rate_hz(times_s) <= _MAX_PADDED_RATE_HZ:
        return np.zeros(len(times_s), bool)
    identical_mask &= ~compute_frozen_mask(times_s, identical_mask)
    padding_mask, _ = detect_regular_padding(np.where(identical_mask, 1e-3, 1.0))
    return padding_mask & identical_mask


def _compute_step_sizes(values: np.ndarray) -> np.ndarray:
    """Return the distance (N,) of each row of `values` (N, K) from the previous one; NaN for the first."""
    return np.linalg.norm(np.diff(values, axis=0, prepend=np.nan), axis=1)
