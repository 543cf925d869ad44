import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import norm

from gazebio.identity.threshold import ThresholdCalibration


def make_matcher(subject_count):
    return SimpleNamespace(subjects=range(subject_count), prior_impostor_std=0.08)


@pytest.mark.parametrize(("subject_count", "score_std"), [(3, 0.08), (10, 0.08), (100, 0.08), (100, 0.2)])
def test_thresholds_meet_false_accept_rate_for_gaussian_scores(subject_count, score_std):
    matcher = make_matcher(subject_count)
    shape = (100, subject_count, min(subject_count - 1, 80))  # galleries, impostors, enrolled subjects
    false_accept_rates = []
    for scores in np.random.default_rng(0).normal(0, score_std, shape):
        calibration = ThresholdCalibration(scores.max(1), scores.ravel(), np.empty(0))
        identification_threshold = calibration.compute_threshold(matcher, 0.05)
        verification_threshold = calibration.compute_threshold(matcher, 0.05, verification=True)
        identification_rate = 1 - norm.cdf(identification_threshold / score_std) ** subject_count
        verification_rate = norm.sf(verification_threshold / score_std)
        false_accept_rates.append([identification_rate, verification_rate])
    for mean_rate in np.mean(false_accept_rates, 0):
        assert 0.01 < mean_rate < 0.055
    assert np.max(false_accept_rates) < 0.25


def test_threshold_is_infinite_without_impostor_scores():
    assert ThresholdCalibration(*np.empty((3, 0))).compute_threshold(make_matcher(2), 0.05) == math.inf
