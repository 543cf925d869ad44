"""Tables of calibration targets: the screen positions that a subject was asked to fixate."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gazebio.errors import InputError
from gazebio.io.intervals import read_intervals
from gazebio.io.numbers import read_pixel_columns
from gazebio.io.numeric_table import NumericTable
from gazebio.io.tables import build_missing_columns_error, read_table

#: The approximate time from a target's onset until the eyes fixate it.
SETTLING_TIME_S = 0.4
_MOVING_TARGET_COLUMNS = ("timestamp", "x_px", "y_px")


@dataclass(frozen=True)
class TargetSchedule:
    """Static targets `points_px` (T, 2), each shown from `start_s` to `end_s` (T,).

    If `end_s` is None, it is one moving target that passes through `points_px` at the times `start_s`.
    """

    points_px: np.ndarray
    start_s: np.ndarray
    end_s: np.ndarray | None = None

    def get_positions(self, times_s: np.ndarray, segment_length_px: float = math.inf) -> tuple[np.ndarray, np.ndarray]:
        """Return the fixated position (N, 2) at `times_s`, NaN if unknown, and a target ID (N,) for each sample.

        Static targets at the same position share an ID, and are NaN during `SETTLING_TIME_S`. A moving target gets a
        new ID whenever it has moved by `segment_length_px`.
        """
        if self.end_s is None:
            coordinates_px = [np.interp(times_s, self.start_s, axis, np.nan, np.nan) for axis in self.points_px.T]
            trajectory_px = np.column_stack(coordinates_px)
            return trajectory_px, _segment_trajectory(trajectory_px, segment_length_px)
        indices = (np.searchsorted(self.start_s, times_s, side="right") - 1).clip(0)
        settled_s = self.start_s + np.minimum(SETTLING_TIME_S, (self.end_s - self.start_s) / 2)
        valid_mask = (times_s >= settled_s[indices]) & (times_s < self.end_s[indices])
        target_ids = np.unique(self.points_px, axis=0, return_inverse=True)[1].ravel()
        return np.where(valid_mask[:, None], self.points_px[indices], np.nan), target_ids[indices]


def read_targets(path: Path) -> TargetSchedule:
    """Read static targets (`start, end, x_px, y_px`) or a moving target (`timestamp, x_px, y_px`), in seconds."""
    moving_table = NumericTable.find(path, _is_moving_target_header, ("start", "end", *_MOVING_TARGET_COLUMNS))
    rows = _read_moving_target(moving_table) if moving_table else _read_static_targets(path)
    if not len(rows):
        raise InputError(f"{path}: no targets below the header.")
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    return TargetSchedule(points_px=rows[:, -2:], start_s=rows[:, 0], end_s=None if moving_table else rows[:, 1])


def _is_moving_target_header(names: list[str]) -> bool:
    return set(_MOVING_TARGET_COLUMNS).issubset(names) and not {"start", "end"}.issubset(names)


def _read_moving_target(table: NumericTable) -> np.ndarray:
    """Return rows (T, 3) of timestamp, x and y."""
    columns = table.read_columns(_MOVING_TARGET_COLUMNS, non_null=["timestamp"])
    return np.column_stack([columns[name] for name in _MOVING_TARGET_COLUMNS]).astype(np.float64)


def _read_static_targets(path: Path) -> np.ndarray:
    """Return rows (T, 4) of start, end, x and y."""
    table = read_table(path, ["x_px", "y_px"])
    intervals = read_intervals(table)
    if len(intervals.column_names) < 2:
        raise build_missing_columns_error(path, "x_px, y_px and either start, end or timestamp")
    for row, row_bounds_s in zip(table.rows, intervals.bounds_s, strict=True):
        if None in row_bounds_s:
            raise InputError(f"{path}, line {row.line}: a target requires both a start and an end.")
    bounds_s = np.array(intervals.bounds_s, float).reshape(-1, 2)
    return np.hstack([bounds_s, read_pixel_columns(table, ["x_px", "y_px"])])


def _segment_trajectory(trajectory_px: np.ndarray, segment_length_px: float) -> np.ndarray:
    """Return segment IDs (N,). A segment ends further than `segment_length_px` from its first point; NaN gets 0."""
    segment_ids = np.zeros(len(trajectory_px), int)
    valid_indices = np.flatnonzero(np.isfinite(trajectory_px).all(1))
    segment_id = 0
    segment_start_px = [math.inf, math.inf]
    for index, point_px in zip(valid_indices.tolist(), trajectory_px[valid_indices].tolist(), strict=True):
        if math.dist(point_px, segment_start_px) > segment_length_px:
            segment_id += 1
            segment_start_px = point_px
        segment_ids[index] = segment_id
    return segment_ids
