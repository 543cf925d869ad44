"""Landmark and gaze metrics, shared by validation and `gazebio test`. A missing label is NaN, and so is its error."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from gazebio.geometry.angles import compute_gaze_angles_deg, compute_gaze_vectors
from gazebio.geometry.crop_transforms import compute_segment_length_px
from gazebio.models.gaze_head import swap_pairs
from gazebio.models.scheme import LandmarkScheme

FAILURE_NME_PERCENT = 10.0  # the threshold of the failure rate and the AUC on WFLW and 300-W
#: A subject's offset is estimated from the eyes that it corrects, so fewer would hide much of their error.
MIN_OFFSET_EYE_COUNT = 10
MIN_GAIN_STD_DEG = 0.5  # of the true angles within subjects; the gain is undefined below it


def compute_nme_percent(points_px: Tensor, true_points_px: Tensor, scheme: LandmarkScheme) -> Tensor:
    """Return the mean distance (batch,) of `points_px` (batch, points, 2) in % of the outer corners' distance."""
    corner_distance_px = compute_segment_length_px(scheme.get_outer_corners(true_points_px))
    return 100 * (points_px - true_points_px).norm(dim=-1).nanmean(1) / corner_distance_px


def compute_angular_error_deg(gaze: Tensor, true_gaze: Tensor) -> Tensor:
    """Return the angle (...) between the vectors `gaze` and `true_gaze` (..., 3), of any length."""
    return torch.atan2(torch.linalg.cross(gaze, true_gaze).norm(dim=-1), (gaze * true_gaze).sum(-1)).rad2deg()


def compute_open_error(openness_logit: Tensor, is_open: Tensor) -> Tensor:
    """Return 1 for each eye that is misclassified as open or closed, and else 0."""
    return ((openness_logit > 0).float() - is_open).abs()


def average_eye_pairs(gaze: Tensor, has_partner: Tensor) -> Tensor:
    """Return unit `gaze` (batch, 3), averaged with the partner's where there is one. The partner's crop is mirrored."""
    partner_gaze = swap_pairs(gaze) * gaze.new_tensor([-1, 1, 1])
    return normalize(gaze + partner_gaze.where(has_partner[:, None], 0), dim=-1)


def summarize_nme(nme_percent: np.ndarray) -> dict[str, float]:
    """Return the mean and median NME, the failure rate and the AUC. A missed face is infinite: it only fails.

    The AUC is the area under the cumulative error distribution up to `FAILURE_NME_PERCENT`, scaled to at most 1.
    """
    nme_percent = nme_percent[~np.isnan(nme_percent)]
    return {
        "nme": compute_finite_mean(nme_percent),
        "median_nme": compute_finite_median(nme_percent),
        "failure_rate": compute_finite_mean(nme_percent > FAILURE_NME_PERCENT),
        "auc": compute_finite_mean((1 - nme_percent / FAILURE_NME_PERCENT).clip(0)),
    }


def summarize_gaze(gaze: np.ndarray, true_gaze: np.ndarray, subjects: Sequence[str]) -> dict[str, float]:
    """Return the angular errors and the gains of `gaze` (eyes, 3) against `true_gaze`, which must be finite.

    The gain is the least-squares slope of predicted against true angle, with an intercept for each subject.
    """
    angles_deg = compute_gaze_angles_deg(gaze)
    true_angles_deg = compute_gaze_angles_deg(true_gaze)
    errors_deg = _compute_errors_deg(gaze, true_gaze)

    subject_errors_deg = []
    corrected_angles_deg = np.full_like(angles_deg, np.nan)
    centered_true_deg = np.empty_like(angles_deg)
    for indices in group_indices(subjects).values():
        subject_errors_deg.append(errors_deg[indices].mean())
        centered_true_deg[indices] = true_angles_deg[indices] - true_angles_deg[indices].mean(0)
        if len(indices) >= MIN_OFFSET_EYE_COUNT:
            offset_deg = np.median(angles_deg[indices] - true_angles_deg[indices], axis=0)
            corrected_angles_deg[indices] = angles_deg[indices] - offset_deg
    corrected_errors_deg = _compute_errors_deg(compute_gaze_vectors(corrected_angles_deg), true_gaze)

    variances = (centered_true_deg**2).mean(0)
    covariances = (centered_true_deg * angles_deg).mean(0)
    gain_x, gain_y = covariances / np.where(variances >= MIN_GAIN_STD_DEG**2, variances, np.nan)
    return {
        "gaze_deg": compute_finite_mean(errors_deg),
        "median_gaze_deg": compute_finite_median(errors_deg),
        "subject_mean_gaze_deg": compute_finite_mean(np.array(subject_errors_deg)),
        "gaze_without_offset_deg": compute_finite_mean(corrected_errors_deg),
        "gain_x": float(gain_x),
        "gain_y": float(gain_y),
    }


def group_indices(labels: Sequence[str]) -> dict[str, np.ndarray]:
    """Return the indices at which each of `labels` occurs, in order of first occurrence."""
    indices_by_label: dict[str, list[int]] = {}
    for index, label in enumerate(labels):
        indices_by_label.setdefault(label, []).append(index)
    return {label: np.array(indices) for label, indices in indices_by_label.items()}


def compute_finite_mean(values: np.ndarray) -> float:
    """Return the mean of the finite `values`, or NaN if there is none."""
    finite_values = values[np.isfinite(values)]
    return float(finite_values.mean()) if len(finite_values) else math.nan


def compute_finite_median(values: np.ndarray) -> float:
    """Return the median of the finite `values`, or NaN if there is none."""
    finite_values = values[np.isfinite(values)]
    return float(np.median(finite_values)) if len(finite_values) else math.nan


def _compute_errors_deg(gaze: np.ndarray, true_gaze: np.ndarray) -> np.ndarray:
    return compute_angular_error_deg(torch.tensor(gaze).double(), torch.tensor(true_gaze).double()).numpy()
