"""Reader of the UserWGaze table, the paper's dataset.

Each row is one recording: `LABEL_NAMES`, then the right eye's gaze vectors as `x(1..N), y(1..N), z(1..N)`.
"""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from gazebio.errors import InputError
from gazebio.io.manifest import Recording, is_manifest
from gazebio.io.numbers import NumberColumnParser
from gazebio.io.tables import MAX_LINE_CHARS, TableHeader, find_header, read_cells
from gazebio.io.tracks import GAZE_ANGLE_COLUMNS, GAZE_VECTOR_COLUMNS, Track

USERWGAZE_RATE_HZ = 28.86
LABEL_NAMES = ("video", "age", "gender", "user", "session", "clip")
#: The number of frames that the first row needs for the file to be recognized.
MIN_FRAME_COUNT = 11
#: The maximum number of missing frames at the end of a recording, in a row that is padded as a whole.
_MAX_TRAILING_MISSING_FRAMES = 300


def is_userwgaze(path: Path) -> bool:
    """Return whether `path` is a CSV file that starts with a UserWGaze row, after an optional header."""
    try:
        return path.suffix.lower() == ".csv" and not is_manifest(path) and _find_first_row(path) is not None
    except InputError:
        return False


def read_userwgaze(path: Path) -> Iterator[tuple[Recording, Track]]:
    """Yield each row as a recording and its track. A header is skipped, and rows may differ in length."""
    first_row = _find_first_row(path)
    if first_row is None:
        raise InputError(f"{path}: no row of {', '.join(LABEL_NAMES)} followed by gaze vectors.")
    delimiter = first_row.delimiter
    names = [str(index) for index in range(_count_columns(path, delimiter))]
    label_count = len(LABEL_NAMES)

    for line, cells in read_cells(path, TableHeader(names, first_row.line - 1, delimiter), names):
        location = f"{path}, line {line}"
        while not cells[-1].strip():
            cells.pop()
        parser = NumberColumnParser(path, "vector", delimiter)
        for cell in cells[label_count:]:
            parser.add_cell(line, cell)
        value_count = len(cells) - label_count
        if value_count < 3 or value_count % 3:
            raise InputError(f"{location}: {len(cells)} cells; expected {label_count} labels and 3 numbers per frame.")
        video, age, gender, user, session, clip = (cell.strip() for cell in cells[:label_count])
        recording = Recording(path, video, user, session, clip, extra={"age": age, "gender": gender}, location=location)
        values = np.nan_to_num(parser.get_values(), posinf=0, neginf=0)
        yield recording, _build_track(_unflatten_vectors(values))


def _find_first_row(path: Path) -> TableHeader | None:
    """Return the first data row as a header, if it is within the first three lines and starts with a video name."""

    def has_gaze_vectors(cells: list[str]) -> bool:
        components = cells[len(LABEL_NAMES) :][: 3 * MIN_FRAME_COUNT]
        return len(components) == 3 * MIN_FRAME_COUNT and all(abs(_parse_float(cell)) < 2 for cell in components)

    row = find_header(path, has_gaze_vectors)
    return row if row and row.line <= 3 and math.isnan(_parse_float(row.names[0])) else None


def _count_columns(path: Path, delimiter: str) -> int:
    """Return an upper bound on the number of cells in the longest row."""
    with path.open("rb") as file:
        lines = iter(partial(file.readline, MAX_LINE_CHARS), b"")
        return 1 + max(line.count(delimiter.encode()) for line in lines)


def _parse_float(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def _unflatten_vectors(values: np.ndarray) -> np.ndarray:
    """Return the gaze vectors (N, 3) of a row's zero-padded `values`.

    The paper does not say whether each axis or the whole row is padded, so N is chosen to make the norms closest to 1
    (or to 0, for a missing frame).
    """

    def reshape_vectors(frame_count: int) -> np.ndarray:
        return values[: 3 * frame_count].reshape(3, frame_count).T

    def compute_norm_error(frame_count: int) -> float:
        norms = np.linalg.norm(reshape_vectors(frame_count), axis=1)
        return float(np.minimum(norms, np.abs(norms - 1)).sum())

    max_count = len(values) // 3
    min_count = max(1, math.ceil(len(np.trim_zeros(values, "b")) / 3))
    candidate_counts = [max_count, *range(min_count, min(max_count, min_count + _MAX_TRAILING_MISSING_FRAMES))]
    return reshape_vectors(min(candidate_counts, key=compute_norm_error))


def _build_track(vectors: np.ndarray) -> Track:
    """Return the track of `vectors` (N, 3). Zero vectors become NaN, and trailing ones are dropped."""
    valid_mask = np.linalg.norm(vectors, axis=1) > 0.5
    frame_count = max(1, len(np.trim_zeros(valid_mask, "b")))
    vectors = np.where(valid_mask[:, None], vectors, np.nan)[:frame_count]
    angles_rad = np.arctan2(vectors[:, :2], np.abs(vectors[:, 2:]))
    columns = {
        "timestamp": np.arange(frame_count) / USERWGAZE_RATE_HZ,
        **dict(zip(GAZE_VECTOR_COLUMNS[:3], vectors.T, strict=True)),
        **dict(zip(GAZE_ANGLE_COLUMNS, angles_rad.T, strict=True)),
    }
    return Track(columns, {"kind": "userwgaze"})
