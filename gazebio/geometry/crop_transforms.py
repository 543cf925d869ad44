"""Crop transforms, which define the position, scale, roll and mirroring of a crop in an image.

A crop transform is an affine matrix (..., 2, 3) from crop pixels, measured from the crop's center, to image pixels.
Its last column is therefore the crop's center in the image. A positive roll is clockwise in the image.
"""

import numpy as np

from gazebio.geometry.arrays import Array, compute_centroid, concat_last_axis, get_namespace

type ImageSize = tuple[int, int]  # width, height

FACE_MARGIN = 1.25  # the size of a face crop, relative to the landmarks' bounding box
EYE_MARGIN = 1.7  # the width of an eye crop, relative to the distance between the eye's corners
EYE_WIDTH_PER_SPAN = 0.29  # the width of an eye, relative to the distance between the two outer eye corners


def create_crop_transform(center_px: Array, scale: Array | float, roll_rad: Array | float = 0.0) -> Array:
    """Return the transforms (..., 2, 3) of crops centered on `center_px` (..., 2) and rotated by `roll_rad` (...).

    `scale` (...) is in image pixels per crop pixel. The batch dimensions of the three arguments are broadcast.
    """
    xp = get_namespace(center_px)
    x, y = center_px[..., 0], center_px[..., 1]
    zero = 0 * (x + scale + roll_rad)  # adding it broadcasts to the common shape
    scaled_cos = (scale * xp.cos(roll_rad + zero))[..., None]
    scaled_sin = (scale * xp.sin(roll_rad + zero))[..., None]
    x, y = (x + zero)[..., None], (y + zero)[..., None]
    return concat_last_axis(scaled_cos, -scaled_sin, x, scaled_sin, scaled_cos, y).reshape(*zero.shape, 2, 3)


def mirror_crop_transform(crop_transforms: Array) -> Array:
    """Return the transforms (..., 2, 3) of the same crops, flipped horizontally."""
    return concat_last_axis(-crop_transforms[..., :1], crop_transforms[..., 1:])


def compose_affine(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """Return the affine matrices (..., 2, 3) that apply `inner` (..., 2, 3) and then `outer` (..., 2, 3)."""
    composed = outer[..., :2] @ inner
    composed[..., 2] += outer[..., 2]
    return composed


def map_points_to_image(crop_points_px: Array, crop_transforms: Array) -> Array:
    """Return the image coordinates (..., n, 2) of `crop_points_px` (..., n, 2) under `crop_transforms` (..., 2, 3)."""
    return crop_points_px @ crop_transforms[..., :2].mT + crop_transforms[..., None, :, 2]


def map_points_to_crop(image_points_px: np.ndarray, crop_transforms: np.ndarray) -> np.ndarray:
    """Return the crop coordinates (..., n, 2) of `image_points_px` (..., n, 2); the inverse of `map_points_to_image`.

    Raises `LinAlgError` for a transform whose scale is zero.
    """
    return (image_points_px - crop_transforms[..., None, :, 2]) @ np.linalg.inv(crop_transforms[..., :2]).mT


def compute_segment_angle_rad(endpoints: Array) -> Array:
    """Return the angle (...) from the x axis to the segment from the first of `endpoints` (..., 2, 2) to the second.

    Positive is clockwise in the image. Coincident endpoints give 0.
    """
    direction = endpoints[..., 1, :] - endpoints[..., 0, :]
    return get_namespace(endpoints).atan2(direction[..., 1], direction[..., 0])


def compute_segment_length_px(endpoints_px: Array) -> Array:
    """Return the distance (...) between the two `endpoints_px` (..., 2, 2)."""
    direction = endpoints_px[..., 1, :] - endpoints_px[..., 0, :]
    return get_namespace(endpoints_px).hypot(direction[..., 1], direction[..., 0])


def compute_face_transform(points_px: Array, roll_rad: Array, crop_size: ImageSize) -> Array:
    """Return the transforms (..., 2, 3) of crops with `roll_rad` (...) that enclose `points_px` (..., n, 2).

    The points' bounding box in the rotated axes is centered, and enlarged by `FACE_MARGIN`. Coincident points give a
    scale of zero.
    """
    xp = get_namespace(points_px)
    rotation = create_crop_transform(0 * points_px[..., 0, :], 1.0, roll_rad)[..., :2]
    upright_points = points_px @ rotation
    box_min, box_max = xp.amin(upright_points, -2), xp.amax(upright_points, -2)
    center_px = (rotation @ (box_min + box_max)[..., None])[..., 0] / 2
    box_size = box_max - box_min
    scale = FACE_MARGIN * xp.maximum(box_size[..., 0] / crop_size[0], box_size[..., 1] / crop_size[1])
    return create_crop_transform(center_px, scale, roll_rad)


def estimate_face_transform(boxes_px: Array, crop_size: ImageSize) -> Array:
    """Return approximate face transforms (..., 2, 3), without roll, for `boxes_px` (..., 4: left, top, right, bottom).

    A detector's box includes the forehead and the landmarks do not, so the crop is lower and smaller than the box
    suggests. A NaN box gives a NaN transform.
    """
    left, top = boxes_px[..., 0], boxes_px[..., 1]
    width = boxes_px[..., 2] - left
    height = boxes_px[..., 3] - top
    center_px = get_namespace(boxes_px).stack([left + 0.5 * width, top + 0.6 * height], -1)
    return create_crop_transform(center_px, 0.88 * FACE_MARGIN * (width * height) ** 0.5 / crop_size[0])


def create_eye_transform(center_px: Array, width_px: Array, roll_rad: Array | float, crop_size: ImageSize) -> Array:
    """Return the transforms (..., 2, 3) for eyes at `center_px` (..., 2) whose corners are `width_px` (...) apart."""
    return create_crop_transform(center_px, EYE_MARGIN * width_px / crop_size[0], roll_rad)


def compute_eye_pair_transforms(corners_px: Array, crop_size: ImageSize) -> Array:
    """Return the transforms (..., 2, 2, 3) of both eyes, from the eye corners (..., 4, 2) in left-to-right order.

    The eye on the image's left is first, and is mirrored: the eye model takes the subject's left eye.
    """
    xp = get_namespace(corners_px)
    outer_corners = corners_px[..., ::3, :]
    corners_by_eye = corners_px.reshape(*corners_px.shape[:-2], 2, 2, 2)
    # The outer corners are three eye widths apart, so they give a less noisy scale and roll than one eye's corners.
    # In profile their distance is foreshortened, and the eye's own width sets the scale.
    width_from_span_px = EYE_WIDTH_PER_SPAN * compute_segment_length_px(outer_corners)[..., None]
    width_px = xp.maximum(width_from_span_px, 0.85 * compute_segment_length_px(corners_by_eye))
    center_px = compute_centroid(corners_by_eye)
    roll_rad = compute_segment_angle_rad(outer_corners)[..., None]
    transforms = create_eye_transform(center_px, width_px, roll_rad, crop_size)
    return xp.concat([mirror_crop_transform(transforms[..., :1, :, :]), transforms[..., 1:, :, :]], axis=-3)
