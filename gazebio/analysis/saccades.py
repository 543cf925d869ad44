"""Saccade detection by change points in the mean gaze.

At 30 Hz a saccade lasts at most two frames, and webcam noise alone exceeds the usual velocity thresholds. A saccade is
therefore detected as a shift between the means of two adjacent windows, whose size grows with the noise. Velocity
only sets its onset and offset. The defaults are gazebio's own, checked on simulated saccades and against the fixations
of Tobii Pro Lab in `tests/analysis/test_events.py`.

Shapes: N samples, N - 1 intervals between them, C candidate saccades, W intervals around a candidate.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gazebio.analysis.settings import EventSettings

_MIN_WINDOW_S = 0.03
_MAX_WINDOW_S = 0.13
#: A saccade lasts while the velocity along its direction exceeds this fraction of the peak.
_ONSET_VELOCITY_FRACTION = 0.15
#: The moving average that precedes differentiation. It takes effect only above about 330 Hz.
_SMOOTHING_WINDOW_S = 0.006


def remove_spikes(gaze_deg: np.ndarray) -> np.ndarray:
    """Return `gaze_deg` (N, 2) after a three-sample median filter; the first and last sample are unchanged."""
    previous_deg, next_deg = gaze_deg[:-2], gaze_deg[2:]
    filtered_deg = gaze_deg.copy()
    filtered_deg[1:-1] = gaze_deg[1:-1].clip(np.minimum(previous_deg, next_deg), np.maximum(previous_deg, next_deg))
    return filtered_deg


def compute_velocity_deg_s(times_s: np.ndarray, gaze_deg: np.ndarray, sampling_interval_s: float) -> np.ndarray:
    """Return the velocity (N - 1, 2) of `gaze_deg`. Intervals below `sampling_interval_s` are raised to it."""
    radius = int(_SMOOTHING_WINDOW_S / sampling_interval_s / 2)
    smoothed_deg = _get_centred_windows(gaze_deg, radius).mean(-1) if radius else gaze_deg
    return np.diff(smoothed_deg, axis=0) / np.maximum(np.diff(times_s), sampling_interval_s)[:, None]


def compute_saccade_mask(
    gaze_deg: np.ndarray,
    velocity_deg_s: np.ndarray,
    sampling_interval_s: float,
    noise_std_deg: np.ndarray,
    settings: EventSettings,
) -> np.ndarray:
    """Return the mask (N - 1,) of the intervals that belong to a saccade, for `gaze_deg` (N, 2) without gaps."""
    # The window size at which a shift of `min_saccade_deg` equals `noise_factor` standard errors.
    required_size = 2 * (settings.noise_factor * noise_std_deg.max() / settings.min_saccade_deg) ** 2
    max_window_size = _MAX_WINDOW_S / sampling_interval_s
    window_size = max(1, round(np.clip(required_size, _MIN_WINDOW_S / sampling_interval_s, max_window_size)))
    candidates, directions = _find_change_points(gaze_deg, window_size, noise_std_deg, settings)

    # Velocity profiles (C, W) along each candidate's direction, NaN outside the signal.
    radius = window_size + round(max_window_size)
    indices = candidates[:, None] + np.arange(-radius, radius + 1)
    in_bounds = (indices >= 0) & (indices < len(velocity_deg_s))
    valid_counts = in_bounds.sum(1, keepdims=True)
    profiles: np.ndarray = np.einsum("cwk,ck->cw", velocity_deg_s.take(indices, 0, mode="clip"), directions)
    profiles[~in_bounds] = np.nan

    # The peak velocity within half a window of the change point.
    search_range = slice(radius - window_size // 2, radius + window_size // 2 + 1)
    peak_indices = search_range.start + np.where(in_bounds, profiles, -np.inf)[:, search_range].argmax(1)[:, None]
    peaks = np.take_along_axis(profiles, peak_indices, 1)

    # Smooth pursuit has a flat profile. A profile that is mostly out of bounds is too short to test.
    is_saccade = (peaks > 2 * _compute_row_medians(profiles, valid_counts)) | (valid_counts <= radius)
    baselines = _compute_row_medians(abs(profiles), valid_counts)
    saccade_mask = np.zeros(len(velocity_deg_s), bool)
    saccade_mask[indices[is_saccade & _compute_extent_masks(profiles, peak_indices, peaks, baselines)]] = True
    return saccade_mask


def _find_change_points(
    gaze_deg: np.ndarray, window_size: int, noise_std_deg: np.ndarray, settings: EventSettings
) -> tuple[np.ndarray, np.ndarray]:
    """Return the intervals (C,) with a significant, locally maximal mean shift, and the shift directions (C, 2)."""
    cumulative_deg = np.cumsum(np.vstack([np.zeros(2), gaze_deg]), axis=0)
    splits = np.arange(1, len(gaze_deg))
    left_sizes = np.minimum(splits, window_size)
    right_sizes = np.minimum(len(gaze_deg) - splits, window_size)
    left_means_deg = (cumulative_deg[splits] - cumulative_deg[splits - left_sizes]) / left_sizes[:, None]
    right_means_deg = (cumulative_deg[splits + right_sizes] - cumulative_deg[splits]) / right_sizes[:, None]
    shifts_deg = right_means_deg - left_means_deg

    z_scores = np.linalg.norm(shifts_deg / noise_std_deg, axis=1) / np.sqrt(1 / left_sizes + 1 / right_sizes)
    is_local_maximum = z_scores == _get_centred_windows(z_scores, max(1, window_size - 1)).max(-1)
    is_significant = z_scores >= settings.noise_factor
    is_large = np.linalg.norm(shifts_deg, axis=1) >= settings.min_saccade_deg
    indices = np.flatnonzero(is_local_maximum & is_significant & is_large)
    return indices, shifts_deg[indices] / np.hypot(*shifts_deg[indices].T)[:, None]


def _compute_extent_masks(
    profiles: np.ndarray, peak_indices: np.ndarray, peaks: np.ndarray, baselines: np.ndarray
) -> np.ndarray:
    """Return the mask (C, W) of the run of fast intervals around each profile's peak. Other arguments are (C, 1)."""
    onset_thresholds: np.ndarray = _ONSET_VELOCITY_FRACTION * peaks
    is_fast = profiles >= onset_thresholds.clip(min=2 * baselines).clip(max=peaks)
    # A duplicated sample has zero velocity, so one slow interval between two very fast ones does not end the run.
    is_very_fast = profiles >= onset_thresholds.clip(min=6 * baselines)
    is_fast[:, 1:-1] |= is_very_fast[:, :-2] & is_very_fast[:, 2:]
    run_ids = np.cumsum(~is_fast, axis=1)
    return is_fast & (run_ids == np.take_along_axis(run_ids, peak_indices, 1))


def _get_centred_windows(values: np.ndarray, radius: int) -> np.ndarray:
    """Return a window of 2 * `radius` + 1 around each row of `values`, on a new last axis, with edge padding."""
    padded = values.take(np.arange(-radius, len(values) + radius), 0, mode="clip")
    return sliding_window_view(padded, 2 * radius + 1, axis=0)


def _compute_row_medians(values: np.ndarray, valid_counts: np.ndarray) -> np.ndarray:
    """Return the median (C, 1) of the `valid_counts` (C, 1) non-NaN `values` per row; faster than `np.nanmedian`."""
    sorted_values = np.sort(values, axis=1)
    rows = np.arange(len(values))[:, None]
    return (sorted_values[rows, (valid_counts - 1) // 2] + sorted_values[rows, valid_counts // 2]) / 2
