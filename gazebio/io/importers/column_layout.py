"""Third-party tables with one row per sample: matching the configured columns, and determining their units."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gazebio.errors import InputError
from gazebio.io.labels import normalize_label
from gazebio.io.numeric_table import NumericTable, RowFilter
from gazebio.io.table_format import GAZE_UNITS, SECONDS_PER_UNIT, TableFormat
from gazebio.io.tables import build_missing_columns_error, build_numbered_header
from gazebio.signals.sampling import compute_median_interval

#: The fields of `TableFormat` that name a column.
_COLUMN_ROLES = ("time", "x", "y", "z", "right_x", "right_y", "valid", "row_type", "blink", "block")
_BRACKETED_SUFFIX_PATTERN = re.compile(r"\s*[\[(]([^\])]*)[\])]\s*\Z")
_UNIT_ALIASES = {
    "μs": "us",
    "sec": "s",
    "msec": "ms",
    "°": "deg",
    "degrees": "deg",
    "pixel": "px",
    "pixels": "px",
    "norm": "fraction",
    "mcsnorm": "fraction",
    "normalized": "fraction",
}
#: The sampling rates of eye trackers. They span less than a factor of 1000, so at most one time unit fits.
_MIN_RATE_HZ = 3
_MAX_RATE_HZ = 2900
#: The columns in which SMI's sample export names the event of the left eye, the right eye and both.
_SMI_EVENT_COLUMNS = ("L Event Info", "R Event Info", "B Event Info")


class RawSamples(NamedTuple):
    """The samples of a third-party table, before conversion to angles."""

    times_s: np.ndarray
    #: Gaze (N, eyes, 2 or 3) in the table's units and axes, left eye first.
    gaze: np.ndarray
    #: Whether each sample (N,) passes the table's validity and blink columns.
    valid_mask: np.ndarray
    #: The configured format, with the gaze unit that the header declares, if any.
    table: TableFormat
    #: The tracker's blink marks (N, eyes), or (N, 1) for both eyes. None if the format has none.
    blink_mask: np.ndarray | None = None
    #: The number (N,) of each sample's recording block. None if the format has no blocks.
    blocks: np.ndarray | None = None


def find_third_party_table(path: Path, table: TableFormat) -> NumericTable | None:
    """Return the table at `path` if it has the columns that `table` names, and None otherwise."""
    if table.skip_lines is None:
        return NumericTable.find(path, lambda names: bool(_match_columns(names, table)), ())
    header = build_numbered_header(path, table.skip_lines, table.delimiter)
    return NumericTable(path, header) if _match_columns(header.names, table) else None


def read_sample_columns(path: Path, table: TableFormat) -> RawSamples:
    """Read the columns that `table` names from the file at `path`."""
    file = find_third_party_table(path, table)
    if file is None:
        expected_names = filter(None, (table.time, table.x, table.y, table.z, table.valid))
        raise build_missing_columns_error(path, ", ".join(map(str, expected_names)))
    names = _match_columns(file.column_names, table)
    row_type_name = names.pop("row_type", None)
    if row_type_name:
        file = replace(file, row_filter=RowFilter(row_type_name, str(table.sample_type)))

    columns_by_name = file.read_columns(list(names.values()), non_null=[names["time"]] if table.time else [])
    columns = {role: columns_by_name[name].astype(np.float64) for role, name in names.items()}
    sample_count = len(next(iter(columns.values())))
    if row_type_name and not sample_count:
        raise InputError(f'{path}: no row has "{table.sample_type}" in "{row_type_name}"; set table.sample_type.')
    columns = dict.fromkeys(_COLUMN_ROLES, np.full(sample_count, np.nan)) | columns

    table = _apply_header_unit(path, names.get("x") or names["right_x"], table)
    if table.time:
        times_s = columns["time"] * SECONDS_PER_UNIT[_resolve_time_unit(path, names["time"], columns["time"], table)]
    else:
        times_s = np.arange(sample_count) / (table.rate_hz or 1)
    valid_mask = _compute_valid_mask(columns, table)
    blocks = np.nan_to_num(columns["block"])
    gaze = _stack_eyes(columns, table)
    blink_mask = columns["blink"][:, None] > 0
    if table.layout == "smi":
        blink_mask = blink_mask | _read_smi_blinks(file, table, sample_count)[:, : gaze.shape[1]]
    return RawSamples(times_s, gaze, valid_mask, table, blink_mask, blocks)


def _read_smi_blinks(file: NumericTable, table: TableFormat, sample_count: int) -> np.ndarray:
    """Return the blink marks (N, 2) of the left and right eye. They are false if the export has no events."""
    blink_mask = np.zeros((sample_count, 2), bool)
    for configured_name, eye_indices in zip(_SMI_EVENT_COLUMNS, ([0], [1], [0, 1]), strict=True):
        name = _match_column(file.column_names, configured_name, table.unit)
        if name:
            blink_mask[:, eye_indices] |= file.read_label_mask(name, "Blink")[:, None]
    return blink_mask


def _match_columns(header_names: list[str], table: TableFormat) -> dict[str, str]:
    """Return the header name for each role that `table` sets, or an empty dict if a required column is missing."""
    names = {}
    for role in _COLUMN_ROLES:
        configured_name = str(getattr(table, role) or "")
        if configured_name and (name := _match_column(header_names, configured_name, table.unit)):
            names[role] = name
    required_roles = {role for role in ("time", "z", "valid") if getattr(table, role)}
    has_gaze = {"x", "y"} <= names.keys() or {"right_x", "right_y"} <= names.keys()
    return names if has_gaze and required_roles <= names.keys() else {}


def _match_column(header_names: list[str], configured_name: str, gaze_unit: str) -> str | None:
    """Return the header name that equals `configured_name`, ignoring case, spacing and a bracketed unit."""
    key = _normalize_name(configured_name)
    candidates = [
        name
        for name in header_names
        if key in (_normalize_name(name), _normalize_name(_BRACKETED_SUFFIX_PATTERN.sub("", name)))
    ]
    # Tobii can export one point in several units: prefer an exact match, then a unit that agrees with `gaze_unit`.
    candidates.sort(key=lambda name: (name != configured_name, parse_header_unit(name) not in (gaze_unit, "")))
    return candidates[0] if candidates else None


def _normalize_name(name: str) -> str:
    return normalize_label(name.replace("_", " "))


def parse_header_unit(name: str) -> str:
    """Return the unit of a column name such as "Gaze point X [DACS px]", or "" if it has none."""
    suffix = _BRACKETED_SUFFIX_PATTERN.search(unicodedata.normalize("NFKC", name).lower())
    words = suffix[1].split() if suffix else []
    return _UNIT_ALIASES.get(words[-1], words[-1]) if words else ""


def _apply_header_unit(path: Path, gaze_name: str, table: TableFormat) -> TableFormat:
    """Return `table` with the unit of the column `gaze_name`, if it declares one. A 3D direction needs no unit."""
    if table.z:
        return table
    unit = parse_header_unit(gaze_name)
    if unit in ("mm", "cm"):
        raise InputError(f'{path}: column "{gaze_name}" is in {unit}; export gaze in pixels or degrees.')
    return replace(table, unit=unit) if unit in GAZE_UNITS else table


def _resolve_time_unit(path: Path, name: str, times: np.ndarray, table: TableFormat) -> str:
    """Return the unit that the column `name` declares, or else `table.time_unit`, checked against the sampling rate."""
    header_unit = parse_header_unit(name)
    if header_unit in SECONDS_PER_UNIT:
        return header_unit
    unique_times = np.unique(times)
    interval = compute_median_interval(unique_times)
    rates_hz = {unit: 1 / (interval * seconds) for unit, seconds in SECONDS_PER_UNIT.items()}
    inferred_unit = next((unit for unit, rate_hz in rates_hz.items() if _MIN_RATE_HZ <= rate_hz <= _MAX_RATE_HZ), None)
    time_unit = table.time_unit or "s"
    if time_unit == "auto":
        if inferred_unit is None:
            raise InputError(f'{path}: cannot infer the unit of column "{name}"; set table.time_unit.')
    elif inferred_unit not in (None, time_unit) and len(unique_times) > 2:
        raise InputError(
            f'{path}: the sampling interval in column "{name}" is {interval:g}, which is implausible in '
            f"{time_unit}; set table.time_unit={inferred_unit}, or add the unit to the header, as in "
            f'"{name} [{time_unit}]".'
        )
    return inferred_unit or time_unit


def _stack_eyes(columns: dict[str, np.ndarray], table: TableFormat) -> np.ndarray:
    """Return gaze (N, eyes, 2 or 3) from `columns` by role."""
    if table.z:
        roles_by_eye = [["x", "y", "z"]]
    elif table.right_x:
        roles_by_eye = [["x", "y"], ["right_x", "right_y"]]
    else:
        roles_by_eye = [["x", "y"]]
    return np.array([[columns[role] for role in roles] for roles in roles_by_eye]).transpose(2, 0, 1)


def _compute_valid_mask(columns: dict[str, np.ndarray], table: TableFormat) -> np.ndarray:
    valid_mask = ~(columns["blink"] > 0)  # NaN is not a blink
    if table.valid:
        valid_mask &= columns["valid"] >= (-np.inf if table.valid_min is None else table.valid_min)
        valid_mask &= columns["valid"] <= (np.inf if table.valid_max is None else table.valid_max)
    return valid_mask
