import numpy as np

from gazebio.training.data.schemes import load_frontal_head_shape
from gazebio.training.distillation.profile_synthesis import rotate_face


def test_rotating_flat_face_by_60_degrees_halves_its_width():
    points = load_frontal_head_shape() * 0.6
    horizontal_ramp = np.tile(np.arange(201, dtype=np.uint8), (201, 1))
    rotated_image, rotated_points = rotate_face(horizontal_ramp, points, np.zeros(68), np.pi / 3)
    np.testing.assert_allclose(rotated_points, points * (0.5, 1), atol=1e-6)
    assert rotated_image[100, 120] == 140
