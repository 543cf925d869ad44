import numpy as np
import torch
from scipy.spatial.transform import Rotation

from gazebio.geometry.rotations import compute_euler_angles_rad, compute_rotation_to_ray, convert_axis_angle_to_matrix


def test_conversions_match_scipy():
    expected = Rotation.from_euler("XYZ", np.random.default_rng(0).uniform(-1.4, 1.4, (20, 3)))
    matrices = convert_axis_angle_to_matrix(torch.tensor(expected.as_rotvec()))
    np.testing.assert_allclose(matrices, expected.as_matrix(), atol=1e-9)
    np.testing.assert_allclose(compute_euler_angles_rad(matrices), expected.as_euler("XYZ"), atol=1e-9)


def test_rotation_to_ray_matches_scipy_alignment():
    ray = np.array([0.48, -0.6, 0.64])
    expected = Rotation.align_vectors([ray], [[0, 0, 1]])[0].as_matrix()
    np.testing.assert_allclose(compute_rotation_to_ray(torch.tensor(ray)), expected, atol=1e-9)
