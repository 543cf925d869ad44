"""MPIIGaze (Zhang, Sugano, Fritz and Bulling, 2015): laptop webcam frames with 3D gaze, in the published layout."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from gazebio.geometry.crop_transforms import compute_eye_pair_transforms
from gazebio.geometry.rotations import compute_rotation_to_ray
from gazebio.models.head_shape import load_head_shape
from gazebio.models.scheme import FACE_68
from gazebio.training.data.label_errors import report_label_errors
from gazebio.training.data.readers.files import find_files, read_label_text
from gazebio.training.data.samples import ImageSample

TEST_SUBJECTS = ("p04", "p14")
CROP_SIZE = (64, 48)
MOUTH_CORNERS = [48, 54]

# The columns of annotation.txt. Positions are in camera axes and millimeters; the image-left eye is first.
COLUMN_COUNT = 41
LID_POINT_COLUMNS = slice(0, 24)
TARGET_COLUMNS = slice(26, 29)
HEAD_ROTATION_COLUMNS = slice(29, 32)
EYE_CENTER_COLUMNS = slice(35, 41)
MARKED_POINTS_PATTERN = "Annotation Subset/p*.txt"
# The points of a line of "Annotation Subset", which the dataset's authors marked.
MARKED_EYE_CORNERS = slice(0, 4)
MARKED_PUPILS = slice(6, 8)


def read_mpiigaze(root: Path, *, test: bool = False) -> Iterator[ImageSample]:
    """Yield both eyes of each frame. The test split is the frames of `TEST_SUBJECTS` that have marked points."""
    marked_points = _read_marked_points(root)
    forward_axis = _compute_forward_axis()
    for path in find_files(root, "day*/annotation.txt"):
        subject, day = path.resolve().parts[-3:-1]
        if (subject in TEST_SUBJECTS) != test:
            continue
        for number, line in enumerate(read_label_text(path).splitlines(), 1):
            image_path = path.with_name(f"{number:04}.jpg")
            marks = marked_points.get((subject, f"{day}/{image_path.name}"))
            if not line.strip() or (test and marks is None):
                continue
            location = f"{path}, line {number}"
            with report_label_errors(location):
                row = np.array(line.split(), float)
                if len(row) != COLUMN_COUNT:
                    raise ValueError(f"{len(row)} columns, but MPIIGaze has {COLUMN_COUNT}")
                yield from _create_eye_samples(image_path, subject, location, row, marks, forward_axis)


def _create_eye_samples(
    image_path: Path, subject: str, location: str, row: np.ndarray, marks: np.ndarray | None, forward_axis: np.ndarray
) -> Iterator[ImageSample]:
    corners_px = row[LID_POINT_COLUMNS].reshape(12, 2)[::3] if marks is None else marks[MARKED_EYE_CORNERS]
    crop_transforms = compute_eye_pair_transforms(corners_px, CROP_SIZE)
    head_direction = Rotation.from_rotvec(row[HEAD_ROTATION_COLUMNS]).apply(forward_axis)
    for side, center_mm in enumerate(row[EYE_CENTER_COLUMNS].reshape(2, 3)):
        ray_axes = compute_rotation_to_ray(center_mm / np.linalg.norm(center_mm))
        gaze = row[TARGET_COLUMNS] - center_mm
        yield ImageSample(
            image_path,
            subject,
            crop_transform=crop_transforms[side],
            gaze=gaze / np.linalg.norm(gaze) @ ray_axes,
            head_direction=head_direction @ ray_axes,
            iris_center_px=None if marks is None else marks[MARKED_PUPILS][side],
            pair_id=str(image_path),
            is_open=True,
            has_black_border=True,
            label_location=location,
        )


def _read_marked_points(root: Path) -> dict[tuple[str, str], np.ndarray]:
    """Return the marked points (8, 2) by subject and image name, such as ("p00", "day01/0002.jpg")."""
    marked_points = {}
    # `root` may be inside the dataset, as deep as Data/Original/p00.
    outer_paths = [path for parent in root.resolve().parents[:3] for path in parent.glob(MARKED_POINTS_PATTERN)]
    for path in find_files(root, MARKED_POINTS_PATTERN) or outer_paths:
        for number, line in enumerate(read_label_text(path).splitlines(), 1):
            if line.strip():
                with report_label_errors(f"{path}, line {number}"):
                    image_name, *coordinates = line.split()
                    marked_points[path.stem, image_name] = np.array(coordinates, float).reshape(8, 2)
    return marked_points


def _compute_forward_axis() -> np.ndarray:
    """Return the direction in which our 3D head faces, in MPIIGaze's head axes, whose y runs from eyes to mouth."""
    points_mm = load_head_shape().mean.double().numpy()
    y_axis = points_mm[MOUTH_CORNERS].mean(0) - points_mm[list(FACE_68.corners)].mean(0)
    y_axis /= np.linalg.norm(y_axis)
    return -np.array([0, y_axis[2], y_axis[1]])
