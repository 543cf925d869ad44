import numpy as np

from gazebio.analysis.dwell import ScreenSamples, bin_durations_s


def test_binned_durations_match_a_millisecond_grid():
    rng = np.random.default_rng(0)
    for _ in range(50):
        durations_ms = rng.integers(1, 90, 30)
        mask = rng.random(30) < 0.6
        starts_ms = np.cumsum(durations_ms) - durations_ms
        samples = ScreenSamples(starts_ms / 1000, durations_ms / 1000, np.zeros((30, 2)))
        millisecond_mask = np.pad(mask.repeat(durations_ms), (0, 3000 - durations_ms.sum()))
        expected_s = millisecond_mask.reshape(12, 250).sum(1) / 1000
        np.testing.assert_allclose(bin_durations_s(samples, mask, np.arange(13) / 4), expected_s, atol=1e-9)
