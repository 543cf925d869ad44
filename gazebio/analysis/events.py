"""Segmentation of a track into fixations, saccades, smooth pursuit, blinks, eye closures and losses."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gazebio.analysis.pursuit import detect_pursuit, fit_smooth_path, is_pursuit_detectable
from gazebio.analysis.saccades import compute_saccade_mask, compute_velocity_deg_s, remove_spikes
from gazebio.analysis.settings import EventSettings
from gazebio.analysis.validity import compute_eyes_closed_mask, is_gaze_only, select_screen_samples
from gazebio.io.tracks import Track
from gazebio.signals.gaps import compute_gap_thresholds_s, find_runs
from gazebio.signals.noise import estimate_noise_std
from gazebio.signals.sampling import estimate_sampling_interval_s

EVENT_KINDS: tuple[str, ...] = ("fixation", "saccade", "blink", "closed", "loss", "pursuit")

#: Keeps the z-scores of a noise-free track finite.
_MIN_NOISE_STD_DEG = 1e-3


@dataclass(frozen=True)
class Event:
    """An interval of a track. Fields that do not apply to its kind are NaN."""

    #: The kind: "fixation", "saccade", "pursuit", "blink", "closed" or "loss".
    event: str
    start_s: float
    end_s: float
    duration_s: float
    #: The median gaze of a fixation or pursuit, or the landing position of a saccade.
    x_deg: float = np.nan
    y_deg: float = np.nan
    x_px: float = np.nan
    y_px: float = np.nan
    #: The RMS distance of the samples of a fixation or pursuit from their median.
    spread_deg: float = np.nan
    #: The distance from the start to the end of a saccade or pursuit.
    amplitude_deg: float = np.nan
    #: A saccade's is strongly underestimated at webcam frame rates.
    peak_speed_deg_s: float = np.nan


class _Segment(NamedTuple):
    """N samples without a gap."""

    times_s: np.ndarray
    positions: np.ndarray  # (N, 4): degrees, then pixels
    gaze_deg: np.ndarray  # (N, 2), without spikes
    velocity_deg_s: np.ndarray  # (N - 1, 2)
    saccade_mask: np.ndarray  # (N - 1,)


def detect_events(
    track: Track, settings: EventSettings = EventSettings(), points_px: np.ndarray | None = None
) -> list[Event]:
    """Return the events of `track` in time order. `points_px` (N, 2), its gaze on the screen, sets `x_px` and `y_px`.

    Repeated frames are not samples, and a pause between two blocks has no event. A gap extends from the last valid
    sample to the next. Saccades adjacent to an eye closure are eyelid artefacts and are dropped, as are fixations
    shorter than `settings.min_fixation_s`.
    """
    samples, _ = select_screen_samples(track, np.full((len(track), 2), np.nan) if points_px is None else points_px)
    return [event for block in samples.split_blocks() for event in _detect_block_events(block, settings)]


def select_events(events: Iterable[Event], *kinds: str) -> list[Event]:
    """Return the `events` of the given `kinds`, in order."""
    return [event for event in events if event.event in kinds]


def _detect_block_events(track: Track, settings: EventSettings) -> list[Event]:
    """Return the events of a `track` from `select_screen_samples` that has no pause."""
    closed_mask = compute_eyes_closed_mask(track)
    sampling_interval_s = estimate_sampling_interval_s(track.timestamp_s)
    valid_indices = np.flatnonzero(np.isfinite(track.gaze_deg).all(1) & ~closed_mask)
    has_new_timestamp = np.diff(track.timestamp_s[valid_indices], prepend=-np.inf) > 0
    valid_indices = valid_indices[has_new_timestamp]
    times_s = track.timestamp_s[valid_indices]
    gaze_deg = track.gaze_deg[valid_indices]
    gaze_px = track.stack_columns(["x_px", "y_px"])[valid_indices]

    # An interval between valid samples is a gap if it is long, or if it contains an eye closure.
    max_gaps_s = compute_gap_thresholds_s(track.timestamp_s)[valid_indices[:-1]].clip(settings.max_gap_s)
    gap_mask = np.diff(times_s) > max_gaps_s
    gap_mask |= np.diff(np.cumsum(closed_mask)[valid_indices]) > 0
    events = [
        _classify_gap(track, closed_mask, first, last, settings)
        for first, last in _list_gap_bounds(valid_indices, gap_mask, len(track))
    ]
    closure_bounds_s = {time_s for gap in events if gap.event != "loss" for time_s in (gap.start_s, gap.end_s)}

    positions = np.hstack([gaze_deg, gaze_px])
    noise_std_deg = np.maximum(estimate_noise_std(gaze_deg), _MIN_NOISE_STD_DEG)
    segments = [
        _build_segment(times_s[rows], positions[rows], sampling_interval_s, noise_std_deg, settings)
        for rows in _list_run_rows(~gap_mask)
    ]
    intervals_deg = [
        segment.positions[rows, :2] for segment in segments for rows in _list_run_rows(~segment.saccade_mask)
    ]
    allows_pursuit = is_pursuit_detectable(intervals_deg, sampling_interval_s, settings)
    for segment in segments:
        events += _classify_segment(segment, noise_std_deg, settings, allows_pursuit=allows_pursuit)

    def is_eyelid_artefact(event: Event) -> bool:
        return event.event == "saccade" and (event.start_s in closure_bounds_s or event.end_s in closure_bounds_s)

    return sorted((event for event in events if not is_eyelid_artefact(event)), key=lambda event: event.start_s)


def _list_gap_bounds(valid_indices: np.ndarray, gap_mask: np.ndarray, row_count: int) -> list[tuple[int, int]]:
    """Return the first and last track row of each gap, including the invalid rows at either end of the track."""
    if len(valid_indices):
        bounds = list(zip(valid_indices[:-1][gap_mask].tolist(), valid_indices[1:][gap_mask].tolist(), strict=True))
        bounds += [(0, int(valid_indices[0])), (int(valid_indices[-1]), row_count - 1)]
    else:
        bounds = [(0, row_count - 1)]
    return [(first, last) for first, last in bounds if last > first]


def _classify_gap(track: Track, closed_mask: np.ndarray, first: int, last: int, settings: EventSettings) -> Event:
    """Return the "blink", "closed" or "loss" event from row `first` to row `last`."""
    start_s, end_s = track.timestamp_s[[first, last]].tolist()
    missing_count = last - first - 1
    closed_count = closed_mask[first : last + 1].sum()
    is_short = end_s - start_s <= settings.max_blink_s
    is_interior = first > 0 and last < len(track) - 1
    if closed_count and 2 * closed_count >= missing_count:
        kind = "blink" if is_short else "closed"
    elif is_gaze_only(track) and "blink" not in track.columns and is_short and is_interior and missing_count:
        kind = "blink"  # without eyelid data or marks, a blink appears only as a short run of missing samples
    else:
        kind = "loss"
    return Event(kind, start_s, end_s, end_s - start_s)


def _list_run_rows(interval_mask: np.ndarray) -> list[slice]:
    """Return the rows that each run of `interval_mask` (N - 1,) spans, including both ends."""
    return [slice(first, last + 1) for first, last in find_runs(interval_mask).tolist()]


def _build_segment(
    times_s: np.ndarray,
    positions: np.ndarray,
    sampling_interval_s: float,
    noise_std_deg: np.ndarray,
    settings: EventSettings,
) -> _Segment:
    gaze_deg = remove_spikes(positions[:, :2])
    velocity_deg_s = compute_velocity_deg_s(times_s, gaze_deg, sampling_interval_s)
    saccade_mask = compute_saccade_mask(gaze_deg, velocity_deg_s, sampling_interval_s, noise_std_deg, settings)
    return _Segment(times_s, positions, gaze_deg, velocity_deg_s, saccade_mask)


def _classify_segment(
    segment: _Segment, noise_std_deg: np.ndarray, settings: EventSettings, *, allows_pursuit: bool
) -> list[Event]:
    """Return the fixations and saccades of `segment`, and with `allows_pursuit` its pursuits."""
    times_s, positions, gaze_deg, velocity_deg_s, saccade_mask = segment

    def make_event(kind: str, first: int, last: int, position: np.ndarray, **measures: float) -> Event:
        start_s, end_s = times_s.item(first), times_s.item(last)
        return Event(kind, start_s, end_s, end_s - start_s, *position.tolist(), **measures)

    def make_pursuit(first: int, last: int) -> Event:
        rows = slice(first, last + 1)
        position, spread_deg = _measure_position(positions[rows])
        path = fit_smooth_path(times_s[rows], gaze_deg[rows], noise_std_deg, settings)
        measures = {
            "spread_deg": spread_deg,
            "amplitude_deg": math.dist(path.position_deg[-1], path.position_deg[0]),
            "peak_speed_deg_s": float(np.hypot(*path.velocity_deg_s.T).max()),
        }
        return make_event("pursuit", first, last, position, **measures)

    events = []
    fixation_mask = ~saccade_mask
    if allows_pursuit:
        for rows in _list_run_rows(~saccade_mask):
            for start, stop in detect_pursuit(times_s[rows], positions[rows, :2], noise_std_deg, settings):
                events.append(make_pursuit(rows.start + start, rows.start + stop - 1))
                fixation_mask[rows.start + start : rows.start + stop - 1] = False
    for first, last in find_runs(fixation_mask).tolist():
        if times_s[last] - times_s[first] >= settings.min_fixation_s:
            position, spread_deg = _measure_position(positions[first : last + 1])
            events.append(make_event("fixation", first, last, position, spread_deg=spread_deg))
    speeds_deg_s = np.hypot(*velocity_deg_s.T)
    for first, last in find_runs(saccade_mask).tolist():
        measures = {
            "amplitude_deg": math.dist(gaze_deg[last], gaze_deg[first]),
            "peak_speed_deg_s": float(speeds_deg_s[first:last].max()),
        }
        events.append(make_event("saccade", first, last, positions[last], **measures))
    return events


def _measure_position(positions: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the median (4,) of `positions` (N, 4), and the RMS distance from it in degrees."""
    # On a few rows, sorting is several times faster than np.median.
    sorted_positions = np.sort(positions, axis=0)
    count = len(positions)
    median = (sorted_positions[(count - 1) // 2] + sorted_positions[count // 2]) / 2
    offsets_deg = (sorted_positions[:, :2] - median[:2]).ravel()
    return median, math.sqrt(offsets_deg @ offsets_deg / count)
