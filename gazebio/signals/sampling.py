"""Estimates of the sampling interval and rate from timestamps."""

import numpy as np

#: Intervals of at least this multiple of the median span a dropped sample.
_DROPPED_SAMPLE_RATIO = 1.75
#: Intervals above this multiple span more than one dropped sample, which defines a gap.
GAP_RATIO = 2.5
#: The sampling is uneven if more than this fraction of the intervals, and at least this many, span a dropped sample.
_MAX_DROPPED_FRACTION = 0.05
_MIN_UNEVEN_COUNT = 5


def estimate_sampling_interval_s(times_s: np.ndarray) -> float:
    """Return the nominal interval of the timestamps `times_s` (N,), or NaN if fewer than two are distinct.

    The estimate is a trimmed mean: trimming removes duplicates, gaps and occasional dropped samples, and averaging
    cancels timestamp rounding. Frequent long intervals are kept, so steps of 4, 4, 4 and 8 ms give 5 ms.
    """
    intervals_s = np.sort(np.diff(np.sort(times_s)))
    intervals_s = intervals_s[intervals_s > 0]
    if not len(intervals_s):
        return np.nan
    lower_median_s = intervals_s[(len(intervals_s) - 1) // 2]
    intervals_s = intervals_s[intervals_s <= GAP_RATIO * lower_median_s]
    dropped_mask = intervals_s >= _DROPPED_SAMPLE_RATIO * lower_median_s
    is_uneven = dropped_mask.mean() > _MAX_DROPPED_FRACTION and dropped_mask.sum() >= _MIN_UNEVEN_COUNT
    return float(intervals_s.mean() if is_uneven else intervals_s[~dropped_mask].mean())


def estimate_sampling_rate_hz(times_s: np.ndarray) -> float:
    """Return the nominal rate of the timestamps `times_s` (N,), or NaN if fewer than two are distinct."""
    return 1 / estimate_sampling_interval_s(times_s)


def compute_median_interval(times: np.ndarray) -> float:
    """Return the median difference of consecutive `times` (N,) in their unit, or NaN if N < 2.

    Duplicate and decreasing timestamps are included, so this suits the validation of raw input.
    """
    return float(np.median(np.diff(times))) if len(times) > 1 else np.nan
