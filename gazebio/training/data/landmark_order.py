"""Detecting landmarks that are labelled in the wrong order, such as a lip contour in reverse.

Shapes are complex numbers here, and lengths are in units of the reference shape's RMS radius.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from gazebio.training.data.procrustes import align_shapes, convert_to_complex

# Two points are neighbours if they are close both in space and in index, which keeps them in one facial feature.
NEIGHBOR_COUNT = 6
MAX_INDEX_DISTANCE = 12
# The direction of a shorter edge is noise, as between closed lips.
MIN_REFERENCE_EDGE_LENGTH = 0.1
MIN_EDGE_LENGTH = 0.05
MAX_REVERSED_COSINE = -0.7
FRONTAL_RESIDUAL = 0.1
MIN_REORDERING_GAIN = 3.3  # No face in WFLW or in 300-W's training set reaches this.


def find_misordered_points(points: np.ndarray, reference_points: np.ndarray) -> list[int]:
    """Return the indices of `points` (n, 2) whose edges to neighbours are reversed relative to `reference_points`.

    Unlabelled points are NaN. The result is empty if the head's pose can explain the reversed edges.
    """
    labelled_indices = np.flatnonzero(np.isfinite(points + reference_points).all(1))
    if len(labelled_indices) <= 2 * NEIGHBOR_COUNT:
        return []
    reference = convert_to_complex(reference_points[labelled_indices])
    reference = (reference - reference.mean()) / reference.std()
    shape = align_shapes(convert_to_complex(points[labelled_indices]), reference)
    shape /= shape.std()

    reversed_mask = _find_reversed_edges(shape, reference, labelled_indices)
    reversed_count = reversed_mask.sum() // 2
    # Toward profile, points on the far side cross without a label error, so the threshold rises with the residual.
    residual = np.median(np.abs(shape - reference))
    count_threshold = max(3, (residual / FRONTAL_RESIDUAL) ** 2)
    is_misordered = reversed_count >= count_threshold or (
        reversed_count >= 2 and _compute_reordering_gain(shape, reference) > MIN_REORDERING_GAIN
    )
    return labelled_indices[reversed_mask.any(1)].tolist() if is_misordered else []


def _find_reversed_edges(shape: np.ndarray, reference: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the symmetric mask (n, n) of neighbour pairs whose edge in `shape` opposes that in `reference`."""
    edges = shape[:, None] - shape
    reference_edges = reference[:, None] - reference
    lengths = np.abs(edges)
    reference_lengths = np.abs(reference_edges)
    index_distances = np.abs(indices[:, None] - indices)

    neighbor_radii = np.sort(reference_lengths)[:, [NEIGHBOR_COUNT]]
    near_mask = (reference_lengths <= neighbor_radii) & (index_distances <= MAX_INDEX_DISTANCE)
    neighbor_mask = near_mask | near_mask.T | (index_distances == 1)
    long_mask = (reference_lengths > MIN_REFERENCE_EDGE_LENGTH) & (lengths > MIN_EDGE_LENGTH)
    dot_products = (edges * reference_edges.conj()).real
    return neighbor_mask & long_mask & (dot_products < MAX_REVERSED_COSINE * lengths * reference_lengths)


def _compute_reordering_gain(shape: np.ndarray, reference: np.ndarray) -> float:
    """Return the factor by which the optimal permutation of `shape` reduces its squared distance to `reference`.

    `reference` is first warped to the face's pose by a quadratic map, fitted by iteratively reweighted least squares.
    """
    x, y = reference.real, reference.imag
    design_matrix = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], 1)
    weights = np.ones_like(x)
    for _ in range(4):
        coefficients = np.linalg.lstsq(design_matrix * weights[:, None], shape * weights)[0]
        warped_reference = design_matrix @ coefficients
        residuals = np.abs(shape - warped_reference)
        weights = 1 / np.hypot(2 * np.median(residuals) + 1e-3, residuals)
    costs = np.abs(shape[:, None] - warped_reference) ** 2 + 1e-6
    return float(costs.trace() / costs[linear_sum_assignment(costs)].sum())
