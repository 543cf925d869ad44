"""Images with iBUG `.pts` landmark files: LFPW, Helen, AFW and 300-W."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from gazebio.errors import InputError
from gazebio.models.scheme import FACE_68
from gazebio.training.data.eyes import extract_eyes
from gazebio.training.data.label_errors import report_label_errors
from gazebio.training.data.readers.files import find_files, find_image_for_label, read_label_text
from gazebio.training.data.readers.layout import (
    find_video_name,
    get_original_stem,
    infer_directory_subjects,
    is_in_test_directory,
)
from gazebio.training.data.samples import ImageSample

UNLABELLED_POINTS = ((0, 0), (-1, -1))
FOREHEAD_FRACTION = 0.3  # Of the landmarks' height; WIDER FACE's boxes include the forehead.
_FACE_NUMBER_PATTERN = re.compile(r"(?<=\d)_\d+$")  # 300-W names the faces of one photo 123_1, 123_2, ...


def read_ibug(root: Path, *, test: bool = False) -> Iterator[ImageSample]:
    """Yield one face per `.pts` file, from the test split if `test`.

    The subject is the one that the file's directory implies, or else the video or photo that shows the face.
    """
    relative_paths = [path.relative_to(root) for path in find_files(root, "*.pts")]
    directory_subjects = infer_directory_subjects(path.parent for path in relative_paths)
    for relative_path in relative_paths:
        if _is_in_test_split(root, relative_path) != test:
            continue
        path = root / relative_path
        photo_name = _FACE_NUMBER_PATTERN.sub("", get_original_stem(path))
        subject = directory_subjects.get(relative_path.parent) or find_video_name(path) or photo_name
        with report_label_errors(path):
            yield ImageSample(find_image_for_label(path), subject, _read_points(path), label_location=str(path))


def read_ibug_eyes(root: Path, *, test: bool = False) -> Iterator[ImageSample]:
    """Yield the eyes of 68-point faces, with six eyelid landmarks each."""
    for face in read_ibug(root, test=test):
        assert face.points is not None
        with report_label_errors(face.location):
            if len(face.points) != len(FACE_68):
                raise ValueError(f"{len(face.points)} points, but format=ibug_eyes requires {len(FACE_68)}")
            yield from extract_eyes(face)


def read_ibug_boxes(root: Path, *, test: bool = False) -> Iterator[ImageSample]:
    """Yield each face with a box around its landmarks and forehead. A photo may contain other, unlabelled faces."""
    for face in read_ibug(root, test=test):
        assert face.points is not None
        left, top = np.nanmin(face.points, 0)
        right, bottom = np.nanmax(face.points, 0)
        forehead_top = top - FOREHEAD_FRACTION * (bottom - top)
        yield replace(face, boxes=np.array([[left, forehead_top, right, bottom]]))


def _is_in_test_split(root: Path, relative_path: Path) -> bool:
    """Return whether a label is in a test directory, or in 300-W's challenging subset."""
    if is_in_test_directory(relative_path):
        return True
    # The challenging subset is in `ibug/`. Users name directories so too, so the file name must also match.
    label_path = root / relative_path
    is_in_ibug_directory = label_path.parent.resolve().name.lower() == "ibug"
    return is_in_ibug_directory and re.match(r"image_\d{3}(?!\d)", label_path.stem) is not None


def _read_points(path: Path) -> np.ndarray:
    """Return the landmarks (points, 2) of a `.pts` file in 0-based pixels; unlabelled ones are NaN."""
    header, opening_brace, remainder = read_label_text(path).partition("{")
    body, closing_brace, _ = remainder.partition("}")
    if not (opening_brace and closing_brace):
        raise ValueError("the points must be enclosed in { and }; the file may be truncated")

    points = []
    for line_number, line in enumerate(body.splitlines(), header.count("\n") + 1):
        if not line.strip():
            continue
        try:
            x, y = map(float, line.split())
        except ValueError:
            raise InputError(f'{path}, line {line_number}: "{line[:60]}" is not two numbers, as in 12.5 40.') from None
        points.append((np.nan, np.nan) if (x, y) in UNLABELLED_POINTS else (x, y))

    count_match = re.search(r"n_points:\s*(\d+)", header)
    if count_match and int(count_match[1]) != len(points):
        raise ValueError(f"n_points is {count_match[1]}, but {len(points)} points follow")
    return np.array(points).reshape(-1, 2) - 1
