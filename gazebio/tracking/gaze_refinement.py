"""Subject-specific gaze refinement, fitted on the recording itself.

The networks are subject-independent, so the particulars of one face show up as noise in their predictions. A strongly
regularized ridge regression from this subject's eye crops to those predictions keeps what eye movement explains and
removes the rest. Only the high-frequency part of that correction is applied, so gaze averaged over one second is the
network's, whatever else the recording contains. Gaze itself is not filtered, and saccades stay sharp.
"""

import numpy as np
import torch
from torch import Tensor

from gazebio.geometry.gaze import rotate_gaze
from gazebio.models.clnf import apply_log_tone
from gazebio.threads import limit_threads
from gazebio.tracking.measurements import FrameMeasurements

POOLING_GRID = (10, 16)  # rows and columns of cells over the central region of an eye crop
PIXEL_FEATURE_COUNT = POOLING_GRID[0] * POOLING_GRID[1]
MODEL_FEATURE_COUNT = 128
MODEL_FEATURE_WEIGHT = 0.35  # relative to the pixel features, which generalize worse across head poses
RIDGE_PENALTIES = (0.05, 0.015, 0.005, 0.0015)  # as fractions of the pixel features' variance, strongest first
# A penalty is too strong if the residual exceeds this multiple of the frame-to-frame noise. The limit falls as the
# standard deviation of the head's rotation grows, because pixels are then no longer linear in gaze.
MAX_RESIDUAL_RATIOS = (5.5, 2.5)
HEAD_ROTATION_STDS_RAD = (0.025, 0.06)
DUPLICATE_FRAME_FRACTION = 0.1  # a frame is a duplicate if its change is below this fraction of the 80th percentile
MAX_CORRECTION_RAD = 0.05
HIGH_PASS_RADIUS_S = 0.5
MAX_GAIN = 1.5  # by which the regression's shrinkage is undone
MIN_FRAME_COUNT = 30  # the correction ramps up from here
FULL_WEIGHT_FRAME_COUNT = 90


def extract_appearance_features(crops: Tensor, model_features: np.ndarray) -> np.ndarray:
    """Return the regression inputs (batch, 2, PIXEL_FEATURE_COUNT + MODEL_FEATURE_COUNT) of both eyes.

    `crops` is (batch, 2, height, width), and `model_features` (batch, 2, MODEL_FEATURE_COUNT) is from the eye model.
    """
    height, width = crops.shape[-2:]
    central_region = crops[..., height * 3 // 16 : -height * 3 // 16, width // 8 : -width // 8]
    cells = torch.nn.functional.adaptive_avg_pool2d(central_region, POOLING_GRID)
    pixel_features = torch.nn.functional.layer_norm(apply_log_tone(cells).flatten(2), [PIXEL_FEATURE_COUNT])
    return np.concatenate([pixel_features.cpu().numpy(), model_features], -1)


def refine_gaze(measurements: FrameMeasurements) -> FrameMeasurements:
    """Return one subject's `measurements`, with gaze regressed from appearance where both eyes have a gaze."""
    valid_mask = np.isfinite(measurements.gaze).all((1, 2))
    weight = min((valid_mask.sum() - MIN_FRAME_COUNT) / (FULL_WEIGHT_FRAME_COUNT - MIN_FRAME_COUNT), 1)
    if weight <= 0:
        return measurements

    # The regression works in crop axes: a crop shows gaze relative to the line of sight, wherever the head is.
    crop_axes = measurements.eye_axes[valid_mask]
    gaze = measurements.gaze.copy()
    predicted_xy = rotate_gaze(crop_axes.mT, gaze[valid_mask])[..., :2]
    head_rotation_std_rad = np.linalg.norm(measurements.pose[valid_mask, 3:5].std(0))
    max_residual_ratio = float(np.interp(head_rotation_std_rad, HEAD_ROTATION_STDS_RAD, MAX_RESIDUAL_RATIOS))
    with limit_threads():
        design = _build_design_matrix(measurements.appearance[valid_mask])
        regressed_xy = _fit_ridge(design, predicted_xy, max_residual_ratio)

    # A residual far beyond the noise, such as a single large saccade, is a real movement.
    correction_xy = (regressed_xy - predicted_xy).clip(-MAX_CORRECTION_RAD, MAX_CORRECTION_RAD)
    correction_xy -= _compute_moving_average(correction_xy, measurements.timestamp_s[valid_mask], HIGH_PASS_RADIUS_S)
    refined_xy = predicted_xy + weight * correction_xy
    refined_z = -np.sqrt((1 - np.square(refined_xy).sum(-1, keepdims=True)).clip(0))
    gaze[valid_mask] = rotate_gaze(crop_axes, np.concatenate([refined_xy, refined_z], -1))
    return measurements._replace(gaze=gaze)


def _compute_moving_average(values: np.ndarray, times_s: np.ndarray, radius_s: float) -> np.ndarray:
    """Return the mean of `values` (frames, eyes, axes) within `radius_s` of each of `times_s`."""
    times_s = np.maximum.accumulate(times_s)
    starts = times_s.searchsorted(times_s - radius_s)
    stops = times_s.searchsorted(times_s + radius_s, side="right")
    sums = np.cumulative_sum(values, axis=0, dtype=float, include_initial=True)
    return (sums[stops] - sums[starts]) / (stops - starts)[:, None, None]


def _build_design_matrix(appearance: np.ndarray) -> np.ndarray:
    """Return the centered features (frames, features) of both eyes, each kind scaled to its weight."""
    frame_count = len(appearance)
    centered = appearance - appearance.mean(0)
    pixel_features = centered[..., :PIXEL_FEATURE_COUNT].reshape(frame_count, -1)
    model_features = centered[..., PIXEL_FEATURE_COUNT:].reshape(frame_count, -1)
    pixel_scale = np.sqrt(frame_count) / (np.linalg.norm(pixel_features) + 1e-3)
    model_scale = MODEL_FEATURE_WEIGHT * (np.sqrt(frame_count) / (np.linalg.norm(model_features) + 1e-3))
    return np.hstack([pixel_features * pixel_scale, model_features * model_scale], dtype=np.float32)


def _fit_ridge(design: np.ndarray, targets: np.ndarray, max_residual_ratio: float) -> np.ndarray:
    """Return the fitted values of `targets` (frames, eyes, axes), rescaled to undo the shrinkage.

    Each axis uses the strongest penalty whose residual is within `max_residual_ratio` times the noise.
    """
    centered = targets - targets.mean(0)
    noise = _estimate_noise(design, targets.mean(1))
    inputs = torch.from_numpy(design)
    covariance = inputs.T @ inputs / len(inputs)
    cross_covariance = inputs.T @ torch.from_numpy(centered).flatten(1).float() / len(inputs)
    selected = centered
    pending_axes_mask = np.ones(2, bool)
    for penalty in RIDGE_PENALTIES:
        factor = torch.linalg.cholesky(covariance + penalty * torch.eye(len(covariance)))
        fitted = (inputs @ torch.cholesky_solve(cross_covariance, factor)).numpy().reshape(targets.shape)
        fitted *= ((fitted * centered).sum(0) / ((fitted * fitted).sum(0) + 1e-12)).clip(max=MAX_GAIN)
        selected = np.where(pending_axes_mask, fitted, selected)
        pending_axes_mask &= (centered - fitted).mean(1).std(0) > max_residual_ratio * noise
        if not pending_axes_mask.any():
            break
    return selected + targets.mean(0)


def _estimate_noise(design: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the median absolute step of `targets` (frames, axes): for white noise, about its standard deviation.

    Duplicate frames, which recorders insert to keep their frame rate, are excluded: their steps are zero.
    """
    change = np.linalg.norm(np.diff(design, axis=0), axis=1)
    distinct_mask = change >= DUPLICATE_FRAME_FRACTION * np.percentile(change, 80)
    return np.median(np.abs(np.diff(targets, axis=0))[distinct_mask], 0)
