"""Resampling onto a uniform time grid that starts at the first sample. Gaps are never interpolated."""

import numpy as np

from gazebio.errors import InputError
from gazebio.signals.gaps import compute_gap_mask
from gazebio.signals.sampling import estimate_sampling_interval_s

MAX_SAMPLE_COUNT = 2**27
#: The maximum distance from a grid point to its nearest sample, in grid intervals: one half, plus a rounding margin.
_NEAREST_TOLERANCE = 0.51


def resample_linear(times_s: np.ndarray, values: np.ndarray, rate_hz: float) -> np.ndarray:
    """Return `values` (N, K) linearly interpolated at `rate_hz`, as (M, K).

    Grid points in a gap or next to a NaN sample are NaN, unless a finite sample lies within half a source interval.
    Of samples with equal `times_s` (N,), the first is used.
    """
    times_s, unique_indices = np.unique(times_s - times_s[0], return_index=True)
    values = values[unique_indices]
    sample_count = times_s[-1] * rate_hz + 1 + 1e-3
    if sample_count > MAX_SAMPLE_COUNT:
        raise InputError(
            f"resampling {times_s[-1]:g} s at rate_hz={rate_hz:g} exceeds the limit of {MAX_SAMPLE_COUNT:,} samples; "
            "lower rate_hz, or check that the timestamps are in seconds."
        )
    if len(times_s) == 1:
        return values
    grid_s = np.arange(int(sample_count)) / rate_hz
    source_interval_s = estimate_sampling_interval_s(times_s)
    interpolated, nearest_indices = _interpolate_samples(times_s, values, grid_s, compute_gap_mask(times_s))
    is_near = np.abs(times_s[nearest_indices] - grid_s) < source_interval_s / 2
    return np.where(np.isnan(interpolated) & is_near[:, None], values[nearest_indices], interpolated)


def resample_nearest(times_s: np.ndarray, values: np.ndarray, rate_hz: float, max_gap_s: float) -> np.ndarray:
    """Return the nearest samples of `values` (N, K) at `rate_hz`, as (M, K); `times_s` (N,) increase from 0.

    This preserves the noise level, which interpolation would reduce by an amount that depends on the source rate.
    Grid points without a sample within half a grid interval are interpolated, or NaN in a gap over `max_gap_s`.
    """
    grid_s = np.arange(int(times_s[-1] * rate_hz + 0.5) + 1) / rate_hz
    interpolated, nearest_indices = _interpolate_samples(times_s, values, grid_s, np.diff(times_s) > max_gap_s)
    is_near = _is_near_grid(times_s[nearest_indices], grid_s, rate_hz)
    return np.where(is_near[:, None], values[nearest_indices], interpolated)


def find_nearest_samples(times_s: np.ndarray, rate_hz: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the index (M,) of the sample nearest to each grid point, and whether it is within half a grid interval.

    Use this to resample data that cannot be interpolated, such as video frames. Ties go to the even index.
    """
    grid_s = np.arange(times_s[0], times_s[-1] + 1e-6, 1 / rate_hz)
    indices = np.interp(grid_s, times_s, np.arange(len(times_s))).round().astype(int)
    return indices, _is_near_grid(times_s[indices], grid_s, rate_hz)


def _is_near_grid(times_s: np.ndarray, grid_s: np.ndarray, rate_hz: float) -> np.ndarray:
    return np.abs(times_s - grid_s) <= _NEAREST_TOLERANCE / rate_hz


def _interpolate_samples(
    times_s: np.ndarray, values: np.ndarray, grid_s: np.ndarray, gap_mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `values` interpolated at `grid_s` (M, K), NaN where `gap_mask` (N - 1,), and the nearest indices (M,)."""
    right = np.searchsorted(times_s, grid_s).clip(min=1).clip(max=len(times_s) - 1)
    left = (right - 1).clip(min=0)
    intervals_s = times_s[right] - times_s[left]
    fractions = ((grid_s - times_s[left]) / np.maximum(intervals_s, 1e-9)).clip(0, 1)
    interpolated = values[left] + fractions[:, None] * (values[right] - values[left])
    interpolated[np.append(gap_mask, False)[left]] = np.nan
    return interpolated, np.where(fractions < 0.5, left, right)
