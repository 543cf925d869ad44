"""Batches of square scene crops with face boxes, for the detector."""

from collections.abc import Sequence

import numpy as np
import torch

from gazebio.geometry.crop_transforms import create_crop_transform, map_points_to_crop, mirror_crop_transform
from gazebio.training.data.batches import DetectionBatch
from gazebio.training.data.datasets import BatchDataset
from gazebio.training.data.samples import ImageSample

TRAINING_CROP_SIZE_PX = 160
VALIDATION_CROP_SIZE_PX = 320
FACE_CROP_PROBABILITY = 0.8
FACE_WIDTH_RANGE_PX = (15, 125)
MIN_FACE_WIDTH_PX = 11
MIN_CROP_SCALE = 0.45  # Image pixels per crop pixel; limits the upsampling of small faces.
PADDING_BOX = (1e4, 1e4, 1e4 + 1, 1e4 + 1)  # Far outside any crop, so that it overlaps no anchor.


class DetectionDataset(BatchDataset[DetectionBatch]):
    """Scene crops, whose boxes are padded with `PADDING_BOX`.

    Most training crops contain a random face at a log-uniform width in `FACE_WIDTH_RANGE_PX`. A validation crop
    contains the whole image.
    """

    def build_batch(self, samples: Sequence[ImageSample], rng: np.random.Generator | None) -> DetectionBatch:
        crop_size_px = VALIDATION_CROP_SIZE_PX if rng is None else TRAINING_CROP_SIZE_PX
        crop_transforms = np.stack([self._select_crop_transform(sample, rng) for sample in samples])
        max_box_count = max(1, *(len(sample.boxes) + len(sample.ignored_boxes) for sample in samples))
        boxes = np.tile(PADDING_BOX, (len(samples), max_box_count, 1))
        face_mask = np.zeros((len(samples), max_box_count), bool)

        for index, (sample, crop_transform) in enumerate(zip(samples, crop_transforms, strict=True)):
            image_boxes = np.concatenate([sample.boxes, sample.ignored_boxes])
            top_left, bottom_right = image_boxes[:, :2], image_boxes[:, 2:]
            centers = map_points_to_crop((top_left + bottom_right) / 2, crop_transform)
            sizes = (bottom_right - top_left).clip(1) / np.linalg.norm(crop_transform[:, :2], axis=1)
            boxes[index, : len(image_boxes)] = np.hstack([centers - sizes / 2, centers + sizes / 2])
            detectable_mask = (sizes[:, 0] >= MIN_FACE_WIDTH_PX) & (np.abs(centers) < crop_size_px / 2).all(1)
            face_mask[index, : len(sample.boxes)] = detectable_mask[: len(sample.boxes)]

        return {
            "crops": self.image_cache.warp_crops(samples, crop_transforms, (crop_size_px, crop_size_px)),
            "boxes": torch.from_numpy(boxes).float(),
            "is_face": torch.from_numpy(face_mask),
            "is_exhaustive": torch.tensor([sample.is_exhaustive for sample in samples]),
        }

    def _select_crop_transform(self, sample: ImageSample, rng: np.random.Generator | None) -> np.ndarray:
        """Return a random training transform (2, 3) or, without `rng`, the one that fits the whole image."""
        image_size = np.array(self.image_cache[sample.image_path].shape[::-1])
        whole_image_scale = image_size.max() / VALIDATION_CROP_SIZE_PX
        if rng is None:
            return create_crop_transform((image_size - 1) / 2, whole_image_scale)

        center_px = rng.random(2) * image_size
        scale = whole_image_scale * np.exp(rng.uniform(-0.9, 0.7))
        # If other faces may be unlabelled, a crop without a labelled face would contribute no loss.
        if len(sample.boxes) and (rng.random() < FACE_CROP_PROBABILITY or not sample.is_exhaustive):
            box = sample.boxes[rng.integers(len(sample.boxes))]
            face_width_px = box[2] - box[0]
            target_width_px = np.exp(rng.uniform(*np.log(FACE_WIDTH_RANGE_PX)))
            scale = max(face_width_px / target_width_px, MIN_CROP_SCALE)
            offset_range_px = TRAINING_CROP_SIZE_PX * scale - 0.7 * face_width_px
            center_px = (box[:2] + box[2:]) / 2 + rng.uniform(-0.5, 0.5, 2) * offset_range_px

        roll_rad = rng.normal(0, 0.16)
        horizontal_stretch = np.exp(rng.normal(0, 0.07))
        crop_transform = create_crop_transform(center_px, scale, roll_rad) * (horizontal_stretch, 1, 1)
        return mirror_crop_transform(crop_transform) if rng.random() < 0.5 else crop_transform
