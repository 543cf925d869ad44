import numpy as np
import pytest

from gazebio.errors import InputError
from gazebio.signals.resampling import find_nearest_samples, resample_linear, resample_nearest


def test_linear_resampling_reproduces_a_ramp_and_preserves_gaps():
    times_s = np.cumsum(np.random.default_rng(0).uniform(0.025, 0.04, 200))
    times_s[100:] += 1
    values = 3 * times_s[:, None]
    values[50] = np.nan
    resampled = resample_linear(times_s, values, 100)[:, 0]
    grid_s = times_s[0] + np.arange(len(resampled)) / 100
    in_gap = (grid_s > times_s[99] + 0.02) & (grid_s < times_s[100] - 0.02)
    at_missing_sample = abs(grid_s - times_s[50]) < 0.008
    valid_mask = (grid_s < times_s[49]) | (grid_s > times_s[100])
    assert np.isnan(resampled[in_gap | at_missing_sample]).all()
    np.testing.assert_allclose(resampled[valid_mask], 3 * grid_s[valid_mask])


def test_linear_resampling_at_the_source_rate_is_the_identity():
    values = np.array([[1.0], [np.nan], [3], [np.nan], [5], [6]])
    np.testing.assert_allclose(resample_linear(np.arange(6) / 30, values, 30), values)


def test_linear_resampling_rejects_an_oversized_grid():
    with pytest.raises(InputError, match="rate_hz=30 exceeds the limit"):
        resample_linear(np.array([0, 0.01, 1e9]), np.zeros((3, 1)), 30)


def test_nearest_resampling_interpolates_only_short_gaps():
    times_s = np.array([0, 1.2, 3, 7])
    resampled = resample_nearest(times_s, 10 * times_s[:, None], rate_hz=1, max_gap_s=2)
    np.testing.assert_allclose(resampled[:, 0], [0, 12, 20, 30, np.nan, np.nan, np.nan, 70])


def test_nearest_samples_are_masked_in_gaps():
    indices, is_near = find_nearest_samples(np.array([5, 6.2, 8]), rate_hz=1)
    assert indices.tolist() == [0, 1, 1, 2]
    assert is_near.tolist() == [True, True, False, True]
