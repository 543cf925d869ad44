"""Adaptation of the eye model to a camera and its subjects, with a loss on the whole pipeline's gaze."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize
from torchmetrics import MeanMetric, MetricCollection

from gazebio.geometry.gaze import compute_gaze_angles_rad
from gazebio.models.clnf import CLNF
from gazebio.models.devices import disable_autocast
from gazebio.models.gaze import EyeCrops, EyeEstimates, GazeModel, GazeOutput
from gazebio.models.settings import CameraSettings, GazeMethod, Weights
from gazebio.training.data.batches import GazeTargetBatch
from gazebio.training.data.image_augmentation import augment_crops
from gazebio.training.instantiation import call_validated
from gazebio.training.modules.self_distillation import create_frozen_reference
from gazebio.training.modules.vision import VisionModule, compute_masked_mean

# The angle between gaze and target, its yaw and pitch components, and the fraction of frames without a valid eye.
METRIC_NAMES = ("error", "across_deg", "down_deg", "lost")
# Weights in the self-distillation loss, relative to one crop pixel of landmark drift.
OPENNESS_LOGIT_WEIGHT = 0.3
QUALITY_WEIGHT = 5


class GazeModule(VisionModule[GazeTargetBatch]):
    """Trains `network`, the eye model of a `GazeModel`, on frames with known gaze targets.

    Args:
        weights, camera, gaze: The `Weights`, `CameraSettings` and gaze method of the `GazeModel`.
        hold: The weight of the self-distillation loss on landmarks, openness and quality, which targets do not label.
        options: Those of `VisionModule`. Batch-norm statistics are always frozen.
    """

    network: CLNF
    network_type = CLNF
    kind = "eye"
    default_loss_weights = {"gaze": 1.0, "hold": 1.0}

    def __init__(
        self,
        network: CLNF,
        weights: Mapping[str, Any] | None = None,
        camera: Mapping[str, Any] | None = None,
        gaze: GazeMethod = "combined",
        hold: float = 1.0,
        **options: Any,
    ) -> None:
        options["keep_norms"] = True
        super().__init__(network, **options)
        self.distillation_weight = hold
        weight_files = call_validated(Weights, {**(weights or {}), "backbone": self.backbone_names}, "model.weights")
        camera_settings = call_validated(CameraSettings, camera or {}, "camera")
        self.model = GazeModel(weight_files, camera_settings, gaze).requires_grad_(False)
        self.model.eye = network
        self.original = create_frozen_reference(self.model)
        self.metrics = MetricCollection({name: MeanMetric() for name in METRIC_NAMES}, compute_groups=False)

    def forward(self, frames: Tensor, boxes: Tensor | None = None) -> GazeOutput:
        """Run the `GazeModel` on `frames` (batch, 3 or 1, height, width), with values from 0 to 255."""
        return self.model(frames, boxes)

    def augment_batch(self, batch: GazeTargetBatch) -> Tensor:
        return augment_crops(batch["crops"].flatten(0, 1), self.augmentation).unflatten(0, (-1, 2))

    def compute_losses(self, crops: Tensor, batch: GazeTargetBatch) -> dict[str, Tensor]:
        clean_eye_crops = _get_eye_crops(batch)
        with torch.no_grad():
            reference_eyes = self.original.estimate_eyes(clean_eye_crops)
        eyes = self.model.estimate_eyes(clean_eye_crops._replace(crops=crops))
        with disable_autocast(crops):
            # The reference decides which eyes are valid, so that the model cannot avoid the loss by rejecting one.
            labelled_mask = batch["gaze"].isfinite().all(1) & reference_eyes.valid_mask.any(1)
            gaze = _average_valid_gaze(eyes.gaze, reference_eyes.valid_mask)
            error_deg = (gaze - batch["gaze"].nan_to_num()).rad2deg().abs().sum(1)
            drift = _compute_drift(eyes, reference_eyes, clean_eye_crops.crop_transforms)
            return {"gaze": compute_masked_mean(error_deg, labelled_mask), "hold": self.distillation_weight * drift}

    def validation_step(self, batch: GazeTargetBatch, _: int) -> None:
        eyes = self.model.estimate_eyes(_get_eye_crops(batch))
        valid_mask = eyes.valid_mask.any(1)
        with disable_autocast(valid_mask):
            gaze = _average_valid_gaze(eyes.gaze, eyes.valid_mask)[valid_mask]
            target_gaze = batch["gaze"][valid_mask]
            axis_errors_deg = (compute_gaze_angles_rad(gaze) - compute_gaze_angles_rad(target_gaze)).abs().rad2deg()
            chord_lengths = (gaze - target_gaze).norm(dim=1)
            error_deg = (2 * (chord_lengths / 2).asin()).rad2deg()
        self.metrics["error"].update(error_deg)
        self.metrics["across_deg"].update(axis_errors_deg[:, 0])
        self.metrics["down_deg"].update(axis_errors_deg[:, 1])
        self.metrics["lost"].update(1 - valid_mask.float())

    def on_validation_epoch_end(self) -> None:
        self.log_dict({f"val/{name}": value for name, value in self.metrics.compute().items()}, prog_bar=True)
        self.metrics.reset()


def _get_eye_crops(batch: GazeTargetBatch) -> EyeCrops:
    transforms = batch["crop_transforms"], batch["ray_transforms"]
    return EyeCrops(batch["crops"], *transforms, batch["rotation"], batch["translation_mm"])


def _average_valid_gaze(gaze: Tensor, valid_mask: Tensor) -> Tensor:
    """Return the unit mean (batch, 3) of the `gaze` (batch, 2, 3) of the eyes in `valid_mask` (batch, 2)."""
    return normalize((gaze * valid_mask[..., None]).sum(1), dim=1)


def _compute_drift(eyes: EyeEstimates, reference_eyes: EyeEstimates, crop_transforms: Tensor) -> Tensor:
    """Return the weighted L1 distance of the landmarks (in crop pixels), openness and quality from the reference's."""
    crop_scale = crop_transforms[..., None, :, 0].norm(dim=-1, keepdim=True)
    landmark_drift_px = (eyes.points_px - reference_eyes.points_px) / crop_scale
    openness_drift = eyes.openness.logit(1e-4) - reference_eyes.openness.logit(1e-4)
    quality_drift = eyes.quality - reference_eyes.quality
    return (
        landmark_drift_px.abs().mean()
        + OPENNESS_LOGIT_WEIGHT * openness_drift.abs().mean()
        + QUALITY_WEIGHT * quality_drift.abs().mean()
    )
