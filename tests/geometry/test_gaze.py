import numpy as np
import torch
from torch.nn.functional import normalize

from gazebio.geometry.crop_transforms import create_crop_transform, mirror_crop_transform
from gazebio.geometry.gaze import (
    compute_crop_axes,
    compute_eyeball_gaze,
    compute_gaze_angles_rad,
)

EYEBALL_CENTER_MM = torch.tensor([40.0, -30, 500]).double()


def create_mirrored_transform(scale, roll_rad):
    return mirror_crop_transform(create_crop_transform(np.zeros(2), scale, roll_rad))


def test_eyeball_gaze_recovers_the_true_gaze():
    gaze = normalize(torch.tensor([[0.3, 0.1, -1], [-0.5, -0.4, -1], [0, 0, -1]]).double())
    pupil_rays = normalize(EYEBALL_CENTER_MM + 12 * gaze)
    torch.testing.assert_close(compute_eyeball_gaze(pupil_rays, EYEBALL_CENTER_MM), gaze)


def test_eyeball_gaze_is_nan_if_the_ray_misses():
    ray = normalize(EYEBALL_CENTER_MM + torch.tensor([12.5, 0, 0]), dim=0)
    assert compute_eyeball_gaze(ray, EYEBALL_CENTER_MM).isnan().all()


def test_angles_are_positive_right_and_down():
    angles_deg = compute_gaze_angles_rad(torch.tensor([1, 3**0.5, -1])).rad2deg()
    np.testing.assert_allclose(angles_deg, [45, 60], atol=1e-4)


def test_crop_axes_map_frontal_gaze_to_the_reversed_eye_ray():
    eye_ray = normalize(EYEBALL_CENTER_MM, dim=0)
    axes = compute_crop_axes(torch.tensor(create_mirrored_transform(2.0, 0.4)), eye_ray)
    torch.testing.assert_close(axes @ torch.tensor([0, 0, -1.0]).double(), -eye_ray)


def test_crop_axes_undo_roll_and_mirroring():
    transform = torch.tensor(create_mirrored_transform(3.0, np.pi / 2)).float()
    gaze = compute_crop_axes(transform, torch.tensor([0, 0, 1.0])) @ torch.tensor([0.6, 0, -0.8])
    torch.testing.assert_close(gaze, torch.tensor([0, -0.6, -0.8]))
