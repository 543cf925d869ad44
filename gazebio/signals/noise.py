"""Estimation and filtering of noise in piecewise constant signals, such as gaze."""

from collections.abc import Sequence

import numpy as np
lazy from scipy.ndimage import median_filter

from gazebio.signals.sampling import estimate_sampling_interval_s

#: The ratio of a normal distribution's standard deviation to its median absolute deviation.
_MAD_TO_STD = 1.4826


def estimate_noise_std(values: np.ndarray) -> np.ndarray:
    """Return the standard deviation (K,) of white noise in each channel of `values` (N, K).

    The estimate uses the median absolute first difference, so it is robust to steps such as saccades. It is NaN if no
    two consecutive samples are finite.
    """
    differences = np.abs(np.diff(values, axis=0))
    differences = differences[np.isfinite(differences).all(1)]
    if not len(differences):
        return np.full(values.shape[1], np.nan)
    return _MAD_TO_STD / np.sqrt(2) * np.median(differences, axis=0)


def estimate_lagged_noise_std(segments: Sequence[np.ndarray], lag: int) -> np.ndarray:
    """Return the standard deviation (K,) of noise that is correlated over fewer than `lag` samples.

    The estimate pools the third differences over `lag` samples in the finite `segments`, each (N, K). Those cancel
    motion with constant acceleration. It is NaN if every segment is too short.
    """
    differences = list(segments)
    for _ in range(3):
        differences = [values[lag:] - values[:-lag] for values in differences]
    magnitudes = np.abs(np.concatenate(differences))
    if not len(magnitudes):
        return np.full(magnitudes.shape[1], np.nan)
    return _MAD_TO_STD / np.sqrt(20) * np.median(magnitudes, axis=0)  # 20 = 1² + 3² + 3² + 1²


def apply_median_filter(times_s: np.ndarray, values: np.ndarray, window_s: float) -> np.ndarray:
    """Return the running median of `values` (N, K) over `window_s`.

    Non-finite samples are skipped and returned unchanged. The window never spans a gap longer than `window_s`.
    """
    filtered = values.copy()
    valid_indices = np.flatnonzero(np.isfinite(values).all(1))
    if not len(valid_indices):
        return filtered
    half_window_size = int(np.nan_to_num(window_s / estimate_sampling_interval_s(times_s)) / 2)
    segment_starts = np.flatnonzero(np.diff(times_s[valid_indices]) > window_s) + 1
    for indices in np.split(valid_indices, segment_starts):
        window_size = min(2 * half_window_size + 1, len(indices))
        for channel in range(values.shape[1]):
            filtered[indices, channel] = median_filter(values[indices, channel], window_size, mode="reflect")
    return filtered
