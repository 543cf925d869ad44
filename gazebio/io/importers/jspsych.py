"""jsPsych's data: one row per trial, with WebGazer's samples as JSON in one cell."""

import json
import math
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gazebio.errors import InputError
from gazebio.io.importers.jspsych_rows import format_location, read_rows
from gazebio.io.tables import TableRow
from gazebio.signals.gaps import compute_gap_threshold_s
from gazebio.signals.sampling import estimate_sampling_interval_s

TRIAL_INDEX_COLUMN = "trial_index"
SAMPLES_COLUMN = "webgazer_data"
_NULL_VALUES = ("", '"', "null", "undefined", "NA")
#: A shorter interval between two samples is taken for a busy browser, and a longer one for a lost face.
_MIN_FACE_LOSS_S = 0.75
#: A trial that seems to go on for longer than this after its last sample has a wrong duration.
_MAX_FACE_LOSS_S = 3600
#: WebGazer stops within this time after the response that ends a trial.
_MAX_END_LAG_MS = 100
_MIN_INTERVAL_S = 0.004  # bounds the number of inserted samples


class _Trial(NamedTuple):
    row: TableRow
    #: The time from the end of the previous trial to the end of this one; NaN if unknown.
    elapsed_ms: float


def list_trials(path: Path) -> dict[int, TableRow]:
    """Return the rows that have WebGazer data, by `trial_index`."""
    return {index: trial.row for index, trial in _load_trials(path).items()}


def read_trial(path: Path, trial_index: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return a trial's times (N,) in milliseconds from its start, and its gaze (N, 1, 2) in browser-window pixels.

    WebGazer records nothing without a face, so missing samples are inserted there, up to the end of the trial.
    `trial_index` may be None if only one trial has WebGazer data.
    """
    trials = _load_trials(path)
    if trial_index is None and len(trials) == 1:
        (trial_index,) = trials
    if trial_index not in trials:
        choices = ", ".join(map(str, list(trials)[:10]))
        raise InputError(f"{path}: contains gaze for the trials {choices}; choose one with table.trial=N.")
    (line, cells), elapsed_ms = trials[trial_index]
    try:
        samples = json.loads(cells[SAMPLES_COLUMN])
        rows = np.array([(sample["t"], sample["x"], sample["y"]) for sample in samples], float)
    except ValueError, KeyError, TypeError, RecursionError:
        raise InputError(
            f"{format_location(path, line)}: {SAMPLES_COLUMN} of trial {trial_index} is not a valid JSON list of x, "
            "y and t. Spreadsheets truncate long cells; use the file as jsPsych wrote it."
        ) from None
    if not len(rows) or not np.isfinite(rows[:, 0]).all():
        raise InputError(
            f"{format_location(path, line)}: no gaze in trial {trial_index}; WebGazer probably detected no face."
        )
    # A response ends the trial unless samples follow it. `elapsed_ms` also includes the interval between trials.
    response_ms = _parse_number(cells.get("rt", ""))
    ends_with_response = response_ms >= rows[:, 0].max() - _MAX_END_LAG_MS
    rows = _insert_missing_samples(rows, end_ms=response_ms if ends_with_response else elapsed_ms)
    return rows[:, 0], rows[:, None, 1:]


def _insert_missing_samples(rows: np.ndarray, end_ms: float) -> np.ndarray:
    """Return `rows` (N, 3) of t, x and y, with NaN gaze at the sampling interval wherever the face was lost."""
    times_s = rows[:, 0] / 1000
    interval_s = estimate_sampling_interval_s(times_s)
    bounds_s = np.r_[0, times_s, end_ms / 1000]
    gaps_s = np.diff(bounds_s)
    lost_mask = (gaps_s > compute_gap_threshold_s(interval_s)) & (gaps_s < _MAX_FACE_LOSS_S)
    lost_mask[1:-1] &= gaps_s[1:-1] >= _MIN_FACE_LOSS_S

    indices: list[int] = []
    missing_times_s: list[float] = []
    for index in np.flatnonzero(lost_mask).tolist():
        step_count = round(gaps_s[index] / max(interval_s, _MIN_INTERVAL_S))
        grid_s = np.linspace(bounds_s[index], bounds_s[index + 1], step_count + 1)
        missing_s = grid_s[int(index > 0) : None if index == len(rows) else -1]  # without the recorded samples
        indices += [index] * len(missing_s)
        missing_times_s += missing_s.tolist()
    missing_rows = np.full((len(indices), 3), np.nan)
    missing_rows[:, 0] = np.multiply(missing_times_s, 1000)
    return np.insert(rows, np.array(indices, int), missing_rows, axis=0)


def _parse_number(cell: str) -> float:
    """Return the number in `cell`, or NaN: a time is null without a response, and a list in some plugins."""
    try:
        return float(cell)
    except ValueError:
        return math.nan


def _load_trials(path: Path) -> dict[int, _Trial]:
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    status = path.stat()
    return _read_trials(path.resolve(), file_version=(status.st_mtime_ns, status.st_size))


@lru_cache(2)
def _read_trials(path: Path, file_version: tuple[int, int]) -> dict[int, _Trial]:
    """Cached, because each trial is loaded separately. `file_version` only invalidates the cache."""
    trials: dict[int, _Trial] = {}
    rows = read_rows(path, [TRIAL_INDEX_COLUMN, SAMPLES_COLUMN])
    for row, elapsed_ms in zip(rows, _compute_elapsed_ms(rows), strict=True):
        if row.cells[SAMPLES_COLUMN].strip() in _NULL_VALUES:
            continue
        index_text = row.cells[TRIAL_INDEX_COLUMN].strip()
        if not index_text.isdecimal() or int(index_text) in trials:
            raise InputError(
                f'{format_location(path, row.line)}: {TRIAL_INDEX_COLUMN} "{index_text}" is not a unique integer; '
                "store one experiment run per file."
            )
        trials[int(index_text)] = _Trial(row, elapsed_ms)
    if not trials:
        raise InputError(f"{path}: no trial has {SAMPLES_COLUMN}; add the WebGazer extension to the trials.")
    return trials


def _compute_elapsed_ms(rows: list[TableRow]) -> list[float]:
    """Return each row's `time_elapsed` minus the previous trial's, or NaN if that trial is not in the previous row."""
    names = (TRIAL_INDEX_COLUMN, "time_elapsed")
    values = np.array([[_parse_number(row.cells.get(name, "")) for name in names] for row in rows]).reshape(-1, 2)
    index_steps, elapsed_ms = np.diff(values, axis=0, prepend=np.nan).T
    return np.where(index_steps == 1, elapsed_ms, np.nan).tolist()
