"""Running the face model on keyframes only, and interpolating the fits of the other frames.

For small head movements, pixels, landmarks and pose are all linear in the movement. So a frame whose face thumbnail is
an affine combination of the keyframes' thumbnails gets the same combination of their fits. The weights come from that
frame's pixels: there is no temporal smoothing, and no fixed keyframe interval that could leave a periodic artifact.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from gazebio.geometry.arrays import normalize_vector
from gazebio.geometry.crop_transforms import ImageSize
from gazebio.geometry.crops import ImageBatch
from gazebio.models.face_search import FaceFits

MAX_RESIDUAL = 0.03  # norm of a unit thumbnail's residual, above which its frame becomes a keyframe
RIDGE_PENALTY = MAX_RESIDUAL**2 / 3  # counts large weights as residual, since they amplify the noise of the fits
AFFINE_CONSTRAINT_WEIGHT = 100.0  # added to the kernel, so that the weights sum to about 1
SAMPLES_PER_SIDE = 96  # the face region is subsampled to about this many pixels per side,
CELL_SIZE = 6  # and average-pooled over cells of this many samples per side
MAX_KEYFRAME_COUNT = 48


class Keyframes(NamedTuple):
    """Frames whose face fits are known."""

    thumbnails: np.ndarray  # (frames, cells), zero-mean unit vectors
    fits: FaceFits

    def select(self, indices: slice) -> Keyframes:
        return Keyframes(self.thumbnails[indices], self.fits.select(indices))

    def concatenate(self, other: Keyframes) -> Keyframes:
        thumbnails = np.concatenate([self.thumbnails, other.thumbnails])
        return Keyframes(thumbnails, FaceFits.concatenate([self.fits, other.fits]))


class KeyframeInterpolator:
    """Interpolates face fits while the face stays near `crop_transform` (2, 3), whose crops have `crop_size`.

    `previous_image` is the frame before the first to be interpolated, and `previous_fit` is its fit.
    """

    def __init__(
        self, crop_transform: np.ndarray, crop_size: ImageSize, previous_image: ImageBatch, previous_fit: FaceFits
    ) -> None:
        self.crop_transform = crop_transform
        radius_px = np.hypot(*crop_transform[0, :2]) * max(crop_size) / 2
        step_px = max(1, round(2 * radius_px / SAMPLES_PER_SIDE))
        self._x_slice, self._y_slice = (
            slice(max(0, int(center_px - radius_px)), max(0, int(center_px + radius_px)), step_px)
            for center_px in crop_transform[:, 2]
        )
        self._previous_frame = Keyframes(self._compute_thumbnails(previous_image), previous_fit)
        self._keyframes = self._previous_frame.select(slice(0))

    @property
    def is_full(self) -> bool:
        return len(self._keyframes.thumbnails) > MAX_KEYFRAME_COUNT

    def interpolate(
        self, images: ImageBatch, fit_frames: Callable[[np.ndarray], FaceFits], is_reliable: Callable[[FaceFits], bool]
    ) -> FaceFits | None:
        """Return a face fit for each of `images`, calling `fit_frames(indices)` on those that become keyframes.

        Returns None if the face region is outside the frame, or if `is_reliable` rejects the new keyframes' fits.
        """
        thumbnails = self._compute_thumbnails(images)
        if not thumbnails.size:
            return None

        # The previous frame joins the basis, so that new keyframes cause no step at the boundary of two batches.
        basis = self._keyframes.concatenate(self._previous_frame)
        keyframe_count = len(self._keyframes.thumbnails)
        batch_start = len(basis.thumbnails)
        all_thumbnails = np.concatenate([basis.thumbnails, thumbnails])
        kernel = all_thumbnails @ all_thumbnails.T + AFFINE_CONSTRAINT_WEIGHT

        # Fit the frames that the existing keyframes do not explain.
        weights = _solve_ridge_weights(kernel, np.arange(keyframe_count), batch_start, RIDGE_PENALTY)
        residual_kernel = kernel[batch_start:, batch_start:] - weights @ kernel[:keyframe_count, batch_start:]
        new_indices = _select_keyframes(residual_kernel)
        if len(new_indices):
            new_keyframes = Keyframes(thumbnails[new_indices], fit_frames(new_indices))
            if not is_reliable(new_keyframes.fits):
                return None
            self._keyframes = self._keyframes.concatenate(new_keyframes)
            basis = basis.concatenate(new_keyframes)

        # Interpolate. The full penalty would make the fit lag when the face moves beyond the keyframes.
        basis_indices = np.concatenate([np.arange(batch_start), batch_start + new_indices])
        weights = _solve_ridge_weights(kernel, basis_indices, batch_start, RIDGE_PENALTY / 10)
        weights /= weights.sum(1, keepdims=True)
        fits = _combine_fits(weights, basis.fits)
        self._previous_frame = Keyframes(thumbnails, fits).select(slice(-1, None))
        return fits._replace(confidence=fits.confidence.clip(max=1))

    def _compute_thumbnails(self, images: ImageBatch) -> np.ndarray:
        """Return zero-mean unit vectors (frames, cells) of the face region; with no cells if it is out of frame."""
        pixels = images.get_region(self._y_slice, self._x_slice)
        if min(pixels.shape[1:]) < CELL_SIZE:
            return np.empty((len(images), 0))
        cells = torch.nn.functional.avg_pool2d(pixels.float(), CELL_SIZE).numpy(force=True).reshape(len(images), -1)
        return normalize_vector(cells - cells.mean(1, float, keepdims=True))


def _solve_ridge_weights(kernel: np.ndarray, basis_indices: np.ndarray, batch_start: int, penalty: float) -> np.ndarray:
    """Return the ridge weights (frames, basis) that reconstruct the thumbnails from index `batch_start` on."""
    basis_rows = kernel[basis_indices]
    gram = basis_rows[:, basis_indices] + penalty * np.eye(len(basis_indices))
    return np.linalg.solve(gram, basis_rows[:, batch_start:]).T


def _select_keyframes(residual_kernel: np.ndarray) -> np.ndarray:
    """Return the pivots of a pivoted Cholesky factorization that stops at MAX_RESIDUAL. Modifies `residual_kernel`."""
    pivots: list[int] = []
    while True:
        pivot = int(residual_kernel.diagonal().argmax())
        row = residual_kernel[pivot]
        if not row[pivot] > MAX_RESIDUAL**2:
            return np.array(pivots, int)
        pivots.append(pivot)
        residual_kernel -= np.outer(row, row / (row[pivot] + RIDGE_PENALTY))


def _combine_fits(weights: np.ndarray, fits: FaceFits) -> FaceFits:
    """Return the linear combinations of `fits` with `weights` (frames, fits), field by field."""
    return FaceFits._make((weights @ field.reshape(len(field), -1)).reshape(-1, *field.shape[1:]) for field in fits)
