"""Confound baselines: 1-NN on properties of a recording that are unrelated to visual exploration."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike

from gazebio.geometry.angles import compute_gaze_vectors
from gazebio.identity.evaluation.folds import score_features
from gazebio.identity.evaluation.metrics import ScoreMatrix
from gazebio.identity.evaluation.protocols import Fold
from gazebio.identity.samples import BiometricSample, encode_subjects, select_common_rate_hz
from gazebio.models.heads import KnnHead
from gazebio.signals.gaps import find_runs
from gazebio.signals.noise import estimate_noise_std

#: Decimating every track to a low rate leaves less trace of each camera's original rate.
MAX_EQUALIZED_RATE_HZ = 15
#: Noise is added to every track up to this quantile of the tracks' noise levels.
EQUALIZED_NOISE_QUANTILE = 0.95


class Confound(NamedTuple):
    """A confound's name for use in a sentence, and its feature extractor, which returns NaN if a sample lacks it."""

    name: str
    extract_features: Callable[[BiometricSample], ArrayLike]


def _extract_gap_features(sample: BiometricSample) -> np.ndarray:
    """Return the logarithms of the missing fraction, the gaps per second, and the median and maximum gap duration."""
    missing_mask = np.isnan(sample.resample(sample.gaze_deg, sample.rate_hz)[:, 0])
    gap_starts, gap_stops = find_runs(missing_mask).T
    gap_durations_s = (gap_stops - gap_starts) / sample.rate_hz
    gap_rate_hz = len(gap_durations_s) / sample.duration_s
    duration_statistics = [np.median(gap_durations_s), gap_durations_s.max()] if len(gap_durations_s) else [0, 0]
    return np.log(np.array([missing_mask.mean(), gap_rate_hz, *duration_statistics]) + 0.01)


def _extract_timing_features(sample: BiometricSample) -> np.ndarray:
    """Return the logarithms of location and dispersion statistics of the frame intervals."""
    intervals_ms = 1000 * np.diff(sample.time_s)
    q05, q25, q50, q75, q95 = np.quantile(intervals_ms, [0.05, 0.25, 0.5, 0.75, 0.95])
    jitter_ms = np.median(np.abs(np.diff(intervals_ms)))
    statistics_ms = [1000 / sample.rate_hz, q05, q50, q95, q75 - q25, q95 - q05, jitter_ms]
    # Differences below 0.1 ms are rounding error in the timestamps.
    return np.log(np.round(statistics_ms, 1) + 0.5)


def _extract_noise_features(sample: BiometricSample) -> np.ndarray:
    """Return the log noise level of each axis at lags of one and two frames, which differ if the tracker smooths."""
    noise_deg = [estimate_noise_std(sample.gaze_deg[::lag]) for lag in (1, 2)]
    return np.log(np.nan_to_num(noise_deg).ravel() + 1e-3)


#: Keyed as in "audit" of metrics.json.
CONFOUNDS = {
    "mean_gaze": Confound("mean gaze", lambda sample: sample.gaze_deg[sample.valid_mask].mean(0).round(3)),
    "head_pose": Confound("head pose", lambda sample: sample.mean_head_pose),
    "lost_frames": Confound("the pattern of missing frames", _extract_gap_features),
    "length": Confound("recording duration", lambda sample: [round(sample.duration_s, 3)]),
    "frame_timing": Confound("frame timing", _extract_timing_features),
    "noise": Confound("tracker noise", _extract_noise_features),
}


def score_confounds(samples: Sequence[BiometricSample], folds: Sequence[Fold]) -> dict[str, ScoreMatrix | None]:
    """Return the scores of each confound baseline on the samples that have its features; None if no fold remains."""
    _, classes = encode_subjects(samples)
    used_indices = np.unique(np.concatenate([np.concatenate(fold) for fold in folds]))
    matrices = {}
    for key, confound in CONFOUNDS.items():
        used_features = np.array([confound.extract_features(samples[index]) for index in used_indices], float)
        features = np.full((len(samples), used_features.shape[1]), np.nan)
        features[used_indices] = used_features
        matrices[key] = _score_baseline(features, classes, folds)
    return matrices


def compute_confound_accuracies(samples: Sequence[BiometricSample], folds: Sequence[Fold]) -> dict[str, float | None]:
    """Return the rank-1 accuracy of each confound baseline, or None if the tracks lack its features."""
    return {key: matrix.rank1 if matrix else None for key, matrix in score_confounds(samples, folds).items()}


def equalize_rate_and_noise(samples: Sequence[BiometricSample]) -> list[BiometricSample]:
    """Return `samples` at one uniform rate, with white noise added to each axis up to a common level.

    A sample is returned unchanged if resampling would leave it fewer than two valid frames.
    """
    rate_hz = select_common_rate_hz(samples, MAX_EQUALIZED_RATE_HZ)
    gazes_deg = [sample.resample(sample.gaze_deg, rate_hz) for sample in samples]
    noise_stds_deg = np.nan_to_num([estimate_noise_std(gaze_deg) for gaze_deg in gazes_deg])
    target_std_deg = np.quantile(noise_stds_deg, EQUALIZED_NOISE_QUANTILE, axis=0)
    added_stds_deg = np.sqrt((target_std_deg**2 - noise_stds_deg**2).clip(min=0))

    rng = np.random.default_rng(0)
    equalized_samples = []
    for sample, gaze_deg, added_std_deg in zip(samples, gazes_deg, added_stds_deg, strict=True):
        gaze_deg += rng.normal(0, added_std_deg, gaze_deg.shape)
        time_s = np.arange(len(gaze_deg)) / rate_hz
        right_eye = compute_gaze_vectors(gaze_deg).astype(np.float32)
        equalized = replace(sample, time_s=time_s, gaze_deg=gaze_deg, right_eye=right_eye, cache={})
        equalized_samples.append(equalized if equalized.valid_mask.sum() > 1 else sample)
    return equalized_samples


def _score_baseline(features: np.ndarray, classes: np.ndarray, folds: Sequence[Fold]) -> ScoreMatrix | None:
    """Score `folds` by 1-NN on `features` (samples, D), skipping the samples whose features are NaN."""
    available_mask = np.isfinite(features).all(1)
    matrices = []
    for fold in folds:
        enrolled = fold.enrolled[available_mask[fold.enrolled]]
        probes = fold.probes[available_mask[fold.probes] & np.isin(classes[fold.probes], classes[enrolled])]
        if len(probes) and len(set(classes[enrolled])) > 1:
            matrix = score_features(Fold(enrolled, probes), classes, torch.from_numpy(features), KnnHead)
            # Rounding makes equal features tie, so that floating-point error does not rank them.
            matrices.append(replace(matrix, scores=matrix.scores.round(5)))
    return ScoreMatrix.concatenate(matrices) if matrices else None
