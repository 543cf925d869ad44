"""Blinks in the gaze of a tracker that does not measure the eyelids.

The lid covers part of the pupil before and after it covers all of it, so the gaze darts away, goes missing, and darts
back. EyeLink's user manual (section 4.5.3.5) therefore counts the movements around the missing samples as part of the
blink, and so does this module.
"""

import numpy as np

from gazebio.signals.gaps import find_runs
from gazebio.signals.noise import estimate_noise_std
from gazebio.signals.sampling import estimate_sampling_interval_s

#: The default `min_blink_duration` of REMoDNaV (Dar, Wagner and Hanke, 2019).
MIN_MISSING_S = 0.02
#: The default fixation threshold of Tobii's I-VT filter (Olsen, 2012).
MIN_LID_SPEED_DEG_S = 30.0
# The following values are gazebio's own.
_MAX_LID_MOVEMENT_S = 0.15
_MIN_LID_AMPLITUDE_DEG = 1.0
_SPEED_LAG_S = 0.01
_NOISE_FACTOR = 4.0


def detect_blinks(times_s: np.ndarray, gaze_deg: np.ndarray, marked_mask: np.ndarray) -> np.ndarray:
    """Return the mask (N,) of the samples that belong to a blink, including the lid's movement on both sides.

    A run of missing `gaze_deg` (N, 2) is a blink if the tracker marked any of it in `marked_mask` (N,), or if it lasts
    `MIN_MISSING_S` and the gaze leaves before it and returns after it.
    """
    blink_mask = marked_mask.copy()
    missing_mask = np.isnan(gaze_deg).any(1) | marked_mask
    interval_s = estimate_sampling_interval_s(times_s)
    if missing_mask.all() or not missing_mask.any() or np.isnan(interval_s):
        return blink_mask
    gaze_deg = np.where(missing_mask[:, None], np.nan, gaze_deg)
    lag = max(round(_SPEED_LAG_S / interval_s), 1)
    max_count = max(round(_MAX_LID_MOVEMENT_S / interval_s), 1)
    noise_deg = _NOISE_FACTOR * np.nan_to_num(np.hypot(*estimate_noise_std(gaze_deg)))
    min_step_deg = max(MIN_LID_SPEED_DEG_S * lag * interval_s, noise_deg)

    for start, stop in find_runs(missing_mask).tolist():
        is_marked = marked_mask[start:stop].any()
        if not is_marked and (stop - start) * interval_s < MIN_MISSING_S:
            continue
        # Both flanks are ordered away from the missing samples.
        before_deg = gaze_deg[max(start - max_count - lag, 0) : start][::-1]
        after_deg = gaze_deg[stop : stop + max_count + lag]
        closing_count, closing_deg = _measure_lid_movement(before_deg, lag, min_step_deg)
        opening_count, opening_deg = _measure_lid_movement(after_deg, lag, min_step_deg)
        is_large = min(np.hypot(*closing_deg), np.hypot(*opening_deg)) >= _MIN_LID_AMPLITUDE_DEG
        # Samples missing in the middle of a saccade give flanks that point in opposite directions.
        if is_marked or (is_large and closing_deg @ opening_deg > 0):
            blink_mask[start - closing_count : stop + opening_count] = True
    return blink_mask


def _measure_lid_movement(flank_deg: np.ndarray, lag: int, min_step_deg: float) -> tuple[int, np.ndarray]:
    """Return the number of samples of `flank_deg` (N, 2) before the gaze is at rest, and their largest excursion (2,).

    The gaze is at rest where it moves less than `min_step_deg` per `lag` samples, for longer than at a turning point.
    """
    steps_deg = np.linalg.norm(flank_deg[lag:] - flank_deg[:-lag], axis=1)
    rests = find_runs(steps_deg < min_step_deg)
    rests = rests[rests[:, 1] - rests[:, 0] >= min(2 * lag - 1, len(steps_deg))]
    if not len(rests) or not rests[0, 0]:
        return 0, np.zeros(2)
    count = int(rests[0, 0])
    excursions_deg = flank_deg[:count] - flank_deg[count]
    return count, excursions_deg[np.nanargmax(np.linalg.norm(excursions_deg, axis=1))]
