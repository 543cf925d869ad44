"""Tables of areas of interest: screen rectangles, optionally restricted to one stimulus and a time interval."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from gazebio.errors import InputError
from gazebio.io.intervals import read_intervals
from gazebio.io.labels import normalize_label, unify_spellings
from gazebio.io.manifest import Recording
from gazebio.io.numbers import read_pixel_columns
from gazebio.io.tables import read_table

logger = logging.getLogger(__name__)

_BOX_COLUMNS = ("left_px", "top_px", "right_px", "bottom_px")
#: A column whose name contains one of these probably names the stimulus.
_STIMULUS_WORDS = ("stim", "video", "movie", "clip", "image", "picture", "media", "file", "scene")
_TOTAL_NAMES = ("total", "totals", "grandtotal", "subtotal", "sum")


@dataclass(frozen=True)
class Area:
    """One named area of interest, which consists of B boxes."""

    name: str
    #: Left, top, right and bottom (B, 4).
    boxes_px: np.ndarray
    #: The start and end (B, 2) of each box's display, from the start of the trial.
    intervals_s: np.ndarray


class _AreaRow(NamedTuple):
    line: int
    name: str
    #: Empty if the row applies to all stimuli.
    stimulus: str
    box_px: list[float]
    interval_s: tuple[float, float]
    #: The cells of the columns that are not read.
    extra: dict[str, str]


@dataclass(frozen=True)
class AreaTable:
    """The areas of interest of all stimuli."""

    path: Path
    rows: list[_AreaRow]

    def get_areas(self, stimulus: str) -> list[Area]:
        """Return the areas of a trial that shows `stimulus`, including those defined for all stimuli."""
        labels = _match_stimulus(stimulus, {row.stimulus for row in self.rows})
        rows_by_name: dict[str, list[_AreaRow]] = {}
        for row in sorted(self.rows, key=lambda row: bool(row.stimulus)):
            if not row.stimulus or row.stimulus in labels:
                rows_by_name.setdefault(row.name, []).append(row)
        return [
            Area(name, np.array([row.box_px for row in rows]), np.array([row.interval_s for row in rows]))
            for name, rows in rows_by_name.items()
        ]

    def check_against(self, recordings: Sequence[Recording]) -> None:
        """Raise `InputError` if a row or a column was meant for `recordings` but would not be applied.

        Other unused rows and columns are logged as warnings: one table may serve a larger study.
        """
        stimuli = list(dict.fromkeys(recording.stimulus for recording in recordings))
        manifest_columns = {normalize_label(name) for recording in recordings for name in recording.manifest_row}
        for column in self.rows[0].extra:
            self._check_extra_column(column, stimuli, manifest_columns)
        self._check_stimuli(stimuli)

    def _check_extra_column(self, column: str, stimuli: Sequence[str], manifest_columns: set[str]) -> None:
        values = {row.extra[column] for row in self.rows} - {""}
        if not values:
            return
        key = normalize_label(column)
        has_stimuli = any(row.stimulus for row in self.rows)
        names_stimuli = any(_match_stimulus(stimulus, values) for stimulus in stimuli)
        if not has_stimuli and (names_stimuli or any(word in key for word in _STIMULUS_WORDS)):
            raise InputError(
                f'{self.path}: column "{column}" seems to name the stimulus, but without a `stimulus` column every '
                'area applies to every trial; rename it to "stimulus", or delete it.'
            )
        groups = {(row.stimulus, row.name) for row in self.rows}
        subgroups = {(row.stimulus, row.name, row.extra[column]) for row in self.rows}
        if key in manifest_columns and (not has_stimuli or len(subgroups) > len(groups)):
            raise InputError(
                f'{self.path}: column "{column}" is also in the manifest, but only `stimulus` restricts an area to '
                "some trials; give those trials a stimulus label of their own, or delete the column."
            )
        logger.warning('%s: column "%s" is not used.', self.path, column)

    def _check_stimuli(self, stimuli: Sequence[str]) -> None:
        labels = {row.stimulus for row in self.rows}
        matches = {stimulus: _match_stimulus(stimulus, labels) for stimulus in stimuli}
        for stimulus, match in matches.items():
            if len(set(map(normalize_label, match))) > 1:
                raise InputError(
                    f'{self.path}: the manifest\'s stimulus "{stimulus}" could be {_format_labels(sorted(match))}; '
                    "use the same label in both tables."
                )
        matched_labels = {""}.union(*matches.values())
        unmatched_rows = [row for row in self.rows if row.stimulus not in matched_labels]
        if not unmatched_rows:
            return
        location = f"{self.path}, line {unmatched_rows[0].line}"
        message = f"{location}: no trial has the stimulus {_format_labels([row.stimulus for row in unmatched_rows])}"
        unmatched_stimuli = [stimulus for stimulus, match in matches.items() if not match]
        if unmatched_stimuli:
            raise InputError(
                f"{message}, and the manifest's stimulus {_format_labels(unmatched_stimuli)} has no row; "
                "correct the label, or delete the unused rows."
            )
        logger.warning("%s, so those rows are not used.", message)


def read_areas(path: Path) -> AreaTable:
    """Read a table of `area, left_px, top_px, right_px, bottom_px`, with optional `stimulus`, `start` and `end`."""
    table = read_table(path, ["area", *_BOX_COLUMNS], ["stimulus"])
    if not table.rows:
        raise InputError(f"{path}: no areas below the header.")
    boxes_px = read_pixel_columns(table, _BOX_COLUMNS).tolist()
    names = unify_spellings([row.cells["area"].strip() for row in table.rows])
    for index, (row, name) in enumerate(zip(table.rows, names, strict=True)):
        is_column_sum = 2 <= index == len(names) - 1 and np.allclose(boxes_px[-1], np.sum(boxes_px[:-1], axis=0))
        _check_row(f"{path}, line {row.line}", name, boxes_px[index], is_column_sum)
    intervals = read_intervals(table)
    parsed_columns = {"area", "stimulus", *_BOX_COLUMNS, *intervals.column_names.values()}

    rows = []
    for (line, cells), name, box_px, bounds_s in zip(table.rows, names, boxes_px, intervals.bounds_s, strict=True):
        interval_s = (bounds_s[0] or 0.0, bounds_s[1] or math.inf)
        extra = {column: cell.strip() for column, cell in cells.items() if column not in parsed_columns}
        rows.append(_AreaRow(line, name, cells.get("stimulus", "").strip(), box_px, interval_s, extra))
    return AreaTable(path, rows)


def _check_row(location: str, name: str, box_px: list[float], is_column_sum: bool) -> None:
    if not name:
        raise InputError(f"{location}: `area` is empty; enter a name.")
    if is_column_sum or normalize_label(name).rstrip(":") in _TOTAL_NAMES:
        raise InputError(
            f'{location}: "{name}" looks like a spreadsheet\'s row of totals; delete the row, or if it is an area, '
            "give it another name and move it up."
        )
    left_px, top_px, right_px, bottom_px = box_px
    if left_px >= right_px or top_px >= bottom_px:
        raise InputError(
            f"{location}: right_px must exceed left_px and bottom_px must exceed top_px, but the box is "
            f"{box_px}; all four are edge coordinates from the top left corner of the screen."
        )


def _match_stimulus(stimulus: str, labels: set[str]) -> set[str]:
    """Return those of `labels` that denote `stimulus`. Either may omit the other's directory or file extension."""
    key = normalize_label(stimulus)
    if not key:
        return set()
    exact_labels = {label for label in labels if normalize_label(label) == key}
    short_forms = _list_short_forms(stimulus)
    return exact_labels or {
        label
        for label in labels
        if label and (normalize_label(label) in short_forms or key in _list_short_forms(label))
    }


def _list_short_forms(label: str) -> list[str]:
    """Return the normalized `label` without its directory, its file extension, or both."""
    key = normalize_label(label)
    path = PureWindowsPath(key)  # it splits at both kinds of slash
    suffix = path.suffix if path.suffix[1:2].isalpha() else ""  # "contrast0.5" has no extension
    return [path.name, key.removesuffix(suffix), path.name.removesuffix(suffix)]


def _format_labels(labels: Sequence[str]) -> str:
    return ", ".join(f'"{label[:60]}"' for label in list(dict.fromkeys(labels))[:5])
