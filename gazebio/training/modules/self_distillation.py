"""Self-distillation: a fine-tuned model is penalized for deviating from a frozen copy of its initial weights.

`model.hold` is the weight of that penalty in each module that uses it.
"""

from copy import deepcopy

import torch
from torch import Tensor, nn

from gazebio.models.clnf import CLNF, decode_eye_extras
from gazebio.training.data.batches import LandmarkBatch
from gazebio.training.data.image_augmentation import augment_crops

DEGRADED_BATCH_FRACTION = 0.4
# The fraction of the degraded crops that gets each augmentation.
DEGRADATIONS = {
    "surround": 0.4,
    "gloom": 0.7,
    "rims": 0.5,
    "glare": 0.4,
    "light": 0.9,
    "shrink": 0.8,
    "blur": 0.5,
    "noise": 0.5,
    "compress": 0.5,
}


def create_frozen_reference[Model: nn.Module](model: Model) -> Model:
    """Return a copy of `model` in evaluation mode, whose parameters do not require gradients."""
    return deepcopy(model).requires_grad_(False).eval()


def compute_degraded_drift(network: CLNF, reference: CLNF, batch: LandmarkBatch) -> dict[str, Tensor]:
    """Return the mean L1 distance between two eye models on degraded crops, by the name of the output's loss.

    Labelled eye images are large and sharp, unlike a webcam's. On ambiguous input a model regresses to the mean of its
    last training set, so fine-tuning on sharp images alone shifts the gaze of every low-quality one.
    """
    rows = slice(2 + 2 * int(DEGRADED_BATCH_FRACTION * len(batch["crops"]) / 2))
    degraded_crops = augment_crops(batch["crops"][rows], DEGRADATIONS)
    context = batch["head_direction"][rows], batch["has_partner"][rows]
    with torch.no_grad():
        reference_fit = reference(degraded_crops)
        reference_gaze = reference.predict_gaze(reference_fit, *context)
    fit = network(degraded_crops)
    gaze = network.predict_gaze(fit, *context)
    differences = {
        "points": fit.points_px - reference_fit.points_px,
        "gaze": gaze - reference_gaze,
        "monocular_gaze": decode_eye_extras(fit.extras)[0] - decode_eye_extras(reference_fit.extras)[0],
    }
    return {name: difference.abs().sum(-1).mean() for name, difference in differences.items()}
