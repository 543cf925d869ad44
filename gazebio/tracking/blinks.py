"""Blink detection from the eyelid aperture over time.

In a single frame, a half-closed eye looks like downward gaze. Duration tells them apart: a blink is a dip in aperture
that is over within half a second, while downward gaze lasts.
"""

import numpy as np

from gazebio.geometry.crop_transforms import compute_segment_length_px
from gazebio.models.gaze import MIN_OPENNESS
from gazebio.tracking.measurements import FrameMeasurements

LID_INDICES = [11, 17]  # of the 28 eye landmarks: the centers of the upper and lower lid
CORNER_INDICES = [8, 14]

BASELINE_WINDOW_S = 0.3  # the lids are open within this time before and after any frame of a blink
# A fast blink: within FAST_WINDOW_S on either side, the aperture drops by one fraction and recovers another of that.
FAST_WINDOW_S = 0.17
MIN_FAST_DROP = 0.2
MIN_FAST_RECOVERY = 0.4
# A shallow blink: the eye model's openness is below that of open eyes, and the aperture dips by this fraction.
OPEN_EYE_OPENNESS = 0.9
MIN_SHALLOW_DEPTH = 0.15
# A blink extends over the adjacent frames whose aperture is this fraction below the baseline,
MIN_CLOSING_DEPTH = 0.04
MIN_OPENING_DEPTH = 0.09
MIN_CLOSING_DROP = 0.15  # and over preceding frames whose aperture has just dropped by this fraction
MAX_BLINK_OPENNESS = 0.4  # written for blink frames, so that they count as closed
MAX_WINDOW_FRAMES = 100  # on either side; bounds the work if a file's timestamps do not advance


def mask_blinks(measurements: FrameMeasurements) -> FrameMeasurements:
    """Return one subject's `measurements`, with NaN gaze and a low openness in every frame of a blink."""
    blink_mask = _detect_blinks(measurements)
    openness = measurements.openness
    return measurements._replace(
        gaze=np.where(blink_mask[:, None, None], np.nan, measurements.gaze),
        openness=np.where(blink_mask[:, None], openness.clip(max=MAX_BLINK_OPENNESS), openness),
    )


def _detect_blinks(measurements: FrameMeasurements) -> np.ndarray:
    """Return a mask (frames,) of the frames from the onset to the end of each blink."""
    times_s = measurements.timestamp_s
    face_mask = measurements.confidence > 0
    aperture, openness = _average_eyes(measurements)
    closed_mask = openness < MIN_OPENNESS

    # Depth below the baseline. Eyes may stay closed for long, so next to closed frames one open side suffices.
    max_before, max_after = _compute_window_maxima(aperture, times_s, BASELINE_WINDOW_S)
    near_closed_mask = np.maximum(*_compute_window_maxima(closed_mask.astype(float), times_s, BASELINE_WINDOW_S)) > 0
    baseline = np.where(near_closed_mask, np.maximum(max_before, max_after), np.minimum(max_before, max_after))
    depth = 1 - aperture / baseline.clip(1e-6)

    # Seeds: frames that are certainly part of a blink.
    fast_before, fast_after = _compute_window_maxima(aperture, times_s, FAST_WINDOW_S)
    dropped_mask = aperture < (1 - MIN_FAST_DROP) * fast_before
    recovered_mask = fast_after - aperture > MIN_FAST_RECOVERY * (fast_before - aperture)
    shallow_mask = (openness < OPEN_EYE_OPENNESS) & (depth > MIN_SHALLOW_DEPTH)
    seed_mask = (closed_mask | (dropped_mask & recovered_mask) | shallow_mask) & face_mask

    # Flanks. Gaze often ends lower than it began, so a drop from the preceding frames also marks closing.
    drop = 1 - aperture / fast_before.clip(1e-6)
    closing_mask = ((aperture >= np.roll(aperture, -1)) & (depth >= MIN_CLOSING_DEPTH)) | (drop >= MIN_CLOSING_DROP)
    opening_mask = (aperture >= np.roll(aperture, 1)) & (depth >= MIN_OPENING_DEPTH)
    onset_mask = _extend_forward(seed_mask[::-1], closing_mask[::-1])[::-1]
    return (onset_mask | _extend_forward(seed_mask, opening_mask)) & face_mask


def _average_eyes(measurements: FrameMeasurements) -> tuple[np.ndarray, np.ndarray]:
    """Return the aperture (lid distance over eye width) and the openness (frames,), weighting the eyes by quality."""
    height_px = compute_segment_length_px(measurements.eyes_px[:, :, LID_INDICES])
    width_px = compute_segment_length_px(measurements.eyes_px[:, :, CORNER_INDICES])
    weights = np.nan_to_num(measurements.quality) + 1e-6
    aperture = np.average(np.nan_to_num(height_px / width_px), axis=1, weights=weights)
    openness = np.average(np.nan_to_num(measurements.openness, nan=1), axis=1, weights=weights)
    return aperture, openness


def _compute_window_maxima(values: np.ndarray, times_s: np.ndarray, window_s: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the maximum of the non-negative `values` over [t - window_s, t] and over [t, t + window_s], for each t."""
    max_before = values.copy()
    max_after = values.copy()
    for lag in range(1, MAX_WINDOW_FRAMES):
        in_window_mask = times_s[lag:] - times_s[:-lag] <= window_s
        if not in_window_mask.any():
            break
        np.maximum(max_before[lag:], values[:-lag] * in_window_mask, out=max_before[lag:])
        np.maximum(max_after[:-lag], values[lag:] * in_window_mask, out=max_after[:-lag])
    return max_before, max_after


def _extend_forward(seed_mask: np.ndarray, allowed_mask: np.ndarray) -> np.ndarray:
    """Return `seed_mask`, with each seed extended over the consecutive later frames that are in `allowed_mask`."""
    indices = np.arange(len(seed_mask))
    last_seed_index = np.maximum.accumulate(np.where(seed_mask, indices, -1))
    last_blocked_index = np.maximum.accumulate(np.where(allowed_mask, -1, indices))
    return last_seed_index >= last_blocked_index.clip(0)
