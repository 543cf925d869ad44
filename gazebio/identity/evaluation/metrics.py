"""Biometric performance metrics, with confidence intervals from a bootstrap over subjects."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr
lazy from scipy.stats import binomtest
lazy from sklearn.metrics import auc, confusion_matrix_at_thresholds

BOOTSTRAP_COUNT = 1000
BOOTSTRAP_QUANTILES = (0.025, 0.975)
#: 95 %, with the conventional critical value z = 1.96.
WILSON_CONFIDENCE_LEVEL = 2 * ndtr(1.96) - 1
CURVE_POINT_COUNT = 200


class DetCurve(NamedTuple):
    """The false accept and false reject rates at increasing thresholds, from accepting all scores to accepting none."""

    false_accept_rate: np.ndarray
    false_reject_rate: np.ndarray


@dataclass(frozen=True)
class ScoreMatrix:
    """The scores of probes against subjects, with NaN for subjects who were not enrolled in a probe's fold."""

    probe_indices: np.ndarray  # (probes,), indices into the samples
    true_classes: np.ndarray  # (probes,), column indices of `scores`
    scores: np.ndarray  # (probes, subjects)

    @classmethod
    def concatenate(cls, matrices: Sequence[ScoreMatrix]) -> Self:
        """Stack the rows of `matrices`."""
        return cls(
            np.concatenate([matrix.probe_indices for matrix in matrices]),
            np.concatenate([matrix.true_classes for matrix in matrices]),
            np.concatenate([matrix.scores for matrix in matrices]),
        )

    def select(self, mask: np.ndarray) -> ScoreMatrix:
        """Return the rows where `mask` is true."""
        return ScoreMatrix(self.probe_indices[mask], self.true_classes[mask], self.scores[mask])

    @property
    def probe_count(self) -> int:
        return len(self.probe_indices)

    @cached_property
    def ranked_classes(self) -> np.ndarray:
        """The classes (probes, subjects) by descending score. Ties are broken randomly, so they score at chance."""
        tie_breakers = np.random.default_rng(0).random(self.scores.shape)
        return np.lexsort([tie_breakers, -self.scores])

    @cached_property
    def ranks(self) -> np.ndarray:
        """The 1-based rank (probes,) of each probe's true subject."""
        return (self.ranked_classes == self.true_classes[:, None]).argmax(1) + 1

    @property
    def rank1(self) -> float:
        """The fraction of probes whose best match is correct."""
        return float((self.ranks == 1).mean())

    @cached_property
    def gallery_sizes(self) -> np.ndarray:
        """The number of enrolled subjects (probes,) in each probe's fold."""
        return np.isfinite(self.scores).sum(1)

    @property
    def genuine_scores(self) -> np.ndarray:
        """Each probe's score (probes,) against its true subject."""
        return self.scores[np.arange(self.probe_count), self.true_classes]

    @cached_property
    def impostor_mask(self) -> np.ndarray:
        """The mask (probes, subjects) of scores against enrolled subjects other than the true one."""
        return np.isfinite(self.scores) & (np.arange(self.scores.shape[1]) != self.true_classes[:, None])

    def compute_chance_level(self, rank: int = 1) -> float:
        """Return the expected rank-`rank` accuracy of random guessing."""
        return float(np.minimum(rank / self.gallery_sizes, 1).mean())

    def compute_cmc_curve(self) -> np.ndarray:
        """Return the cumulative match characteristic: the rank-N accuracy for N = 1, 2, ..."""
        return np.bincount(self.ranks - 1, minlength=self.gallery_sizes.max()).cumsum() / self.probe_count

    def compute_confusion_matrix(self) -> np.ndarray:
        """Return the probe counts (true subject, best match)."""
        subject_count = self.scores.shape[1]
        counts = np.zeros((subject_count, subject_count), int)
        np.add.at(counts, (self.true_classes, self.ranked_classes[:, 0]), 1)
        return counts

    def compute_det_curve(self) -> DetCurve:
        """Return the verification error rates, with every probe claiming to be every enrolled subject."""
        return compute_error_rates(self.genuine_scores, self.scores[self.impostor_mask])

    def compute_rank1_interval(self) -> tuple[float, float]:
        """Return the 95 % confidence interval of rank-1: the union of the bootstrap and Wilson intervals.

        The bootstrap alone would give a zero-width interval for a perfect result.
        """
        subject_indices, draw_counts = self._bootstrap
        correct_mask = self.ranks == 1
        correct_counts = draw_counts @ np.bincount(subject_indices, correct_mask)
        probe_counts = draw_counts @ np.bincount(subject_indices)
        low, high = np.quantile(correct_counts / probe_counts, BOOTSTRAP_QUANTILES)
        binomial = binomtest(int(correct_mask.sum()), self.probe_count)
        wilson = binomial.proportion_ci(WILSON_CONFIDENCE_LEVEL, method="wilson")
        return float(min(low, wilson.low)), float(max(high, wilson.high))

    def compute_eer_interval(self) -> tuple[float, float]:
        """Return the 95 % bootstrap interval of the equal error rate, from score histograms per subject."""
        subject_indices, draw_counts = self._bootstrap
        impostor_scores = self.scores[self.impostor_mask]
        impostor_rows, _ = self.impostor_mask.nonzero()
        quantiles = np.linspace(0, 1, CURVE_POINT_COUNT)
        bin_edges = np.unique([np.quantile(self.genuine_scores, quantiles), np.quantile(impostor_scores, quantiles)])

        def compute_cdfs(scores: np.ndarray, score_subjects: np.ndarray) -> np.ndarray:
            """Return the cumulative distribution (resamples, bins) of `scores` in each resample."""
            histograms = np.zeros((draw_counts.shape[1], len(bin_edges) + 1))
            np.add.at(histograms, (score_subjects, np.searchsorted(bin_edges, scores, "right")), 1)
            cumulative_counts = (draw_counts @ histograms).cumsum(1)
            return cumulative_counts / cumulative_counts[:, -1:]

        false_accept_rates = 1 - compute_cdfs(impostor_scores, subject_indices[impostor_rows])
        false_reject_rates = compute_cdfs(self.genuine_scores, subject_indices)
        eers = [compute_eer(curve) for curve in map(DetCurve, false_accept_rates, false_reject_rates, strict=True)]
        low, high = np.quantile(eers, BOOTSTRAP_QUANTILES)
        return float(low), float(high)

    @cached_property
    def _bootstrap(self) -> tuple[np.ndarray, np.ndarray]:
        """Each probe's index among the probed subjects, and how often each is drawn (resamples, subjects)."""
        probed_classes, subject_indices = np.unique(self.true_classes, return_inverse=True)
        subject_count = len(probed_classes)
        probabilities = np.full(subject_count, 1 / subject_count)
        return subject_indices, np.random.default_rng(0).multinomial(subject_count, probabilities, BOOTSTRAP_COUNT)


def compute_error_rates(genuine_scores: np.ndarray, impostor_scores: np.ndarray) -> DetCurve:
    """Return the error rates with each distinct score as the lowest accepted one, and with nothing accepted.

    A genuine score of -inf is rejected at every threshold.
    """
    finite_genuine_scores = genuine_scores[np.isfinite(genuine_scores)]
    scores = np.concatenate([finite_genuine_scores, impostor_scores], dtype=np.float64)
    is_genuine = np.arange(len(scores)) < len(finite_genuine_scores)
    # scikit-learn orders the counts by decreasing threshold, and omits the threshold that accepts nothing.
    true_rejects, _, _, true_accepts, _ = confusion_matrix_at_thresholds(is_genuine, scores, pos_label=True)
    true_rejects = np.append(true_rejects[::-1], len(impostor_scores))
    false_rejects = len(genuine_scores) - np.append(true_accepts[::-1], 0)
    return DetCurve(1 - true_rejects / len(impostor_scores), false_rejects / len(genuine_scores))


def compute_eer(curve: DetCurve) -> float:
    """Return the equal error rate, interpolated linearly between the two adjacent thresholds."""
    return float(np.interp(0, curve.false_reject_rate - curve.false_accept_rate, curve.false_reject_rate))


def compute_roc_auc(curve: DetCurve) -> float:
    """Return the area under the ROC curve: the probability that a genuine score exceeds an impostor score."""
    return float(auc(curve.false_accept_rate, 1 - curve.false_reject_rate))


def compute_true_accept_rate(curve: DetCurve, max_false_accept_rate: float) -> float:
    """Return the highest true accept rate among the thresholds that meet `max_false_accept_rate`."""
    allowed_mask = curve.false_accept_rate <= max_false_accept_rate + 1e-12
    return float(1 - curve.false_reject_rate[allowed_mask].min())


def downsample_curve(curve: DetCurve) -> DetCurve:
    """Return points of `curve` to store and plot: log-spaced in false accept rate, linear in false reject rate."""
    false_accept_grid = np.geomspace(1e-4, 1, CURVE_POINT_COUNT)
    false_reject_grid = np.linspace(0, 1, CURVE_POINT_COUNT)
    false_accept_indices = np.searchsorted(-curve.false_accept_rate, -false_accept_grid)
    false_reject_indices = np.searchsorted(curve.false_reject_rate, false_reject_grid)
    grid_indices = np.concatenate([false_accept_indices, false_reject_indices])
    # The preceding points preserve the corners of the step function.
    preceding_indices = (grid_indices - 1).clip(min=0)
    indices = np.unique([0, *grid_indices, *preceding_indices, len(curve.false_accept_rate) - 1])
    return DetCurve(curve.false_accept_rate[indices], curve.false_reject_rate[indices])
