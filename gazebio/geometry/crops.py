"""Anti-aliased affine crops of grayscale images, with replicated borders.

An image is downsampled by factors of two until a crop pixel spans at most 2.5 of its pixels. It is then sampled at
twice the crop's resolution and downsampled once more, which amounts to a box filter one crop pixel wide.

Crops are `float32`. Rounded to `uint8`, the smallest change of a crop transform would move gaze by 0.05 degrees.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Self

import cv2
import numpy as np
import torch
from torch import Tensor

from gazebio.geometry.arrays import Array, cast_like, get_namespace
from gazebio.geometry.crop_transforms import ImageSize

#: Level pixels per crop pixel. The excess over 2.5 keeps a scale of exactly 2.5 clear of rounding errors.
_MAX_LEVEL_SCALE = 2.501


@dataclass(frozen=True)
class ImageBatch:
    """A view of the grayscale images at `indices` in `storage` (count, height, width). Indexing copies no pixels.

    A NumPy array, `uint8` or `float32`, is warped by OpenCV. A tensor is warped on its device, differentiably with
    respect to the crop transforms.
    """

    storage: np.ndarray | ImagePyramid
    indices: Array

    @classmethod
    def from_array(cls, images: Array) -> Self:
        """Return a view of all `images` (count, height, width)."""
        if isinstance(images, Tensor):
            return cls(ImagePyramid(images), torch.arange(images.shape[0], device=images.device))
        return cls(images, np.arange(len(images)))

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: slice | Array) -> ImageBatch:
        return ImageBatch(self.storage, self.indices[index])

    @property
    def size(self) -> ImageSize:
        """The width and height of each image."""
        return self.storage.shape[2], self.storage.shape[1]

    def warp_crops(self, crop_transforms: Array, crop_size: ImageSize) -> Tensor:
        """Return the `float32` crops (batch, height, width) for `crop_transforms` (batch, 2, 3).

        Transforms (batch, n, 2, 3) give n crops of each image, (batch, n, height, width).
        """
        has_crop_axis = crop_transforms.ndim == 4
        crops_per_image = crop_transforms.shape[1] if has_crop_axis else 1
        if isinstance(self.storage, ImagePyramid):
            indices = torch.as_tensor(self.indices)[:, None].expand(-1, crops_per_image).flatten()
            transforms = torch.as_tensor(crop_transforms, dtype=torch.float32, device=indices.device)
            crops = self.storage.warp_crops(indices, transforms.reshape(-1, 2, 3), crop_size)
        else:
            images = [self.storage[index] for index in self.indices for _ in range(crops_per_image)]
            transforms = cast_like(crop_transforms, np.empty(0))
            crops = torch.from_numpy(warp_crops(images, transforms.reshape(-1, 2, 3), crop_size))
        return crops.unflatten(0, (-1, crops_per_image)) if has_crop_axis else crops

    def copy(self) -> ImageBatch:
        """Return these images in a new NumPy array, which can be pickled and is unaffected by reuse of `storage`."""
        return ImageBatch.from_array(self.get_region(slice(None), slice(None)).cpu().numpy())

    def get_region(self, rows: slice, columns: slice) -> Tensor:
        """Return a copy (batch, rows, columns) of the same region of each image, without resampling."""
        if isinstance(self.storage, ImagePyramid):
            return self.storage.images[:, rows, columns][self.indices]
        return torch.from_numpy(np.ascontiguousarray(self.storage[self.indices, rows, columns]))


def warp_crop(image: np.ndarray, crop_transform: np.ndarray, crop_size: ImageSize) -> np.ndarray:
    """Return the `float32` crop (height, width) of a grayscale `uint8` image for one `crop_transform` (2, 3)."""
    return warp_crops([image], crop_transform[None], crop_size)[0]


def warp_crops(images: list[np.ndarray], crop_transforms: np.ndarray, crop_size: ImageSize) -> np.ndarray:
    """Return the `float32` crops (n, height, width) of n > 0 grayscale `uint8` images of equal size, using OpenCV.

    `crop_transforms` (n, 2, 3) must be finite. Only the pixels near each crop are read, and a crop outside its image
    replicates the border.
    """
    levels, matrices = _compute_sampling(crop_transforms, crop_size, images[0].shape)

    # Each region of interest is aligned to its level's pixel grid, so a moving crop averages the same groups of pixels.
    factors = 2 ** levels.astype(int)[:, None]
    level_sizes = images[0].shape[::-1] // factors
    centers_px = crop_transforms[..., 2]
    half_extents_px = np.abs(crop_transforms[..., :2]) @ crop_size / 2
    starts = np.minimum(np.maximum((centers_px - half_extents_px) // factors - 1, 0), level_sizes - 1)
    stops = np.minimum(np.maximum((centers_px + half_extents_px) // factors + 3, starts + 1), level_sizes)
    matrices[..., 2] -= starts
    bounds_px = (np.hstack([starts, stops]) * factors).astype(int).tolist()

    width, height = crop_size
    crops = np.empty((len(images), height, width), np.float32)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    for image, crop, matrix, level, bounds in zip(images, crops, matrices, levels.tolist(), bounds_px, strict=True):
        left, top, right, bottom = bounds
        region = image[top:bottom, left:right]
        for _ in range(int(level)):
            region = _downsample_array(region)
        supersampled = cv2.warpAffine(
            region.astype(np.float32), matrix, (2 * width, 2 * height), flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        _downsample_array(supersampled, out=crop)
    return crops


class ImagePyramid:
    """Image tensors (count, height, width) that yield the same crops as `warp_crops`, without synchronizing the GPU."""

    def __init__(self, images: Tensor) -> None:
        self.images = images
        self.shape = images.shape

    @cached_property
    def packed_levels(self) -> tuple[Tensor, Tensor]:
        """Each image's flattened levels (count, pixels), and each level's offset, width and height (levels, 3)."""
        levels = [self.images]
        while min(levels[-1].shape[1:]) > 1:
            levels.append(_downsample_tensor(levels[-1]))
        offsets = accumulate((level.shape[1] * level.shape[2] for level in levels), initial=0)
        layout = [(offset, level.shape[2], level.shape[1]) for offset, level in zip(offsets, levels, strict=False)]
        return torch.cat([level.flatten(1) for level in levels], 1), torch.tensor(layout, device=self.images.device)

    def warp_crops(self, indices: Tensor, crop_transforms: Tensor, crop_size: ImageSize) -> Tensor:
        """Return the crops (n, height, width) of the images at `indices` (n,) for `crop_transforms` (n, 2, 3)."""
        pixels, layout = self.packed_levels
        levels, matrices = _compute_sampling(crop_transforms, crop_size, self.shape[1:])
        level_offset, level_width, level_height = layout[levels.long()][..., None, None].unbind(1)

        # The position (x, y) in the level of each sample (u, v) of the supersampled crop.
        u, v = (torch.arange(2 * side, device=indices.device) for side in crop_size)
        u_step, v_step, origin = matrices[..., None, None].unbind(2)
        x, y = (origin + u_step * u + v_step * v[:, None]).unbind(1)
        x = x.clamp(min=0).minimum(level_width - 1)
        y = y.clamp(min=0).minimum(level_height - 1)

        # Bilinear interpolation by indexing: `grid_sample` would need a float copy of the image for each crop.
        left, right = x.long(), x.ceil().long()
        indices = indices[:, None, None]

        def interpolate_row(row: Tensor) -> Tensor:
            row_offset = level_offset + level_width * row
            left_pixels = pixels[indices, row_offset + left].float()
            right_pixels = pixels[indices, row_offset + right].float()
            return left_pixels.lerp(right_pixels, x.frac())

        upper, lower = interpolate_row(y.long()), interpolate_row(y.ceil().long())
        return torch.nn.functional.avg_pool2d(upper.lerp(lower, y.frac()), 2)


def _compute_sampling[A: Array](crop_transforms: A, crop_size: ImageSize, image_shape: tuple[int, ...]) -> tuple[A, A]:
    """Return each crop's pyramid level (n,), and the affine map (n, 2, 3) from supersampled indices to that level."""
    xp = get_namespace(crop_transforms)
    linear = crop_transforms[..., :2]
    pixel_area = abs(linear[:, 0, 0] * linear[:, 1, 1] - linear[:, 0, 1] * linear[:, 1, 0])
    max_level = int(min(image_shape)).bit_length() - 1
    levels = xp.ceil(xp.log2(pixel_area / _MAX_LEVEL_SCALE**2 + 1e-9) / 2).clip(0, max_level)
    factors = 2 ** levels[:, None, None]
    steps = linear / (2 * factors)
    center = (crop_transforms[..., 2:] + 0.5) / factors - 0.5
    origin = center - steps[..., :1] * (crop_size[0] - 0.5) - steps[..., 1:] * (crop_size[1] - 0.5)
    return levels, xp.concat([steps, origin], axis=-1)


def _downsample_array(image: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Return the means of 2x2 blocks of `image`."""
    return cv2.resize(image, None, out, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _downsample_tensor(images: Tensor) -> Tensor:
    """Return the means of 2x2 blocks of `images` (count, height, width). `uint8` is rounded as OpenCV rounds it."""
    if images.is_floating_point():
        return torch.nn.functional.avg_pool2d(images, 2)
    row_sums = images[:, :-1:2].short() + images[:, 1::2]
    return ((row_sums[..., :-1:2] + row_sums[..., 1::2] + 2) >> 2).byte()
