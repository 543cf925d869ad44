import numpy as np
import pytest
import torch

from gazebio.geometry.crop_transforms import (
    create_crop_transform,
    map_points_to_crop,
    map_points_to_image,
    mirror_crop_transform,
)
from gazebio.geometry.crops import ImageBatch, warp_crop


@pytest.mark.parametrize("scale", [0.5, 1.0, 2.4, 3.0, 7.0])
def test_warped_blob_is_at_the_transformed_point(scale):
    blob_px = np.array([[403.3, 291.6]])
    y, x = np.mgrid[:600, :800]
    squared_distance = (x - blob_px[0, 0]) ** 2 + (y - blob_px[0, 1]) ** 2
    image = (255 * np.exp(-squared_distance / (18 * scale**2))).astype(np.uint8)
    transform = mirror_crop_transform(create_crop_transform(np.array([400.2, 295.1]), scale, 0.3))

    crop = warp_crop(image, transform, (64, 48))

    v, u = np.mgrid[:48, :64]
    centroid_px = [np.average(u, weights=crop) - 31.5, np.average(v, weights=crop) - 23.5]
    expected_px = map_points_to_crop(blob_px, transform)
    np.testing.assert_allclose(centroid_px, expected_px[0], atol=0.04)
    np.testing.assert_allclose(map_points_to_image(expected_px, transform), blob_px)


def test_downscaled_stripes_do_not_alias():
    stripes = np.tile(np.uint8([0, 255]), (400, 200))
    transform = create_crop_transform(np.array([200.0, 200]), 5.3)
    assert np.ptp(warp_crop(stripes, transform, (32, 32))) <= 2


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (50, 50)])
def test_crop_outside_the_image_replicates_the_border(shape):
    transform = create_crop_transform(np.array([-999.0, 5000]), 40.0)
    assert (warp_crop(np.full(shape, 7, np.uint8), transform, (16, 8)) == 7).all()


@pytest.mark.parametrize("shape", [(301, 403), (1, 1), (3, 900)])
def test_tensor_crops_match_opencv_crops(shape):
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (3, *shape), np.uint8)
    indices = rng.integers(0, 3, 40)
    centers_px = rng.uniform(-0.2, 1.2, (40, 2)) * shape[::-1]
    transforms = create_crop_transform(centers_px, np.geomspace(0.3, 20, 40), rng.normal(size=40))
    transforms[::2] = mirror_crop_transform(transforms[::2])

    actual = ImageBatch.from_array(torch.from_numpy(images))[indices].warp_crops(transforms, (32, 24)).numpy()

    expected = [warp_crop(*pair, (32, 24)) for pair in zip(images[indices], transforms, strict=True)]
    assert np.abs(actual - expected).max() < 0.1


def test_tensor_crops_need_no_device_synchronization():
    """Reading a value, which would synchronize a GPU, raises on the meta device."""
    images = ImageBatch.from_array(torch.empty(2, 300, 400, dtype=torch.uint8, device="meta"))
    crops = images.warp_crops(create_crop_transform(np.full((2, 2), 99.0), np.array([1.0, 9.0])), (32, 24))
    assert crops.is_meta
    assert crops.shape == (2, 24, 32)
