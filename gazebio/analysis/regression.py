"""Bayesian linear regression of the gaze error on the gaze angles and the eye appearance.

Each fixation on a target has a bias, so a few targets constrain the weights only weakly. The fit therefore averages
over a grid of priors, from no correction to a large one, and over the noise level, weighted by the model evidence
(Bishop, Pattern Recognition and Machine Learning, 2006, sections 3.4 and 3.5).

Shapes: N samples, T targets, F features, P priors, L noise levels.
"""

import math
from dataclasses import replace
from itertools import product
from statistics import median
from typing import NamedTuple

import numpy as np

from gazebio.analysis.correction import GazeCorrection
from gazebio.errors import InputError

#: The gain of an axis stays near 1 if the targets' standard deviation along it is below this.
_MIN_TARGET_STD_DEG = 1.5
_MAX_FOLD_COUNT = 9
_REWEIGHTING_STEP_COUNT = 8

#: The noise is the bias of a fixation. Its median is this multiple of the within-target scatter, clipped to the range.
_NOISE_TO_SCATTER_RATIO = 6.0
_NOISE_RANGE_DEG = (0.05, 1.4)
#: For targets of one sample, which have no scatter: the residual of an unseen subject within MPIIGaze's sessions.
_SINGLE_SAMPLE_NOISE_DEG = 2.1
#: The noise level has a log-normal hyperprior, which is evaluated at these z-scores.
_NOISE_LOG_STD = 0.6
_NOISE_Z_SCORES = np.arange(-4, 2.1, 0.5)

#: The grid of prior standard deviations. Crosstalk is the weight of one axis in the other.
_OFFSET_STDS_DEG = (0.0, 4.0)
_GAIN_STDS = (0.15, 0.6)
_APPEARANCE_STDS_DEG = (0.0, 1.0, 4.0, 16.0)
_CROSSTALK_STD = 0.12

#: With fewer targets, appearance is not fitted, and the offset is selected instead of averaged.
_MIN_FULL_FIT_TARGET_COUNT = 4
#: Fixation biases are correlated, so the effective number of targets is capped.
_MAX_EFFECTIVE_TARGET_COUNT = 12

#: For each axis, the likely cause of a negative gain.
_MIRRORING_CAUSES = {
    "horizontal": "x_px is measured from the right edge, or camera.mirrored or table.flip_x is wrong",
    "vertical": "y_px is measured from the bottom edge instead of the top",
}


class _TargetStatistics(NamedTuple):
    """The sufficient statistics of each target's samples."""

    features: np.ndarray  # (T, F), means; the first two are the gaze angles
    target_deg: np.ndarray  # (T, 2), means
    covariances: np.ndarray  # (T, F + 2, F + 2), of [features, target_deg]
    sample_counts: np.ndarray  # (T,)

    @property
    def gaze_deg(self) -> np.ndarray:
        return self.features[:, :2]

    def exclude_targets(self, indices: np.ndarray) -> _TargetStatistics:
        return _TargetStatistics(*(np.delete(array, indices, 0) for array in self))


def fit_bayesian_correction(features: np.ndarray, target_deg: np.ndarray, target_ids: np.ndarray) -> GazeCorrection:
    """Return the correction from `features` (N, F) to `target_deg` (N, 2), with its accuracy and precision.

    `features` are the two gaze angles in degrees, then any appearance features. `target_ids` (N,) group the samples by
    target. Raises `InputError` if gaze and targets are anticorrelated.
    """
    order = np.argsort(target_ids, kind="stable")
    group_starts = np.flatnonzero(np.diff(target_ids[order])) + 1
    groups = np.split(np.hstack([features, target_deg])[order], group_starts)
    means, covariances = map(np.array, zip(*map(_compute_robust_moments, groups), strict=True))
    statistics = _TargetStatistics(
        means[:, :-2], means[:, -2:], covariances, np.array([len(group) for group in groups])
    )
    _check_not_mirrored(statistics)

    correction = _fit_statistics(statistics)
    return replace(
        correction,
        held_out_deg=_cross_validate_deg(statistics),
        precision_deg=_compute_precision_deg(correction, groups),
        targets=len(groups),
    )


def _compute_robust_moments(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and covariance of one target's [features, target_deg] rows, without outliers in gaze error."""
    errors_deg = samples[:, -2:] - samples[:, :2]
    deviations_deg = np.linalg.norm(errors_deg - np.median(errors_deg, axis=0), axis=1)
    inliers = samples[deviations_deg <= 3 * np.median(deviations_deg)]
    return inliers.mean(0), np.cov(inliers.T, bias=True)


def _cross_validate_deg(statistics: _TargetStatistics) -> float:
    """Return the median error of the held-out targets in k-fold cross-validation; NaN for a single target."""
    target_count = len(statistics.features)
    if target_count < 2:
        return np.nan
    errors_deg: list[float] = []
    for fold in np.array_split(np.arange(target_count), min(_MAX_FOLD_COUNT, target_count)):
        correction = _fit_statistics(statistics.exclude_targets(fold))
        errors_deg += _compute_norms(correction.predict(statistics.features[fold]) - statistics.target_deg[fold])
    return median(errors_deg)


def _compute_precision_deg(correction: GazeCorrection, groups: list[np.ndarray]) -> float:
    """Return the RMS sample-to-sample change of the residual, as a median over the targets."""
    rms_distances_deg = []
    for samples in groups:
        residuals_deg = correction.predict(samples) - samples[:, -2:]
        distances_deg = _compute_norms(np.diff(residuals_deg, axis=0))
        if distances_deg:
            rms_distances_deg.append(math.sqrt(math.sumprod(distances_deg, distances_deg) / len(distances_deg)))
    return median(rms_distances_deg) if rms_distances_deg else np.nan


def _compute_target_weights(statistics: _TargetStatistics) -> np.ndarray:
    """Return robust weights (T,) in (0, 1], which are low for targets that the subject did not fixate.

    This is iteratively reweighted least squares of gaze on target position, regularized towards the identity.
    """
    weights = np.ones(len(statistics.features))
    ridge = _MIN_TARGET_STD_DEG**2 * np.eye(2)
    for _ in range(_REWEIGHTING_STEP_COUNT):
        x = statistics.target_deg - weights @ statistics.target_deg / weights.sum()
        y = statistics.gaze_deg - weights @ statistics.gaze_deg / weights.sum()
        weighted_x: np.ndarray = x.T * weights
        coefficients = np.linalg.solve(weighted_x @ x + ridge, weighted_x @ y + ridge)
        residuals_deg = _compute_norms(x @ coefficients - y)
        cutoff_deg = max(3 * median(residuals_deg), 0.5)
        weights = 1 / (1 + (np.array(residuals_deg) / cutoff_deg) ** 4)
    return weights


def _check_not_mirrored(statistics: _TargetStatistics) -> None:
    """Raise `InputError` if gaze and target have a correlation below -0.5 on either axis, beyond the noise."""
    target_and_gaze_deg = np.hstack([statistics.target_deg, statistics.gaze_deg])
    covariance = np.cov(target_and_gaze_deg.T, bias=True, aweights=_compute_target_weights(statistics))
    for axis, (axis_name, cause) in enumerate(_MIRRORING_CAUSES.items()):
        target_variance = covariance[axis, axis]
        gaze_variance = covariance[axis + 2, axis + 2]
        cross_covariance = covariance[axis, axis + 2]
        is_anticorrelated = cross_covariance < -0.5 * np.sqrt(target_variance * gaze_variance)
        standard_error = _NOISE_RANGE_DEG[1] * np.sqrt(target_variance / len(statistics.features))
        is_significant = cross_covariance < -2 * standard_error
        if target_variance > _MIN_TARGET_STD_DEG**2 and is_anticorrelated and is_significant:
            raise InputError(
                f"{axis_name} gaze is anticorrelated with the targets (gain {cross_covariance / target_variance:.2f}). "
                f"They are probably mirrored: {cause}. Otherwise, check that their times match the recording."
            )


def _fit_statistics(statistics: _TargetStatistics) -> GazeCorrection:
    """Return the evidence-weighted posterior mean, without accuracy and precision."""
    target_count, feature_count = statistics.features.shape
    is_full_fit = target_count >= _MIN_FULL_FIT_TARGET_COUNT
    fits_appearance = is_full_fit and feature_count > 2

    # Weighted moments of the centred design matrix.
    target_weights = _compute_target_weights(statistics)
    target_weights *= min(1, _MAX_EFFECTIVE_TARGET_COUNT / target_weights.sum())
    feature_mean = target_weights @ statistics.features / target_weights.sum()
    moments, scatter_deg = _compute_design_moments(statistics, feature_mean, target_weights)

    # The posterior under each prior and noise level.
    appearance_stds_deg = _APPEARANCE_STDS_DEG if fits_appearance else (0.0,)
    hyperparameters = np.array(list(product(_OFFSET_STDS_DEG, _GAIN_STDS, appearance_stds_deg)))
    target_variances = np.cov(statistics.target_deg.T, bias=True, aweights=target_weights).diagonal()
    prior_stds = _build_prior_stds(hyperparameters, target_variances, feature_count)
    median_noise_deg = np.clip(_NOISE_TO_SCATTER_RATIO * scatter_deg, *_NOISE_RANGE_DEG)
    if np.median(statistics.sample_counts) == 1:
        median_noise_deg = _SINGLE_SAMPLE_NOISE_DEG
    posterior_means, evidence = _compute_posteriors(moments, prior_stds, median_noise_deg)

    # With few targets, select between offset and no offset, so that unbiased gaze is not shifted by a noisy estimate.
    if not is_full_fit:
        has_offset = hyperparameters[:, 0] > 0
        evidence_with_offset = evidence[:, has_offset].sum((0, 1)).prod()
        evidence_without_offset = evidence[:, ~has_offset].sum((0, 1)).prod()
        evidence[:, has_offset != (evidence_with_offset > evidence_without_offset)] = 0

    # Model averaging. The regression predicts the error, so the identity is added to the gaze slopes.
    coefficients = np.einsum("lpaf,lpa->fa", posterior_means, evidence / evidence.sum((0, 1)))
    slopes = coefficients[1:]
    offset_deg = coefficients[0] - feature_mean @ slopes
    return GazeCorrection(
        matrix=_convert_to_tuples(slopes[:2] + np.eye(2)),
        offset_deg=tuple(offset_deg.tolist()),
        appearance_deg=_convert_to_tuples(slopes[2:]) if fits_appearance else (),
    )


def _compute_design_moments(
    statistics: _TargetStatistics, feature_mean: np.ndarray, target_weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the weighted second moments (F + 3, F + 3) of [1, centred features, gaze error], and the scatter.

    The scatter is the within-target standard deviation of the gaze error per axis, in degrees.
    """
    target_count, feature_count = statistics.features.shape
    errors_deg = statistics.target_deg - statistics.gaze_deg
    design = np.column_stack([np.ones(target_count), statistics.features - feature_mean, errors_deg])
    between_moments = (design.T * target_weights) @ design

    # The Jacobian of [1, features, target - gaze] with respect to [features, target].
    jacobian = np.eye(feature_count + 3, feature_count + 2, -1)
    jacobian[-2:, :2] = -np.eye(2)
    within_moments = jacobian @ statistics.covariances @ jacobian.T
    error_variances = within_moments[:, -1, -1] + within_moments[:, -2, -2]
    scatter_deg = math.sqrt(abs(median(error_variances)) / 2)
    return between_moments + np.tensordot(target_weights, within_moments, 1), scatter_deg


def _build_prior_stds(hyperparameters: np.ndarray, target_variances: np.ndarray, feature_count: int) -> np.ndarray:
    """Return the prior standard deviations (P, 2 axes, 1 + F) for rows of [offset, gain, appearance] (P, 3)."""
    offset_std_deg, gain_std, appearance_std_deg = hyperparameters.T[..., None, None]
    slope_stds = np.where(np.eye(2), gain_std, _CROSSTALK_STD)
    prior_stds = np.empty((len(hyperparameters), 2, 1 + feature_count))
    prior_stds[..., :1] = offset_std_deg
    prior_stds[..., 1:3] = slope_stds * target_variances / (target_variances + _MIN_TARGET_STD_DEG**2)
    prior_stds[..., 3:] = appearance_std_deg / math.sqrt(max(feature_count - 2, 1))
    return prior_stds


def _compute_posteriors(
    moments: np.ndarray, prior_stds: np.ndarray, median_noise_deg: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior means (L, P, 2 axes, 1 + F) and the unnormalized evidence (L, P, 2 axes)."""
    z_scores = _NOISE_Z_SCORES[:, None, None]
    noise_variances = (median_noise_deg * np.exp(_NOISE_LOG_STD * z_scores)) ** 2

    # In the eigenbasis of the prior-scaled Gram matrix, the weights are independent with standard normal priors.
    scaled_gram = prior_stds[..., None] * moments[:-2, :-2] * prior_stds[..., None, :]
    eigenvalues, eigenvectors = np.linalg.eigh(scaled_gram)
    eigenvalues = eigenvalues.clip(0)
    basis = prior_stds[..., None] * eigenvectors
    projections = np.vecmat(moments[-2:, :-2], basis)
    means = projections / (eigenvalues + noise_variances[..., None])

    # The negative log evidence: data fit, Occam factor, likelihood normalizer and noise hyperprior.
    data_fit = (moments.diagonal()[-2:] - np.vecdot(means, projections)) / noise_variances
    log_determinant = np.log1p(eigenvalues / noise_variances[..., None]).sum(-1)
    normalizer = moments[0, 0] * np.log(noise_variances)
    negative_log_evidence = (data_fit + log_determinant + normalizer + z_scores**2) / 2
    return np.matvec(basis, means), np.exp(negative_log_evidence.min((0, 1)) - negative_log_evidence)


def _compute_norms(vectors: np.ndarray) -> list[float]:
    return np.linalg.norm(vectors, axis=1).tolist()


def _convert_to_tuples(matrix: np.ndarray) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, matrix.tolist()))
