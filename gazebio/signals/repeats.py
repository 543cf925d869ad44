"""Detection of frames that repeat their predecessor: padding to a higher frame rate, and freezes.

The detectors take `changes` (N,): the size of each frame's difference from the previous frame, NaN if unknown.
`static_change`, in the same unit, is the size below which a change is neither motion nor sensor noise. Lossy
compression makes a repeated frame differ from its source by as much as a very still viewer moves, so no threshold on
`changes` separates the two. A frame is compared with its neighbours instead.

The thresholds were chosen with `benchmarks/repeats.py`.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gazebio.signals.gaps import find_runs
from gazebio.signals.sampling import estimate_sampling_interval_s
from gazebio.signals.windows import average_windows

#: The longest run of repeated frames that is padding, which corresponds to 4 Hz. A longer run is a freeze.
MAX_PADDING_S = 0.25
_MAX_WINDOW_FRAMES = 1000  # bounds the work if the timestamps hardly advance

# A frame's ratio is its change divided by that of the new frames around it.
#: Added to both terms of a ratio, in units of `static_change`, so that a ratio of two negligible changes is near 1.
_RATIO_OFFSET = 4.0
#: Compression changes a repeated frame by less than this, in the same unit.
_MAX_PADDING_CHANGE = 75.0
_MAX_CERTAIN_RATIO = 0.3
_MAX_PROBABLE_RATIO = 0.6
#: Irregular padding is recognized where this fraction of the frames in `_CONTEXT_S` is certainly repeated.
_MIN_CERTAIN_FRACTION = 0.18
_CONTEXT_S = 8.0
_MAX_LEVEL_FACTOR = 1.75  # times the typical change of those frames
_MIN_DIP_RATE_HZ = 3.0  # the short fixations of a motionless head are dips too, but less frequent
_MIN_DIP_COUNT = 8

#: The periods of regular padding, in frames: 10 Hz in 30 Hz has 3, 24 Hz in 30 Hz has 5, and 25 Hz in 60 Hz has 12.
_CADENCE_PERIODS = range(2, 13)
_CADENCE_WINDOW_PERIODS = 21
_MIN_CADENCE_COUNT = 8  # periods
_CADENCE_CONTEXT_FRAMES = 120
#: Below 0.5, which is the ratio of the single to the double steps in a video from which frames were dropped.
_MAX_CADENCE_RATIO = 0.48
_MAX_PHASE_RATIO = 0.42  # to the phase with the largest change
_MIN_CADENCE_EXPLAINED_FRACTION = 0.4
_MAX_LOG_CONTRAST = 2.5  # limits the influence of a saccade or a cut
_MIN_NEW_LOG_CONTRAST = 0.5  # of a new frame in a repeated phase, where the cadence has slipped

#: Static frames for this long are always a freeze.
_CERTAIN_FREEZE_S = 2.0
#: A shorter run is a freeze if its duration times the surrounding change, in units of `static_change`, exceeds this.
_MIN_FREEZE_CONTRAST_S = 10.0
_SURROUNDING_S = 1.0
_MAX_REFINEMENT_S = 0.4
#: An encoder's intra frame changes a frozen image for up to this long.
_MAX_REFRESH_S = 0.21


class _Cadence(NamedTuple):
    period: int
    #: The logarithm (N,) of each change, minus its mean over the surrounding period.
    contrasts: np.ndarray
    #: The mean (N,) of `contrasts` over the nearby frames of the same phase.
    profile: np.ndarray


def detect_repeated_frames(times_s: np.ndarray, changes: np.ndarray, static_change: float) -> np.ndarray:
    """Return the mask (N,) of the frames that are padding or part of a freeze."""
    interval_s = estimate_sampling_interval_s(times_s)
    if np.isnan(interval_s) or np.isnan(changes).all():
        return np.zeros(len(changes), bool)
    frozen_mask = detect_freezes(times_s, changes, static_change)
    levels = np.where(frozen_mask, np.nan, changes) + _RATIO_OFFSET * static_change
    regular_mask, has_cadence = detect_regular_padding(levels)
    padding_mask = np.where(has_cadence, regular_mask, detect_irregular_padding(levels, interval_s))
    padding_mask &= changes < _MAX_PADDING_CHANGE * static_change
    return frozen_mask | (padding_mask & ~compute_frozen_mask(times_s, padding_mask))


def detect_freezes(times_s: np.ndarray, changes: np.ndarray, static_change: float) -> np.ndarray:
    """Return the mask (N,) of the frames in which the image is static for longer than `MAX_PADDING_S`.

    At a low bit rate, a still viewer also gives static frames. So the less the image changes around a static run, the
    longer that run must be.
    """
    frozen_mask = np.zeros(len(changes), bool)
    for start, stop in _join_runs(times_s, _find_long_runs(times_s, changes < static_change)):
        first_s, last_s = times_s[max(start - 1, 0)], times_s[stop - 1]
        before, after = np.searchsorted(times_s, [first_s - _SURROUNDING_S, last_s + _SURROUNDING_S])
        surrounding = np.nan_to_num(np.r_[changes[before:start], changes[stop:after]])
        contrast = np.quantile(surrounding, 0.75) / static_change if len(surrounding) else 0
        duration_s = last_s - first_s
        if duration_s >= _CERTAIN_FREEZE_S or duration_s * contrast >= _MIN_FREEZE_CONTRAST_S:
            # The encoder keeps refining the first frames of a freeze.
            preceding = changes[np.searchsorted(times_s, first_s - _MAX_REFINEMENT_S) : start]
            max_change = static_change * min(_MAX_CERTAIN_RATIO * contrast, _MAX_PADDING_CHANGE)
            refined_count = np.cumprod(preceding[::-1] < max_change).sum()
            frozen_mask[start - refined_count : stop] = True
    return frozen_mask


def detect_regular_padding(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask (N,) of the frames that are repeated in a fixed cadence, and the mask of where there is one.

    `levels` (N,) are positive changes. Averaging the frames of equal phase reveals the repeated ones even while the
    viewer is still.
    """
    cadences = (_fit_cadence(np.log(levels), period) for period in _CADENCE_PERIODS)
    period, contrasts, profile = max(cadences, key=lambda cadence: np.nansum(cadence.profile**2))
    windows = sliding_window_view(np.pad(profile, period, "edge"), 2 * period + 1)
    peaks, troughs = windows.max(1), windows.min(1)
    is_repeated_phase = (profile < (peaks + 2 * troughs) / 3) | (np.exp(profile - peaks) < _MAX_PHASE_RATIO)

    def average_context(values: np.ndarray, mask: np.ndarray | bool = True) -> np.ndarray:
        return average_windows(np.where(mask & np.isfinite(levels), values, np.nan), _CADENCE_CONTEXT_FRAMES)

    ratios = np.exp(average_context(profile, is_repeated_phase) - average_context(profile, ~is_repeated_phase))
    is_regular = average_context(profile**2) > _MIN_CADENCE_EXPLAINED_FRACTION * average_context(contrasts**2)
    has_cadence = (
        (ratios < _MAX_CADENCE_RATIO) & is_regular & (np.isfinite(levels).sum() >= _MIN_CADENCE_COUNT * period)
    )
    contradicts_phase = (contrasts > _MIN_NEW_LOG_CONTRAST) & (np.exp(profile - contrasts) < _MAX_CERTAIN_RATIO)
    return has_cadence & is_repeated_phase & ~contradicts_phase & np.isfinite(levels), has_cadence


def detect_irregular_padding(levels: np.ndarray, interval_s: float) -> np.ndarray:
    """Return the mask (N,) of the dips in the positive changes `levels` (N,) that are up to `MAX_PADDING_S` long.

    Shallow dips also come from a codec's frame types, so they count only where deep ones are frequent.
    """
    max_dip_frames = min(int(MAX_PADDING_S / interval_s), _MAX_WINDOW_FRAMES)
    # A morphological closing fills the dips. Unknown changes are zero, so that they never bound a dip.
    maxima = sliding_window_view(np.pad(np.nan_to_num(levels), max_dip_frames), max_dip_frames + 1).max(1)
    ratios = levels / sliding_window_view(maxima, max_dip_frames + 1).min(1)
    context_frames = int(min(_CONTEXT_S / interval_s, 2 * len(levels)))
    certain_mask = ratios < _MAX_CERTAIN_RATIO
    certain_fractions = average_windows(np.where(np.isnan(ratios), np.nan, certain_mask), context_frames)
    onset_mask = certain_mask & ~np.roll(certain_mask, 1)
    dip_rates_hz = average_windows(np.where(np.isnan(ratios), np.nan, onset_mask), context_frames) / interval_s
    is_padded = (certain_fractions >= _MIN_CERTAIN_FRACTION) & (dip_rates_hz >= _MIN_DIP_RATE_HZ)
    is_padded &= onset_mask.sum() >= _MIN_DIP_COUNT
    repeated_levels = np.exp(average_windows(np.where(certain_mask, np.log(levels), np.nan), context_frames))
    return is_padded & (ratios < _MAX_PROBABLE_RATIO) & (levels < _MAX_LEVEL_FACTOR * repeated_levels)


def compute_frozen_mask(times_s: np.ndarray, repeated_mask: np.ndarray) -> np.ndarray:
    """Return the mask (N,) of the frames in `repeated_mask` (N,) that are part of a freeze and not padding."""
    frozen_mask = np.zeros_like(repeated_mask)
    for start, stop in _find_long_runs(times_s, repeated_mask):
        frozen_mask[start:stop] = True
    return frozen_mask


def _find_long_runs(times_s: np.ndarray, repeated_mask: np.ndarray) -> np.ndarray:
    """Return the start and exclusive stop (R, 2) of the runs of `repeated_mask` (N,) that are too long for padding."""
    runs = find_runs(repeated_mask)
    durations_s = times_s[runs[:, 1] - 1] - times_s[(runs[:, 0] - 1).clip(0)]
    return runs[durations_s > MAX_PADDING_S]


def _fit_cadence(log_levels: np.ndarray, period: int) -> _Cadence:
    contrasts = (log_levels - average_windows(log_levels, period)).clip(-_MAX_LOG_CONTRAST, _MAX_LOG_CONTRAST)
    # One column per phase.
    by_phase = np.pad(contrasts, (0, -len(contrasts) % period), constant_values=np.nan).reshape(-1, period)
    profile = np.column_stack([average_windows(phase, _CADENCE_WINDOW_PERIODS) for phase in by_phase.T])
    return _Cadence(period, contrasts, profile.ravel()[: len(contrasts)])


def _join_runs(times_s: np.ndarray, runs: np.ndarray) -> list[list[int]]:
    """Return `runs` (R, 2), joined where at most `_MAX_REFRESH_S` separates them."""
    joined: list[list[int]] = []
    for start, stop in runs.tolist():
        if joined and times_s[start] - times_s[joined[-1][1]] <= _MAX_REFRESH_S:
            joined[-1][1] = stop
        else:
            joined.append([start, stop])
    return joined
