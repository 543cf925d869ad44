"""Tables of face images with gaze labels: `path`, `subject`, and angles or screen targets."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from gazebio.io.labels import unify_spellings
from gazebio.io.manifest import resolve_manifest_path
from gazebio.io.tables import find_header, read_table
from gazebio.training.data.label_errors import report_label_errors
from gazebio.training.data.readers.files import find_files
from gazebio.training.data.readers.layout import is_in_test_split
from gazebio.training.data.samples import FaceGazeSample

ANGLE_COLUMNS = ("yaw_deg", "pitch_deg")
TARGET_COLUMNS = ("x_px", "y_px")
MAX_ANGLE_DEG = 90


def read_gaze_csv(root: Path, *, test: bool = False) -> Iterator[FaceGazeSample]:
    """Yield one face per row of the table `root`, or of each table below it that has a `path` and a gaze column."""
    if root.is_file():
        table_paths = [] if test else [root]
    else:
        paths = find_files(root, "*.[cC][sS][vV]")
        table_paths = [path for path in paths if is_in_test_split(path.relative_to(root)) == test]
    # A single table must be the labels, so that a misspelled column gets an error that names it.
    is_only_table = len(table_paths) == 1 and not test
    for path in table_paths:
        with report_label_errors(path):
            if is_only_table or _has_gaze_columns(path):
                yield from _read_gaze_table(path)


def _has_gaze_columns(path: Path) -> bool:
    label_names = {*ANGLE_COLUMNS, *TARGET_COLUMNS}
    header = find_header(path, lambda names: "path" in names and bool(label_names & {*names}), ["path", *label_names])
    return header is not None


def _read_gaze_table(path: Path) -> Iterator[FaceGazeSample]:
    table = read_table(path, ["path", "subject"], [*ANGLE_COLUMNS, *TARGET_COLUMNS])
    has_angles = set(ANGLE_COLUMNS) <= set(table.header.names)
    if not has_angles and not set(TARGET_COLUMNS) <= set(table.header.names):
        raise ValueError("expected the columns yaw_deg and pitch_deg, or x_px and y_px")

    subjects = unify_spellings([cells["subject"].strip() for _, cells in table.rows])
    for (line, cells), subject in zip(table.rows, subjects, strict=True):
        location = f"{path}, line {line}"
        with report_label_errors(location):
            image_path = resolve_manifest_path(path.parent, cells["path"].strip())
            if not image_path.is_file():
                raise ValueError(f'image "{cells["path"]}" does not exist (paths are relative to the table)')
            if not subject:
                raise ValueError("`subject` is empty")
            label = _parse_numbers(cells, ANGLE_COLUMNS if has_angles else TARGET_COLUMNS)
            if has_angles and np.abs(label).max() >= MAX_ANGLE_DEG:
                raise ValueError(f"yaw_deg and pitch_deg are {label.tolist()}, but must be within ±{MAX_ANGLE_DEG}")
            yield FaceGazeSample(
                image_path,
                subject,
                gaze_deg=label if has_angles else None,
                target_px=None if has_angles else label,
                label_location=location,
            )


def _parse_numbers(cells: dict[str, str], names: Sequence[str]) -> np.ndarray:
    """Return the finite numbers in the columns `names`, which may have decimal commas."""
    numbers = []
    for name in names:
        try:
            numbers.append(float(cells[name].replace(",", ".")))
        except ValueError:
            numbers.append(math.nan)
        if not math.isfinite(numbers[-1]):
            raise ValueError(f'`{name}` is "{cells[name]}", which is not a finite number')
    return np.array(numbers)
