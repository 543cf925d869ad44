"""Gaps in a time series, and runs in a boolean mask."""

import numpy as np

from gazebio.signals.sampling import GAP_RATIO, estimate_sampling_interval_s

#: The local sampling interval is the median of this many intervals on either side, and at most `_MAX_LOCAL_INTERVAL_S`.
_LOCAL_RADIUS = 4
_MAX_LOCAL_INTERVAL_S = 0.25


def compute_gap_threshold_s(sampling_interval_s: float) -> float:
    """Return the interval above which more than one sample is missing, which defines a gap."""
    return GAP_RATIO * sampling_interval_s


def compute_gap_thresholds_s(times_s: np.ndarray) -> np.ndarray:
    """Return the gap threshold (N - 1,) of each interval of `times_s` (N,); NaN if all are equal.

    It is higher where the rate is lower than in the rest of the recording, as a webcam's is in dim light.
    """
    intervals_s = np.diff(times_s)
    thresholds_s = np.full(len(intervals_s), compute_gap_threshold_s(estimate_sampling_interval_s(times_s)))
    long_indices = np.flatnonzero(intervals_s > thresholds_s)
    if len(long_indices):
        windows = long_indices[:, None] + np.arange(2 * _LOCAL_RADIUS + 1)
        local_intervals_s = np.median(np.pad(intervals_s, _LOCAL_RADIUS, "reflect")[windows], axis=1)
        local_thresholds_s = GAP_RATIO * local_intervals_s * (local_intervals_s <= _MAX_LOCAL_INTERVAL_S)
        thresholds_s[long_indices] = np.maximum(thresholds_s[long_indices], local_thresholds_s)
    return thresholds_s


def compute_gap_mask(times_s: np.ndarray) -> np.ndarray:
    """Return the mask (N - 1,) of the intervals between consecutive `times_s` (N,) that are gaps."""
    return np.diff(times_s) > compute_gap_thresholds_s(times_s)


def compute_sample_durations_s(times_s: np.ndarray) -> np.ndarray:
    """Return the time (N,) from each sample to the next; before a gap and at the end, the nominal interval."""
    sampling_interval_s = float(np.nan_to_num(estimate_sampling_interval_s(times_s)))
    durations_s = np.where(compute_gap_mask(times_s), sampling_interval_s, np.diff(times_s))
    return np.append(durations_s, sampling_interval_s)


def find_runs(mask: np.ndarray) -> np.ndarray:
    """Return the start and exclusive stop index (R, 2) of each run of True in `mask` (N,)."""
    padded = np.concatenate([[False], mask, [False]])
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)
