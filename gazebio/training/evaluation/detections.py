"""Scoring of a face detector."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from gazebio.geometry.crop_transforms import create_crop_transform
from gazebio.geometry.crops import ImageBatch
from gazebio.io.images import read_image, read_image_size
from gazebio.models.face_search import MIN_DETECTION_SCORE, SearchConfig, detect_face_boxes
from gazebio.models.ssd import SSD
from gazebio.training.data.samples import ImageSample
from gazebio.training.evaluation.contact_sheet import LABEL_COLOR, PREDICTION_COLOR, Tile
from gazebio.training.evaluation.predictions import sort_descending
from gazebio.training.modules.detector import compute_average_precision, match_detections

MIN_RANKED_SCORE = 0.02  # The precision-recall curve ends at this score.


class ImageDetections(NamedTuple):
    """The detections in one image, by descending score, and the faces that count."""

    boxes_px: np.ndarray  # (detections, 4)
    scores: np.ndarray  # (detections,)
    labels: np.ndarray  # (detections,), as `match_detections` returns them
    face_boxes_px: np.ndarray  # (faces, 4)

    def count_outcomes(self) -> dict[str, int]:
        """Return the counts at the score above which tracking accepts a detection."""
        labels = self.labels[self.scores > MIN_DETECTION_SCORE]
        face_count = len(self.face_boxes_px)
        missed_count = face_count - int((labels == 1).sum())
        return {"faces": face_count, "missed": missed_count, "false_positives": int((labels == 0).sum())}


@dataclass(frozen=True)
class DetectorPredictions:
    """The `detections` in each image of `samples`."""

    samples: Sequence[ImageSample]
    detections: Sequence[ImageDetections]

    def get_columns(self) -> dict[str, np.ndarray]:
        rows = [image.count_outcomes() for image in self.detections]
        return {name: np.array([row[name] for row in rows]) for name in rows[0]}

    def rank_worst(self) -> list[tuple[int, str]]:
        columns = self.get_columns()
        missed_counts = columns["missed"]
        false_counts = columns["false_positives"]
        return [
            (index, f"{missed_counts[index]} missed, {false_counts[index]} false")
            for index in sort_descending(missed_counts + false_counts)
        ]

    def summarize(self, indices: np.ndarray) -> dict[str, float]:
        detections = [self.detections[index] for index in indices]
        face_count, missed_count, false_count = np.sum([[*image.count_outcomes().values()] for image in detections], 0)
        scores = torch.from_numpy(np.concatenate([image.scores for image in detections]))
        labels = torch.from_numpy(np.concatenate([image.labels for image in detections]))
        average_precision = float(compute_average_precision(scores, labels, face_count)) if face_count else math.nan
        return {
            "error": 1 - average_precision,
            "ap": average_precision,
            "recall": float(1 - missed_count / face_count) if face_count else math.nan,
            "false_positives_per_image": float(false_count / len(detections)),
        }

    def draw_tile(self, index: int) -> np.ndarray:
        sample = self.samples[index]
        detections = self.detections[index]
        size_px = np.array(read_image_size(sample.image_path))
        tile = Tile(sample, create_crop_transform((size_px - 1) / 2, 1.0), size_px.max())
        tile.draw_boxes(detections.face_boxes_px, LABEL_COLOR)
        shown_mask = (detections.scores > MIN_DETECTION_SCORE) & (detections.labels >= 0)
        tile.draw_boxes(detections.boxes_px[shown_mask], PREDICTION_COLOR)
        return tile.image


def predict_boxes(
    detector: SSD, samples: Sequence[ImageSample], search_config: SearchConfig, min_face_width_px: float
) -> DetectorPredictions:
    """Detect faces as tracking does, and match them with the labels. Narrower faces count neither way."""
    detections = []
    for sample in samples:
        images = ImageBatch.from_array(read_image(sample.image_path)[None])
        boxes_px, scores = detect_face_boxes(detector, images, search_config, MIN_RANKED_SCORE)
        large_mask = sample.boxes[:, 2] - sample.boxes[:, 0] >= min_face_width_px
        face_boxes_px = sample.boxes[large_mask]
        ignored_boxes_px = np.concatenate([sample.boxes[~large_mask], sample.ignored_boxes])
        labels = match_detections(*map(torch.from_numpy, (boxes_px, face_boxes_px, ignored_boxes_px))).numpy()
        if not sample.is_exhaustive:  # An unmatched detection may be an unlabelled face.
            labels[labels == 0] = -1
        detections.append(ImageDetections(boxes_px, scores, labels, face_boxes_px))
    return DetectorPredictions(samples, detections)
