from dataclasses import replace

import numpy as np

from gazebio.identity.duplicates import find_duplicates, find_near_duplicates
from tests.identity.simulated import make_sample, simulate_samples


def test_distinct_recordings_are_not_duplicates():
    samples = simulate_samples("1")
    assert not find_duplicates(samples)
    assert not find_near_duplicates(samples)


def test_exact_trimmed_and_noisy_copies_are_detected():
    samples = simulate_samples("1")
    exact_copy = replace(samples[1])
    trimmed_copy = make_sample(samples[3].gaze_deg[77:300])
    noise_deg = np.random.default_rng(0).normal(1, 0.1, samples[4].gaze_deg.shape)
    noisy_copy = make_sample(samples[4].gaze_deg + noise_deg)
    samples += [exact_copy, trimmed_copy, noisy_copy]
    assert find_duplicates(samples) == {10: 1, 11: 3}
    assert [(index, original) for index, original, _ in find_near_duplicates(samples)] == [(10, 1), (12, 4)]
