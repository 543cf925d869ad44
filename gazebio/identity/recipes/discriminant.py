"""A shrinkage discriminant, fitted to a gallery: removes stimulus effects and whitens the features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import cholesky, get_lapack_funcs
from scipy.spatial.distance import cdist

#: The shrinkage that is added per unit of the ratio of features to windows.
SHRINKAGE_PER_FEATURE_RATIO = 0.1
BACKFITTING_ITERATIONS = 3


@dataclass(frozen=True)
class Discriminant:
    """One feature set of the enrolled recordings, which are compared by cosine similarity after whitening."""

    stimulus_means: np.ndarray  # (stimuli + 1, features); the last row is for a stimulus that is not enrolled
    enrolled_features: np.ndarray  # (recordings, features), each minus its stimulus mean
    feature_std: np.ndarray  # (features,), the unit of `compute_distances`
    whitening: np.ndarray  # (features, features)

    @classmethod
    def fit(cls, windows: Sequence[np.ndarray], subjects: np.ndarray, stimuli: np.ndarray, shrinkage: float) -> Self:
        """Fit to each recording's window features (windows, features), subject index and stimulus index.

        The between-subject covariance is whitened too: within one session, large differences between subjects are
        partly session effects, so no single direction should dominate.
        """
        recording_means = np.array([features.mean(0) for features in windows])
        stimulus_means, centered = _remove_stimulus_effects(recording_means, subjects, stimuli)
        templates = compute_group_means(centered, subjects)
        expected = stimulus_means[stimuli] + templates[subjects]
        residuals = np.concatenate([features - mean for features, mean in zip(windows, expected, strict=True)])
        feature_std = residuals.std(0)
        feature_std += 0.05 * np.median(feature_std) + 1e-4

        deviations = (residuals, stimulus_means[:-1] - stimulus_means[-1], templates)
        scaled = np.concatenate([deviation / len(deviation) ** 0.5 for deviation in deviations]) / feature_std
        total_shrinkage = shrinkage + SHRINKAGE_PER_FEATURE_RATIO * len(feature_std) / len(residuals)
        ridge = total_shrinkage * np.eye(len(feature_std), dtype=np.float32)
        upper = cholesky(scaled.T @ scaled + ridge, check_finite=False)
        inverse, _ = get_lapack_funcs("trtri", [upper])(upper)
        # C order, as after loading from a file, so that a stored gallery gives bit-identical scores.
        whitening = np.divide(inverse, feature_std[:, None], order="C")
        return cls(stimulus_means, centered, feature_std, whitening)

    @classmethod
    def from_whitened(cls, features: np.ndarray, subjects: np.ndarray, stimuli: np.ndarray) -> Self:
        """Fit only the stimulus effects, for `features` (recordings, features) that are already whitened."""
        ones = np.ones(features.shape[1], np.float32)
        return cls(*_remove_stimulus_effects(features, subjects, stimuli), ones, np.diag(ones))

    def compute_directions(self, centered: np.ndarray) -> np.ndarray:
        """Return the whitened unit vectors of the rows of `centered`."""
        whitened = centered @ self.whitening
        return whitened / (np.linalg.norm(whitened, axis=1, keepdims=True) + 1e-3)

    def compute_distances(self, centered: np.ndarray, templates: np.ndarray) -> np.ndarray:
        """Return the RMS distance, in `feature_std`, from each row of `centered` to its nearest template."""
        squared_distances = cdist(centered / self.feature_std, templates / self.feature_std, "sqeuclidean")
        return np.sqrt(squared_distances.min(1) / len(self.feature_std))


def compute_group_means(features: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the mean row of `features` for each group index in `groups`, which must be contiguous from 0."""
    counts = np.bincount(groups)
    sums = np.add.reduceat(features[np.argsort(groups, kind="stable")], counts.cumsum() - counts)
    return sums / counts[:, None].astype(features.dtype)


def _remove_stimulus_effects(
    features: np.ndarray, subjects: np.ndarray, stimuli: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the stimulus means and the centered `features`, by backfitting additive subject and stimulus effects.

    Subject effects are fitted first, so a confounded effect is attributed to the subject.
    """
    grand_mean = features.mean(0)
    effects = np.zeros((stimuli.max() + 1, len(grand_mean)), np.float32)
    for _ in range(BACKFITTING_ITERATIONS):
        templates = compute_group_means(features - grand_mean - effects[stimuli], subjects)
        effects = compute_group_means(features - grand_mean - templates[subjects], stimuli)
    return np.vstack([grand_mean + effects, grand_mean]), features - grand_mean - effects[stimuli]
