"""`gazebio heatmap`: heat maps and scan paths over a frame of the stimulus."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from gazebio.analysis.dwell_map import compute_dwell_map
from gazebio.analysis.events import detect_events, select_events
from gazebio.analysis.projection import compute_screen_points_px
from gazebio.analysis.settings import FIGURE_FORMATS, EventSettings, HeatmapSettings, Screen
from gazebio.analysis.validity import LID_COLUMNS
from gazebio.errors import InputError
from gazebio.io.labels import extract_stimulus_name, normalize_label
from gazebio.io.manifest import Recording
from gazebio.io.paths import Paths, append_suffix
from gazebio.io.results import RecordingResult
from gazebio.io.tracks import POSE_COLUMNS
from gazebio.io.video import read_frames
from gazebio.report.figure_files import save_figure
from gazebio.report.gaze_maps import plot_heatmap, plot_scanpath
from gazebio.report.screen_image import render_background
from gazebio.study.metadata import find_stimulus_directory
from gazebio.study.runner import AnalysisInput, AnalysisRunner
from gazebio.study.settings import SourceSettings
from gazebio.study.stimuli import build_stimulus_stems, find_stimulus_file

_CORRECTION_SUFFIX = ".heatmap.calibration.json"


@dataclass
class _PooledDwell:
    """The sum of the dwell maps of one stimulus."""

    first_recording: Recording
    dwell_s: np.ndarray
    recording_count: int = 0
    subjects_with_gaze: set[str] = field(default_factory=set)


def draw_heatmaps(
    paths: Paths,
    output: str | Path,
    screen: Screen = Screen(),
    settings: HeatmapSettings = HeatmapSettings(),
    events: EventSettings = EventSettings(),
    *,
    stimulus: str | Path | None = None,
    targets: str | Path | None = None,
    fit_on: str | Path | None = None,
    sources: SourceSettings = SourceSettings(),
) -> list[RecordingResult[float]]:
    """Write each recording's `<stem>.heatmap.*` and `<stem>.scanpath.*`, and return its on-screen fraction.

    A stimulus with several recordings also gets `<stimulus>.pooled.*`. Each figure has a file for each of
    `settings.formats`. `stimulus` is an image, a video, or a directory with one such file per stimulus label.
    `targets` and `fit_on` are as in `map_to_screen`.
    """
    runner = AnalysisRunner(paths, output, sources, screen, targets, fit_on, extra_inputs=[stimulus])
    screen = runner.screen
    stimulus = stimulus or find_stimulus_directory(runner.recordings)
    pools: dict[str, _PooledDwell] = {}

    @lru_cache(8)
    def load_background(label: str) -> np.ndarray:
        screen.require_dimensions()
        frame = _read_stimulus_frame(Path(stimulus), label, settings.frame_s) if stimulus else None
        return render_background(frame, screen, settings.box_px)

    def draw_recording(item: AnalysisInput) -> float:
        recording, track = item.recording, item.track
        points_px = compute_screen_points_px(track, screen)
        background = load_background(recording.stimulus)
        dwell_s, on_screen_fraction = compute_dwell_map(track, points_px, screen, settings.blur_deg)
        subjects_with_gaze = set() if math.isnan(on_screen_fraction) else {recording.subject_key}
        title = _build_title(recording)
        heatmap = partial(plot_heatmap, background, dwell_s, screen, title, len(subjects_with_gaze), settings.opacity)
        _save_formats(heatmap, item.output_stem, "heatmap", settings)

        fixations = select_events(detect_events(track, events, points_px), "fixation")
        scanpath = partial(plot_scanpath, background, fixations, screen, title)
        _save_formats(scanpath, item.output_stem, "scanpath", settings)

        pool = pools.setdefault(normalize_label(recording.stimulus), _PooledDwell(recording, np.zeros_like(dwell_s)))
        pool.dwell_s += dwell_s
        pool.recording_count += 1
        pool.subjects_with_gaze |= subjects_with_gaze
        return on_screen_fraction

    if not stimulus or not Path(stimulus).is_dir():
        load_background("")  # an invalid screen or stimulus fails once, before any tracking
    suffixes = [*_list_suffixes("heatmap"), *_list_suffixes("scanpath")]
    results = runner.map_recordings(draw_recording, (*POSE_COLUMNS, *LID_COLUMNS), suffixes, _CORRECTION_SUFFIX)
    shared_pools = [pool for pool in pools.values() if pool.recording_count > 1]
    return results + _write_pooled_heatmaps(runner, shared_pools, load_background, settings)


def _write_pooled_heatmaps(
    runner: AnalysisRunner,
    pools: Sequence[_PooledDwell],
    load_background: Callable[[str], np.ndarray],
    settings: HeatmapSettings,
) -> list[RecordingResult[float]]:
    """Write the heat map of each pool, and return a failed result for each that could not be written."""
    labels = [pool.first_recording.stimulus for pool in pools]
    failures: list[RecordingResult[float]] = []
    for pool, label, stem in zip(pools, labels, build_stimulus_stems(labels), strict=True):
        title = f"{extract_stimulus_name(label) or 'All stimuli'}, {pool.recording_count} recordings"
        subject_count = len(pool.subjects_with_gaze)
        try:
            with runner.lock_outputs(*(append_suffix(stem, suffix) for suffix in _list_suffixes("pooled"))):
                background = load_background(label)
                plot = partial(
                    plot_heatmap, background, pool.dwell_s, runner.screen, title, subject_count, settings.opacity
                )
                _save_formats(plot, runner.output_directory / stem, "pooled", settings)
        except InputError as error:
            failures.append(RecordingResult(pool.first_recording, error=str(error)))
    return failures


def _list_suffixes(kind: str) -> list[str]:
    return [f".{kind}.{file_format}" for file_format in FIGURE_FORMATS]


def _save_formats(plot: Callable[[], Figure], stem: Path, kind: str, settings: HeatmapSettings) -> None:
    """Write the figure in `settings.formats`, and delete an earlier run's other formats, which would be stale."""
    paths = {file_format: append_suffix(stem, f".{kind}.{file_format}") for file_format in FIGURE_FORMATS}
    save_figure(plot, [paths[file_format] for file_format in settings.formats])
    for file_format in set(FIGURE_FORMATS).difference(settings.formats):
        paths[file_format].unlink(missing_ok=True)


def _build_title(recording: Recording) -> str:
    """Return the labels of `recording`, or "" if it has none. A file's path does not belong in a published figure."""
    session = recording.session and f"session {recording.session}"
    return ", ".join(filter(None, [recording.subject, session, extract_stimulus_name(recording.stimulus)]))


def _read_stimulus_frame(stimulus: Path, label: str, time_s: float) -> np.ndarray:
    """Return the RGB frame at `time_s` of the file `stimulus`, or of the file for `label` if it is a directory."""
    frame = next(read_frames(find_stimulus_file(stimulus, label), start_s=time_s, colour=True))
    assert frame.rgb is not None
    return frame.rgb
