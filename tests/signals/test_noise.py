import numpy as np

from gazebio.signals.noise import apply_median_filter, estimate_noise_std


def test_noise_estimate_is_robust_to_saccades():
    rng = np.random.default_rng(0)
    fixations_deg = rng.uniform(-10, 10, (100, 2)).repeat(30, 0)
    noise_deg = rng.normal(0, [0.5, 1], fixations_deg.shape)
    np.testing.assert_allclose(estimate_noise_std(fixations_deg + noise_deg), [0.5, 1], rtol=0.1)


def test_median_filter_removes_spikes_and_preserves_steps_and_gaps():
    expected = np.array([0.0] * 6 + [5] * 6 + [np.nan] * 3 + [9])[:, None]
    values = expected.copy()
    values[2] = 50
    np.testing.assert_array_equal(apply_median_filter(np.arange(16) / 10, values, 0.3), expected)
