"""Detection of smooth pursuit between two saccades.

As in REMoDNaV (Dar, Wagner and Hanke, 2019), pursuit is a low-pass filtered velocity above a threshold. Here the filter
is a local linear regression whose window grows with the noise, and a candidate must also cover a minimum distance and
fit a smooth path better than a step, which an undetected saccade would be.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gazebio.analysis.settings import EventSettings
from gazebio.signals.gaps import find_runs
from gazebio.signals.noise import estimate_lagged_noise_std
from gazebio.signals.windows import average_windows

# Chosen with `benchmarks/pursuit.py`.
_MIN_WINDOW_S = 1.0
_MAX_WINDOW_S = 2.0
_MIN_SAMPLE_COUNT = 5
_MIN_SIGNIFICANCE = 3.0  # standard errors of the velocity
#: The window smears a pursuit into the adjacent fixations, so its ends are cut at this fraction of its median speed.
_EDGE_SPEED_FRACTION = 0.35
#: A tracker that smooths its output hides its noise from differences over a shorter lag.
_MIN_NOISE_LAG_S = 0.1
_MIN_NOISE_LAG_SAMPLES = 4


class SmoothPath(NamedTuple):
    """The line that is fitted around each of N samples."""

    position_deg: np.ndarray  # (N, 2)
    velocity_deg_s: np.ndarray  # (N, 2)
    z_scores: np.ndarray  # (N,), of the velocity


def is_pursuit_detectable(intervals_deg: Sequence[np.ndarray], interval_s: float, settings: EventSettings) -> bool:
    """Return whether the noise in `intervals_deg`, the gaze (N, 2) between saccades, is within the limit for pursuit.

    Greater noise hides small saccades, and a series of those is indistinguishable from pursuit. `interval_s` is the
    sampling interval.
    """
    if not intervals_deg:
        return False
    lag = max(round(_MIN_NOISE_LAG_S / interval_s), _MIN_NOISE_LAG_SAMPLES)
    return math.hypot(*estimate_lagged_noise_std(intervals_deg, lag)) <= settings.max_pursuit_noise_deg


def detect_pursuit(
    times_s: np.ndarray, gaze_deg: np.ndarray, noise_std_deg: np.ndarray, settings: EventSettings
) -> list[tuple[int, int]]:
    """Return the start and stop of each pursuit in `gaze_deg` (N, 2), which has neither saccades nor gaps."""
    duration_s = times_s[-1] - times_s[0]
    if len(times_s) < _MIN_SAMPLE_COUNT or duration_s < settings.min_pursuit_s:
        return []
    if duration_s < _MIN_WINDOW_S:
        # Most fixations end here: within one window, a pursuit tilts the line through all the samples.
        centred_s = times_s - times_s.mean()
        z_score = math.hypot(*(centred_s @ gaze_deg / noise_std_deg)) / math.sqrt(centred_s @ centred_s)
        if z_score < _MIN_SIGNIFICANCE:
            return []
    if np.hypot(*np.ptp(gaze_deg, axis=0)) < settings.min_pursuit_deg:
        return []

    path_deg, velocity_deg_s, z_scores = fit_smooth_path(times_s, gaze_deg, noise_std_deg, settings)
    speeds_deg_s = np.hypot(*velocity_deg_s.T)
    moving_mask = (speeds_deg_s >= settings.min_pursuit_speed_deg_s) & (z_scores >= _MIN_SIGNIFICANCE)

    def trim_run(start: int, stop: int) -> slice:
        run_speeds_deg_s = speeds_deg_s[start:stop]
        fast_indices = np.flatnonzero(run_speeds_deg_s >= _EDGE_SPEED_FRACTION * np.median(run_speeds_deg_s))
        return slice(start + fast_indices.item(0), start + fast_indices.item(-1) + 1)

    def is_pursuit(run: slice) -> bool:
        if times_s[run][-1] - times_s[run][0] < settings.min_pursuit_s:
            return False
        if np.hypot(*np.ptp(path_deg[run], axis=0)) < settings.min_pursuit_deg:
            return False
        smooth_error = np.square(gaze_deg[run] - path_deg[run]).sum()
        return bool(smooth_error < _compute_step_error(gaze_deg[run]))

    runs = (trim_run(start, stop) for start, stop in find_runs(moving_mask).tolist())
    return [(run.start, run.stop) for run in runs if is_pursuit(run)]


def fit_smooth_path(
    times_s: np.ndarray, gaze_deg: np.ndarray, noise_std_deg: np.ndarray, settings: EventSettings
) -> SmoothPath:
    """Return the local linear regression of `gaze_deg` (N, 2) on the increasing `times_s` (N,)."""
    elapsed_s = (times_s - times_s[0])[:, None]
    interval_s = elapsed_s[-1, 0] / (len(times_s) - 1)
    # The slope over a window of length T has the variance 12 σ² Δt / T³. Make the slowest pursuit significant.
    slope_std_deg_s = settings.min_pursuit_speed_deg_s / _MIN_SIGNIFICANCE
    window_s = np.clip(
        np.cbrt(12 * interval_s * (noise_std_deg.max() / slope_std_deg_s) ** 2), _MIN_WINDOW_S, _MAX_WINDOW_S
    )
    size = 2 * max(round(window_s / interval_s / 2), 1) + 1

    mean_time_s = average_windows(elapsed_s, size)
    mean_gaze_deg = average_windows(gaze_deg, size)
    time_variance = (average_windows(elapsed_s**2, size) - mean_time_s**2).clip(1e-12)
    velocity_deg_s = (average_windows(elapsed_s * gaze_deg, size) - mean_time_s * mean_gaze_deg) / time_variance
    path_deg = mean_gaze_deg + velocity_deg_s * (elapsed_s - mean_time_s)

    indices = np.arange(len(times_s))
    counts = np.minimum(indices, size // 2) + np.minimum(indices[::-1], size // 2) + 1
    z_scores = np.linalg.norm(velocity_deg_s / noise_std_deg, axis=1) * np.sqrt(counts * time_variance[:, 0])
    return SmoothPath(path_deg, velocity_deg_s, z_scores)


def _compute_step_error(gaze_deg: np.ndarray) -> float:
    """Return the squared error of the best fit of two constant positions to `gaze_deg` (N, 2)."""
    centred_deg = gaze_deg - gaze_deg.mean(0)
    left_counts = np.arange(1, len(gaze_deg))
    left_sums_deg = np.cumsum(centred_deg[:-1], axis=0)
    explained = np.square(left_sums_deg).sum(1) * (1 / left_counts + 1 / left_counts[::-1])
    return float(np.square(centred_deg).sum() - explained.max())
