"""Locating one face per frame for `GazeModel`, with a fixed number of candidates and refits."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from gazebio.geometry.arrays import Array, select_by_mask
from gazebio.geometry.crop_transforms import create_crop_transform, estimate_face_transform
from gazebio.geometry.crops import ImageBatch
from gazebio.models.clnf import CLNF
from gazebio.models.face_search import (
    MIN_DETECTION_SCORE,
    MIN_INITIAL_CONFIDENCE,
    MIN_REFIT_CONFIDENCE,
    SearchConfig,
    predict_anchor_boxes,
    refit_until_converged,
    select_largest_boxes,
)
from gazebio.models.ssd import SSD

# With fixed shapes, every frame pays for each of these, so they are lower than the tracker's limits.
DETECTION_COUNT = 16
CANDIDATE_COUNT = 3
REFIT_COUNT = 1

MIN_BOX_SIDE_PX = 4
MAX_BOX_COORDINATE = 16  # in multiples of the frame's longer side


@torch.no_grad()
def locate_faces(detector: SSD, model: CLNF, images: ImageBatch, boxes: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return the crop transform (batch, 2, 3) of each image's face, and the mask (batch,) of the images with a face.

    The face is the one in `boxes` (batch, 4) or, if that is None, the largest detection that `model` confirms. An
    image without a face gets a placeholder transform, for which every later stage and its gradient are finite.
    """
    if boxes is None:
        anchor_boxes, scores = predict_anchor_boxes(detector, images, SearchConfig(), MIN_DETECTION_SCORE)
        candidate_boxes = select_largest_boxes(anchor_boxes, scores, DETECTION_COUNT, CANDIDATE_COUNT)
    else:
        candidate_boxes = boxes[:, None]
    center_px = candidate_boxes.new_tensor([side / 2 for side in images.size])
    placeholder = create_crop_transform(center_px, 1.0)
    with use_running_statistics(model):
        crop_transforms, confidence = _fit_candidates(model, images, candidate_boxes, placeholder)

    confirmed_mask = confidence >= (MIN_INITIAL_CONFIDENCE if boxes is None else MIN_REFIT_CONFIDENCE)
    first_mask = confirmed_mask & (confirmed_mask.cumsum(1) == 1)
    has_face = confirmed_mask.any(1)
    face_transforms = select_by_mask(first_mask, crop_transforms, 0).sum(1)
    return select_by_mask(has_face, face_transforms, placeholder), has_face


def _fit_candidates(model: CLNF, images: ImageBatch, boxes: Tensor, placeholder: Tensor) -> tuple[Tensor, Tensor]:
    """Return the crop transforms (batch, n, 2, 3) and confidence (batch, n) of the fits in `boxes` (batch, n, 4)."""
    candidate_count = boxes.shape[1]
    boxes = boxes.flatten(0, 1)
    has_area = (boxes[:, 2:] - boxes[:, :2] >= MIN_BOX_SIDE_PX).all(1)
    is_near_frame = (boxes.abs() <= MAX_BOX_COORDINATE * max(images.size)).all(1)
    valid_mask: Array = has_area & is_near_frame
    crop_transforms = select_by_mask(valid_mask, estimate_face_transform(boxes, model.size), placeholder)
    image_indices: Array = torch.arange(boxes.shape[0], device=boxes.device) // candidate_count
    if isinstance(images.storage, np.ndarray):
        crop_transforms, valid_mask, image_indices = map(np.asarray, (crop_transforms, valid_mask, image_indices))

    fits = refit_until_converged(
        model,
        images[image_indices],
        crop_transforms,
        valid_mask,
        max_refit_count=REFIT_COUNT,
        target_confidence=MIN_INITIAL_CONFIDENCE,
    )
    fitted_transforms = torch.as_tensor(fits.crop_transforms, dtype=boxes.dtype)
    confidence = torch.as_tensor(fits.confidence)
    return fitted_transforms.reshape(-1, candidate_count, 2, 3), confidence.reshape(-1, candidate_count)


@contextmanager
def use_running_statistics(network: nn.Module) -> Iterator[None]:
    """Put `network` in evaluation mode within the block, so that its batch normalization statistics are unchanged."""
    training_modules = [module for module in network.modules() if module.training]
    try:
        for module in training_modules:
            module.training = False
        yield
    finally:
        for module in training_modules:
            module.training = True
