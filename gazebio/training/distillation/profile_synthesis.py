"""Synthetic profile faces, which the labelled datasets lack, rendered by rotating a photo over its fitted 3D shape."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from scipy.interpolate import LinearNDInterpolator

from gazebio.geometry.crop_transforms import ImageSize, map_points_to_crop, mirror_crop_transform
from gazebio.geometry.crops import warp_crop
from gazebio.geometry.rotations import compute_euler_angles_rad
from gazebio.io.images import read_image
from gazebio.models.head_shape import load_head_shape
from gazebio.models.scheme import FACE_68
from gazebio.models.shape_model import ShapeModel
from gazebio.training.data.samples import ImageSample

IMAGE_SIZE_PX = 224
FACE_SIZE_PX = 140
ROTATION_RANGE_RAD = (0.35, 0.95)
MAX_YAW_RAD = 1.35

# Indices into FACE_68.
NOSE_TIP = 30
JAW_ENDS = [0, 16]
FAR_JAW = slice(0, 8)
UPPER_OUTLINE = [0, 17, 19, 21, 22, 24, 26, 16]


def synthesize_profiles(
    faces: Sequence[ImageSample], crop_size: ImageSize, output_directory: Path
) -> Iterator[ImageSample]:
    """Yield each 68-point face with its yaw increased by a random angle, and write its image to `output_directory`."""
    rng = np.random.default_rng(0)
    head_shape = load_head_shape()
    for index, face in enumerate(faces):
        image, points = _crop_facing_left(face)
        depth_px, yaw_rad = _fit_depth_and_yaw(head_shape, points)
        rotation_rad = min(rng.uniform(*ROTATION_RANGE_RAD), MAX_YAW_RAD - yaw_rad)
        image, points = rotate_face(image, points, depth_px, rotation_rad)

        image_path = output_directory / f"{index}.pgm"
        cv2.imwrite(str(image_path), image.round().astype(np.uint8))
        image_points = points + (IMAGE_SIZE_PX - 1) / 2
        crop_transform = FACE_68.compute_crop_transform(image_points, crop_size)
        yield replace(face, image_path=image_path, points=image_points, crop_transform=crop_transform)


def rotate_face(
    image: np.ndarray, points: np.ndarray, depth_px: np.ndarray, rotation_rad: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return a square `image` and its `points` after a yaw rotation toward the left of the image.

    `points` (68, 2) are in pixels from the image's centre, and `depth_px` (68,) is their depth.
    """
    size_px = len(image)
    coordinates = np.arange(size_px) - (size_px - 1) / 2
    depth_map = _interpolate_depth_map(points, depth_px, coordinates)
    rotated_x = coordinates * np.cos(rotation_rad) + depth_map * np.sin(rotation_rad)

    # Scanning a row from the near side, a pixel is visible only if it projects beyond every pixel before it.
    visible_x = np.minimum.accumulate(rotated_x[:, ::-1], axis=1)[:, ::-1]
    strictly_increasing_x = visible_x + 1e-6 * coordinates
    source_columns = np.stack([np.interp(coordinates, row_x, np.arange(size_px)) for row_x in strictly_increasing_x])
    source_rows = np.broadcast_to(np.arange(size_px)[:, None], source_columns.shape)
    rotated_image = cv2.remap(
        image, source_columns.astype(np.float32), source_rows.astype(np.float32), cv2.INTER_LINEAR
    )

    # Jaw landmarks are labelled on the visible contour, so the occluded ones move onto it.
    points_x = points[:, 0] * np.cos(rotation_rad) + depth_px * np.sin(rotation_rad)
    jaw_columns, jaw_rows = np.clip(points[FAR_JAW] - coordinates[0], 0, size_px - 1).round().astype(int).T
    points_x[FAR_JAW] += visible_x[jaw_rows, jaw_columns] - rotated_x[jaw_rows, jaw_columns]
    return rotated_image, np.column_stack([points_x, points[:, 1]])


def _crop_facing_left(face: ImageSample) -> tuple[np.ndarray, np.ndarray]:
    """Return a square crop of `face` and its points, mirrored if necessary so that the nose points left."""
    assert face.points is not None
    crop_transform = FACE_68.compute_crop_transform(face.points, (FACE_SIZE_PX, FACE_SIZE_PX))
    points = map_points_to_crop(face.points, crop_transform)
    if points[NOSE_TIP, 0] > points[JAW_ENDS, 0].mean():
        crop_transform = mirror_crop_transform(crop_transform)
        points = map_points_to_crop(face.points[list(FACE_68.mirror)], crop_transform)
    return warp_crop(read_image(face.image_path), crop_transform, (IMAGE_SIZE_PX, IMAGE_SIZE_PX)), points


def _fit_depth_and_yaw(head_shape: ShapeModel, points: np.ndarray) -> tuple[np.ndarray, float]:
    """Fit the 3D head to `points` (68, 2), and return their depth (68,) in pixels and the head's yaw in radians."""
    targets = torch.from_numpy(points).float()[None]
    parameters = head_shape.initialize_parameters(targets)
    for _ in range(4):
        parameters = head_shape.update_parameters(parameters, targets, torch.ones(1, len(points)), prior=8.0)
    points_3d = parameters.scale * head_shape.compute_points_3d(parameters.deformation)[0]
    depth_px = points_3d @ parameters.rotation[0, 2]
    yaw_rad = compute_euler_angles_rad(parameters.rotation)[0, 1]
    return depth_px.numpy(), float(yaw_rad)


def _interpolate_depth_map(points: np.ndarray, depth_px: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Return a smooth depth map on the square grid `coordinates`, with the background at the depth of the ears."""
    face_points = np.column_stack([points, depth_px])
    forehead_points = face_points[UPPER_OUTLINE] + 0.18 * len(coordinates) * np.array([0, -1, 0.25])
    ear_depth_px = depth_px[JAW_ENDS].mean()
    start, end = coordinates[[0, -1]]
    border_points = [(x, y, ear_depth_px) for x in (start, end) for y in np.linspace(start, end, 5)]

    control_points = np.concatenate([face_points, forehead_points, border_points])
    interpolator = LinearNDInterpolator(control_points[:, :2], control_points[:, 2], fill_value=ear_depth_px)
    return cv2.GaussianBlur(interpolator(*np.meshgrid(coordinates, coordinates)), (0, 0), 2)
