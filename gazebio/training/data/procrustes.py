"""Procrustes analysis of 2D landmark shapes, in which unlabelled points are NaN.

Internally a point is the complex number x + iy, so a similarity transform is one multiplication and one addition.
"""

import numpy as np

MEAN_SHAPE_ITERATION_COUNT = 4
MIN_REFLECTION_RATIO = 1.5


def compute_mean_shape(points: np.ndarray) -> np.ndarray:
    """Return the Procrustes mean (n, 2) of `points` (samples, n, 2), centred, of unit radius and at their mean roll."""
    shapes = convert_to_complex(points)
    mean_shape = shapes[np.isfinite(shapes).sum(1).argmax()]
    for _ in range(MEAN_SHAPE_ITERATION_COUNT):
        scaled_rotations, translations = fit_similarity(shapes, mean_shape)
        aligned_shapes = scaled_rotations * shapes + translations
        with np.errstate(invalid="ignore"):
            mean_shape = np.nansum(aligned_shapes, 0) / np.isfinite(aligned_shapes).sum(0)
        # The sign of a complex number is its unit phasor.
        inverse_mean_rotation = np.sign(np.nansum(np.sign(scaled_rotations)).conjugate())
        mean_shape = inverse_mean_rotation * (mean_shape - np.nanmean(mean_shape)) / np.nanstd(mean_shape)
    return _convert_to_points(mean_shape)


def compute_median_shape(points: np.ndarray, mean_shape: np.ndarray) -> np.ndarray:
    """Return the median (n, 2) of `points` (samples, n, 2) aligned to `mean_shape`, which is robust to label errors."""
    aligned_points = _convert_to_points(align_shapes(convert_to_complex(points), convert_to_complex(mean_shape)))
    return np.ma.median(np.ma.masked_invalid(aligned_points), 0).filled(np.nan)


def impute_missing_points(points: np.ndarray, mean_shape: np.ndarray) -> np.ndarray:
    """Return `points` (n, 2) with each NaN replaced from `mean_shape`, aligned to the labelled points."""
    missing_mask = np.isnan(points)
    if not missing_mask.any():
        return points
    aligned_mean = align_shapes(convert_to_complex(mean_shape), convert_to_complex(points))
    return np.where(missing_mask, _convert_to_points(aligned_mean), points)


def is_reflected(points: np.ndarray, mean_shape: np.ndarray) -> bool:
    """Return whether `points` (n, 2) fit the mirror image of `mean_shape` much better than `mean_shape` itself."""
    shape = convert_to_complex(points)
    reference = convert_to_complex(mean_shape)
    # A least-squares scale is proportional to the correlation of the two shapes.
    direct_scale = abs(fit_similarity(reference, shape)[0])
    reflected_scale = abs(fit_similarity(reference.conj(), shape)[0])
    return bool(reflected_scale > MIN_REFLECTION_RATIO * direct_scale)


def align_shapes(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the complex shapes `source` (..., n), rotated, scaled and translated onto `target`."""
    scaled_rotation, translation = fit_similarity(source, target)
    return scaled_rotation * source + translation


def fit_similarity(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the complex a and b (..., 1) that minimize |a * source + b - target| over the points finite in both."""
    valid_mask = np.isfinite(source + target)

    def sum_valid(values: np.ndarray) -> np.ndarray:
        return np.where(valid_mask, values, 0).sum(-1, keepdims=True)

    with np.errstate(invalid="ignore", divide="ignore"):
        valid_count = valid_mask.sum(-1, keepdims=True)
        source_centroid = sum_valid(source) / valid_count
        target_centroid = sum_valid(target) / valid_count
        centered_source = source - source_centroid
        centered_target = target - target_centroid
        scaled_rotation = sum_valid(centered_source.conj() * centered_target) / sum_valid(np.abs(centered_source) ** 2)
    return scaled_rotation, target_centroid - scaled_rotation * source_centroid


def convert_to_complex(points: np.ndarray) -> np.ndarray:
    """Return `points` (..., 2) as complex numbers (...)."""
    return points[..., 0] + 1j * points[..., 1]


def _convert_to_points(shape: np.ndarray) -> np.ndarray:
    return np.stack([shape.real, shape.imag], -1)
