from pathlib import Path

import numpy as np
import pytest
import torch

from gazebio.errors import InputError
from gazebio.geometry.crop_transforms import create_crop_transform
from gazebio.models.scheme import LandmarkScheme
from gazebio.training.data.samples import ImageSample
from gazebio.training.modules.shapes import fit_shape_model

SCHEME = LandmarkScheme(mirror=tuple(range(40)), corners=(0, 1))


def make_samples(shapes):
    identity_transform = create_crop_transform(np.zeros(2), 1.0)
    return [ImageSample(Path(), "", points, crop_transform=identity_transform) for points in shapes]


def test_planar_model_fits_held_out_shapes_to_within_their_noise():
    rng = np.random.default_rng(0)
    mean_shape = rng.uniform(-35, 35, (40, 2))
    modes = rng.normal(0, 2, (5, 80))
    clean_shapes = mean_shape + (rng.normal(size=(300, 5)) @ modes).reshape(-1, 40, 2)
    noisy_shapes = clean_shapes + rng.normal(0, 0.3, clean_shapes.shape)

    model = fit_shape_model(make_samples(noisy_shapes[:250]), SCHEME, 12, mirror=False)

    targets = torch.tensor(noisy_shapes[250:]).float()
    parameters = model.initialize_parameters(targets)
    for _ in range(6):
        parameters = model.update_parameters(parameters, targets, torch.ones(50, 40), prior=0.3)
    assert np.linalg.norm(model(parameters).numpy() - clean_shapes[250:], axis=-1).mean() < 0.3


def test_error_names_a_point_that_no_sample_labels():
    shapes = np.random.default_rng(0).uniform(-35, 35, (3, 40, 2))
    shapes[:, 7] = np.nan
    with pytest.raises(InputError, match=r"the points \[7\]"):
        fit_shape_model(make_samples(shapes), SCHEME, 2, mirror=False)
