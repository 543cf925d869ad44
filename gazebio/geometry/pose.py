"""Estimation of the pose of a rigid 3D shape from its 2D projection."""

from typing import NamedTuple

from gazebio.geometry.arrays import (
    Array,
    append_component,
    compute_centroid,
    compute_norm,
    concat_last_axis,
    create_identity_matrix,
    dot,
    get_namespace,
    normalize_vector,
    solve_linear_system,
)
from gazebio.geometry.rotations import (
    compute_rotation_to_ray,
    convert_axis_angle_to_matrix,
    create_cross_product_matrix,
    fit_rotation_to_rows,
)


class Pose(NamedTuple):
    """The rigid transform from object to camera coordinates: `rotation` @ point + `translation`."""

    rotation: Array  # (..., 3, 3)
    translation: Array  # (..., 3), in the unit of the object's points


def fit_weak_perspective_pose(object_points: Array, image_points: Array) -> tuple[Array, Array, Array]:
    """Return the scale (...), rotation (..., 3, 3) and translation (..., 2) of a weak-perspective projection.

    They approximate `image_points` (..., n, 2) by scale * rotation[:2] @ `object_points` (n, 3) + translation.
    For object points in the plane z = 0, the rotation stays in the image plane.
    """
    object_centroid = compute_centroid(object_points)
    image_centroid = compute_centroid(image_points)
    centered_points = object_points - object_centroid
    scatter = centered_points.T @ centered_points
    # Without the ridge, the scatter matrix of coplanar points is singular.
    ridge = (1e-6 * scatter.trace() + 1e-30) * create_identity_matrix(3, object_points)
    centered_image_points = (image_points - image_centroid[..., None, :]).mT
    projection = centered_image_points @ solve_linear_system(scatter + ridge, centered_points.T).T
    scale = compute_centroid(compute_norm(projection))
    rotation = fit_rotation_to_rows(projection)
    return scale[..., 0], rotation, image_centroid - scale * (rotation[..., :2, :] @ object_centroid)


def solve_pnp(object_points: Array, image_points: Array, *, step_count: int = 3) -> Pose:
    """Return the pose that minimizes the reprojection error of `object_points` (n, 3), which are centered near 0.

    `image_points` (..., n, 2) are in normalized coordinates, (x/z, y/z). The weak-perspective pose is refined by
    `step_count` differentiable Levenberg-Marquardt steps. Coincident image points give a meaningless pose, but no
    exception.
    """
    xp = get_namespace(image_points)
    scale, rotation, image_translation = fit_weak_perspective_pose(object_points, image_points)
    translation = append_component(image_translation, 1)[..., None, :] / scale[..., None, None]  # (..., 1, 3)
    # The weak-perspective rotation is relative to the line of sight, not to the optical axis.
    rotation = compute_rotation_to_ray(normalize_vector(translation[..., 0, :])) @ rotation
    damping = xp.full_like(translation[..., :1], 1e-3)
    identity = create_identity_matrix(6, image_points)

    def compute_residual(rotation: Array, translation: Array) -> Array:
        camera_points = object_points @ rotation.mT + translation
        return (image_points - camera_points[..., :2] / camera_points[..., 2:]).reshape(*scale.shape, 1, -1)

    residual = compute_residual(rotation, translation)
    for _ in range(step_count):
        # The Jacobian (..., 2n, 6) of the projection with respect to an axis-angle increment and the translation.
        rotated_points = object_points @ rotation.mT
        camera_points = (rotated_points + translation)[..., None]
        depth = camera_points[..., 2:, :]
        translation_jacobian = (identity[:2, :3] - camera_points[..., :2, :] / depth * identity[2, :3]) / depth
        rotation_jacobian = translation_jacobian @ create_cross_product_matrix(rotated_points).mT
        jacobian = concat_last_axis(rotation_jacobian, translation_jacobian).reshape(*scale.shape, -1, 6)

        # The damped normal equations.
        hessian = jacobian.mT @ jacobian
        damped_hessian = hessian + identity * (damping * hessian + 1e-30)
        step = solve_linear_system(damped_hessian, (residual @ jacobian).mT).mT
        trial_rotation = convert_axis_angle_to_matrix(step[..., 0, :3]) @ rotation
        trial_translation = translation + step[..., 3:]
        trial_residual = compute_residual(trial_rotation, trial_translation)

        # Each pose in the batch accepts or rejects its step independently.
        is_improved = dot(trial_residual, trial_residual) < dot(residual, residual)
        rotation = xp.where(is_improved, trial_rotation, rotation)
        translation = xp.where(is_improved, trial_translation, translation)
        residual = xp.where(is_improved, trial_residual, residual)
        damping = xp.where(is_improved, damping / 10, damping * 10)
    return Pose(rotation, translation[..., 0, :])
