"""`gazebio summarise`: a study as tidy tables of recordings, events, areas of interest and time bins."""

import logging
import math
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gazebio.analysis.correction import GazeCorrection
from gazebio.analysis.events import EVENT_KINDS, Event, select_events
from gazebio.analysis.quality import QUALITY_INPUT_COLUMNS
from gazebio.analysis.settings import EventSettings, Screen, SummarySettings
from gazebio.analysis.trial import TrialSummary, summarise_trial
from gazebio.commands.table_columns import (
    DWELL_COLUMNS,
    EVENT_COLUMNS,
    QUALITY_COLUMNS,
    get_dwell_cells,
    get_event_cells,
    get_quality_cells,
)
from gazebio.errors import InputError, suggest_choice
from gazebio.io.areas import Area, read_areas
from gazebio.io.labels import normalize_label
from gazebio.io.manifest import LABEL_COLUMNS, Recording
from gazebio.io.paths import Paths
from gazebio.io.regions import describe_face_regions
from gazebio.io.results import RecordingResult
from gazebio.io.tables import open_table_writer
from gazebio.study.runner import AnalysisInput, AnalysisRunner
from gazebio.study.settings import SourceSettings
from gazebio.study.tracks import convert_to_trial_time
lazy from gazebio.report.time_course import TimeCoursePlot

logger = logging.getLogger(__name__)

_CALIBRATION_COLUMNS = (
    "calibration_targets",
    "accuracy_deg",
    "precision_deg",
    "gain_x",
    "gain_y",
    "offset_x_deg",
    "offset_y_deg",
)
_RECORDING_COLUMNS = (
    "problem",
    "concerns",
    *QUALITY_COLUMNS,
    "on_screen_share",
    *_CALIBRATION_COLUMNS,
    *(f"{kind}_{statistic}" for kind in EVENT_KINDS for statistic in ("count", "total_s", "mean_s")),
    "saccade_mean_deg",
)
#: The columns of each table, which follow those of the manifest.
_TABLE_COLUMNS = {
    "recordings.csv": _RECORDING_COLUMNS,
    "events.csv": (*EVENT_COLUMNS, "area"),
    "areas.csv": ("area", *DWELL_COLUMNS),
    "bins.csv": ("area", "bin_start_s", "bin_end_s", "dwell_s", "dwell_share", "measured_s"),
}
_PLOT_NAMES = ("course.png", "course.pdf", "course.svg")
_AREA_FILE_NAMES = ("areas.csv", "bins.csv", *_PLOT_NAMES)

#: Appends rows to the table with the given file name, each preceded by the recording's manifest row.
type _RowWriter = Callable[[str, Recording, Iterable[Iterable]], None]
#: Returns the areas of a stimulus.
type _AreaLookup = Callable[[str], list[Area]]


def summarise(
    paths: Paths,
    output: str | Path,
    screen: Screen = Screen(),
    settings: SummarySettings = SummarySettings(),
    events: EventSettings = EventSettings(),
    *,
    areas: str | Path | None = None,
    by: str | None = None,
    targets: str | Path | None = None,
    fit_on: str | Path | None = None,
    sources: SourceSettings = SourceSettings(),
) -> list[RecordingResult[dict[str, Any]]]:
    """Write `recordings.csv` and `events.csv`; with a table of `areas`, also `areas.csv`, `bins.csv` and `course.*`.

    Returns each recording's measures by their column in `recordings.csv`. Every row starts with the manifest's columns,
    and times count from the start of the trial. The plot has one line per value of the manifest column `by`. `targets`
    and `fit_on` are as in `map_to_screen`.
    """
    runner = AnalysisRunner(paths, output, sources, screen, targets, fit_on, extra_inputs=[areas])
    screen = runner.screen
    if areas:
        screen.require_dimensions()
    if by and not areas:
        raise InputError(f'--by "{by}" groups the plot of time in areas of interest, so it requires --areas.')
    get_areas = _load_area_lookup(Path(areas), runner.entries) if areas else lambda _: []
    group_column = _resolve_manifest_column(by, runner.recordings) if by else ""
    plot = TimeCoursePlot(settings.bin_s, group_column) if areas else None

    with _open_tables(runner, with_areas=bool(areas)) as write_rows:

        def summarise_recording(item: AnalysisInput) -> dict[str, Any]:
            recording = item.recording
            track, end_s = convert_to_trial_time(recording, item.track)
            trial = summarise_trial(track, end_s, get_areas(recording.stimulus), screen, settings, events)
            _write_trial_rows(write_rows, recording, trial)
            if plot:
                for area in trial.areas:
                    plot.add_trial(recording, area.name, area.bin_dwell_s, area.bin_valid_s)
            row = _build_recording_row(trial, item.correction)
            if "face_regions" in track.meta:
                suggestion = describe_face_regions(track.meta["face_regions"])
                row["concerns"] = "; ".join(filter(None, [row["concerns"], suggestion]))
                logger.warning("%s: %s.", recording.display_name, suggestion)
            return row

        results = []
        for result in runner.map_recordings(summarise_recording, QUALITY_INPUT_COLUMNS):
            stimulus = result.recording.stimulus
            if areas and not get_areas(stimulus) and not result.warning:
                result = replace(result, warning=f'{areas} has no area for the stimulus "{stimulus}".')
            _write_result_rows(write_rows, result, get_areas(stimulus))
            results.append(result)
        if plot:
            plot.save(runner.output_directory / name for name in _PLOT_NAMES)
    return results


def _load_area_lookup(path: Path, entries: Sequence[RecordingResult]) -> _AreaLookup:
    """Read the area table at `path`, and check it against the `entries` that could be listed."""
    table = read_areas(path)
    recordings = [entry.recording for entry in entries if entry.recording.stimulus or not entry.failed]
    table.check_against(recordings)
    return cache(table.get_areas)


def _resolve_manifest_column(name: str, recordings: Sequence[Recording]) -> str:
    """Return the manifest's spelling of the column `name`."""
    columns = {
        normalize_label(column): column
        for recording in recordings
        for column in (*LABEL_COLUMNS, *recording.manifest_row)
    }
    if normalize_label(name) not in columns:
        raise InputError(f'--by: the manifest has no column "{name}". {suggest_choice(name, columns.values())}')
    return columns[normalize_label(name)]


@contextmanager
def _open_tables(runner: AnalysisRunner, *, with_areas: bool) -> Generator[_RowWriter]:
    """Lock the output files and open the tables. Without areas, the area files of an earlier run are then deleted."""
    manifest_columns = list(dict.fromkeys(name for recording in runner.recordings for name in recording.manifest_row))
    reserved_columns = {name for columns in _TABLE_COLUMNS.values() for name in columns}
    header_prefix = [f"manifest_{name}" if name in reserved_columns else name for name in manifest_columns]

    directory = runner.output_directory
    omitted_names = () if with_areas else _AREA_FILE_NAMES
    file_names = [name for name in (*_TABLE_COLUMNS, *_PLOT_NAMES) if name not in omitted_names]
    stale_names = [name for name in omitted_names if runner.output_guard.is_generated(directory / name)]
    with runner.lock_outputs(*file_names, *stale_names), ExitStack() as stack:
        writers = {
            name: stack.enter_context(open_table_writer(directory / name, [*header_prefix, *columns], decimals=6))
            for name, columns in _TABLE_COLUMNS.items()
            if name in file_names
        }

        def write_rows(file_name: str, recording: Recording, rows: Iterable[Iterable]) -> None:
            writers[file_name](rows, map(recording.manifest_row.get, manifest_columns))

        yield write_rows
        for name in stale_names:
            (directory / name).unlink()


def _write_trial_rows(write_rows: _RowWriter, recording: Recording, trial: TrialSummary) -> None:
    """Append `trial` to `events.csv`, `areas.csv` and `bins.csv`."""
    event_rows = (
        [*get_event_cells(event), " + ".join(area_names)]
        for event, area_names in zip(trial.events, trial.event_areas, strict=True)
    )
    write_rows("events.csv", recording, event_rows)
    for name, dwell, edges_s, dwell_s, valid_s in trial.areas:
        write_rows("areas.csv", recording, [[name, *get_dwell_cells(dwell)]])
        bins = np.column_stack([edges_s[:-1], edges_s[1:], dwell_s, dwell_s / valid_s, valid_s])
        write_rows("bins.csv", recording, ([name, *row] for row in bins.tolist()))


def _write_result_rows(write_rows: _RowWriter, result: RecordingResult[dict[str, Any]], areas: list[Area]) -> None:
    """Append `result` to `recordings.csv`, and if it failed, an empty row for each of its `areas` to `areas.csv`."""
    row = (result.value or {}) | {"problem": result.reason}
    write_rows("recordings.csv", result.recording, [map(row.get, _RECORDING_COLUMNS)])
    if result.failed and areas:
        empty_cells = [None] * len(DWELL_COLUMNS)
        write_rows("areas.csv", result.recording, [[area.name, *empty_cells] for area in areas])


def _build_recording_row(trial: TrialSummary, correction: GazeCorrection) -> dict[str, Any]:
    """Return the measures of `recordings.csv`, without those that do not apply."""
    row: dict[str, Any] = {"concerns": trial.quality.describe_concerns()}
    row |= zip(QUALITY_COLUMNS, get_quality_cells(trial.quality), strict=True)
    row["on_screen_share"] = trial.on_screen_fraction
    if correction.targets:
        gains = (correction.matrix[0][0], correction.matrix[1][1])
        cells = (correction.targets, correction.held_out_deg, correction.precision_deg, *gains, *correction.offset_deg)
        row |= zip(_CALIBRATION_COLUMNS, cells, strict=True)
    if trial.has_gaze:
        row |= _compute_event_statistics(trial.events)
    return row


def _compute_event_statistics(events: Sequence[Event]) -> dict[str, float]:
    statistics: dict[str, float] = {}
    for kind in EVENT_KINDS:
        durations_s = [event.duration_s for event in select_events(events, kind)]
        statistics[f"{kind}_count"] = len(durations_s)
        statistics[f"{kind}_total_s"] = sum(durations_s)
        statistics[f"{kind}_mean_s"] = _compute_mean(durations_s)
    amplitudes_deg = [saccade.amplitude_deg for saccade in select_events(events, "saccade")]
    return statistics | {"saccade_mean_deg": _compute_mean(amplitudes_deg)}


def _compute_mean(values: Sequence[float]) -> float:
    return sum(values) / len(values) if values else math.nan
