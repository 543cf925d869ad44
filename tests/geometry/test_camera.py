import cv2
import numpy as np
import pytest
import torch

from gazebio.geometry.camera import Camera


def test_right_edge_is_at_half_the_field_of_view():
    camera = Camera.from_image_size(1280, 720, fov_deg=90)
    np.testing.assert_allclose(camera.normalize_points(torch.tensor([1280.0, 360]).double()), [1, 0], atol=1e-12)


def test_default_focal_length_matches_openface():
    assert Camera.from_image_size(640, 480).fx == 500


@pytest.mark.parametrize("coefficient_count", [5, 8, 12, 14])
def test_undistortion_matches_opencv(coefficient_count):
    rng = np.random.default_rng(0)
    distortion = rng.normal(0, 0.03, coefficient_count)
    points_px = rng.uniform(0, 480, (20, 2))
    camera = Camera(640, 480, 500, 510, 320, 240, tuple(distortion))
    expected = cv2.undistortPoints(
        points_px[:, None], np.array([[500.0, 0, 320], [0, 510, 240], [0, 0, 1]]), distortion
    )
    np.testing.assert_allclose(camera.normalize_points(points_px), expected.reshape(-1, 2), atol=1e-9)
