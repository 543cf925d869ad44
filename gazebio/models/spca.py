"""Sparse PCA by the nonlinear inverse power method of Hein and Bühler (2010), and the layer that it fits."""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Self

import numpy as np
from scipy.linalg import eigh, get_blas_funcs
from torch import Tensor, nn

RELATIVE_TOLERANCE = 1e-5
MAX_ITERATIONS = 200
BISECTION_STEPS = 12
#: The range of log(alpha / (1 - alpha)) that is searched for a target cardinality.
ALPHA_LOGIT_RANGE = (-12.0, 6.0)


class SparsePCA(nn.Module):
    """Centers its input and projects it on sparse loadings. Training updates only the non-zero loadings."""

    mean: Tensor
    variance: Tensor

    def __init__(self, mean: Tensor, loadings: Tensor, variance: Tensor) -> None:
        """Store `mean` (features,), `loadings` (components, features) and the adjusted `variance` (components,)."""
        super().__init__()
        self.loadings = nn.Parameter(loadings)
        self.register_buffer("mean", mean)
        self.register_buffer("variance", variance)

    @property
    def support(self) -> Tensor:
        """The mask (components, features) of non-zero loadings."""
        return self.loadings != 0

    @classmethod
    def fit(cls, features: Tensor, component_count: int, *, alpha: float, cardinality: int | None = None) -> Self:
        """Fit `component_count` components to `features` (samples, features), or fewer if their rank is lower.

        `alpha` in [0, 1) controls sparsity; 0 is ordinary PCA. If `cardinality` is set, `alpha` is ignored, and each
        component uses the value that comes closest to that number of non-zero loadings.
        """
        mean = features.detach().mean(0)
        centered = (features.detach() - mean).cpu().numpy()
        max_count = min(component_count, len(features) - 1)
        components = list(islice(_extract_components(centered, alpha, cardinality), max_count))
        loadings = np.array([loading for loading, _ in components]).reshape(len(components), len(mean))
        variances = [variance for _, variance in components]
        return cls(mean, mean.new_tensor(loadings), mean.new_tensor(variances))

    def forward(self, features: Tensor) -> Tensor:
        # Multiplying by the mask keeps the gradient of the zero loadings at zero.
        return (features - self.mean) @ (self.loadings * self.support).T

    def count_components(self, variance_fraction: float) -> int:
        """Return the number of leading components that explain `variance_fraction` of what all components explain."""
        return count_leading_components(self.variance, variance_fraction)

    def truncate(self, component_count: int) -> Self:
        """Return a layer with only the first `component_count` components."""
        loadings = self.loadings.detach()[:component_count].clone()
        return type(self)(self.mean, loadings, self.variance[:component_count])


def count_leading_components(variance: Tensor, variance_fraction: float) -> int:
    """Return the number of leading entries of `variance` (components,) that reach `variance_fraction` of its sum."""
    if not len(variance):
        return 0
    cumulative_variance = variance.double().cumsum(0)
    return int((cumulative_variance < variance_fraction * cumulative_variance[-1]).sum()) + 1


def iterate_inverse_power(x: np.ndarray, alpha: float) -> Iterator[tuple[np.ndarray, float]]:
    """Yield each iterate f and its objective λ = ((1 − α)‖f‖₂ + α‖f‖₁) / ‖Xf‖₂ until λ stops decreasing.

    `x` is the centered data X (samples, features). The first iterate selects the feature of highest variance.
    """
    f = np.zeros(x.shape[1], x.dtype)
    f[np.einsum("ij,ij->j", x, x).argmax()] = 1
    previous_objective = np.inf
    for _ in range(MAX_ITERATIONS):
        scores = x @ f
        score_norm = float(scores @ scores) ** 0.5
        penalty = (1 - alpha) * float(f @ f) ** 0.5 + alpha * float(np.abs(f).sum())
        objective = penalty / score_norm
        yield f, objective
        if previous_objective - objective < RELATIVE_TOLERANCE * objective:
            return
        previous_objective = objective
        # The next iterate is λ times the gradient of ‖Xf‖₂, soft-thresholded at α.
        scaled_gradient = (scores * (objective / score_norm)) @ x
        f = scaled_gradient - np.minimum(np.maximum(scaled_gradient, -alpha), alpha)


def _extract_components(x: np.ndarray, alpha: float, cardinality: int | None) -> Iterator[tuple[np.ndarray, float]]:
    """Yield each loading vector and its variance, deflating `x` in place until only rounding error remains.

    Deflation by the scores is Gram-Schmidt orthogonalization, so the variances are the QR-adjusted ones.
    """
    x = np.ascontiguousarray(x)
    rank_one_update = get_blas_funcs("ger", [x])
    rounding_energy = np.vdot(x, x) * (100 * np.finfo(x.dtype).eps) ** 2
    while np.vdot(x, x) > rounding_energy:
        # 1. Select the features.
        support = _find_support(x, alpha) if cardinality is None else _search_support(x, cardinality)

        # 2. Refit the loading by PCA on those features, through the smaller of the two Gram matrices.
        selected = x.take(support, axis=1)
        if len(support) < len(x):
            direction = _compute_leading_eigenvector(selected.T @ selected)
        else:
            direction = _compute_leading_eigenvector(selected @ selected.T) @ selected
        sign = np.sign(direction[np.abs(direction).argmax()])
        loading = np.zeros(x.shape[1], x.dtype)
        loading[support] = direction / np.linalg.norm(direction) * sign

        scores = x @ loading
        energy = float(scores @ scores)
        yield loading, energy / (len(x) - 1)

        # 3. Project the scores out of the data.
        x = rank_one_update(-1 / energy, scores @ x, scores, a=x.T, overwrite_a=True).T


def _compute_leading_eigenvector(gram: np.ndarray) -> np.ndarray:
    last_index = len(gram) - 1
    _, eigenvectors = eigh(gram, subset_by_index=[last_index, last_index], check_finite=False)
    return eigenvectors[:, 0]


def _find_support(x: np.ndarray, alpha: float) -> np.ndarray:
    """Return the indices of the non-zero entries of the converged iterate."""
    if alpha == 0:
        return np.arange(x.shape[1])
    final_iterate, _ = deque(iterate_inverse_power(x, alpha), maxlen=1).pop()
    return np.flatnonzero(final_iterate)


def _search_support(x: np.ndarray, cardinality: int) -> np.ndarray:
    """Return the support whose size is closest to `cardinality`, by bisection on the logit of alpha."""
    low, high = ALPHA_LOGIT_RANGE
    best_support = _find_support(x, 0)
    for _ in range(BISECTION_STEPS):
        logit = (low + high) / 2
        support = _find_support(x, float(1 / (1 + np.exp(-logit))))
        best_support = min(best_support, support, key=lambda indices: abs(len(indices) - cardinality))
        if len(support) == cardinality:
            break
        if len(support) > cardinality:
            low = logit
        else:
            high = logit
    return best_support
