import cv2
import numpy as np
import pytest
import torch

from gazebio.geometry.camera import Camera
from gazebio.geometry.pose import solve_pnp
from gazebio.models.head_shape import load_head_shape


@pytest.fixture(scope="module")
def head_mm():
    return load_head_shape().mean.double().numpy()


@pytest.mark.parametrize("to_array", [np.array, torch.tensor])
@pytest.mark.parametrize("distortion", [(), (-0.12, 0.03, 0.001, -0.002, 0.0)])
def test_pnp_matches_opencv(head_mm, distortion, to_array):
    rng = np.random.default_rng(1)
    camera = Camera(640, 480, 600, 610, 315, 245, distortion)
    matrix = np.array([[600, 0, 315], [0, 610, 245], [0, 0, 1.0]])
    coefficients = np.array(distortion or [0.0] * 5)
    poses = zip(rng.uniform(-0.7, 0.7, (12, 3)), rng.uniform((-120, -80, 350), (120, 80, 900), (12, 3)), strict=True)
    projections_px = np.stack([cv2.projectPoints(head_mm, *pose, matrix, coefficients)[0][:, 0] for pose in poses])
    projections_px += rng.normal(0, 0.5, projections_px.shape)

    rotations, translations = solve_pnp(to_array(head_mm), camera.normalize_points(to_array(projections_px)))

    for points_px, rotation, translation in zip(projections_px, rotations, translations, strict=True):
        _, expected_axis_angle, expected_translation = cv2.solvePnP(head_mm, points_px, matrix, coefficients)
        np.testing.assert_allclose(rotation, cv2.Rodrigues(expected_axis_angle)[0], atol=1e-3)
        np.testing.assert_allclose(translation, expected_translation[:, 0], atol=0.2)


def test_pnp_gradients_match_finite_differences(head_mm):
    object_points = torch.tensor(head_mm[::8])
    noise = 0.003 * object_points[:, 1:].sin()
    image_points = (object_points[:, :2] / (object_points[:, 2:] + 500) + noise).requires_grad_()
    assert torch.autograd.gradcheck(
        lambda points: solve_pnp(object_points, points, step_count=2), image_points, atol=1e-3
    )


def test_pnp_accepts_coincident_points(head_mm):
    assert solve_pnp(head_mm, np.zeros((1, 68, 2))).rotation.shape == (1, 3, 3)
