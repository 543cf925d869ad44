"""All measures of one trial: events, quality, and dwell in each area of interest."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gazebio.analysis.dwell import DwellMeasures, ScreenSamples, bin_durations_s, compute_area_masks, measure_dwell
from gazebio.analysis.events import Event, detect_events
from gazebio.analysis.projection import compute_screen_points_px, is_on_screen
from gazebio.analysis.quality import QualityMetrics, measure_quality
from gazebio.analysis.settings import EventSettings, Screen, SummarySettings
from gazebio.errors import InputError
from gazebio.io.areas import Area
from gazebio.io.tracks import Track
from gazebio.signals.gaps import compute_sample_durations_s

MAX_BIN_COUNT = 100_000


class AreaSummary(NamedTuple):
    """The measures of one area, over the whole trial and per time bin."""

    name: str
    dwell: DwellMeasures
    bin_edges_s: np.ndarray  # (B + 1,)
    bin_dwell_s: np.ndarray  # (B,), NaN where `bin_valid_s` is 0
    bin_valid_s: np.ndarray  # (B,)


class TrialSummary(NamedTuple):
    """The result of `summarise_trial`."""

    events: list[Event]
    #: For each event, the names of the areas that contain it. Empty except for fixations.
    event_areas: list[list[str]]
    areas: list[AreaSummary]
    quality: QualityMetrics
    has_gaze: bool
    #: The fraction of the time with valid gaze that is on the screen; NaN without gaze or without a screen.
    on_screen_fraction: float


def summarise_trial(
    track: Track,
    end_s: float,
    areas: Sequence[Area],
    screen: Screen,
    settings: SummarySettings,
    event_settings: EventSettings,
) -> TrialSummary:
    """Return the measures of `track`. Its timestamps and `end_s` (possibly infinite) count from the trial's start."""
    all_frames = track
    track = all_frames.select_samples()
    points_px = compute_screen_points_px(track, screen) if screen else np.full((len(track), 2), np.nan)
    samples = ScreenSamples.from_track(track, points_px, end_s)
    events = detect_events(track, event_settings, points_px)
    fixation_indices = np.flatnonzero([event.event == "fixation" for event in events])
    fixations = ScreenSamples.from_fixations([events[index] for index in fixation_indices])

    event_areas: list[list[str]] = [[] for _ in events]
    area_summaries = []
    bin_edges_s = _compute_bin_edges_s(track, end_s, settings.bin_s) if areas else np.empty(0)
    for area in areas:
        fixation_mask = compute_area_masks(area, fixations).inside
        for index in fixation_indices[fixation_mask]:
            event_areas[index].append(area.name)
        masks = compute_area_masks(area, samples)
        dwell = measure_dwell(area, samples, masks, fixations.durations_s[fixation_mask], settings.min_look_s)
        bin_valid_s = bin_durations_s(samples, masks.displayed, bin_edges_s)
        bin_dwell_s = np.where(bin_valid_s > 0, bin_durations_s(samples, masks.inside, bin_edges_s), np.nan)
        area_summaries.append(AreaSummary(area.name, dwell, bin_edges_s, bin_dwell_s, bin_valid_s))

    return TrialSummary(
        events=events,
        event_areas=event_areas,
        areas=area_summaries,
        quality=measure_quality(all_frames, events),
        has_gaze=len(samples.times_s) > 0,
        on_screen_fraction=_compute_on_screen_fraction(samples, screen),
    )


def _compute_on_screen_fraction(samples: ScreenSamples, screen: Screen) -> float:
    valid_s = float(samples.durations_s.sum())
    if not screen or not valid_s:
        return math.nan
    return float(samples.durations_s @ is_on_screen(samples.points_px, screen)) / valid_s


def _compute_bin_edges_s(track: Track, end_s: float, bin_s: float) -> np.ndarray:
    """Return the edges of the bins from 0 to the end of the last sample, or to `end_s` if that is earlier."""
    duration_s = min(end_s, track.timestamp_s[-1] + compute_sample_durations_s(track.timestamp_s)[-1])
    bin_count = max(math.ceil(duration_s / bin_s - 1e-3), 1)
    if bin_count > MAX_BIN_COUNT:
        raise InputError(
            f"a trial of {duration_s:g} s at summary.bin_s={bin_s:g} exceeds the limit of {MAX_BIN_COUNT:,} bins; "
            "increase summary.bin_s."
        )
    return np.arange(bin_count + 1) * bin_s
