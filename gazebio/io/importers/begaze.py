"""The raw data export of SMI's BeGaze, which can hold several trials of several participants."""

from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gazebio.errors import InputError
from gazebio.io.importers.column_layout import RawSamples, find_third_party_table
from gazebio.io.numeric_table import NumericTable, is_parquet_path
from gazebio.io.table_format import TableFormat

_TIME_COLUMN = "RecordingTime [ms]"
_ROW_TYPE_COLUMN = "Category Group"
#: The columns that identify a trial, with their names in a manifest.
_LABEL_NAMES = {"Participant": "subject", "Stimulus": "stimulus", "Trial": "trial"}


class _Eye(NamedTuple):
    """The names of one eye's columns."""

    x: str
    y: str
    category: str


class _Trial(NamedTuple):
    labels: dict[str, str]
    times_ms: np.ndarray
    #: (N, eyes, 2), NaN for an eye that is not exported.
    gaze_px: np.ndarray
    blink_mask: np.ndarray  # (N, eyes)


_LEFT, _RIGHT, _BINOCULAR = (
    _Eye(f"Point of Regard {eye} X [px]", f"Point of Regard {eye} Y [px]", f"Category {eye}")
    for eye in ("Left", "Right", "Binocular")
)


def is_begaze_export(path: Path, table: TableFormat) -> bool:
    """Return whether `table` has SMI's layout, and `path` has BeGaze's columns instead of those that `table` names."""
    if table.layout != "smi" or is_parquet_path(path):
        return False
    return _find_table(path) is not None and find_third_party_table(path, table) is None


def list_begaze_trials(path: Path) -> dict[int, dict[str, str]]:
    """Return the labels of each trial, by its 1-based position in the file."""
    return {index: trial.labels for index, trial in _load_trials(path).items()}


def read_begaze_trial(path: Path, table: TableFormat) -> RawSamples:
    """Return the samples of `table.trial`, timed from the trial's start.

    Without `table.trial`, the file must contain one trial, which keeps the tracker's clock.
    """
    trials = _load_trials(path)
    if table.trial is None and len(trials) == 1:
        trial = trials[1]
        times_ms = trial.times_ms
    elif table.trial in trials:
        trial = trials[table.trial]
        times_ms = trial.times_ms - trial.times_ms.min()
    else:
        raise InputError(f"{path}: contains the trials 1 to {len(trials)}; choose one with table.trial=N.")
    valid_mask = np.ones(len(times_ms), bool)
    return RawSamples(times_ms / 1000, trial.gaze_px, valid_mask, replace(table, unit="px"), trial.blink_mask)


def _find_table(path: Path) -> NumericTable | None:
    def is_header(names: list[str]) -> bool:
        return _TIME_COLUMN in names and any({eye.x, eye.y} <= set(names) for eye in (_LEFT, _RIGHT, _BINOCULAR))

    return NumericTable.find(
        path, is_header, [_TIME_COLUMN, _ROW_TYPE_COLUMN, *_LABEL_NAMES, *_LEFT, *_RIGHT, *_BINOCULAR]
    )


def _load_trials(path: Path) -> dict[int, _Trial]:
    status = path.stat()
    return _read_trials(path.resolve(), file_version=(status.st_mtime_ns, status.st_size))


@lru_cache(1)
def _read_trials(path: Path, file_version: tuple[int, int]) -> dict[int, _Trial]:
    """Cached, because each trial is loaded separately. `file_version` only invalidates the cache."""
    file = _find_table(path)
    assert file is not None
    names = set(file.column_names)
    eyes = [_LEFT, _RIGHT] if names & {_LEFT.x, _RIGHT.x} else [_BINOCULAR]
    gaze_names = [name for eye in eyes for name in (eye.x, eye.y)]
    numbers = file.read_columns([_TIME_COLUMN, *names.intersection(gaze_names)], non_null=[_TIME_COLUMN])
    text_names = names & {*_LABEL_NAMES, _ROW_TYPE_COLUMN, *(eye.category for eye in eyes)}
    texts = {}
    if text_names:
        texts = file.read_text_columns(sorted(text_names)).to_pydict()

    times_ms = numbers[_TIME_COLUMN]
    missing = np.full(len(times_ms), np.nan)
    gaze_px = np.column_stack([numbers.get(name, missing) for name in gaze_names]).reshape(-1, len(eyes), 2)
    blink_mask = np.zeros(gaze_px.shape[:2], bool)
    for eye_index, eye in enumerate(eyes):
        if eye.category in texts:
            blink_mask[:, eye_index] = np.array(texts[eye.category], object) == "Blink"

    # The other rows are messages, annotations and the separators between trials.
    row_types = texts.get(_ROW_TYPE_COLUMN, ["Eye"] * len(times_ms))
    sample_rows = [row for row, row_type in enumerate(row_types) if row_type == "Eye"]
    if not sample_rows:
        raise InputError(f"{path}: no gaze samples; export the raw data with the eye channel.")
    label_columns = {label: texts[name] for name, label in _LABEL_NAMES.items() if name in texts}

    def get_labels(row: int) -> dict[str, str]:
        return {label: cells[row] for label, cells in label_columns.items()}

    trials = []
    for labels, group in groupby(sample_rows, get_labels):
        rows = list(group)
        trials.append(_Trial(labels, times_ms[rows], gaze_px[rows], blink_mask[rows]))
    return dict(enumerate(trials, 1))
