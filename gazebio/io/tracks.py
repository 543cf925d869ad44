"""The `Track` type, with one row per frame under OpenFace's column names, and its reader."""

import json
import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from gazebio.errors import InputError
from gazebio.io.importers import openface
from gazebio.io.importers.angles import mask_out_of_range_angles
from gazebio.io.importers.begaze import is_begaze_export
from gazebio.io.importers.column_layout import find_third_party_table
from gazebio.io.importers.jspsych import SAMPLES_COLUMN
from gazebio.io.importers.jspsych_rows import has_column
from gazebio.io.importers.third_party import read_third_party_table
from gazebio.io.numeric_table import NumericTable
from gazebio.io.repeated_rows import infer_repeated_rows
from gazebio.io.table_format import TableFormat
from gazebio.io.tables import build_missing_columns_error
from gazebio.signals.gaps import compute_gap_mask
from gazebio.signals.repeats import compute_frozen_mask
from gazebio.signals.sampling import compute_median_interval, estimate_sampling_interval_s

TRACK_FORMAT_VERSION = 1
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".coord", ".asc", ".json")
TRACK_SUFFIXES = (*_TEXT_SUFFIXES, *(f"{suffix}.gz" for suffix in _TEXT_SUFFIXES), ".parquet")
GAZE_ANGLE_COLUMNS = ("gaze_angle_x", "gaze_angle_y")
GAZE_VECTOR_COLUMNS = tuple(f"gaze_{eye}_{axis}" for eye in "01" for axis in "xyz")
#: The gaze columns of a plain track, in degrees.
PLAIN_GAZE_COLUMNS = ("x_deg", "y_deg")
POSE_COLUMNS = tuple(f"pose_{component}{axis}" for component in "TR" for axis in "xyz")
#: The columns of every track that `read_track` returns.
CORE_COLUMNS = ("frame", "timestamp", "success", *GAZE_ANGLE_COLUMNS)
#: The optional columns that say how the rows were sampled. They are always read, except from a plain track.
SAMPLING_COLUMNS = ("repeated", "block", "blink")
#: The number of landmarks per eye, and the indices among them of the iris and eyelid contours.
POINTS_PER_EYE = 28
IRIS = slice(0, 8)
LIDS = slice(8, 20)
#: Trackers that merge two eye cameras emit samples slightly out of order. A larger step back starts another recording.
MAX_BACKWARD_STEP_S = 0.1
NO_FACE_MESSAGE = (
    "no face was found. Check that both eyes are visible and lit from the front; for a small face, raise detector_px."
)

#: The alternative encodings of gaze, in order of precedence.
_GAZE_COLUMN_SETS = (GAZE_ANGLE_COLUMNS, GAZE_VECTOR_COLUMNS, PLAIN_GAZE_COLUMNS)
#: The columns that remain valid in a frame where tracking failed.
_STATUS_COLUMNS = ("frame", "face_id", "timestamp", "confidence", "success", "faces_seen", "person", *SAMPLING_COLUMNS)
#: The columns that are matched case-insensitively.
_STANDARD_COLUMNS = (
    *_STATUS_COLUMNS,
    *GAZE_ANGLE_COLUMNS,
    *GAZE_VECTOR_COLUMNS,
    *POSE_COLUMNS,
    *PLAIN_GAZE_COLUMNS,
    "face",
)
_EXPECTED_HEADER = (
    "a track's columns (timestamp, and x_deg, y_deg or OpenFace's; table=... reads others) or a manifest's path"
)


@dataclass(frozen=True, eq=False)
class Track:
    """A gaze time series: `columns` (N,) by name, with NaN for missing values, and provenance in `meta`."""

    columns: dict[str, np.ndarray]
    meta: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.timestamp_s)

    @property
    def timestamp_s(self) -> np.ndarray:
        """Non-decreasing timestamps (N,), which may repeat."""
        return self.columns["timestamp"]

    @property
    def gaze_deg(self) -> np.ndarray:
        """Yaw and pitch (N, 2); positive is image-right and down."""
        return np.degrees(self.stack_columns(GAZE_ANGLE_COLUMNS))

    def stack_columns(self, names: Iterable[str]) -> np.ndarray:
        """Return the columns `names` as a float64 matrix (N, K). A column that the track lacks is NaN."""
        nan_column = np.full(len(self), np.nan)
        return np.stack([self.columns.get(name, nan_column) for name in names], axis=1, dtype=np.float64)

    def landmarks_px(self, prefix: str = "") -> np.ndarray:
        """Return the face landmarks (N, K, 2), or with `prefix="eye_lmk_"` the eye landmarks; K is 0 if absent."""
        point_count = sum(bool(re.fullmatch(rf"{prefix}x_\d+", name)) for name in self.columns)
        if not point_count:
            return np.empty((len(self), 0, 2))
        names = [f"{prefix}{axis}_{index}" for index in range(point_count) for axis in "xy"]
        return self.stack_columns(names).reshape(len(self), point_count, 2)

    def select_rows(self, index: np.ndarray | slice) -> Track:
        """Return the track of the rows at `index`: a slice, a boolean mask or row indices."""
        return Track({name: values[index] for name, values in self.columns.items()}, self.meta)

    def select_samples(self) -> Track:
        """Return the track of the real samples: without repeated frames, and with a freeze as missing samples.

        Rows that are frozen or have no face are thinned to the rate of the others. The result has no `repeated` column.
        """
        repeated_mask = self.stack_columns(["repeated"])[:, 0] > 0
        columns = {name: values for name, values in self.columns.items() if name != "repeated"}
        if not repeated_mask.any():
            return Track(columns, self.meta)
        frozen_mask = compute_frozen_mask(self.timestamp_s, repeated_mask)
        missing_mask = frozen_mask | (self.stack_columns(["success"])[:, 0] == 0)
        sample_mask = ~repeated_mask & ~missing_mask
        interval_s = estimate_sampling_interval_s(self.timestamp_s[sample_mask])
        grid_indices = np.round((self.timestamp_s - self.timestamp_s[0]) / interval_s)
        keep_mask = sample_mask | (missing_mask & (np.diff(grid_indices, prepend=np.nan) != 0))
        keep_mask[0] = True  # a clip can start on a repeated frame
        return Track(_mask_measurements(columns, frozen_mask), self.meta).select_rows(keep_mask)

    def split_blocks(self) -> list[Track]:
        """Return the tracks between the pauses of the recording, which are the gaps at which `block` changes."""
        if "block" not in self.columns:
            return [self]
        pause_mask = (np.diff(self.columns["block"]) != 0) & compute_gap_mask(self.timestamp_s)
        bounds = [0, *np.flatnonzero(pause_mask) + 1, len(self)]
        return [self.select_rows(slice(start, stop)) for start, stop in pairwise(bounds)]

    def select_time_range(self, start_s: float | None, end_s: float | None, path: Path, origin_s: float = 0.0) -> Track:
        """Return the rows in [`start_s`, `end_s`), relative to the timestamp `origin_s`; None is unbounded.

        Raises InputError, naming `path`, if the range contains no row.
        """
        lower_s = -math.inf if start_s is None else start_s
        upper_s = math.inf if end_s is None else end_s
        start, stop = np.searchsorted(self.timestamp_s, [origin_s + lower_s, origin_s + upper_s])
        if start >= stop:
            first_s, last_s = self.timestamp_s[[0, -1]].round(3) - origin_s
            raise InputError(
                f"{path}: no rows from {start_s or 0:.12g} to {upper_s:.12g} s; "
                f"the track spans {first_s:.12g} to {last_s:.12g} s."
            )
        return self.select_rows(slice(start, stop))


def read_track(
    path: str | Path,
    columns: Collection[str] | None = None,
    *,
    start_s: float | None = None,
    end_s: float | None = None,
    table: TableFormat = TableFormat(),
) -> Track:
    """Read a gazebio, OpenFace or plain track from CSV or Parquet, or a third-party table that `table` describes.

    The result always has `frame`, `timestamp`, `success` and the gaze angles, and `repeated` if frames are. `columns`
    selects further columns, if the file has them: None reads all, and `()` is fastest. `start_s` and `end_s` select
    rows by `timestamp`.
    `meta["kind"]` is "gazebio", "openface", "plain" or "table".
    """
    path = Path(path)
    if table.is_third_party:
        arrays, metadata = read_third_party_table(path, table)
    else:
        arrays, metadata = _read_standard_table(path, columns, table)
    if not len(arrays["timestamp"]):
        raise InputError(f"{path}: no rows below the header.")
    arrays.setdefault("success", np.isfinite(arrays["gaze_angle_x"] + arrays["gaze_angle_y"]))
    arrays["success"] = (arrays["success"] > 0).astype(np.int64)
    track = _sort_by_timestamp(path, Track(arrays, metadata))
    track = _add_repeated_column(_number_frames(track))
    if columns is not None:
        unused_names = set(POSE_COLUMNS).difference(columns)
        track = Track({name: values for name, values in track.columns.items() if name not in unused_names}, track.meta)
    return track if start_s is None and end_s is None else track.select_time_range(start_s, end_s, path)


def has_track_columns(path: Path, table: TableFormat = TableFormat()) -> bool:
    """Return whether `read_track` would recognize the header of `path`, given `table`."""
    try:
        if table.layout == "eyelink":
            return path.name.lower().endswith((".asc", ".asc.gz"))
        if table.layout == "jspsych":
            return has_column(path, SAMPLES_COLUMN)
        if table.is_third_party:
            return find_third_party_table(path, table) is not None or is_begaze_export(path, table)
        return NumericTable.find(path, _is_track_header, _STANDARD_COLUMNS) is not None
    except InputError:
        return False


def read_track_metadata(path: Path) -> dict[str, Any]:
    """Return the metadata of the track at `path` from its JSON sidecar, whose layout `track_writer` describes.

    The result is empty if there is no sidecar, or if another tool wrote it.
    """
    uncompressed_path = path.with_name(path.name.removesuffix(".gz"))
    track_format = uncompressed_path.suffix[1:].lower()
    try:
        sidecar = json.loads(uncompressed_path.with_suffix(".json").read_bytes())
        metadata = sidecar.pop("beside", {}).get(track_format, sidecar)
        version = metadata["format_version"]
        is_newer = version > TRACK_FORMAT_VERSION
    except OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError:
        return {}
    if is_newer:
        raise InputError(f"{path}: format version {version} is newer than this gazebio; upgrade gazebio.")
    return metadata


def _find_gaze_columns(names: Collection[str]) -> tuple[str, ...]:
    """Return the first of `_GAZE_COLUMN_SETS` that `names` contains, or an empty tuple."""
    return next((gaze_columns for gaze_columns in _GAZE_COLUMN_SETS if set(gaze_columns).issubset(names)), ())


def _is_track_header(names: list[str]) -> bool:
    has_time_or_is_image = "timestamp" in names or openface.SINGLE_IMAGE_COLUMNS.issubset(names)
    return has_time_or_is_image and bool(_find_gaze_columns(names))


def _read_standard_table(
    path: Path, columns: Collection[str] | None, table: TableFormat
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return the columns and metadata of a gazebio, OpenFace or plain track."""
    file = NumericTable.find(path, _is_track_header, _STANDARD_COLUMNS)
    if file is None:
        for layout in ("eyelink", "jspsych", "smi"):
            if has_track_columns(path, TableFormat(layout=layout)):
                raise InputError(f"{path}: is a third-party file; read it with table={layout} and the screen geometry.")
        raise build_missing_columns_error(path, _EXPECTED_HEADER)
    names = set(file.column_names)
    gaze_columns = _find_gaze_columns(names)
    is_plain = gaze_columns == PLAIN_GAZE_COLUMNS
    is_single_image = "timestamp" not in names

    required = {"frame", "face_id", "success", "face" if is_single_image else "timestamp", *gaze_columns}
    if columns is None:
        # The other columns of a plain track are user-defined, and may contain text.
        columns = _STANDARD_COLUMNS if is_plain else names
    columns = set(columns) if "repeated" in names else {*columns, *POSE_COLUMNS}  # for `_add_repeated_column`
    columns = columns.difference(SAMPLING_COLUMNS) if is_plain else columns.union(SAMPLING_COLUMNS)
    non_null = [] if is_single_image else ["timestamp"]
    arrays = file.read_columns(list(names & required), list(names & columns), non_null=non_null)

    if is_single_image:
        arrays = openface.convert_single_image_columns(arrays)
    arrays = openface.select_face(path, arrays, table.face_id)
    if not is_plain:
        arrays["timestamp"] = openface.repair_zero_timestamps(path, arrays["timestamp"], table.rate_hz)
    arrays = _add_gaze_angles(arrays, gaze_columns)
    arrays = _mask_failed_frames(arrays)

    metadata = read_track_metadata(path)
    if is_plain:
        kind = "plain"
    elif "openness_0" in names or "models" in metadata:
        kind = "gazebio"
    else:
        kind = "openface"
    return arrays, {"kind": kind} | metadata


def _add_gaze_angles(arrays: dict[str, np.ndarray], gaze_columns: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Return `arrays` with `GAZE_ANGLE_COLUMNS` computed from `gaze_columns`. Plain gaze columns are dropped."""
    if gaze_columns == PLAIN_GAZE_COLUMNS:
        angles_deg = np.column_stack([arrays[name] for name in PLAIN_GAZE_COLUMNS])
        angles_rad = mask_out_of_range_angles(np.radians(angles_deg))
        other_arrays = {name: values for name, values in arrays.items() if name not in PLAIN_GAZE_COLUMNS}
        return other_arrays | dict(zip(GAZE_ANGLE_COLUMNS, angles_rad.T, strict=True))
    if gaze_columns == GAZE_VECTOR_COLUMNS:
        x, y, z = (arrays[f"gaze_0_{axis}"] + arrays[f"gaze_1_{axis}"] for axis in "xyz")
        return arrays | {"gaze_angle_x": np.arctan2(x, -z), "gaze_angle_y": np.arctan2(y, -z)}
    return arrays


def _mask_failed_frames(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Set the measurements to NaN where `success` is 0; OpenFace writes zeros or its last estimate there."""
    return _mask_measurements(arrays, arrays["success"] == 0) if "success" in arrays else arrays


def _mask_measurements(arrays: dict[str, np.ndarray], row_mask: np.ndarray) -> dict[str, np.ndarray]:
    """Return `arrays` with NaN in the rows of `row_mask`, except in `_STATUS_COLUMNS`."""
    if not row_mask.any():
        return arrays
    return {
        name: values if name in _STATUS_COLUMNS else np.where(row_mask, np.nan, values)
        for name, values in arrays.items()
    }


def _add_repeated_column(track: Track) -> Track:
    """Return `track` with the column `repeated`, if it lacks one and its measurements show repeated frames."""
    if "repeated" in track.columns:
        return track
    gaze_rad = track.stack_columns(GAZE_ANGLE_COLUMNS)
    repeated_mask = infer_repeated_rows(track.timestamp_s, gaze_rad, track.stack_columns(POSE_COLUMNS))
    if not repeated_mask.any():
        return track
    return Track(track.columns | {"repeated": repeated_mask.astype(np.int64)}, track.meta)


def _sort_by_timestamp(path: Path, track: Track) -> Track:
    """Return `track` sorted by time. Raises InputError if its timestamps are not one recording's, in seconds."""
    times_s = track.timestamp_s
    intervals_s = np.diff(times_s)
    reset_indices = np.flatnonzero(intervals_s < -MAX_BACKWARD_STEP_S)
    if len(reset_indices):
        index = reset_indices[0]
        raise InputError(
            f"{path}: after {index + 1} samples, the timestamp decreases from {times_s[index]:g} to "
            f"{times_s[index + 1]:g} s; store one recording per file, in time order."
        )
    if track.meta["kind"] == "plain" and len(intervals_s) > 1:
        median_interval_s = compute_median_interval(times_s)
        if median_interval_s >= 1:
            raise InputError(
                f"{path}: the median sampling interval is {median_interval_s:g}, so `timestamp` is probably not in "
                "seconds; convert it, or set table.time, table.x, table.y and table.time_unit."
            )
    return track.select_rows(np.argsort(times_s, kind="stable")) if (intervals_s < 0).any() else track


def _number_frames(track: Track) -> Track:
    """Return `track` with a 1-based, increasing `frame` as its first column.

    OpenFace counts from 0 or from 1, and writes a constant for a webcam.
    """
    frames = track.columns.get("frame", np.zeros(len(track)))
    is_increasing = frames[0] >= 0 and np.all(np.diff(frames) > 0)
    if not is_increasing:
        frames = np.arange(1, len(track) + 1)
    elif frames[0] == 0:
        frames = frames + 1
    other_columns = {name: values for name, values in track.columns.items() if name != "frame"}
    return Track({"frame": frames.astype(np.int64), **other_columns}, track.meta)
