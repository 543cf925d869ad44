"""Gaze as unit vectors (..., 3) in camera axes. Gaze along the optical axis toward the camera is (0, 0, -1)."""

from math import nan

from gazebio.geometry.arrays import Array, append_component, concat_last_axis, dot, get_namespace, normalize_vector
from gazebio.geometry.rotations import compute_rotation_to_ray

EYEBALL_RADIUS_MM = 12.0
#: The offset of the eyeball's center from the midpoint of the eye corners, in head axes.
EYEBALL_ABOVE_MM = 2.6
EYEBALL_BEHIND_MM = 7.0


def backproject_to_ray(normalized_points: Array) -> Array:
    """Return the unit vectors (..., 3) from the camera center through `normalized_points` (..., 2), (x/z, y/z)."""
    return normalize_vector(append_component(normalized_points, 1))


def compute_eyeball_gaze(pupil_ray: Array, center_mm: Array) -> Array:
    """Return the unit vector (..., 3) from the eyeball's `center_mm` (..., 3) to the pupil.

    The pupil is the nearer intersection of the unit vector `pupil_ray` (..., 3) with a sphere of `EYEBALL_RADIUS_MM`.
    Where the ray misses the sphere, the result is NaN and its gradient is zero.
    """
    center_to_ray_mm = dot(pupil_ray, center_mm) * pupil_ray - center_mm
    half_chord_squared = EYEBALL_RADIUS_MM**2 - dot(center_to_ray_mm, center_to_ray_mm)
    # The square root of a negative number would make the gradient NaN, even where it is masked out.
    half_chord_mm = half_chord_squared.clip(min=1e-6) ** 0.5
    gaze = (center_to_ray_mm - half_chord_mm * pupil_ray) / EYEBALL_RADIUS_MM
    return get_namespace(gaze).where(half_chord_squared > 0, gaze, nan)


def locate_eyeball_center_mm(midpoint_ray: Array, depth_mm: Array, head_rotation: Array) -> Array:
    """Return the eyeball's center (..., 3), at a fixed offset in head axes from the midpoint of the eye corners.

    The midpoint lies on `midpoint_ray` (..., 3) at z = `depth_mm` (...). `head_rotation` is (..., 3, 3).
    """
    midpoint_mm = midpoint_ray * (depth_mm / midpoint_ray[..., 2])[..., None]
    return midpoint_mm - EYEBALL_ABOVE_MM * head_rotation[..., 1] + EYEBALL_BEHIND_MM * head_rotation[..., 2]


def compute_crop_axes(crop_transforms: Array, eye_ray: Array) -> Array:
    """Return the orthogonal matrices (..., 3, 3) that map gaze from an eye crop's axes to camera axes.

    The crop's z axis is the line of sight, the unit vector `eye_ray` (..., 3). Its x and y axes have the roll and the
    mirroring of `crop_transforms` (..., 2, 3), so the determinant is -1 for a mirrored crop.
    """
    sight_rotation = compute_rotation_to_ray(eye_ray)
    in_plane_axes = sight_rotation[..., :2] @ normalize_vector(crop_transforms[..., :2].mT).mT
    return concat_last_axis(in_plane_axes, sight_rotation[..., 2:])


def rotate_gaze(rotation: Array, gaze: Array) -> Array:
    """Return the products (..., 3) of `rotation` (..., 3, 3) and `gaze` (..., 3), with broadcasting."""
    return dot(rotation, gaze[..., None, :])[..., 0]


def compute_mean_gaze_angles_rad(gaze: Array, valid_mask: Array) -> Array:
    """Return yaw and pitch (..., 2) of the mean of `gaze` (..., eyes, 3) over the eyes in `valid_mask` (..., eyes).

    Where no eye is valid, the result is NaN and its gradient is zero.
    """
    xp = get_namespace(gaze)
    has_valid_eye = valid_mask.any(-1)[..., None]
    gaze_sum = xp.where(valid_mask[..., None], gaze, 0).sum(-2)
    nonzero_gaze_sum = xp.where(has_valid_eye, gaze_sum, -1)  # atan2 is not differentiable at (0, 0)
    return xp.where(has_valid_eye, compute_gaze_angles_rad(nonzero_gaze_sum), nan)


def compute_gaze_angles_rad(gaze: Array) -> Array:
    """Return yaw and pitch (..., 2) of `gaze` (..., 3), of any length. Positive is to the image's right and down."""
    return get_namespace(gaze).atan2(gaze[..., :2], -gaze[..., 2:])
