"""Scoring of a face model's landmarks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch

from gazebio.geometry.crop_transforms import estimate_face_transform, map_points_to_image
from gazebio.geometry.crops import ImageBatch
from gazebio.io.images import read_image
from gazebio.models.clnf import CLNF
from gazebio.models.face_search import MIN_DETECTION_SCORE, SearchConfig, detect_face_boxes, fit_from_coarse_transforms
from gazebio.models.ssd import SSD
from gazebio.training.data.image_cache import ImageCache
from gazebio.training.data.samples import ImageSample
from gazebio.training.evaluation.contact_sheet import LABEL_COLOR, PREDICTION_COLOR, Tile
from gazebio.training.evaluation.metrics import compute_nme_percent, summarize_nme
from gazebio.training.evaluation.predictions import sort_descending

BATCH_SIZE = 64


@dataclass(frozen=True)
class FacePredictions:
    """The landmarks `points_px` (faces, points, 2) in image pixels, NaN for a missed face, and their `confidence`."""

    network: CLNF
    samples: Sequence[ImageSample]
    points_px: np.ndarray
    confidence: np.ndarray

    @cached_property
    def true_points_px(self) -> np.ndarray:
        return np.array([sample.points for sample in self.samples])

    @cached_property
    def nme_percent(self) -> np.ndarray:
        """The NME (faces,): infinite for a missed face, and NaN if an outer eye corner is unlabelled."""
        nme = compute_nme_percent(torch.tensor(self.points_px), torch.tensor(self.true_points_px), self.network.scheme)
        return np.where(np.isnan(self.points_px[:, 0, 0]), np.inf, nme.numpy())

    def remove_offset(self) -> Self:
        """Return the predictions without their median offset, which a different pixel convention would cause."""
        return replace(self, points_px=self.points_px - np.nanmedian(self.points_px - self.true_points_px, (0, 1)))

    def get_columns(self) -> dict[str, np.ndarray]:
        return {"nme": self.nme_percent, "confidence": self.confidence}

    def rank_worst(self) -> list[tuple[int, str]]:
        nme = self.nme_percent
        return [
            (index, "missed" if np.isinf(nme[index]) else f"NME {nme[index]:.1f} %") for index in sort_descending(nme)
        ]

    def summarize(self, indices: np.ndarray) -> dict[str, float]:
        metrics = summarize_nme(self.nme_percent[indices])
        return {"error": metrics["nme"], **metrics, "miss_rate": float(np.isinf(self.nme_percent[indices]).mean())}

    def draw_tile(self, index: int) -> np.ndarray:
        sample = self.samples[index]
        tile = Tile(sample, np.asarray(sample.crop_transform), self.network.size[0])
        tile.draw_points(self.true_points_px[index], LABEL_COLOR)
        tile.draw_points(self.points_px[index], PREDICTION_COLOR)
        return tile.image


def predict_from_labels(network: CLNF, samples: Sequence[ImageSample]) -> FacePredictions:
    """Fit each face once, in the crop around its labels."""
    crop_transforms = np.array([sample.crop_transform for sample in samples])
    fits = []
    for start in range(0, len(samples), BATCH_SIZE):
        rows = slice(start, start + BATCH_SIZE)
        fits.append(network.fit_numpy(ImageCache().warp_crops(samples[rows], crop_transforms[rows], network.size)))
    points_px = map_points_to_image(np.concatenate([fit.points_px for fit in fits]), crop_transforms)
    return FacePredictions(network, samples, points_px, np.concatenate([fit.confidence for fit in fits]))


def predict_from_detections(
    network: CLNF, samples: Sequence[ImageSample], detector: SSD, search_config: SearchConfig
) -> FacePredictions:
    """Fit each face as tracking does, from the nearest detection that contains its center. Without one it is missed."""
    points_px = np.full((len(samples), len(network.scheme), 2), np.nan)
    confidence = np.zeros(len(samples))
    for index, sample in enumerate(samples):
        images = ImageBatch.from_array(read_image(sample.image_path)[None])
        boxes, _ = detect_face_boxes(detector, images, search_config, MIN_DETECTION_SCORE)
        true_points_px = np.asarray(sample.points)
        center_px = (np.nanmin(true_points_px, 0) + np.nanmax(true_points_px, 0)) / 2
        boxes = boxes[((boxes[:, :2] < center_px) & (center_px < boxes[:, 2:])).all(1)]
        if not len(boxes):
            continue
        distances_px = np.abs((boxes[:, :2] + boxes[:, 2:]) / 2 - center_px).sum(1)
        box = boxes[distances_px.argmin()]
        fit = fit_from_coarse_transforms(network, images, estimate_face_transform(box[None], network.size))
        points_px[index] = fit.points_px[0]
        confidence[index] = fit.confidence[0]
    return FacePredictions(network, samples, points_px, confidence)
