"""Area-of-interest measures: dwell time, latency, visits and fixations.

A sample lasts until the next one. Time without valid gaze counts neither as inside nor as outside an area.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gazebio.analysis.events import Event
from gazebio.analysis.validity import compute_valid_gaze_mask
from gazebio.io.areas import Area
from gazebio.io.tracks import Track
from gazebio.signals.gaps import compute_sample_durations_s, find_runs

#: Absorbs the rounding of timestamps to six decimals, so that they compare correctly with boundaries.
_TIME_TOLERANCE_S = 2e-6


class ScreenSamples(NamedTuple):
    """Gaze samples or fixations on the screen."""

    times_s: np.ndarray  # (N,), from the start of the trial
    durations_s: np.ndarray  # (N,)
    points_px: np.ndarray  # (N, 2)

    @classmethod
    def from_track(cls, track: Track, points_px: np.ndarray, end_s: float = math.inf) -> ScreenSamples:
        """Return the valid samples of `track` at `points_px` (N, 2), with durations clipped at `end_s`."""
        durations_s = np.minimum(compute_sample_durations_s(track.timestamp_s), end_s - track.timestamp_s)
        valid_mask = compute_valid_gaze_mask(track)
        return cls(track.timestamp_s[valid_mask], durations_s[valid_mask], points_px[valid_mask])

    @classmethod
    def from_fixations(cls, fixations: Sequence[Event]) -> ScreenSamples:
        """Return one sample per fixation, at its temporal midpoint."""
        rows = [(event.start_s + event.duration_s / 2, event.duration_s, event.x_px, event.y_px) for event in fixations]
        table = np.array(rows).reshape(-1, 4)
        return cls(table[:, 0], table[:, 1], table[:, 2:])


class AreaMasks(NamedTuple):
    """For each sample (N,): whether the area is displayed, and whether the sample is inside the displayed area."""

    displayed: np.ndarray
    inside: np.ndarray


@dataclass(frozen=True)
class DwellMeasures:
    """The measures of one area in one trial. If `valid_s` is 0, the others are NaN."""

    dwell_s: float = np.nan
    #: `dwell_s / valid_s`.
    dwell_fraction: float = np.nan
    #: The time with valid gaze while the area was displayed.
    valid_s: float = 0.0
    #: The start of the first visit, from the start of the trial and from the area's onset. NaN without a visit.
    first_visit_s: float = np.nan
    latency_s: float = np.nan
    #: The part of `latency_s` without valid gaze, which may hide an earlier visit.
    latency_missing_s: float = np.nan
    visit_count: float = np.nan
    fixation_count: float = np.nan
    fixation_total_s: float = np.nan


def compute_area_masks(area: Area, samples: ScreenSamples) -> AreaMasks:
    """Return the masks of `samples` for `area`. A box includes its left and top edge, but not its right and bottom."""
    displayed, inside = np.zeros((2, len(samples.times_s)), bool)
    index_ranges = np.searchsorted(samples.times_s + _TIME_TOLERANCE_S, area.intervals_s)
    for box_px, (start, stop) in zip(area.boxes_px, index_ranges.tolist(), strict=True):
        points_px = samples.points_px[start:stop]
        displayed[start:stop] = True
        inside[start:stop] |= ((points_px >= box_px[:2]) & (points_px < box_px[2:])).all(1)
    return AreaMasks(displayed, inside)


def measure_dwell(
    area: Area, samples: ScreenSamples, masks: AreaMasks, fixation_durations_s: np.ndarray, min_visit_s: float
) -> DwellMeasures:
    """Return the measures of `area`, given the `masks` of `samples` and the durations of the fixations inside it."""
    valid_s = float(samples.durations_s @ masks.displayed)
    if not valid_s:
        return DwellMeasures()
    dwell_s = float(samples.durations_s @ masks.inside)
    visit_starts = _find_visit_starts(masks.inside, samples.durations_s, min_visit_s)
    first_visit_s = latency_s = latency_missing_s = np.nan
    if len(visit_starts):
        first_visit_s = float(samples.times_s[visit_starts[0]])
        onset_s = float(area.intervals_s[:, 0].min())
        latency_s = max(first_visit_s - onset_s, 0)
        latency_missing_s = max(latency_s - _sum_overlap_s(samples, onset_s, first_visit_s), 0)
    return DwellMeasures(
        dwell_s=dwell_s,
        dwell_fraction=dwell_s / valid_s,
        valid_s=valid_s,
        first_visit_s=first_visit_s,
        latency_s=latency_s,
        latency_missing_s=latency_missing_s,
        visit_count=len(visit_starts),
        fixation_count=len(fixation_durations_s),
        fixation_total_s=float(fixation_durations_s.sum()),
    )


def bin_durations_s(samples: ScreenSamples, mask: np.ndarray, edges_s: np.ndarray) -> np.ndarray:
    """Return the time (B,) that the `samples` selected by `mask` (N,) cover in each bin of `edges_s` (B + 1,)."""
    starts_s = samples.times_s[mask]
    durations_s = samples.durations_s[mask]
    if not len(starts_s):
        return np.zeros(len(edges_s) - 1)
    last_indices = (np.searchsorted(starts_s, edges_s, side="right") - 1).clip(0)
    before_last_sample_s = (np.cumsum(durations_s) - durations_s)[last_indices]
    within_last_sample_s = (edges_s - starts_s[last_indices]).clip(0, durations_s[last_indices])
    totals_s = np.diff(before_last_sample_s + within_last_sample_s)
    return np.where(totals_s > _TIME_TOLERANCE_S, totals_s, 0)


def _sum_overlap_s(samples: ScreenSamples, start_s: float, end_s: float) -> float:
    """Return the time between `start_s` and `end_s` that `samples` cover."""
    ends_s = np.minimum(samples.times_s + samples.durations_s, end_s)
    overlaps_s: np.ndarray = ends_s - samples.times_s.clip(start_s)
    return overlaps_s.clip(0).sum().item()


def _find_visit_starts(inside_mask: np.ndarray, durations_s: np.ndarray, min_visit_s: float) -> np.ndarray:
    """Return the first sample index of each visit. Exits, then visits, shorter than `min_visit_s` are ignored."""
    starts, stops = find_runs(inside_mask).T
    if not len(starts):
        return starts
    threshold_s = min_visit_s - _TIME_TOLERANCE_S
    cumulative_s = np.r_[0, np.cumsum(durations_s)]
    exit_durations_s = cumulative_s[starts[1:]] - cumulative_s[stops[:-1]]
    first_runs = np.flatnonzero(np.r_[True, exit_durations_s >= threshold_s])
    visit_durations_s = np.add.reduceat(cumulative_s[stops] - cumulative_s[starts], first_runs)
    return starts[first_runs[visit_durations_s >= threshold_s]]
