import pytest
import torch

from gazebio.training.modules.consistency import FACE_VIEW_AUGMENTATION, ConsistencyViews
from gazebio.training.modules.gaze_shift import SyntheticGazeShift

GRID_Y_PX, GRID_X_PX = torch.meshgrid(torch.arange(48) - 23.5, torch.arange(64) - 31.5, indexing="ij")
BLOB_CENTER_PX = torch.tensor([9.0, -6.0])


@pytest.fixture
def blob_crops():
    """Eight crops of one Gaussian blob at `BLOB_CENTER_PX`."""
    torch.manual_seed(0)
    squared_distance = (GRID_X_PX - BLOB_CENTER_PX[0]) ** 2 + (GRID_Y_PX - BLOB_CENTER_PX[1]) ** 2
    return (255 * (-squared_distance / 4).exp()).repeat(8, 1, 1)


def compute_centroids_px(crops):
    weights = (crops - 20).clamp(min=0)
    moments = torch.stack([(weights * grid).sum((1, 2)) for grid in (GRID_X_PX, GRID_Y_PX)], 1)
    return moments / weights.sum((1, 2))[:, None]


def test_view_positions_map_back_to_the_source_crop(blob_crops):
    views = ConsistencyViews(blob_crops, FACE_VIEW_AUGMENTATION)
    source_px = views.map_to_source_px(compute_centroids_px(views.crops)[:, None])
    assert (source_px - BLOB_CENTER_PX).abs().max() < 0.15


def test_noise_on_black_pixels_survives_a_change_of_light(blob_crops):
    assert ConsistencyViews(blob_crops, {"light": 1}).crops.isfinite().all()


def test_gaze_shift_moves_the_iris_but_not_the_corners(blob_crops):
    points_px = BLOB_CENTER_PX.repeat(8, 28, 1)
    points_px[:, [8, 11, 14, 17]] += torch.tensor([[-20, 0], [0, -7], [20, 0], [0, 7]])
    gaze_shift = SyntheticGazeShift(torch.tensor([0.1, -0.15]).expand(8, 2), points_px)
    views = ConsistencyViews(blob_crops, FACE_VIEW_AUGMENTATION, gaze_shift)

    displacement_px = views.zoom[:, 0] * compute_centroids_px(views.crops) + views.shift_px[:, 0] - BLOB_CENTER_PX
    expected_px = 40 * torch.tensor([0.044, -0.0345]).expand(8, 2)
    torch.testing.assert_close(displacement_px, expected_px, atol=0.25, rtol=0)
    assert not gaze_shift.compute_displacement_px(points_px[:, [8, 14]]).any()
