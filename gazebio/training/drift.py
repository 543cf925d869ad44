"""Drift: how far fine-tuning moved a model from its initial weights, and the limit on it for an eye model.

A validation set resembles the training set, so its error cannot show what fine-tuning did to other recordings. The
change of gaze on degraded crops is a proxy for that; docs/training.md relates the two.
"""

import logging
from copy import deepcopy
from math import ceil, isfinite
from typing import Literal

import torch
from pydantic import PositiveFloat
from pytorch_lightning import LightningDataModule, LightningModule
from torch import Tensor

from gazebio.models.clnf import CLNF
from gazebio.training.data.datamodules.gaze_targets import GazeTargetDataModule
from gazebio.training.data.datamodules.images import ImageDataModule
from gazebio.training.data.image_augmentation import augment_crops
from gazebio.training.data.readers import RENDERED_EYE_FORMATS
from gazebio.training.modules.self_distillation import DEGRADATIONS

logger = logging.getLogger(__name__)

DriftLimit = PositiveFloat | Literal["auto"] | None

#: The limit on `drift/degraded_gaze_deg` for `max_drift_deg=auto`, and the value above which any run warns.
DEFAULT_MAX_DRIFT_DEG = 2.0
CROP_COUNT = 192
BISECTION_STEP_COUNT = 6


class DriftMeter:
    """Compares `module` with the weights that it has when this object is constructed."""

    def __init__(self, module: LightningModule, datamodule: LightningDataModule) -> None:
        self.module = module
        self.datamodule = datamodule
        self.initial_parameters = {
            name: parameter.detach().clone() for name, parameter in module.named_parameters() if parameter.requires_grad
        }
        network = getattr(module, "network", None)
        self.reference = deepcopy(network).eval() if isinstance(network, CLNF) else None

    @torch.no_grad()
    def limit_and_measure(self, limit: DriftLimit) -> dict[str, float]:
        """Scale back an eye model's update until its drift is within `limit`, and return the `drift/*` metrics."""
        metrics: dict[str, float] = {}
        crops = _load_validation_crops(self.datamodule) if self.reference is not None else None
        if crops is not None:
            assert self.reference is not None
            network: CLNF = self.module.network  # type: ignore[assignment]
            network.eval()
            if self.module.kind == "eye":
                metrics |= _limit_gaze_drift(network, self.reference, crops, self._resolve_limit(limit))
            offsets_px = network(crops).points_px - self.reference(crops).points_px
            metrics["points_px"] = float(offsets_px.norm(dim=-1).mean())
        if self.initial_parameters:
            metrics["weights"] = self._measure_weight_change()
        return {f"drift/{name}": value for name, value in metrics.items() if isfinite(value)}

    def _resolve_limit(self, limit: DriftLimit) -> float | None:
        """Return the limit in degrees. "auto" limits a run with self-distillation whose sources are all rendered."""
        if limit != "auto":
            return limit  # type: ignore[return-value]
        if not isinstance(self.datamodule, ImageDataModule) or not getattr(self.module, "distillation_weight", 0):
            return None
        is_rendered = all(source.format in RENDERED_EYE_FORMATS for source in self.datamodule.sources)
        return DEFAULT_MAX_DRIFT_DEG if is_rendered else None

    def _measure_weight_change(self) -> float:
        """Return the norm of the change of the trained parameters, relative to their initial norm."""
        parameters = dict(self.module.named_parameters())
        initial = torch.cat([values.flatten() for values in self.initial_parameters.values()])
        final = torch.cat([parameters[name].flatten() for name in self.initial_parameters])
        return float((final - initial).norm() / initial.norm())


def _load_validation_crops(datamodule: LightningDataModule) -> Tensor | None:
    """Return up to `CROP_COUNT` evenly spaced validation crops, the same on every rank, if the data has images."""
    if isinstance(datamodule, GazeTargetDataModule):
        crops = datamodule.validation_frames["crops"].flatten(0, 1)
        return crops[:: ceil(len(crops) / CROP_COUNT)].float()
    if not isinstance(datamodule, ImageDataModule):
        return None
    samples = [*samples for samples in datamodule.validation_samples]
    samples = samples[:: ceil(len(samples) / CROP_COUNT)]
    return datamodule.build_dataset([samples], None).build_batch(samples, None)["crops"].float()


def _limit_gaze_drift(network: CLNF, reference: CLNF, crops: Tensor, limit_deg: float | None) -> dict[str, float]:
    """Move `network` toward `reference` until its gaze on degraded `crops` is within `limit_deg`; return its drift.

    The weights are interpolated linearly, and the largest admissible fraction of the update is found by bisection.
    """
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)  # the jobs of a sweep must be measured on the same crops
        degraded_crops = augment_crops(crops[torch.arange(CROP_COUNT) % len(crops)], DEGRADATIONS)
    reference_gaze = _predict_gaze(reference, degraded_crops)
    initial_state = reference.state_dict()
    trained_state = deepcopy(network.state_dict())

    def apply_update(fraction: float) -> float:
        """Give `network` this fraction of its update, and return its drift."""
        for name, tensor in network.state_dict().items():
            if tensor.is_floating_point():
                tensor.copy_(initial_state[name].lerp(trained_state[name], fraction))
        return _compute_mean_angle_deg(_predict_gaze(network, degraded_crops), reference_gaze)

    fraction = 1.0
    drift_deg = apply_update(fraction)
    if limit_deg is not None and drift_deg > limit_deg:
        fraction = 0.0
        for step in range(1, BISECTION_STEP_COUNT + 1):
            if apply_update(fraction + 0.5**step) <= limit_deg:
                fraction += 0.5**step
        logger.warning(
            "Fine-tuning moved gaze on degraded crops by %.1f deg, above the limit of %g deg, so the weights keep "
            "%.0f %% of the update. Set max_drift_deg=null to keep all of it.",
            *(drift_deg, limit_deg, 100 * fraction),
        )
        drift_deg = apply_update(fraction)
    elif limit_deg is None and drift_deg > DEFAULT_MAX_DRIFT_DEG:
        logger.warning(
            "Fine-tuning moved gaze on degraded crops by %.1f deg. If the training images are not from the camera "
            "that you will track with, test the model on a recording with targets, or set max_drift_deg=%g.",
            *(drift_deg, DEFAULT_MAX_DRIFT_DEG),
        )
    return {
        "gaze_deg": _compute_mean_angle_deg(_predict_gaze(network, crops), _predict_gaze(reference, crops)),
        "degraded_gaze_deg": drift_deg,
        "update_fraction": fraction,
    }


def _predict_gaze(network: CLNF, crops: Tensor) -> Tensor:
    """Return the unit gaze (crops, 3) of each crop alone, without a head pose."""
    head_direction = torch.full((len(crops), 3), torch.nan)
    return network.predict_gaze(network(crops), head_direction, torch.zeros(len(crops), dtype=torch.bool))


def _compute_mean_angle_deg(first_gaze: Tensor, second_gaze: Tensor) -> float:
    chord_lengths = (first_gaze - second_gaze).norm(dim=-1)
    return float((2 * (chord_lengths / 2).asin()).rad2deg().mean())
