"""Moving averages of signals with missing values."""

import numpy as np


def average_windows(values: np.ndarray, size: int) -> np.ndarray:
    """Return the mean of the finite `values` (N, ...) in a centred window of `size` rows, or 0 if there are none.

    The windows are truncated at both ends.
    """
    finite_mask = np.isfinite(values)
    sums = np.cumulative_sum(np.where(finite_mask, values, 0), axis=0, include_initial=True)
    counts = np.cumulative_sum(finite_mask, axis=0, include_initial=True)
    offsets = np.arange(len(values)) - size // 2
    starts = offsets.clip(0)
    stops = (offsets + size).clip(max=len(values))
    return (sums[stops] - sums[starts]) / (counts[stops] - counts[starts]).clip(1)
