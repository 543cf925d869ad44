"""An in-memory cache of decoded training images, and cropping from it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from gazebio.geometry.crop_transforms import ImageSize
from gazebio.geometry.crops import warp_crops
from gazebio.io.images import read_image
from gazebio.training.data.samples import ImageSample

DEFAULT_CACHE_GB = 2.0
# A row or column belongs to a black border if its mean is below this fraction of the largest mean.
MAX_BORDER_INTENSITY = 0.04
BORDER_BLUR_PX = 2  # JPEG compression blurs the border into the image


class ImageCache:
    """Grayscale images by path. Nothing is evicted: beyond `capacity_gb`, images are decoded on each access."""

    def __init__(self, capacity_gb: float = DEFAULT_CACHE_GB) -> None:
        self.images: dict[tuple[Path, int, bool], tuple[np.ndarray, np.ndarray]] = {}
        self.free_bytes = capacity_gb * 2**30

    def __getitem__(self, path: Path) -> np.ndarray:
        return self.load_image(path, downsampling_factor=1, has_black_border=False)[0]

    def load_image(self, path: Path, downsampling_factor: int, has_black_border: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the uint8 image (height, width) without its border, and the position (2,) of its first pixel.

        The image is averaged over blocks of `downsampling_factor` pixels a side; the position is in full-size pixels.
        """
        key = path, downsampling_factor, has_black_border
        if key in self.images:
            return self.images[key]
        image = read_image(path)
        origin_px = np.zeros(2)
        if has_black_border:
            rows = _find_nonblack_range(image.mean(1))
            columns = _find_nonblack_range(image.mean(0))
            image = image[rows, columns].copy()
            origin_px[:] = columns.start, rows.start
        if downsampling_factor > 1:
            scale = 1 / downsampling_factor
            image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        if image.nbytes <= self.free_bytes:
            self.images[key] = image, origin_px
            self.free_bytes -= image.nbytes
        return image, origin_px

    def warp_crops(self, samples: Sequence[ImageSample], crop_transforms: np.ndarray, crop_size: ImageSize) -> Tensor:
        """Return float32 crops (samples, height, width) for `crop_transforms` (samples, 2, 3) in full-size pixels.

        An image with far more resolution than its crop is cached downsampled, which saves memory and warping time.
        """
        factors = [_select_downsampling_factor(sample) for sample in samples]
        images = []
        crop_transforms = crop_transforms.copy()
        for sample, factor, crop_transform in zip(samples, factors, crop_transforms, strict=True):
            image, origin_px = self.load_image(sample.image_path, factor, sample.has_black_border)
            images.append(image)
            crop_transform[:, 2] -= origin_px
        half_pixel = (0, 0, 0.5)  # Downsampling scales about the image's corner, not the first pixel's centre.
        crop_transforms = (crop_transforms + half_pixel) / np.reshape(factors, (-1, 1, 1)) - half_pixel

        indices_by_shape = defaultdict(list)
        for index, image in enumerate(images):
            indices_by_shape[image.shape].append(index)
        width, height = crop_size
        crops = np.empty((len(samples), height, width), np.float32)
        for indices in indices_by_shape.values():
            crops[indices] = warp_crops([images[index] for index in indices], crop_transforms[indices], crop_size)
        return torch.from_numpy(crops)


def _find_nonblack_range(means: np.ndarray) -> slice:
    indices = np.flatnonzero(means >= MAX_BORDER_INTENSITY * means.max())
    start = min(indices[0] + BORDER_BLUR_PX, indices[-1])
    return slice(start, max(indices[-1] + 1 - BORDER_BLUR_PX, start + 1))


def _select_downsampling_factor(sample: ImageSample) -> int:
    """Return the largest factor, at least 1, that leaves two image pixels per pixel of the sample's crop."""
    if sample.crop_transform is None or sample.has_black_border:
        return 1
    scale = math.hypot(*sample.crop_transform[0, :2])
    return max(1, int(scale / 2))
