"""Fitting of a PCA shape model to landmark labels."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gazebio.errors import InputError
from gazebio.geometry.crop_transforms import map_points_to_crop
from gazebio.models.head_shape import load_head_shape
from gazebio.models.scheme import FACE_68, LandmarkScheme
from gazebio.models.shape_model import ShapeModel
from gazebio.training.data.samples import ImageSample

MAX_SAMPLE_COUNT = 4000
CHUNK_SIZE = 64  # the Jacobians of this many samples fit in the CPU cache
LIFTING_ROUNDS = 2
FIT_STEPS = 5


def fit_shape_model(
    samples: Sequence[ImageSample], scheme: LandmarkScheme, mode_count: int, *, mirror: bool
) -> ShapeModel:
    """Return a shape model with `mode_count` modes, fitted to the 3D labels of `samples` if there are any.

    Otherwise their 2D labels, and with `mirror` also the flipped ones, are lifted onto the 3D head shape if the scheme
    is the 68-point one. Any other scheme gets a planar model.
    """
    labels_3d = [sample.points_3d for sample in samples if sample.points_3d is not None]
    if labels_3d:
        shapes = torch.tensor(np.stack(labels_3d)).float()
        centered_shapes = shapes - shapes[:, list(scheme.corners)].mean(1, keepdim=True)
        return _fit_pca(centered_shapes, mode_count)

    points_px = _collect_crop_points(samples, scheme)
    if mirror:
        points_px = torch.cat([points_px, points_px[:, list(scheme.mirror)] * torch.tensor([-1, 1])])
    mean_points_px = points_px.nanmean(0)
    unlabelled_indices = mean_points_px[:, 0].isnan().nonzero()[:, 0].tolist()
    if unlabelled_indices:
        raise InputError(
            f"No training sample labels the points {unlabelled_indices}; add samples that do, or use finetune=shipped."
        )

    if tuple(scheme.mirror) == FACE_68.mirror:
        model = load_head_shape()
    else:
        planar_shape = torch.nn.functional.pad(mean_points_px[None], (0, 1))
        model = _fit_pca(planar_shape, 1)
    for _ in range(LIFTING_ROUNDS):
        shapes = torch.cat([_lift_to_3d(model, chunk, mean_points_px) for chunk in points_px.split(CHUNK_SIZE)])
        model = _fit_pca(shapes, mode_count)
    return model


def _collect_crop_points(samples: Sequence[ImageSample], scheme: LandmarkScheme) -> Tensor:
    """Return the labels (samples, points, 2) of an even subset of `samples`, in crop pixels; NaN where unlabelled."""
    labels = [
        (sample.points, sample.crop_transform)
        for sample in samples
        if sample.points is not None and sample.crop_transform is not None
    ]
    stride = 1 + len(labels) // MAX_SAMPLE_COUNT
    points_px = np.array([map_points_to_crop(points, crop_transform) for points, crop_transform in labels[::stride]])
    return torch.tensor(points_px).float().reshape(-1, len(scheme), 2)


def _lift_to_3d(model: ShapeModel, points_px: Tensor, mean_points_px: Tensor) -> Tensor:
    """Return 3D shapes that project exactly onto `points_px`: the model's fit plus its residual in the image plane."""
    labelled_mask = points_px.isfinite().all(-1, keepdim=True)
    targets_px = points_px.where(labelled_mask, mean_points_px)
    parameters = model.initialize_parameters(targets_px)
    for _ in range(FIT_STEPS):
        parameters = model.update_parameters(parameters, targets_px, labelled_mask[..., 0].float(), prior=2.0)
    residual_px = (targets_px - model(parameters)) * labelled_mask
    residual_3d = residual_px @ parameters.rotation[:, :2] / parameters.scale[:, None, None]
    return model.compute_points_3d(parameters.deformation) + residual_3d


def _fit_pca(shapes: Tensor, mode_count: int) -> ShapeModel:
    """Return the mean and the first `mode_count` principal components of `shapes` (samples, points, 3)."""
    mean = shapes.mean(0)
    model = ShapeModel.from_offsets(mean, (shapes - mean) / len(shapes) ** 0.5, mode_count)
    # The SVD leaves rounding errors in a planar model's depth, which would let a fit rotate the model edge-on.
    model.modes[..., 2] *= shapes[..., 2].any()
    return model
