import numpy as np
import pytest

from gazebio.signals.sampling import compute_median_interval, estimate_sampling_rate_hz


def test_rate_is_robust_to_rounded_duplicate_and_missing_timestamps():
    times_s = np.delete(np.arange(900) / 29.97, np.s_[100:160]).round(3).repeat(2)
    assert estimate_sampling_rate_hz(times_s) == pytest.approx(29.97, abs=0.01)


@pytest.mark.parametrize(("steps_ms", "expected_hz"), [([4, 4, 4, 8], 200), ([10, 20], 200 / 3), ([4] * 99 + [8], 250)])
def test_rate_counts_long_steps_only_if_they_are_frequent(steps_ms, expected_hz):
    assert estimate_sampling_rate_hz(np.cumsum(steps_ms * 50) / 1000) == pytest.approx(expected_hz, rel=0.005)


def test_median_interval_includes_duplicate_timestamps():
    assert compute_median_interval(np.array([0, 0, 0, 4, 10])) == 2


@pytest.mark.parametrize("estimator", [estimate_sampling_rate_hz, compute_median_interval])
def test_single_timestamp_gives_nan(estimator):
    assert np.isnan(estimator(np.array([3.0])))
