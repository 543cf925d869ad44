"""The accuracy of a session's calibration, on targets that it was not fitted to."""

import numpy as np

from gazebio.analysis.calibration import fit_correction
from gazebio.analysis.projection import compute_target_gaze_deg
from gazebio.analysis.settings import Screen
from gazebio.analysis.validity import compute_valid_gaze_mask
from gazebio.errors import InputError
from gazebio.io.targets import TargetSchedule
from gazebio.io.tracks import Track


def compute_validation_error_deg(
    track: Track, calibration: TargetSchedule, validation: TargetSchedule, screen: Screen
) -> float:
    """Return the mean distance between each `validation` target and the median gaze on it, fitted to `calibration`.

    Raises `InputError` if the fit fails, or if a validation target has no gaze.
    """
    corrected = fit_correction(track, calibration, screen).apply(track)
    target_px, target_ids = validation.get_positions(track.timestamp_s)
    errors_deg = corrected.gaze_deg - compute_target_gaze_deg(track, target_px, screen)
    valid_mask = np.isfinite(errors_deg).all(1) & compute_valid_gaze_mask(track)

    measured_ids = np.unique(target_ids[valid_mask])
    target_count = len(validation.points_px)
    if len(measured_ids) < target_count:
        raise InputError(f"gaze was measured on only {len(measured_ids)} of {target_count} validation dots.")
    offsets_deg = [np.median(errors_deg[valid_mask & (target_ids == target_id)], axis=0) for target_id in measured_ids]
    return float(np.linalg.norm(offsets_deg, axis=1).mean())
