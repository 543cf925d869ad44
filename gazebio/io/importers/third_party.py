"""Conversion of a third-party tracker's file, in any supported layout, to the columns of a track."""

from pathlib import Path
from typing import Any

import numpy as np

from gazebio.errors import InputError
from gazebio.io.importers.angles import convert_to_angles_rad
from gazebio.io.importers.begaze import is_begaze_export, read_begaze_trial
from gazebio.io.importers.column_layout import RawSamples, read_sample_columns
from gazebio.io.importers.eyelink import read_eyelink
from gazebio.io.importers.jspsych import read_trial
from gazebio.io.table_format import TableFormat
from gazebio.signals.sampling import compute_median_interval

#: The number of samples that suffices to distinguish a sentinel from gaze by counting distinct values.
_DIAGNOSIS_SAMPLE_COUNT = 5000
#: The number of intervals that is required to estimate the nominal one.
_MIN_INTERVAL_COUNT = 10
#: The range of the interval between consecutive samples, as a multiple of the nominal interval.
_MIN_INTERVAL_RATIO = 0.7
_MAX_INTERVAL_RATIO = 1.4


def read_third_party_table(path: Path, table: TableFormat) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return the `timestamp` and gaze angle columns of the file at `path`, and the track's metadata."""
    samples = _read_samples(path, table)
    eye_angles_rad = convert_to_angles_rad(samples.gaze, samples.table)
    eye_valid_mask = np.isfinite(eye_angles_rad).all(2) & samples.valid_mask[:, None]
    blink_mask = np.zeros_like(eye_valid_mask) if samples.blink_mask is None else samples.blink_mask
    eye_angles_rad[~eye_valid_mask | blink_mask] = np.nan
    if len(samples.times_s):
        reason = _diagnose_missing_gaze(samples, eye_valid_mask)
        if reason:
            raise InputError(f"{path}: no valid gaze: {reason}.")

    sample_mask = ~_find_non_sample_rows(samples.times_s, empty_mask=np.isnan(samples.gaze).all((1, 2)))
    gaze_rad = _average_eyes(eye_angles_rad)
    columns = {"timestamp": samples.times_s, "gaze_angle_x": gaze_rad[:, 0], "gaze_angle_y": gaze_rad[:, 1]}
    if blink_mask.any():
        # While the other eye is tracked, a mark is the loss of one eye.
        columns["blink"] = (blink_mask.any(1) & np.isnan(gaze_rad).any(1)).astype(np.int64)
    if samples.blocks is not None and np.diff(samples.blocks).any():
        columns["block"] = samples.blocks
    columns = {name: values[sample_mask] for name, values in columns.items()}
    recorded_eyes = tuple(eye_valid_mask.any(0))
    eye = {(True, False): "left", (False, True): "right"}.get(recorded_eyes, table.eye)
    return columns, {"kind": "table", "eye": eye, "relative_to_head": table.relative_to_head}


def _read_samples(path: Path, table: TableFormat) -> RawSamples:
    if is_begaze_export(path, table):
        return read_begaze_trial(path, table)
    if table.layout in ("columns", "smi"):
        return read_sample_columns(path, table)
    if table.layout == "eyelink":
        return read_eyelink(path, table)
    times_ms, gaze_px = read_trial(path, table.trial)
    return RawSamples(times_ms / 1000, gaze_px, np.ones(len(times_ms), bool), table)


def _diagnose_missing_gaze(samples: RawSamples, eye_valid_mask: np.ndarray) -> str | None:
    """Return the likely reason if `samples` have no usable gaze. `eye_valid_mask` (N, eyes) marks converted values."""
    gaze, valid_mask, table = samples.gaze, samples.valid_mask, samples.table
    finite_mask = np.isfinite(gaze).all(2)
    if not finite_mask.any():
        return "the gaze columns are empty; the tracker never detected the eyes, or other columns contain the gaze"
    if not valid_mask.any():
        return f'column "{table.valid or table.blink}" excludes every sample; check table.valid_min and table.valid_max'

    # A sentinel is one value however often it occurs, so only the number of distinct values reveals a wrong unit.
    accepted_count = _count_distinct_x(gaze[eye_valid_mask])
    rejected_count = _count_distinct_x(gaze[finite_mask & ~eye_valid_mask & valid_mask[:, None]])
    is_pixels = table.unit == "px" and not table.z
    is_angles = not table.has_screen_coordinates and not table.z
    pixels_are_fractions = is_pixels and accepted_count > 1 and np.abs(gaze[eye_valid_mask]).max() < 2
    most_angles_rejected = is_angles and rejected_count > max(accepted_count, 2)
    all_rejected = not accepted_count and rejected_count > 1

    minimum = gaze[finite_mask].min()
    maximum = gaze[finite_mask].max()
    if pixels_are_fractions or most_angles_rejected or all_rejected:
        return (
            f"the values range from {minimum:g} to {maximum:g}, which is implausible in {table.unit}; "
            "check table.unit and the screen dimensions"
        )
    if not accepted_count:
        return f"every sample is a missing-value sentinel, such as {minimum:g}; the tracker never detected the eyes"
    return None


def _count_distinct_x(points: np.ndarray) -> int:
    return len(set(points[:_DIAGNOSIS_SAMPLE_COUNT, 0].tolist()))


def _average_eyes(eye_angles_rad: np.ndarray) -> np.ndarray:
    """Return the mean (N, 2) of `eye_angles_rad` (N, 1 or 2, 2).

    Where one eye is NaN, the other is shifted by half the median offset between the eyes, so the mean does not jump.
    """
    left = eye_angles_rad[:, 0]
    right = eye_angles_rad[:, -1]
    binocular_mask = np.isfinite(left + right).all(1)
    half_offset = np.median((right - left)[binocular_mask], axis=0) / 2 if binocular_mask.any() else np.zeros(2)
    mean = np.fmax(left + half_offset, right - half_offset)  # selects the eye that is not NaN
    mean[binocular_mask] = (left + right)[binocular_mask] / 2
    return mean


def _find_non_sample_rows(times_s: np.ndarray, empty_mask: np.ndarray) -> np.ndarray:
    """Return the mask (N,) of the rows in `empty_mask` that are events or another sensor's readings.

    Unlike a missing sample, such a row lies between two samples that are one nominal interval apart.
    """
    sample_times_s = times_s[~empty_mask]
    intervals_s = np.diff(sample_times_s)
    if len(intervals_s) < _MIN_INTERVAL_COUNT:
        return np.zeros_like(empty_mask)
    nominal_interval_s = compute_median_interval(sample_times_s)
    # Much shorter intervals mean that the median interval already spans missing samples.
    if np.quantile(intervals_s, 0.05) < _MIN_INTERVAL_RATIO * nominal_interval_s:
        return np.zeros_like(empty_mask)
    # The padding covers the rows before the first sample and after the last.
    nominal_mask = np.pad(intervals_s < _MAX_INTERVAL_RATIO * nominal_interval_s, 1)
    interval_indices = np.cumsum(~empty_mask)
    return empty_mask & nominal_mask[interval_indices]
