"""The sparse PCA of `SparsePCA.fit`, for many cross-validation folds of one matrix at once.

Leaving out rows, centering and deflating all multiply the data X from the left by a projector P. So every fold's data
is PX with the same X, and one matrix product serves all folds. That is several times faster than a matrix-vector
product for each, which is limited by memory bandwidth.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gazebio.models.spca import MAX_ITERATIONS, RELATIVE_TOLERANCE

EIGENVECTOR_TOLERANCE = 1e-4  # of the residual, relative to the eigenvalue
MAX_KRYLOV_DIMENSION = 64
#: Converged folds are removed from the batch, which copies it, once the others are less than this fraction of it.
COMPACTION_FRACTION = 0.85


class FoldComponents(NamedTuple):
    embeddings: np.ndarray  # (samples, components), of every row, including those that the fold leaves out
    variance: np.ndarray  # (components,), adjusted


@dataclass(frozen=True)
class _Projectors:
    """For each fold, the projection onto the rows in `mask` that is orthogonal to `basis`."""

    mask: np.ndarray  # (folds, samples)
    basis: np.ndarray  # (folds, k, samples), orthonormal

    def apply(self, vectors: np.ndarray) -> np.ndarray:
        """Return the projections of `vectors` (folds, samples)."""
        return _orthogonalize(vectors * self.mask, self.basis)

    def select(self, folds: np.ndarray) -> _Projectors:
        return _Projectors(self.mask[folds], self.basis[folds])


def fit_fold_components(
    features: np.ndarray, fitted_mask: np.ndarray, component_count: int, alpha: float
) -> list[FoldComponents]:
    """Fit up to `component_count` components to each fold's rows of `features` (samples, features).

    `fitted_mask` (folds, samples) selects the rows of each fold, and `alpha` must be positive.
    """
    x = features - features.mean(0)
    mask = fitted_mask.astype(x.dtype)
    row_counts = fitted_mask.sum(1)
    mean_directions = _normalize_rows(mask)
    projectors = _Projectors(mask, mean_directions[:, None])
    column_energies = mask @ x**2 - (mean_directions @ x) ** 2
    rounding_energy = np.vdot(x, x) / x.shape[1] * (100 * np.finfo(x.dtype).eps) ** 2

    embeddings = np.zeros((*mask.shape, component_count), x.dtype)
    variances = np.zeros((len(mask), component_count))
    folds = np.arange(len(mask))
    for component in range(component_count):
        # 1. Start from the feature of highest variance, in the folds where more than rounding error remains.
        scores = projectors.apply(x.T[column_energies.argmax(1)])
        remaining_mask = (np.vecdot(scores, scores) > rounding_energy) & (component < row_counts[folds] - 1)
        if not remaining_mask.any():
            break
        folds = folds[remaining_mask]
        projectors = projectors.select(remaining_mask)
        column_energies = column_energies[remaining_mask]

        # 2. Select the features, and refit the loading by PCA on them.
        support, scores = _find_supports(x, projectors, scores[remaining_mask], alpha)
        loadings = _compute_leading_loadings(x, projectors, support, scores)
        all_scores = loadings @ x.T
        fold_means = np.vecdot(all_scores, projectors.mask) / row_counts[folds]
        embeddings[folds, :, component] = all_scores - fold_means[:, None]

        # 3. Deflate. The second projection removes the rounding error of the first.
        scores = projectors.apply(projectors.apply(all_scores))
        variances[folds, component] = np.vecdot(scores, scores) / (row_counts[folds] - 1)
        directions = _normalize_rows(scores)
        projectors = _Projectors(projectors.mask, np.concatenate([projectors.basis, directions[:, None]], 1))
        column_energies -= (directions @ x) ** 2

    return [
        FoldComponents(fold_embeddings[:, variance > 0], variance[variance > 0])
        for fold_embeddings, variance in zip(embeddings, variances, strict=True)
    ]


def _find_supports(
    x: np.ndarray, projectors: _Projectors, scores: np.ndarray, alpha: float
) -> tuple[np.ndarray, np.ndarray]:
    """Run `iterate_inverse_power` for each fold, from a single feature whose projected `scores` are given.

    Returns the mask (folds, features) of the final iterate's non-zero entries, and its scores (folds, samples).
    """
    support = np.zeros((len(scores), x.shape[1]), bool)
    final_scores = np.empty_like(scores)
    folds = np.arange(len(scores))
    pending_mask = np.ones(len(scores), bool)
    score_norms = np.linalg.norm(scores, axis=1)
    objectives = 1 / score_norms
    for iteration in range(2, MAX_ITERATIONS + 1):
        iterates = (scores * (objectives / score_norms)[:, None]) @ x
        iterates -= iterates.clip(-alpha, alpha)
        scores = projectors.apply(iterates @ x.T)
        score_norms = np.linalg.norm(scores, axis=1)
        penalties = (1 - alpha) * np.sqrt(np.vecdot(iterates, iterates)) + alpha * np.abs(iterates).sum(1)
        previous_objectives = objectives
        objectives = penalties / score_norms

        is_decreasing = previous_objectives - objectives >= RELATIVE_TOLERANCE * objectives
        finished_mask = pending_mask & ~(is_decreasing & (iteration < MAX_ITERATIONS))
        support[folds[finished_mask]] = iterates[finished_mask] != 0
        final_scores[folds[finished_mask]] = scores[finished_mask]
        pending_mask &= ~finished_mask
        if not pending_mask.any():
            break
        if pending_mask.mean() < COMPACTION_FRACTION:
            projectors = projectors.select(pending_mask)
            state = (folds, scores, score_norms, objectives, pending_mask)
            folds, scores, score_norms, objectives, pending_mask = (values[pending_mask] for values in state)
    return support, final_scores


def _compute_leading_loadings(
    x: np.ndarray, projectors: _Projectors, support: np.ndarray, start_scores: np.ndarray
) -> np.ndarray:
    """Return the leading right singular vector (folds, features) of each fold's data on its `support`.

    The Lanczos method, with full reorthogonalization, finds the left singular vector from `start_scores`.
    """
    feature_weights = support.astype(x.dtype)
    krylov_basis = np.empty((len(support), 0, len(x)), x.dtype)
    gram_products = krylov_basis
    residuals = start_scores
    for _ in range(MAX_KRYLOV_DIMENSION):
        directions = _normalize_rows(residuals)
        products = projectors.apply((projectors.apply(directions) @ x * feature_weights) @ x.T)
        krylov_basis = np.concatenate([krylov_basis, directions[:, None]], 1)
        gram_products = np.concatenate([gram_products, products[:, None]], 1)

        eigenvalues, eigenvectors = np.linalg.eigh(krylov_basis @ gram_products.mT)
        residuals = _orthogonalize(np.vecmat(eigenvectors[..., -1], gram_products), krylov_basis)
        converged_mask = np.linalg.norm(residuals, axis=1) <= EIGENVECTOR_TOLERANCE * eigenvalues[:, -1]
        if converged_mask.all():
            break
        # A zero direction leaves a converged fold unchanged.
        residuals = _orthogonalize(residuals, krylov_basis) * ~converged_mask[:, None]

    loadings = _normalize_rows(np.vecmat(eigenvectors[..., -1], gram_products) @ x * feature_weights)
    largest_entries = np.take_along_axis(loadings, np.abs(loadings).argmax(1, keepdims=True), 1)
    return loadings * np.sign(largest_entries)


def _orthogonalize(vectors: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return `vectors` (folds, samples) without their parts along the orthonormal `basis` (folds, k, samples)."""
    return vectors - np.vecmat(np.matvec(basis, vectors), basis)


def _normalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Return `vectors` (folds, n) at unit length. A zero row stays zero."""
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(norms > 0, norms, 1)
