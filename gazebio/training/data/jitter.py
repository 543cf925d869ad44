"""Random perturbation of crop transforms."""

from dataclasses import dataclass

import numpy as np

from gazebio.geometry.crop_transforms import ImageSize, create_crop_transform, mirror_crop_transform

MAX_STANDARD_SCORE = 2.2
DOUBLE_JITTER_PROBABILITY = 0.2  # Simulates the coarser crop that follows a detection.


@dataclass(frozen=True)
class CropJitter:
    """The settings under `data.jitter`. Each number is the standard deviation of a clipped normal distribution.

    Attributes:
        shift: Translation, as a fraction of the crop's width.
        log_scale: Natural logarithm of the scale factor.
        roll_rad: In-plane rotation.
        stretch: Anisotropic scaling and shear.
        mirror: Whether to flip half of the crops horizontally.
    """

    shift: float = 0.0
    log_scale: float = 0.0
    roll_rad: float = 0.0
    stretch: float = 0.0
    mirror: bool = False

    def sample_transforms(self, rng: np.random.Generator, count: int, crop_size: ImageSize) -> np.ndarray:
        """Return affine maps (count, 2, 3) from jittered to original crop coordinates."""
        noise = rng.normal(size=(6, count)).clip(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
        noise *= np.where(rng.random(count) < DOUBLE_JITTER_PROBABILITY, 2, 1)

        shift_px = self.shift * crop_size[0] * noise[:2].T
        scale = np.exp(self.log_scale * noise[2])
        transforms = create_crop_transform(shift_px, scale, self.roll_rad * noise[3])

        stretch = self.stretch * noise[4]
        shear = self.stretch * noise[5] / 2
        deformation = np.stack([1 + stretch, shear, shear, 1 - stretch], -1).reshape(-1, 2, 2)
        transforms[..., :2] = transforms[..., :2] @ deformation

        mirror_mask = self.mirror & (rng.random(count) < 0.5)
        return np.where(mirror_mask[:, None, None], mirror_crop_transform(transforms), transforms)
