import numpy as np
import pytest

from gazebio.analysis.regression import fit_bayesian_correction
from tests.analysis.tracks import GRID_PX, compute_gaze_towards

GRID_DEG = compute_gaze_towards(GRID_PX)
SAMPLES_PER_TARGET = 20


def compute_mean_error_deg(gaze_deg):
    return np.linalg.norm(gaze_deg - GRID_DEG, axis=-1).mean()


@pytest.mark.parametrize("target_count", [1, 2, 5, 9])
def test_noisy_targets_preserve_unbiased_gaze_and_correct_a_large_offset(target_count):
    rng = np.random.default_rng(0)
    centre_first_order = [4, 0, 8, 2, 6, 1, 3, 5, 7]
    target_deg = GRID_DEG[centre_first_order[:target_count]].repeat(SAMPLES_PER_TARGET, 0)
    target_ids = np.arange(target_count).repeat(SAMPLES_PER_TARGET)
    errors_by_offset_deg = {0: [], 8: []}
    baseline_errors_deg = []  # the error of subtracting the mean offset
    for offset_deg in [0, 8] * 8:
        biases_deg = rng.normal(0, 1.5, (target_count, 2))
        gaze_deg = target_deg + offset_deg + biases_deg[target_ids] + rng.normal(0, 0.8, target_deg.shape)
        correction = fit_bayesian_correction(gaze_deg, target_deg, target_ids)
        errors_by_offset_deg[offset_deg].append(compute_mean_error_deg(correction.predict(GRID_DEG + offset_deg)))
        baseline_errors_deg.append(np.linalg.norm(biases_deg.mean(0)))
    assert np.mean(errors_by_offset_deg[0]) < 0.5 * np.mean(baseline_errors_deg) + (0.7 if target_count > 1 else 0)
    assert np.mean(errors_by_offset_deg[8]) < 2.5


def test_five_noisy_targets_correct_most_of_a_halved_gain_and_a_small_offset():
    rng = np.random.default_rng(0)
    centre_deg = GRID_DEG.mean(0)
    distorted_deg = (GRID_DEG - centre_deg) * [1, 0.5] + centre_deg + [0, 2]
    target_ids = np.arange(5).repeat(SAMPLES_PER_TARGET)
    target_deg = GRID_DEG[::2][target_ids]
    corrected_deg = []
    for _ in range(20):
        fixations_deg = distorted_deg[::2] + rng.normal(0, 0.7, (5, 2))
        gaze_deg = fixations_deg[target_ids] + rng.normal(0, 0.5, target_deg.shape)
        corrected_deg.append(fit_bayesian_correction(gaze_deg, target_deg, target_ids).predict(distorted_deg))
    assert compute_mean_error_deg(np.array(corrected_deg)) < 0.25 * compute_mean_error_deg(distorted_deg)


@pytest.mark.parametrize("target_count", [1, 2, 3, 5, 9])
def test_targets_of_one_noisy_sample_reduce_the_error_on_average(target_count):
    rng = np.random.default_rng(0)
    errors_deg = []
    for _ in range(20):
        offset_deg = rng.normal(0, 3, 2)
        target_deg = rng.uniform(-10, 10, (target_count, 2))
        gaze_deg = target_deg + offset_deg + rng.normal(0, 2, target_deg.shape)
        correction = fit_bayesian_correction(gaze_deg, target_deg, np.arange(target_count))
        points_deg = rng.uniform(-10, 10, (50, 2))
        calibrated_error_deg = np.linalg.norm(correction.predict(points_deg + offset_deg) - points_deg, axis=1).mean()
        errors_deg.append((calibrated_error_deg, np.linalg.norm(offset_deg)))
    calibrated_deg, uncalibrated_deg = np.mean(errors_deg, axis=0)
    assert calibrated_deg < uncalibrated_deg
