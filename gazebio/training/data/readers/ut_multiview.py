"""60 x 36 eye crops of UT Multiview (Sugano, Matsushita and Sato, 2014), named like `s0/012_left_5.jpg`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gazebio.geometry.crop_transforms import create_crop_transform, mirror_crop_transform
from gazebio.training.data.label_errors import report_label_errors
from gazebio.training.data.readers.files import find_files, read_label_text
from gazebio.training.data.readers.layout import is_in_test_directory
from gazebio.training.data.samples import ImageSample

SCREEN_SIZE_MM = np.array([474.0, 296.0])
VIEWING_DISTANCE_MM = 600.0
# The dataset omits the camera positions. These estimates are the points, relative to the screen's centre and in the
# images' axes, at which the eyes appear to look into the lens. The angles between targets barely depend on them.
CAMERA_POSITIONS_MM = ((-320, 0), (320, 0), (-260, -200), (260, -200), (0, -200), (0, 200), (260, 200), (-260, 200))
MAX_OPEN_PITCH_RAD = 0.45  # At a lower gaze the eyelashes may occlude the eye, so openness is left unlabelled.


def read_ut_multiview(root: Path, *, test: bool = False) -> Iterator[ImageSample]:
    """Yield eyes with gaze and head direction, ordered by subject, camera, target and side."""
    for table_path in find_files(root, "s[0-9]*/targets.csv"):
        if is_in_test_directory(table_path.relative_to(root)) != test:
            continue
        with report_label_errors(table_path):
            yield from _read_subject(table_path)


def _read_subject(table_path: Path) -> Iterator[ImageSample]:
    """Yield the eyes of one subject, whose table has the columns target, x_mm and y_mm."""
    rows = np.loadtxt(read_label_text(table_path).splitlines(), delimiter=",", skiprows=1, ndmin=2)
    target_numbers = rows[:, 0].astype(int)
    targets_mm = (rows[:, 1:] - SCREEN_SIZE_MM / 2) * (-1, 1)
    left_transform = create_crop_transform(np.array([29.5, 18.5]), 0.97)
    crop_transforms = {"left": left_transform, "right": mirror_crop_transform(left_transform)}

    for camera_index, camera_mm in enumerate(CAMERA_POSITIONS_MM):
        gaze_vectors = _compute_gaze_in_camera_axes(np.array(camera_mm), targets_mm)
        [head_direction] = _compute_gaze_in_camera_axes(np.array(camera_mm), np.zeros((1, 2)))  # on a chin rest
        for target_number, gaze in zip(target_numbers, gaze_vectors, strict=True):
            for side, crop_transform in crop_transforms.items():
                yield ImageSample(
                    table_path.with_name(f"{target_number:03}_{side}_{camera_index}.jpg"),
                    subject=table_path.parent.name,
                    crop_transform=crop_transform,
                    gaze=gaze,
                    head_direction=head_direction,
                    pair_id=f"{table_path.parent}/{target_number}/{camera_index}",
                    is_open=True if gaze[1] < np.sin(MAX_OPEN_PITCH_RAD) else None,
                )


def _compute_gaze_in_camera_axes(camera_mm: np.ndarray, targets_mm: np.ndarray) -> np.ndarray:
    """Return unit gaze vectors (targets, 3) in the axes of a level camera at `camera_mm` that points at the eye."""
    z_axis = np.array([*-camera_mm, VIEWING_DISTANCE_MM])
    y_axis = np.cross(z_axis, (1, 0, 0))
    x_axis = np.cross(y_axis, z_axis)
    rotation = np.stack([x_axis, y_axis, z_axis])
    rotation /= np.linalg.norm(rotation, axis=1, keepdims=True)

    gaze = np.column_stack([targets_mm, np.full(len(targets_mm), -VIEWING_DISTANCE_MM)])
    gaze /= np.linalg.norm(gaze, axis=1, keepdims=True)
    return gaze @ rotation.T
