"""The 3D point distribution model of a CLNF, and the Gauss-Newton step that fits it to landmark targets."""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from gazebio.geometry.arrays import (
    Array,
    cast_like,
    concat_last_axis,
    create_identity_matrix,
    get_namespace,
    solve_linear_system,
)
from gazebio.geometry.pose import fit_weak_perspective_pose
from gazebio.geometry.rotations import convert_axis_angle_to_matrix

#: The prior weight of the six rigid parameters. It keeps the system solvable for a planar shape, whose out-of-plane
#: rotation has a zero Jacobian, and is otherwise negligible.
RIGID_PRIOR_WEIGHT = 1e-3


class ShapeParameters(NamedTuple):
    """The weak-perspective pose and the non-rigid coefficients of a `ShapeModel`."""

    scale: Array  # s (batch,)
    rotation: Array  # R (batch, 3, 3)
    shift: Array  # t (batch, 2)
    deformation: Array  # q (batch, modes), in standard deviations


class ShapeModel(nn.Module):
    """The model xᵢ = s R₂(x̄ᵢ + Φᵢq) + t of `points` landmarks, with `modes` non-rigid modes.

    x̄ is `mean` (points, 3), Φ is `modes` (modes, points, 3), and R₂ is the first two rows of R. Each mode is scaled by
    its standard deviation, so q has unit variance. All methods accept NumPy arrays or tensors.
    """

    mean: Tensor
    modes: Tensor

    def __init__(self, points: int, modes: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(points, 3))
        self.register_buffer("modes", torch.zeros(modes, points, 3))

    @classmethod
    def from_offsets(cls, mean: Tensor, offsets: Tensor, mode_count: int) -> Self:
        """Return the model whose modes are the principal components of `offsets` (n, points, 3) from `mean`.

        The offsets must be scaled so that their scatter matrix is the covariance. Modes beyond the n-th are zero.
        """
        _, standard_deviations, components = torch.linalg.svd(offsets.flatten(1), full_matrices=False)
        modes = (standard_deviations[:, None] * components)[:mode_count].unflatten(1, (-1, 3))
        model = cls(len(mean), mode_count)
        model.mean.copy_(mean)
        model.modes[: len(modes)] = modes
        return model

    def compute_points_3d(self, deformation: Array) -> Array:
        """Return the points x̄ + Φq (batch, points, 3) in model coordinates, for q = `deformation` (batch, modes)."""
        mean = cast_like(self.mean, deformation)
        modes = cast_like(self.modes, deformation)
        return mean + (deformation @ modes.reshape(len(modes), -1)).reshape(-1, *mean.shape)

    def forward(self, parameters: ShapeParameters) -> Array:
        """Return the projected points (batch, points, 2)."""
        scale, rotation, shift, deformation = parameters
        points_3d = self.compute_points_3d(deformation)
        projection = scale[:, None, None] * rotation[:, :2]
        return points_3d @ projection.mT + shift[:, None]

    def initialize_parameters(self, points: Array) -> ShapeParameters:
        """Return the parameters that align the undeformed mean shape with `points` (batch, points, 2)."""
        xp = get_namespace(points)
        deformation = xp.zeros((points.shape[0], len(self.modes)), dtype=points.dtype, device=points.device)
        scale, rotation, shift = fit_weak_perspective_pose(cast_like(self.mean, points), points)
        return ShapeParameters(scale, rotation, shift, deformation)

    def update_parameters(
        self, parameters: ShapeParameters, targets: Array, weights: Array, prior: float
    ) -> ShapeParameters:
        """Return `parameters` after one NU-RLMS step, Δp = (JᵀWJ + Λ)⁻¹(JᵀWv − Λp) (Baltrušaitis et al., 2013).

        v is the mean shift from the current points to `targets` (batch, points, 2), W is the diagonal matrix of
        `weights` (batch, points), and Λ is `prior` for the non-rigid parameters.
        """
        xp = get_namespace(targets)
        scale, rotation, shift, deformation = parameters
        batch_size, point_count = weights.shape
        modes = cast_like(self.modes, targets)
        scaled_rotation = scale[:, None, None] * rotation
        rotated_points = scaled_rotation @ self.compute_points_3d(deformation).mT  # (batch, 3, points)

        # 1. J (batch, 2, parameters, points). The parameters are log s, rotation about x, y and z, then t and q.
        x, y, z = rotated_points[:, 0], rotated_points[:, 1], rotated_points[:, 2]
        zero = 0 * weights
        x_derivatives = x, zero, z, -y, zero + 1, zero
        y_derivatives = y, -z, zero, x, zero, zero + 1
        rigid_jacobian = concat_last_axis(*x_derivatives, *y_derivatives)
        nonrigid_jacobian = scaled_rotation[:, :2] @ modes.reshape(-1, 3).T
        jacobian = concat_last_axis(rigid_jacobian.reshape(batch_size, 2, -1), nonrigid_jacobian)
        jacobian = jacobian.reshape(batch_size, 2, -1, point_count)

        # 2. The regularized normal equations, summed over the two image axes.
        weighted_jacobian = jacobian * weights[:, None, None]
        mean_shift = (targets - shift[:, None]).mT - rotated_points[:, :2]
        regularizer = prior * create_identity_matrix(6 + len(modes), targets)
        regularizer[:6, :6] = RIGID_PRIOR_WEIGHT * create_identity_matrix(6, targets)
        data_term = (weighted_jacobian @ mean_shift[..., None]).sum(1)
        right_hand_side = data_term - regularizer[:, 6:] @ deformation[..., None]
        hessian = (weighted_jacobian @ jacobian.mT).sum(1) + regularizer
        step = solve_linear_system(hessian, right_hand_side)[..., 0]

        # 3. The update, which is multiplicative for rotation and scale.
        rotation = convert_axis_angle_to_matrix(step[:, 1:4]) @ rotation
        scale = scale * xp.exp(step[:, 0].clip(-1, 1))
        return ShapeParameters(scale, rotation, shift + step[:, 4:6], deformation + step[:, 6:])
