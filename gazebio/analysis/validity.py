"""Masks of the samples of a track that have closed eyes or valid gaze."""

import numpy as np

from gazebio.analysis.blinks import detect_blinks
from gazebio.io.tracks import Track

LID_COLUMNS = ("openness_0", "openness_1", "AU45_c")
_CLOSED_OPENNESS = 0.5


def compute_eyes_closed_mask(track: Track) -> np.ndarray:
    """Return the mask (N,) of samples with both eyes closed, by `openness_*` or OpenFace's blink action unit.

    A track without eyelid data has the blinks that its tracker marked, or that its gaze shows.
    """
    if is_gaze_only(track):
        return detect_blinks(track.timestamp_s, track.gaze_deg, track.stack_columns(["blink"])[:, 0] > 0)
    openness_0, openness_1, blink_action_unit = track.stack_columns(LID_COLUMNS).T
    return (np.fmax(openness_0, openness_1) < _CLOSED_OPENNESS) | (blink_action_unit == 1)


def compute_valid_gaze_mask(track: Track) -> np.ndarray:
    """Return the mask (N,) of samples with finite gaze and at least one open eye."""
    return np.isfinite(track.gaze_deg).all(1) & ~compute_eyes_closed_mask(track)


def select_screen_samples(track: Track, points_px: np.ndarray) -> tuple[Track, np.ndarray]:
    """Return `track.select_samples()`, and the corresponding rows of the track's gaze on the screen (N, 2)."""
    samples = Track(track.columns | {"x_px": points_px[:, 0], "y_px": points_px[:, 1]}, track.meta).select_samples()
    return samples, samples.stack_columns(["x_px", "y_px"])


def is_gaze_only(track: Track) -> bool:
    """Return whether `track` was read from a plain or third-party table, which has no face or eyelid data."""
    return track.meta.get("kind") in ("plain", "table")
