import pytest
import torch

from gazebio.training.data.image_augmentation import (
    augment_crops,
    warp_elastically,
)

RELEASED_CONFIG_KEYS = [
    "surround",
    "occlude",
    "gloom",
    "rims",
    "glare",
    "light",
    "shrink",
    "blur",
    "trim",
    "noise",
    "compress",
]


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def test_elastic_warp_moves_landmarks_with_their_pixels():
    grid_px = torch.stack(torch.meshgrid(torch.arange(64) - 31.5, torch.arange(48) - 23.5, indexing="xy"), -1)
    blob_center_px = torch.tensor([9.0, -6.0])
    blob_crop = 255 * (-(grid_px - blob_center_px).square().sum(-1) / 4).exp()

    crops, points_px = warp_elastically(blob_crop.repeat(8, 1, 1), blob_center_px.expand(8, 1, 2))

    weights = (crops[..., None] - 20).clamp(min=0)
    centroids_px = (weights * grid_px).sum((1, 2)) / weights.sum((1, 2))
    assert (points_px - blob_center_px).norm(dim=-1).mean() > 1
    torch.testing.assert_close(centroids_px, points_px[:, 0], atol=0.2, rtol=0)


@pytest.mark.parametrize("name", RELEASED_CONFIG_KEYS)
def test_augmentation_changes_requested_fraction_of_crops(name):
    crops = torch.randint(256, (8, 48, 64), dtype=torch.uint8)
    augmented = augment_crops(crops, {name: 0.5})
    assert (augmented != crops).any((1, 2)).sum() == 4
    assert 0 <= augmented.min() <= augmented.max() <= 255
