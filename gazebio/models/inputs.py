"""Validation and conversion of `GazeModel`'s inputs. No function reads a value from a GPU."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from gazebio.errors import InputError
from gazebio.geometry.arrays import Array, select_by_mask
from gazebio.models.devices import is_host_tensor

type Boxes = Array | Sequence[Array | Sequence[float]]

#: The weights of red, green and blue in ITU-R BT.601.
LUMA_WEIGHTS = (0.299, 0.587, 0.114)
#: A floating-point frame with no magnitude above this is scaled from 0 to 1, or standardized, not from 0 to 255.
MAX_UNIT_SCALE_VALUE = 4.0


def check_frames(frames: Tensor, parameter: Tensor) -> None:
    """Raise `InputError` unless a model that has `parameter` can process `frames`."""
    if not isinstance(frames, Tensor) or frames.ndim != 4 or frames.shape[1] not in (1, 3) or 0 in frames.shape[2:]:
        actual = f"{type(frames).__name__} of shape {tuple(getattr(frames, 'shape', ()))}"
        raise InputError(f"frames must be a tensor (batch, 3 or 1, height, width); got {actual}.")
    if frames.device != parameter.device:
        raise InputError(f"frames are on {frames.device}, but the model is on {parameter.device}; move one with .to().")
    if parameter.dtype != torch.float32:
        raise InputError(
            f"GazeModel was cast to {parameter.dtype}, but its geometry needs torch.float32. "
            "For half precision, create the model again and call it inside torch.autocast."
        )


def convert_boxes(boxes: Boxes, frames: Tensor) -> Tensor:
    """Return `boxes` as a `float32` tensor (batch, 4) on the device of `frames`."""
    expected = "boxes must have shape (batch, 4): left, top, right, bottom, with NaN for no face"
    if not isinstance(boxes, Tensor):
        try:
            boxes = torch.stack([torch.as_tensor(box, dtype=torch.float32, device=frames.device) for box in boxes])
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{expected}; got {boxes!r:.80}.") from error
    if boxes.shape != (frames.shape[0], 4):
        raise InputError(f"{expected}; got {tuple(boxes.shape)} for {frames.shape[0]} frames.")
    return boxes.to(frames.device, torch.float32)


def convert_to_grayscale(frames: Tensor) -> Tensor:
    """Return `frames` (batch, 3 or 1, height, width) as images (batch, height, width) on the scale of 0 to 255.

    The result is `uint8` if `frames` is, and otherwise `float32`. A frame with a non-finite value becomes black.
    """
    if frames.dtype != torch.uint8:
        images = _compute_luma(frames)
        peaks = torch.maximum(images.amax((1, 2)), -images.amin((1, 2)))
        gains = torch.where(peaks <= MAX_UNIT_SCALE_VALUE, 255.0, 1.0)
        return select_by_mask(peaks.isfinite(), images, 0).mul_(gains[:, None, None])
    if frames.shape[1] == 1:
        return frames[:, 0]
    if not is_host_tensor(frames):
        return _compute_luma(frames).round_().byte()
    # OpenCV is 30 times as fast as PyTorch's eager CPU kernels.
    images = np.empty((len(frames), *frames.shape[2:]), np.uint8)
    for planes, image in zip(frames.numpy(), images, strict=True):
        is_interleaved = planes.strides[0] == 1
        cv2.cvtColor(
            planes.transpose(1, 2, 0) if is_interleaved else cv2.merge(list(planes)), cv2.COLOR_RGB2GRAY, image
        )
    return torch.from_numpy(images)


def _compute_luma(frames: Tensor) -> Tensor:
    """Return the `float32` luma (batch, height, width) of `frames` (batch, 3 or 1, height, width)."""
    if frames.shape[1] == 1:
        return frames[:, 0].float()
    red, green, blue = frames.unbind(1)
    red_weight, green_weight, blue_weight = LUMA_WEIGHTS
    return (red_weight * red.float()).add_(green, alpha=green_weight).add_(blue, alpha=blue_weight)
