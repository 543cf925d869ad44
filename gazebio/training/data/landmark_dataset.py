"""Batches of face or eye crops with landmark labels, warped by the same code as in tracking."""

from collections.abc import Sequence

import numpy as np
import torch

from gazebio.geometry.crop_transforms import ImageSize, compose_affine, create_crop_transform, map_points_to_crop
from gazebio.models.scheme import LandmarkScheme
from gazebio.training.data.batches import LandmarkBatch
from gazebio.training.data.datasets import BatchDataset
from gazebio.training.data.jitter import CropJitter
from gazebio.training.data.samples import ImageSample


class LandmarkDataset(BatchDataset[LandmarkBatch]):
    """Crops of one landmark scheme.

    A sample without a crop transform gives a random background crop. In training, any other crop is shifted off its
    face or eye with `miss_probability`, and is then background too.
    """

    def __init__(
        self,
        samples_by_source: Sequence[Sequence[ImageSample]],
        source_weights: Sequence[float] | None,
        batch_size: int,
        scheme: LandmarkScheme,
        crop_size: ImageSize,
        jitter: CropJitter,
        *,
        miss_probability: float = 0.04,
    ) -> None:
        super().__init__(samples_by_source, source_weights, batch_size)
        self.scheme = scheme
        self.crop_size = crop_size
        self.jitter = jitter
        self.miss_probability = miss_probability

    def build_batch(self, samples: Sequence[ImageSample], rng: np.random.Generator | None) -> LandmarkBatch:
        present_mask = np.array([sample.crop_transform is not None and sample.is_present for sample in samples])
        crop_transforms = np.stack([self._select_crop_transform(sample, rng) for sample in samples])
        mirrored_mask = np.zeros(len(samples), bool)
        if rng is not None:
            jitter_transforms, miss_mask = self._sample_jitter(len(samples), rng)
            present_mask &= ~miss_mask
            mirrored_mask = np.linalg.det(jitter_transforms[..., :2]) < 0
            crop_transforms = compose_affine(crop_transforms, jitter_transforms)

        iris_centers_px = _stack_labels([sample.iris_center_px for sample in samples], 2)
        labels = {
            "points": self._map_points(samples, crop_transforms, mirrored_mask),
            "iris_center_px": map_points_to_crop(iris_centers_px[:, None], crop_transforms)[:, 0],
            "gaze": _map_directions([sample.gaze for sample in samples], crop_transforms),
            "head_direction": _map_directions([sample.head_direction for sample in samples], crop_transforms),
            "is_open": np.array([sample.is_open for sample in samples], float),
        }
        for values in labels.values():
            values[~present_mask] = np.nan
        tensors = {name: torch.from_numpy(values).float() for name, values in labels.items()}
        return LandmarkBatch(
            crops=self.image_cache.warp_crops(samples, crop_transforms, self.crop_size),
            points=tensors["points"],
            iris_center_px=tensors["iris_center_px"],
            gaze=tensors["gaze"],
            head_direction=tensors["head_direction"],
            is_open=tensors["is_open"],
            is_present=torch.from_numpy(present_mask).float(),
        )

    def _select_crop_transform(self, sample: ImageSample, rng: np.random.Generator | None) -> np.ndarray:
        """Return the sample's crop transform or, for a background image, one with a random position and scale."""
        if sample.crop_transform is not None:
            return sample.crop_transform
        rng = rng or np.random.default_rng(0)
        image_size = np.array(self.image_cache[sample.image_path].shape[::-1])
        center_px = rng.random(2) * image_size
        scale = image_size.min() / self.crop_size[0] * np.exp(rng.uniform(-2, 0))
        return create_crop_transform(center_px, scale)

    def _sample_jitter(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return jitter transforms (count, 2, 3), and the mask of those that are shifted off their face or eye."""
        transforms = self.jitter.sample_transforms(rng, count, self.crop_size)
        miss_mask = rng.random(count) < self.miss_probability
        angles_rad = rng.uniform(0, 2 * np.pi, count)
        directions = np.stack([np.cos(angles_rad), np.sin(angles_rad)], -1)
        miss_offsets_px = directions * self.crop_size * rng.uniform(0.6, 1.0, (count, 1))
        transforms[miss_mask, :, 2] = miss_offsets_px[miss_mask]
        return transforms, miss_mask

    def _map_points(
        self, samples: Sequence[ImageSample], crop_transforms: np.ndarray, mirrored_mask: np.ndarray
    ) -> np.ndarray:
        """Return the landmarks (batch, points, 2) in crop pixels, with left and right swapped in mirrored crops."""
        unlabelled_points = np.full((len(self.scheme), 2), np.nan)
        image_points = np.stack([unlabelled_points if sample.points is None else sample.points for sample in samples])
        points = map_points_to_crop(image_points, crop_transforms)
        points[mirrored_mask] = points[mirrored_mask][:, self.scheme.mirror]
        return points


def _stack_labels(labels: Sequence[np.ndarray | None], size: int) -> np.ndarray:
    """Return the vectors `labels` as an array (batch, size), with NaN for None."""
    return np.stack([np.full(size, np.nan) if label is None else label for label in labels])


def _map_directions(directions: Sequence[np.ndarray | None], crop_transforms: np.ndarray) -> np.ndarray:
    """Return the vectors (batch, 3), rotated and mirrored into the axes of the crops."""
    vectors = _stack_labels(directions, 3)
    linear_maps = crop_transforms[..., :2]
    scales = np.sqrt(np.abs(np.linalg.det(linear_maps)))
    rotations = linear_maps / scales[:, None, None]
    vectors[:, :2] = (vectors[:, None, :2] @ rotations)[:, 0]
    return vectors
