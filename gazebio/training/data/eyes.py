"""Eye samples in the `EYE_28` scheme. Every crop shows a left eye, with the nose toward the left of the image."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from gazebio.geometry.crop_transforms import (
    ImageSize,
    compute_segment_angle_rad,
    create_eye_transform,
    mirror_crop_transform,
)
from gazebio.models.scheme import EYE_28, IRIS, LIDS, PUPIL
from gazebio.training.data.samples import ImageSample

# The FACE_68 indices of the eye landmarks 8, 10, ... 18: inner corner, upper lid, outer corner, lower lid.
RIGHT_LID_INDICES = [39, 38, 37, 36, 41, 40]
LEFT_LID_INDICES = [42, 43, 44, 45, 46, 47]
MIN_EYE_WIDTH_PX = 9
PUPIL_TO_IRIS_RATIO = 0.43  # The mean ratio of the diameters in SynthesEyes.
KAPPA_DEG = 4.0  # The angle from the optical axis to the visual axis, toward the nose.
# The aspect ratio is the distance between the lids divided by the eye's width.
MIN_OPEN_ASPECT_RATIO = 0.18
MAX_CLOSED_ASPECT_RATIO = 0.07


def extract_eyes(face: ImageSample) -> Iterator[ImageSample]:
    """Yield each eye of a 68-point `face` that is at least `MIN_EYE_WIDTH_PX` wide, with six lid landmarks."""
    assert face.points is not None
    for lid_indices in (RIGHT_LID_INDICES, LEFT_LID_INDICES):
        points = np.full((len(EYE_28), 2), np.nan)
        points[LIDS.start : LIDS.stop : 2] = face.points[lid_indices]
        inner_corner, outer_corner = points[list(EYE_28.corners)]
        if np.linalg.norm(inner_corner - outer_corner) >= MIN_EYE_WIDTH_PX:
            yield replace(face, points=points, crop_transform=None, pair_id=face.location)


def add_default_pupil(eye: ImageSample) -> ImageSample:
    """Return `eye` with a pupil of average size at the centre of its iris, for datasets that label no pupil."""
    if eye.points is None:
        return eye
    iris = eye.points[IRIS]
    iris_center = iris.mean(0)
    points = eye.points.copy()
    points[PUPIL] = iris_center + PUPIL_TO_IRIS_RATIO * (iris[::-1] - iris_center)
    return replace(eye, points=points)


def rotate_to_visual_axis(eye: ImageSample) -> ImageSample:
    """Return a rendered `eye` with its gaze label rotated from the optical axis to the visual axis."""
    if eye.gaze is None:
        return eye
    rotation = Rotation.from_euler("y", KAPPA_DEG, degrees=True)
    return replace(eye, gaze=rotation.apply(eye.gaze))


def add_eye_crop_transform(eye: ImageSample, crop_size: ImageSize) -> ImageSample:
    """Return `eye` with `crop_transform` and `is_open` derived from its landmarks, if it has any.

    `is_open` is None if the aspect ratio lies between the thresholds for open and closed.
    """
    if eye.points is None:
        return eye
    corners = eye.points[list(EYE_28.corners)]
    inner_corner, outer_corner = corners
    width_px = np.linalg.norm(outer_corner - inner_corner)
    is_right_eye = outer_corner[0] < inner_corner[0]

    upper_lid = eye.points[[10, 12]].mean(0)
    lower_lid = eye.points[[16, 18]].mean(0)
    aspect_ratio = np.linalg.norm(upper_lid - lower_lid) / width_px
    is_open = None
    if aspect_ratio > MIN_OPEN_ASPECT_RATIO:
        is_open = True
    elif aspect_ratio < MAX_CLOSED_ASPECT_RATIO:
        is_open = False

    # The line between the corners is tilted even in an upright face, so the crop takes only half of its angle.
    roll_rad = compute_segment_angle_rad(corners[::-1] if is_right_eye else corners) / 2
    crop_transform = create_eye_transform(corners.mean(0), np.asarray(width_px), roll_rad, crop_size)
    if is_right_eye:
        crop_transform = mirror_crop_transform(crop_transform)
    return replace(eye, crop_transform=crop_transform, is_open=is_open)
