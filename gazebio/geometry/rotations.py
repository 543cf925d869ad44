"""Rotation matrices (..., 3, 3), which act on column vectors, and conversions to and from them."""

from gazebio.geometry.arrays import (
    Array,
    compute_norm,
    concat_last_axis,
    create_identity_matrix,
    get_namespace,
    normalize_vector,
)


def create_cross_product_matrix(vector: Array) -> Array:
    """Return the skew-symmetric matrix K (..., 3, 3) such that K @ u = `vector` (..., 3) × u."""
    x, y, z = vector[..., :1], vector[..., 1:2], vector[..., 2:]
    zero = 0 * x
    return concat_last_axis(zero, -z, y, z, zero, -x, -y, x, zero).reshape(*vector.shape, 3)


def convert_axis_angle_to_matrix(axis_angle_rad: Array) -> Array:
    """Return the rotation (..., 3, 3) about `axis_angle_rad` (..., 3) by its norm, with Rodrigues' formula.

    A zero vector gives the identity, with finite gradients.
    """
    xp = get_namespace(axis_angle_rad)
    angle_rad = compute_norm(axis_angle_rad)[..., None]
    skew = create_cross_product_matrix(axis_angle_rad) / angle_rad
    return create_identity_matrix(3, skew) + xp.sin(angle_rad) * skew + (1 - xp.cos(angle_rad)) * skew @ skew


def fit_rotation_to_rows(rows: Array) -> Array:
    """Return the rotation (..., 3, 3) whose first two rows are closest in direction to `rows` (..., 2, 3).

    If `rows` are parallel or zero, the result is finite but not orthonormal.
    """
    directions = normalize_vector(rows)
    first, second = directions[..., :1, :], directions[..., 1:, :]
    # The sum and the difference of two unit vectors are orthogonal. The result's rows lie at 45 degrees to both.
    bisector = normalize_vector(first + second)
    perpendicular = normalize_vector(first - second)
    x = (bisector + perpendicular) * 0.5**0.5
    y = (bisector - perpendicular) * 0.5**0.5
    z = x @ create_cross_product_matrix(y[..., 0, :])
    return get_namespace(rows).concat([x, y, z], axis=-2)


def compute_rotation_to_ray(ray: Array) -> Array:
    """Return the smallest rotation (..., 3, 3) that takes the optical axis (0, 0, 1) to the unit vector `ray` (..., 3).

    The result is NaN for the opposite ray, (0, 0, -1).
    """
    rotation_axis = concat_last_axis(-ray[..., 1:2], ray[..., :1], 0 * ray[..., 2:])  # (0, 0, 1) × ray
    skew = create_cross_product_matrix(rotation_axis)
    return create_identity_matrix(3, ray) + skew + skew @ skew / (1 + ray[..., 2:, None])


def compute_euler_angles_rad(rotation: Array) -> Array:
    """Return the angles (..., 3) about x, y and z such that `rotation` (..., 3, 3) = Rx @ Ry @ Rz.

    The angle about y lies within ±π/2. At either limit (gimbal lock) the other two are undetermined.
    """
    xp = get_namespace(rotation)
    about_x = xp.atan2(-rotation[..., 1, 2:], rotation[..., 2, 2:])
    about_y = xp.asin(rotation[..., 0, 2:].clip(-1, 1))
    about_z = xp.atan2(-rotation[..., 0, 1:2], rotation[..., 0, :1])
    return concat_last_axis(about_x, about_y, about_z)
