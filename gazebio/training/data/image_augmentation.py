"""Photometric and occlusion augmentation of grayscale crops (batch, height, width), on the training device.

Each function in `AUGMENTATIONS` takes and returns values from 0 to 1, draws its parameters for each image, and moves
no landmark.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate, normalize

from gazebio.errors import InputError
from gazebio.models.devices import disable_autocast

type Interval = tuple[float, float]


@dataclass(frozen=True)
class CustomAugmentation:
    """A user's `transform` of images (batch, 1, height, width) from 0 to 1, for a `fraction` of each batch."""

    transform: Callable[[Tensor], Tensor]
    fraction: float

    def __call__(self, images: Tensor) -> Tensor:
        """Apply the transform to `images` (batch, height, width), as the built-in augmentations are applied."""
        inputs = images[:, None].clamp(0, 1)
        outputs = self.transform(inputs)
        if not isinstance(outputs, Tensor) or outputs.shape != inputs.shape:
            raise InputError(
                f"model.augmentation: {self.transform} must return a tensor of shape {tuple(inputs.shape)}, "
                f"but returned a {type(outputs).__name__} of shape {tuple(getattr(outputs, 'shape', ()))}."
            )
        return outputs[:, 0].to(images)


def augment_crops(crops: Tensor, augmentation: Mapping[str, float | CustomAugmentation]) -> Tensor:
    """Apply each augmentation to its random fraction of the crops: `AUGMENTATIONS` in order, then the custom ones.

    `crops` and the result have integer values from 0 to 255.
    """
    steps: list[tuple[Callable[[Tensor], Tensor], Any]] = []
    for name, function in AUGMENTATIONS.items():
        if not isinstance(augmentation.get(name), CustomAugmentation):
            steps.append((function, augmentation.get(name, 0)))
    steps += [(custom, custom.fraction) for custom in augmentation.values() if isinstance(custom, CustomAugmentation)]
    with disable_autocast(crops):
        images = crops / 255
        for function, fraction in steps:
            count = int(fraction * len(images) + torch.rand(()))  # Stochastic rounding.
            if count:
                indices = torch.randperm(len(images), device=images.device)[:count]
                images.index_copy_(0, indices, function(images.index_select(0, indices)))
        return images.clamp_(0, 1).mul_(255).round_()


def warp_elastically(crops: Tensor, points_px: Tensor) -> tuple[Tensor, Tensor]:
    """Return `crops` and their landmarks (batch, points, 2), deformed by a random smooth displacement field.

    The field is a sum of 8 Gaussian bumps, with lengths as fractions of the crop's width. The first bump is wide and
    centred, which imitates a head rotation; the others change the face's shape.
    """
    batch_size, height, width = crops.shape
    centers = crops.new_empty(batch_size, 1, 8, 2).uniform_(-0.35, 0.35)
    directions = torch.randn_like(centers).clamp(-2, 2)
    sigmas = crops.new_empty(batch_size, 1, 8, 1).uniform_(0.08, 0.2)
    displacements = directions * sigmas * 0.11
    centers[:, :, 0] = 0
    sigmas[:, :, 0] = 0.2
    displacements[:, :, 0] = 0.04 * torch.randn_like(displacements[:, :, 0]).clamp(-2, 2)

    def compute_bump_weights(coordinates: Tensor, axis: int) -> Tensor:
        """Return each bump's Gaussian factor (batch, coordinates, bumps) along one axis."""
        return ((coordinates[..., None] - centers[..., axis]) / sigmas[..., 0]).square().div(-2).exp()

    with disable_autocast(crops):
        y = (torch.arange(height, device=crops.device) - (height - 1) / 2) / width
        x = (torch.arange(width, device=crops.device) - (width - 1) / 2) / width
        row_weights = compute_bump_weights(y, axis=1)
        column_weights = compute_bump_weights(x, axis=0).mT
        shift_x = (row_weights * displacements[..., 0]) @ column_weights
        shift_y = (row_weights * displacements[..., 1]) @ column_weights
        grid = torch.stack([2 * (x + shift_x), 2 * width / height * (y[:, None] + shift_y)], -1)
        warped_crops = grid_sample(crops[:, None], grid, padding_mode="border", align_corners=False)[:, 0]

        # The field maps output to input positions, so the landmarks need its inverse: a fixed-point iteration.
        source_points = points_px / width
        points = source_points
        for _ in range(8):
            weights = compute_bump_weights(points[..., 0], axis=0) * compute_bump_weights(points[..., 1], axis=1)
            points = source_points - weights @ displacements[:, 0]
        return warped_crops, points * width


def replicate_borders(images: Tensor) -> Tensor:
    """Replace random margins by edge replication, as for a face at the frame's border or a tightly cropped eye."""

    def sample_source_indices(length: int) -> Tensor:
        margin_fractions = images.new_empty(2, len(images), 1).uniform_(-0.35, 0.45).clamp_(min=0)
        # Together the two margins cover at most 0.55 of the axis.
        start_margin, end_margin = length * margin_fractions * 0.55 / margin_fractions.sum(0).clamp(min=0.55)
        return torch.arange(length, device=images.device).clamp(start_margin, length - 1 - end_margin).round().long()

    _, height, width = images.shape
    rows = sample_source_indices(height)
    columns = sample_source_indices(width)
    return images.take_along_dim(rows[:, :, None], 1).take_along_dim(columns[:, None], 2)


def replace_eye_surround(images: Tensor) -> Tensor:
    """Replace the brow and cheek around each eye by those of another image, matched in brightness."""
    radius = _sample_ellipse(images, (-0.02, 0.02), (-0.02, 0.02), (0.42, 0.5), (0.25, 0.33), max_rotation_rad=0.1)
    donors = images.roll(1, 0)
    donors = donors * images.mean((1, 2), keepdim=True) / (donors.mean((1, 2), keepdim=True) + 0.01)
    opacity = (3 * (radius - 0.9)).clamp_(0, 1)
    return images.lerp(donors, opacity)


def add_socket_shadow(images: Tensor) -> Tensor:
    """Darken each eye with a Gaussian shadow, which removes most of the contrast between iris and sclera."""
    radius = _sample_ellipse(images, (-0.1, 0.1), (-0.15, 0.05), (0.3, 0.6), (0.2, 0.4), max_rotation_rad=0.4)
    opacity = _sample_uniform(images, 0.35, 0.92) * radius.square_().neg_().exp_()
    shadow_intensity = _sample_uniform(images, 0, 0.4) * images.mean((1, 2), keepdim=True)
    return images.lerp(shadow_intensity, opacity)


def add_occlusion(images: Tensor) -> Tensor:
    """Cover a random ellipse with texture from another image, as a hand, a cup or hair would."""
    radius = _sample_ellipse(images, (-0.55, 0.55), (-0.55, 0.55), (0.06, 0.3), (0.06, 0.3), max_rotation_rad=math.pi)
    flat_intensity = _sample_uniform(images, 0, 1)
    flat_weight = _sample_uniform(images, 0, 1)
    texture = images.roll(1, 0).flip(1).lerp(flat_intensity, flat_weight)
    opacity = (10 * (1 - radius)).clamp_(0, 1)
    return images.lerp(texture, opacity)


def add_glasses_rim(images: Tensor) -> Tensor:
    """Draw the rim of a pair of glasses around, and sometimes over, each eye."""
    radius = _sample_ellipse(images, (-0.15, 0.15), (-0.12, 0.2), (0.42, 0.7), (0.22, 0.45), max_rotation_rad=0.25)
    half_thickness = _sample_uniform(images, 0.03, 0.17)
    opacity = ((half_thickness - (radius - 1).abs()) * 25).clamp_(0, 1)
    rim_intensity = _sample_uniform(images, 0, 1) ** 3 * images.amax((1, 2), keepdim=True)
    return images.lerp(rim_intensity, opacity)


def add_glare(images: Tensor) -> Tensor:
    """Add a specular highlight, as of a lamp or a screen in a lens or the cornea. Larger ones are fainter."""
    size = _sample_uniform(images, -4, -1.4).exp()
    radius = _sample_ellipse(images, (-0.3, 0.3), (-0.2, 0.2), (0.6, 1.5), (0.6, 1.5), max_rotation_rad=math.pi) / size
    peak_opacity = _sample_uniform(images, 0.2, 1) * (0.06 / size).clamp(0.35, 1)
    opacity = peak_opacity * (3 * (1 - radius)).clamp_(0, 1)
    return images.lerp(1.3 * images.amax((1, 2), keepdim=True), opacity)


def vary_lighting(images: Tensor) -> Tensor:
    """Apply a random gamma, a smooth shading field and a random exposure."""
    coarse_shading = torch.randn(len(images), 1, 3, 3, device=images.device) * _sample_uniform(images, 0, 0.45)[:, None]
    log_shading = interpolate(coarse_shading, images.shape[1:], mode="bilinear", align_corners=True)[:, 0]
    gamma = _sample_uniform(images, -0.55, 0.55).exp()
    shaded = (images + 0.004).log_().mul_(gamma).add_(log_shading).exp_()
    exposure = _sample_uniform(images, 0.12, 0.65) / shaded.mean((1, 2), keepdim=True)
    return shaded.mul_(exposure).clamp_(max=1)


def reduce_resolution(images: Tensor) -> Tensor:
    """Downsample the batch by one random factor and upsample it again, as for an eye that is 13 to 25 pixels wide."""
    scale = 0.35 + 0.3 * float(torch.rand(()))
    reduced_shape = [round(length * scale) for length in images.shape[1:]]
    reduced = interpolate(images[:, None], reduced_shape, mode="bilinear", antialias=True)
    return interpolate(reduced, images.shape[1:], mode="bilinear")[:, 0]


def apply_gaussian_blur(images: Tensor) -> Tensor:
    """Blur with a Gaussian whose width differs between the axes, as low resolution, defocus or motion would."""
    sigma_px = _sample_uniform(images, -0.7, 0.65).exp()

    def sample_blur_matrix(length: int) -> Tensor:
        positions = torch.arange(length, device=images.device)
        axis_sigma_px = sigma_px * _sample_uniform(images, 0.75, 1.25)
        log_weights = (positions[:, None] - positions).square() / (-2 * axis_sigma_px**2)
        return log_weights.clamp(min=-30).softmax(-1)

    _, height, width = images.shape
    return sample_blur_matrix(height) @ images @ sample_blur_matrix(width).mT


def add_sensor_noise(images: Tensor, max_level: float = 0.22) -> Tensor:
    """Add Gaussian noise with a grain of 1 to 3 pixels, up to `max_level` times each image's standard deviation."""
    grain_px = 1 + 2 * float(torch.rand(()))
    coarse_shape = [round(length / grain_px) for length in images.shape[1:]]
    coarse_noise = torch.randn(len(images), 1, *coarse_shape, device=images.device)
    noise = interpolate(coarse_noise, images.shape[1:], mode="bilinear")[:, 0]
    noise_std = _sample_uniform(images, 0, max_level) * images.std((1, 2), keepdim=True)
    return images.addcmul(noise, noise_std)


def add_compression_artifacts(images: Tensor) -> Tensor:
    """Quantize the DCT coefficients of each 8- or 16-pixel block, more coarsely at higher frequencies."""
    _, height, width = images.shape
    block_size = 8 if torch.rand(()) < 0.5 or height % 16 or width % 16 else 16
    row_block_count = height // block_size
    column_block_count = width // block_size

    frequencies = torch.arange(block_size, device=images.device)
    dct_matrix = normalize((math.pi / block_size * frequencies[:, None] * (frequencies + 0.5)).cos(), dim=1)
    row_dct = torch.block_diag(*[dct_matrix] * row_block_count)
    column_dct = torch.block_diag(*[dct_matrix] * column_block_count)

    quantization_table = (1 + (frequencies[:, None] + frequencies) / 3).tile(row_block_count, column_block_count)
    steps = _sample_uniform(images, 0.03, 0.25) * (images.std((1, 2), keepdim=True) + 0.01) * quantization_table
    coefficients = row_dct @ images @ column_dct.T
    return row_dct.T @ ((coefficients / steps).round_() * steps) @ column_dct


#: The keys are the config keys under `model.augmentation`, in the order of application.
AUGMENTATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "surround": replace_eye_surround,
    "occlude": add_occlusion,
    "gloom": add_socket_shadow,
    "rims": add_glasses_rim,
    "glare": add_glare,
    "light": vary_lighting,
    "shrink": reduce_resolution,
    "blur": apply_gaussian_blur,
    "trim": replicate_borders,
    "noise": add_sensor_noise,
    "compress": add_compression_artifacts,
}


def _sample_uniform(images: Tensor, low: float, high: float) -> Tensor:
    """Return one uniform random value (batch, 1, 1) per image."""
    return images.new_empty(len(images), 1, 1).uniform_(low, high)


def _sample_ellipse(
    images: Tensor,
    center_x: Interval,
    center_y: Interval,
    semi_axis_x: Interval,
    semi_axis_y: Interval,
    *,
    max_rotation_rad: float,
) -> Tensor:
    """Return each pixel's normalized radius (batch, height, width) in a random ellipse, which is 1 on its outline.

    The intervals are fractions of the image's width, and the centre is relative to the image's centre.
    """
    _, height, width = images.shape
    x = (torch.arange(width, device=images.device) - width / 2) / width - _sample_uniform(images, *center_x)
    y = (torch.arange(height, device=images.device)[:, None] - height / 2) / width - _sample_uniform(images, *center_y)
    rotation_rad = _sample_uniform(images, -max_rotation_rad, max_rotation_rad)
    radius_x = _sample_uniform(images, *semi_axis_x)
    radius_y = _sample_uniform(images, *semi_axis_y)
    cos, sin = rotation_rad.cos(), rotation_rad.sin()
    ellipse_x = x * cos / radius_x + y * sin / radius_x
    ellipse_y = y * cos / radius_y - x * sin / radius_y
    return ellipse_x.square_().add_(ellipse_y.square_()).sqrt_()
