"""Scoring of an eye model's gaze, landmarks and openness."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gazebio.geometry.angles import compute_gaze_angles_deg
from gazebio.geometry.arrays import normalize_vector
from gazebio.geometry.crop_transforms import map_points_to_image, mirror_crop_transform
from gazebio.models.clnf import CLNF, decode_eye_extras
from gazebio.training.data.batches import LandmarkBatch
from gazebio.training.data.datasets import BatchDataset
from gazebio.training.data.samples import ImageSample
from gazebio.training.evaluation import metrics
from gazebio.training.evaluation.contact_sheet import LABEL_COLOR, PREDICTION_COLOR, Tile
from gazebio.training.evaluation.predictions import sort_descending

#: The errors that can be `error`, in order of precedence, with their captions.
_ERROR_CAPTIONS = {"nme": "NME {:.1f} %", "gaze_deg": "{:.1f} deg", "open_error": "open or closed: wrong"}


class EyeScores(NamedTuple):
    """An eye model's predictions in crop axes, and their errors, which are NaN without a label."""

    points_px: Tensor  # (eyes, 28, 2)
    gaze: Tensor  # (eyes, 3); this and `true_gaze` are the mean of both eyes, for an eye with a partner
    true_gaze: Tensor  # (eyes, 3)
    nme: Tensor  # (eyes,), in %
    gaze_deg: Tensor  # (eyes,)
    open_error: Tensor  # (eyes,)


def score_eye_batch(network: CLNF, batch: LandmarkBatch) -> EyeScores:
    """Run the eye model `network` on a batch of `EyePairDataset`, and compare it with the labels."""
    fit = network(batch["crops"])
    gaze = network.predict_gaze(fit, batch["head_direction"], batch["has_partner"])
    gaze = metrics.average_eye_pairs(gaze, batch["has_partner"])
    true_gaze = metrics.average_eye_pairs(batch["gaze"], batch["has_partner"])
    _, openness_logit = decode_eye_extras(fit.extras)
    return EyeScores(
        fit.points_px,
        gaze,
        true_gaze,
        nme=metrics.compute_nme_percent(fit.points_px, batch["points"], network.scheme),
        gaze_deg=metrics.compute_angular_error_deg(gaze, true_gaze),
        open_error=metrics.compute_open_error(openness_logit, batch["is_open"]),
    )


@dataclass(frozen=True)
class EyePredictions:
    """The `scores` of each eye in `samples`."""

    network: CLNF
    samples: Sequence[ImageSample]
    scores: EyeScores

    @cached_property
    def errors(self) -> dict[str, np.ndarray]:
        """The errors (eyes,) for which some sample has a label, in order of precedence."""
        errors = {name: getattr(self.scores, name).numpy() for name in _ERROR_CAPTIONS}
        return {name: values for name, values in errors.items() if np.isfinite(values).any()}

    @cached_property
    def gaze(self) -> np.ndarray:
        return self._map_to_image_axes(self.scores.gaze)

    @cached_property
    def true_gaze(self) -> np.ndarray:
        return self._map_to_image_axes(self.scores.true_gaze)

    def get_columns(self) -> dict[str, np.ndarray]:
        yaw_deg, pitch_deg = compute_gaze_angles_deg(self.gaze).T
        true_yaw_deg, true_pitch_deg = compute_gaze_angles_deg(self.true_gaze).T
        angles = {"predicted_yaw_deg": yaw_deg, "predicted_pitch_deg": pitch_deg}
        return self.errors | angles | {"true_yaw_deg": true_yaw_deg, "true_pitch_deg": true_pitch_deg}

    def rank_worst(self) -> list[tuple[int, str]]:
        """Rank by gaze if it is labelled, and show only the worse eye of a face."""
        name = "gaze_deg" if "gaze_deg" in self.errors else next(iter(self.errors))
        entries_by_face: dict[object, tuple[int, str]] = {}
        for index in sort_descending(self.errors[name]):
            caption = _ERROR_CAPTIONS[name].format(self.errors[name][index])
            entries_by_face.setdefault(self.samples[index].pair_id or index, (index, caption))
        return list(entries_by_face.values())

    def summarize(self, indices: np.ndarray) -> dict[str, float]:
        summary = {name: metrics.compute_finite_mean(values[indices]) for name, values in self.errors.items()}
        if "nme" in self.errors:
            summary |= metrics.summarize_nme(self.errors["nme"][indices])
        indices = indices[np.isfinite(self.true_gaze[indices, 0])]
        if len(indices):
            subjects = [self.samples[index].subject for index in indices]
            summary |= metrics.summarize_gaze(self.gaze[indices], self.true_gaze[indices], subjects)
        error = next((summary[name] for name in self.errors if np.isfinite(summary[name])), np.nan)
        return {"error": error, **summary}

    def draw_tile(self, index: int) -> np.ndarray:
        sample = self.samples[index]
        crop_transform = np.asarray(sample.crop_transform)
        is_mirrored = np.linalg.det(crop_transform[:, :2]) < 0
        tile_transform = mirror_crop_transform(crop_transform) if is_mirrored else crop_transform
        tile = Tile(sample, tile_transform, self.network.size[0])
        if sample.points is not None:
            tile.draw_points(sample.points, LABEL_COLOR)
        tile.draw_points(map_points_to_image(self.scores.points_px[index].numpy(), crop_transform), PREDICTION_COLOR)
        if sample.gaze is not None:
            tile.draw_gaze(self.true_gaze[index], LABEL_COLOR)
            tile.draw_gaze(self.gaze[index], PREDICTION_COLOR)
        return tile.image

    def _map_to_image_axes(self, crop_gaze: Tensor) -> np.ndarray:
        """Return `crop_gaze` (eyes, 3) without the roll and the mirroring of each crop."""
        linear_maps = np.array([sample.crop_transform for sample in self.samples])[..., :2]
        rotations = normalize_vector(linear_maps.mT).mT
        gaze = crop_gaze.double().numpy()
        return np.column_stack([np.matvec(rotations, gaze[:, :2]), gaze[:, 2]])


@torch.no_grad()
def predict_eyes(network: CLNF, dataset: BatchDataset) -> EyePredictions:
    """Score each eye of `dataset`, an `EyePairDataset` without augmentation."""
    device = network.readout.weight.device
    batch_scores = []
    for batch_index in range(len(dataset)):
        batch: Any = {name: values.to(device) for name, values in dataset[batch_index].items()}
        batch_scores.append(score_eye_batch(network, batch))
    scores = EyeScores._make(torch.cat(values).cpu() for values in zip(*batch_scores, strict=True))
    return EyePredictions(network, dataset.samples, scores)
