"""Calibration of a track on screen targets with known positions."""

import numpy as np

from gazebio.analysis.appearance import has_appearance
from gazebio.analysis.correction import GazeCorrection, stack_calibration_features
from gazebio.analysis.projection import compute_target_gaze_deg
from gazebio.analysis.regression import fit_bayesian_correction
from gazebio.analysis.settings import Screen
from gazebio.analysis.validity import compute_valid_gaze_mask
from gazebio.errors import InputError
from gazebio.io.targets import TargetSchedule
from gazebio.io.tracks import Track

#: A moving target's path is split into segments of this length, each of which counts as one target.
_SEGMENT_LENGTH_MM = 50.0


def fit_correction(track: Track, targets: TargetSchedule, screen: Screen) -> GazeCorrection:
    """Return the correction that maps the gaze of `track` to `targets`, using eye appearance if it has eye landmarks.

    The correction applies to angles rather than pixels, so it remains valid when the head moves.
    """
    track = track.select_samples()
    segment_length_px = _SEGMENT_LENGTH_MM * screen.size_px[0] / screen.size_mm[0]
    target_px, target_ids = targets.get_positions(track.timestamp_s, segment_length_px)
    target_deg = compute_target_gaze_deg(track, target_px, screen)
    features = stack_calibration_features(track, with_appearance=has_appearance(track))
    valid_mask = np.isfinite(features).all(1) & np.isfinite(target_deg).all(1) & compute_valid_gaze_mask(track)
    if not valid_mask.any():
        raise InputError(
            "no gaze was measured while a target was shown; check that the target times are in seconds, "
            f"on the track's clock ({track.timestamp_s[0]:g} to {track.timestamp_s[-1]:g} s)."
        )
    return fit_bayesian_correction(features[valid_mask], target_deg[valid_mask], target_ids[valid_mask])
