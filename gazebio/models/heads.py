"""Classifier heads over embeddings, and the metric-learning losses that train embeddings for them.

A head is a module that is constructed from the enrolled `embeddings` (N, D) and their `classes` (N,), which are
contiguous from 0. It maps probes (P, D) to scores (P, classes) on any scale; a higher score is a better match.
"""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
lazy from sklearn.svm import SVC

from gazebio.errors import InputError
from gazebio.targets import import_target


def standardize(features: Tensor, reference: Tensor) -> Tensor:
    """Return `features` z-scored by the column statistics of `reference`. A constant column is only centered."""
    variance = reference.var(0, correction=0)
    return (features - reference.mean(0)) / torch.where(variance > 0, variance, 1).sqrt()


def compute_squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """Return the squared Euclidean distances (N, M) between the rows of `a` (N, D) and `b` (M, D)."""
    return (a.square().sum(1, keepdim=True) + b.square().sum(1) - 2 * a @ b.T).clamp(min=0)


class KnnHead(nn.Module):
    """k-nearest-neighbor classifier over `embeddings` (N, D) with the class indices `classes` (N,)."""

    def __init__(self, embeddings: Tensor, classes: Tensor, k: int = 1) -> None:
        super().__init__()
        self.embeddings = nn.Buffer(embeddings)
        self.classes = nn.Buffer(classes)
        self.k = min(k, len(embeddings))

    def forward(self, probes: Tensor) -> Tensor:
        """Return the scores (probes, classes).

        With k = 1 a score is the negative RMS distance to the nearest embedding of the class. With k > 1 it is the
        number of votes, and that distance breaks ties.
        """
        mean_squared = compute_squared_distances(probes, self.embeddings) / max(1, probes.shape[1])
        distances = (mean_squared + 1e-12).sqrt()
        zeros = distances.new_zeros(len(probes), int(self.classes.max()) + 1)
        classes = self.classes.expand_as(distances)
        class_distances = zeros.scatter_reduce(1, classes, distances, "amin", include_self=False)
        if self.k == 1:
            return -class_distances
        neighbor_classes = self.classes[distances.topk(self.k, largest=False).indices]
        votes = zeros.scatter_add(1, neighbor_classes, torch.ones_like(neighbor_classes, dtype=zeros.dtype))
        return votes + 1 / (1 + class_distances)


class SvmHead(nn.Module):
    """One-vs-one SVM with an RBF kernel and gamma = 1 / D. libsvm fits it; the decision function is differentiable."""

    def __init__(self, embeddings: Tensor, classes: Tensor, c: float) -> None:
        super().__init__()
        self.gamma = 1 / embeddings.shape[1]
        labels = classes.cpu().numpy()
        class_count = int(labels.max()) + 1
        # With one sample per class, scikit-learn warns that the labels could be regression targets.
        warnings.filterwarnings("ignore", "The number of unique classes is greater")
        svm = SVC(C=c, gamma=self.gamma).fit(embeddings.detach().cpu().numpy(), labels)

        # scikit-learn negates libsvm's coefficients in the binary case.
        sign = -1 if class_count == 2 else 1
        intercepts = np.zeros((class_count, class_count))
        intercepts[np.triu_indices(class_count, 1)] = sign * svm.intercept_

        # Row r of `dual_coef_` holds each support vector's coefficient against the r-th of the other classes.
        vector_classes = labels[svm.support_]
        dual_rows = np.arange(class_count - 1)
        opposing_classes = dual_rows + (dual_rows >= vector_classes[:, None])
        coefficients = np.zeros((len(vector_classes), class_count))
        np.put_along_axis(coefficients, opposing_classes, np.abs(svm.dual_coef_.T), axis=1)

        self.support_vectors = nn.Buffer(embeddings.detach()[svm.support_])
        self.support_counts = svm.n_support_.tolist()
        self.coefficients = nn.Buffer(embeddings.new_tensor(coefficients))
        self.intercepts = nn.Buffer(embeddings.new_tensor(intercepts - intercepts.T))

    def forward(self, probes: Tensor) -> Tensor:
        """Return the scores (probes, classes): the fraction of pairwise decisions won, with margins breaking ties."""
        kernel = (-self.gamma * compute_squared_distances(probes, self.support_vectors)).exp()
        blocks = zip(kernel.split(self.support_counts, 1), self.coefficients.split(self.support_counts), strict=True)
        kernel_sums = torch.stack([class_kernel @ coefficients for class_kernel, coefficients in blocks], 1)
        margins = kernel_sums - kernel_sums.mT + self.intercepts  # (probes, class, opposing class)

        votes = (margins > 0).sum(2)
        total_margin = margins.sum(2)
        tie_breaker = total_margin / (3 * (total_margin.abs() + 1))
        return (votes + tie_breaker) / (len(self.support_counts) - 1)


class HeadSettings(Protocol):
    """The fields of a recipe that configure its classifier head."""

    @property
    def head(self) -> str | Mapping[str, Any]: ...
    @property
    def k(self) -> int: ...
    @property
    def svm_c(self) -> float: ...


def build_head(settings: HeadSettings, embeddings: Tensor, classes: Tensor) -> nn.Module:
    """Fit the head that `settings` selects to standardized `embeddings`. With one class, the SVM becomes k-NN."""
    if isinstance(settings.head, Mapping):
        return _build_custom_head(settings.head, embeddings, classes)
    if settings.head == "svm" and classes.max() > 0:
        return SvmHead(embeddings, classes, settings.svm_c)
    return KnnHead(embeddings, classes, settings.k)


def _build_custom_head(config: Mapping[str, Any], embeddings: Tensor, classes: Tensor) -> nn.Module:
    """Return the head that `config["_target_"]` names. A gallery stores its arguments, so they stay plain values."""
    target = config["_target_"]
    head_class = import_target(target, "recipe.head._target_")
    arguments = {name: value for name, value in config.items() if name != "_target_"}
    try:
        inspect.signature(head_class).bind(embeddings, classes, **arguments)
    except TypeError as error:
        raise InputError(
            f"recipe.head._target_={target} must accept (embeddings, classes, **{arguments}): {error}."
        ) from None
    with torch.enable_grad():  # a head may train itself in its constructor
        head = head_class(embeddings, classes, **arguments).eval().requires_grad_(False)
    shape = tuple(head(embeddings[:1]).shape)
    expected_shape = 1, int(classes.max()) + 1
    if shape != expected_shape:
        raise InputError(
            f"recipe.head._target_={target} must return scores {expected_shape} for one probe, not {shape}."
        )
    return head


def reorder_scores(head_scores: Tensor, similarities: Tensor) -> Tensor:
    """Permute each row of `similarities` (probes, classes) so that it ranks the classes as `head_scores` does.

    A head's votes are relative, and their scale depends on the number of classes. Similarities are absolute, so one
    threshold on the result is valid for every head.
    """
    class_order = head_scores.argsort(dim=1, descending=True, stable=True)
    return similarities.scatter(1, class_order, similarities.sort(1, descending=True).values)


def compute_soft_nearest_neighbor_loss(
    embeddings: Tensor, classes: Tensor, sessions: Tensor, temperature: float
) -> Tensor:
    """Return the mean negative log probability that an embedding's soft nearest neighbor has the same class.

    Pairs with the same class and session are masked out, so that encoding the session does not lower the loss.
    Embeddings without a positive from another session are not used as anchors.
    """
    standardized = standardize(embeddings, embeddings)
    logits = -compute_squared_distances(standardized, standardized) / (standardized.shape[1] * temperature)
    same_class = classes[:, None] == classes
    same_session = sessions[:, None] == sessions
    positive_mask = same_class & ~same_session
    ignored_mask = same_class & same_session
    anchor_mask = positive_mask.any(1)

    anchor_logits = logits[anchor_mask]
    log_total = anchor_logits.masked_fill(ignored_mask[anchor_mask], -torch.inf).logsumexp(1)
    log_positive = anchor_logits.masked_fill(~positive_mask[anchor_mask], -torch.inf).logsumexp(1)
    return (log_total - log_positive).sum() / anchor_mask.sum().clamp(min=1)


def compute_pair_loss(embeddings: Tensor, temperature: float) -> Tensor:
    """Return the NT-Xent loss on the cosines of centered `embeddings`, whose rows 2i and 2i + 1 are a positive pair."""
    with torch.autocast(embeddings.device.type, enabled=False):
        directions = nn.functional.normalize(embeddings - embeddings.mean(0))
        logits = (directions @ directions.T / temperature).fill_diagonal_(-torch.inf)
    positive_indices = torch.arange(len(directions), device=directions.device) ^ 1
    return nn.functional.cross_entropy(logits, positive_indices)
