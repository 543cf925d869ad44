"""The batches of the image data modules. Crops have values from 0 to 255, and a missing label is NaN."""

from typing import NotRequired, TypedDict

import torch
from torch import Tensor


class DetectionBatch(TypedDict):
    """Square scene crops with face boxes."""

    crops: Tensor  # (batch, size, size)
    boxes: Tensor  # (batch, boxes, 4): left, top, right, bottom in pixels from the crop's center; padded
    is_face: Tensor  # (batch, boxes); False for padding and for ignored, tiny or out-of-crop boxes
    is_exhaustive: Tensor  # (batch,), whether everything outside the boxes is background


class LandmarkBatch(TypedDict):
    """Face or eye crops with landmarks."""

    crops: Tensor  # (batch, height, width)
    points: Tensor  # (batch, points, 2), in pixels from the crop's center
    iris_center_px: Tensor  # (batch, 2), from the crop's center
    gaze: Tensor  # (batch, 3), in the crop's axes
    head_direction: Tensor  # (batch, 3), in the crop's axes
    is_open: Tensor  # (batch,), as floats
    is_present: Tensor  # (batch,), as floats; 0 for a background crop
    has_partner: NotRequired[Tensor]  # eyes only: (batch,), whether rows 2k and 2k + 1 are the two eyes of one face


class GazeTargetBatch(TypedDict):
    """The fields of `EyeCrops` for frames of a recording, and the gaze toward their targets."""

    crops: Tensor  # (batch, 2, height, width)
    crop_transforms: Tensor  # (batch, 2, 2, 3)
    ray_transforms: Tensor  # (batch, 2, 2, 3)
    rotation: Tensor  # (batch, 3, 3)
    translation_mm: Tensor  # (batch, 3)
    gaze: Tensor  # (batch, 3), a unit vector in camera axes


type CropBatch = DetectionBatch | LandmarkBatch | GazeTargetBatch


def select_rows[Batch: CropBatch](batch: Batch, rows: slice | Tensor | list[int]) -> Batch:
    """Return `rows` of each tensor in `batch`."""
    return {name: values[rows] for name, values in batch.items()}  # type: ignore[index, return-value]


def concatenate_batches[Batch: CropBatch](first: Batch, second: Batch) -> Batch:
    """Return the rows of `first` followed by those of `second`."""
    return {name: torch.cat([first[name], second[name]]) for name in first}  # type: ignore[literal-required, return-value]
