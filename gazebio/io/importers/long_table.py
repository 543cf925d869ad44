"""Long-format tables: a whole study in one file, with one row per frame and a `subject` column."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy import pyarrow as pa

from gazebio.errors import InputError
from gazebio.io.importers.angles import convert_to_angles_rad, mask_out_of_range_angles
from gazebio.io.importers.column_layout import parse_header_unit
from gazebio.io.labels import normalize_label
from gazebio.io.manifest import LABEL_COLUMNS, Recording
from gazebio.io.numeric_table import NumericTable
from gazebio.io.paths import is_track_path
from gazebio.io.table_format import SECONDS_PER_UNIT, TableFormat
from gazebio.io.tracks import GAZE_ANGLE_COLUMNS, MAX_BACKWARD_STEP_S, PLAIN_GAZE_COLUMNS, Track

#: Rows are grouped into recordings by those of these columns that the table has.
GROUP_COLUMNS = (*LABEL_COLUMNS, "recording", "trial", "device", "split")
_STANDARD_COLUMNS = (*GROUP_COLUMNS, "path", "timestamp", "frame", "success", *PLAIN_GAZE_COLUMNS, *GAZE_ANGLE_COLUMNS)
#: Timestamps without a unit must be closer than this: 0.5 is also the interval of a 2000 Hz tracker in milliseconds.
_MAX_INTERVAL_S = 0.49


class _RowGroup(NamedTuple):
    labels: dict[str, str]
    row_indices: np.ndarray


def find_long_table(path: Path, table: TableFormat) -> NumericTable | None:
    """Return the table at `path` if it has a `subject` column and gaze columns, and None otherwise."""
    if not is_track_path(path) or not path.is_file() or table.layout != "columns" or table.z or table.right_x:
        return None

    def is_header(names: list[str]) -> bool:
        return "subject" in names and bool(_find_gaze_columns_by_device(names, table))

    configured_names = [str(name) for name in (table.x, table.y, table.time) if name]
    try:
        return NumericTable.find(path, is_header, [*_STANDARD_COLUMNS, *configured_names])
    except InputError:
        return None


def read_long_table(file: NumericTable, name: str, table: TableFormat) -> Iterator[tuple[Recording, Track]]:
    """Yield each recording in `file` with its track. `name` is the file's path as the user wrote it.

    Prefixed gaze columns, such as `camera_x_deg` and `lab_x_deg`, yield one recording per `device`.
    """
    columns_by_device = _find_gaze_columns_by_device(file.column_names, table)
    time_column = _find_time_column(file, table)
    time_columns = [time_column] if time_column else []
    all_gaze_columns = [column for gaze_columns in columns_by_device.values() for column in gaze_columns]
    arrays = file.read_columns([*time_columns, *all_gaze_columns], ["success"], non_null=time_columns)
    groups = _group_rows(file)
    has_several_recordings = len(groups) * len(columns_by_device) > 1
    seconds_per_unit = _resolve_seconds_per_unit(name, arrays, time_column, groups, table)

    for device, gaze_columns in columns_by_device.items():
        gaze_rad = _compute_gaze_rad(arrays, gaze_columns, table)
        for group_labels, row_indices in groups:
            labels = group_labels | ({"device": device} if device else {})
            label_list = ", ".join(filter(None, labels.values()))
            recording_name = f"{name} [{label_list}]" if has_several_recordings else name
            subject, session, stimulus = (labels.pop(column, "") for column in LABEL_COLUMNS)
            recording = Recording(
                file.path, recording_name, subject, session, stimulus, extra=labels, root_directory=file.path
            )
            times = arrays[time_column][row_indices] if time_column else np.arange(len(row_indices))
            times_s = _convert_to_seconds(recording_name, times, seconds_per_unit)
            columns = {"timestamp": times_s, **dict(zip(GAZE_ANGLE_COLUMNS, gaze_rad[row_indices].T, strict=True))}
            yield recording, Track(columns, {"kind": "plain"}).select_rows(times_s.argsort(stable=True))


def count_row_groups(file: NumericTable) -> int:
    """Return the number of distinct combinations of `GROUP_COLUMNS` in the long table `file`."""
    return len(_group_rows(file))


def _find_gaze_columns_by_device(names: list[str], table: TableFormat) -> dict[str, tuple[str, ...]]:
    """Return the x and y columns among `names` for each device; the device of unprefixed columns is ""."""
    candidates: dict[str, tuple[str, ...]]
    if table.x:
        candidates = {"": (str(table.x), str(table.y))}
    elif GAZE_ANGLE_COLUMNS[0] in names:
        candidates = {"": GAZE_ANGLE_COLUMNS}
    elif PLAIN_GAZE_COLUMNS[0] in names:
        candidates = {"": PLAIN_GAZE_COLUMNS}
    else:
        prefixes = [name.removesuffix("x_deg") for name in names if name.endswith("_x_deg")]
        candidates = {prefix.rstrip("_"): (f"{prefix}x_deg", f"{prefix}y_deg") for prefix in prefixes}
    return {device: columns for device, columns in candidates.items() if set(columns) <= set(names)}


def _find_time_column(file: NumericTable, table: TableFormat) -> str | None:
    """Return the column of timestamps or frame numbers, or None if the row order defines time."""
    column = str(table.time or "timestamp")
    if column in file.column_names:
        return column
    if table.time or not table.rate_hz:
        raise InputError(
            f'{file.path}: no column "{column}"; set table.time to the time column, or table.rate_hz to the frame rate.'
        )
    return "frame" if "frame" in file.column_names else None


def _compute_gaze_rad(arrays: dict[str, np.ndarray], gaze_columns: tuple[str, ...], table: TableFormat) -> np.ndarray:
    """Return yaw and pitch (N, 2) from `gaze_columns`, with NaN where `success` is 0."""
    values = np.column_stack([arrays[column] for column in gaze_columns]).astype(np.float64)
    if table.x:
        gaze_rad = convert_to_angles_rad(values, table)
    elif gaze_columns == GAZE_ANGLE_COLUMNS:
        gaze_rad = values
    else:
        gaze_rad = mask_out_of_range_angles(np.radians(values))
    if "success" in arrays:
        gaze_rad[arrays["success"] == 0] = np.nan
    return gaze_rad


def _resolve_seconds_per_unit(
    name: str, arrays: dict[str, np.ndarray], time_column: str | None, groups: list[_RowGroup], table: TableFormat
) -> float:
    """Return the seconds per unit of `time_column`, or per row if it is None, in the table `name`."""
    if time_column is None or (time_column == "frame" and not table.time):
        assert table.rate_hz
        return 1 / table.rate_hz
    header_unit = parse_header_unit(time_column)
    time_unit = header_unit if header_unit in SECONDS_PER_UNIT else table.time_unit
    if time_unit == "auto":
        raise InputError(
            f"{name}: table.time_unit=auto is not supported for a table of several recordings; "
            f"set it to one of {', '.join(SECONDS_PER_UNIT)}."
        )
    if time_unit is None:
        _require_seconds(name, [arrays[time_column][group.row_indices] for group in groups])
    return SECONDS_PER_UNIT[time_unit or "s"]


def _require_seconds(name: str, times_by_recording: list[np.ndarray]) -> None:
    """Raise InputError if the median sampling interval of the whole table is too long to be in seconds."""
    intervals = np.concatenate([np.diff(np.unique(times)) for times in times_by_recording])
    interval = np.median(intervals) if len(intervals) > 1 else 0
    if interval < _MAX_INTERVAL_S:
        return
    plausible_units = (unit for unit, unit_s in SECONDS_PER_UNIT.items() if interval * unit_s < _MAX_INTERVAL_S)
    raise InputError(
        f"{name}: the median sampling interval is {interval:g}, which is implausible in seconds; "
        f"set table.time_unit={next(plausible_units, 'ns')}, or table.time_unit=s if the rate is {1 / interval:.2g} Hz."
    )


def _convert_to_seconds(name: str, times: np.ndarray, seconds_per_unit: float) -> np.ndarray:
    """Return the timestamps or frame numbers `times` (N,) of the recording `name` in seconds."""
    times_s = times.astype(np.float64) * seconds_per_unit
    if (np.diff(times_s) < -MAX_BACKWARD_STEP_S).any():
        raise InputError(
            f"{name}: the timestamp decreases; separate the recordings with a session, stimulus or recording column."
        )
    return times_s


def _group_rows(file: NumericTable) -> list[_RowGroup]:
    """Group the rows by their normalized `GROUP_COLUMNS`, in order of first occurrence."""
    names = [name for name in GROUP_COLUMNS if name in file.column_names]
    label_table = file.read_text_columns(names)
    if not len(label_table):
        raise InputError(f"{file.path}: no rows below the header.")
    indexed_table = pa.table([*label_table.columns, np.arange(len(label_table))], [*names, "row"])
    exact_groups = indexed_table.group_by(names, use_threads=False).aggregate([("row", "list")])

    # Merge the groups whose labels differ only in spelling.
    labels_by_key: dict[tuple[str, ...], dict[str, str]] = {}
    rows_by_key: dict[tuple[str, ...], list[int]] = {}
    for exact_group in exact_groups.to_pylist():
        labels = {name: (exact_group[name] or "").strip() for name in names}
        key = tuple(map(normalize_label, labels.values()))
        labels_by_key.setdefault(key, labels)
        rows_by_key.setdefault(key, []).extend(exact_group["row_list"])
    groups = [_RowGroup(labels_by_key[key], np.sort(rows)) for key, rows in rows_by_key.items()]
    return sorted(groups, key=lambda group: group.row_indices[0])
