from itertools import product

import numpy as np
import pytest

from gazebio.identity.recipes.default import DefaultMatcher
from gazebio.identity.settings import DefaultRecipe
from tests.identity.simulated import make_sample, simulate_samples


def compute_accuracy(matcher, probes):
    predicted_subjects = np.array(matcher.subjects)[matcher.score(probes).argmax(1)]
    return np.mean(predicted_subjects == [probe.subject for probe in probes])


@pytest.fixture(scope="module")
def matcher():
    return DefaultMatcher(DefaultRecipe(), simulate_samples("1", seconds=20))


def test_identifies_from_one_short_noisy_recording_per_subject():
    matcher = DefaultMatcher(DefaultRecipe(), simulate_samples("1", "a", seconds=10, noise_deg=1))
    assert compute_accuracy(matcher, simulate_samples("234", "a", seconds=10, noise_deg=1, seed=1)) >= 0.8


@pytest.mark.parametrize("condition", ["unseen stimulus", "15 Hz", "60 Hz", "gaps", "long"])
def test_accuracy_is_robust_to_stimulus_rate_gaps_and_duration(matcher, condition):
    rate_hz = {"15 Hz": 15, "60 Hz": 60}.get(condition, 30)
    probes = []
    for probe in simulate_samples("2", "yz", seconds=70 if condition == "long" else 15, seed=1):
        gaze_deg = probe.gaze_deg
        if condition == "15 Hz":
            gaze_deg = gaze_deg[::2]
        elif condition == "60 Hz":
            gaze_deg = gaze_deg.repeat(2, 0)
        elif condition == "gaps":
            gaze_deg[:40] = gaze_deg[150:260] = np.nan
        probes.append(make_sample(gaze_deg, probe.subject, stimulus=probe.stimulus, rate_hz=rate_hz))
    assert compute_accuracy(matcher, probes) >= 0.9


def test_centered_scores_are_invariant_to_gaze_offset():
    matcher = DefaultMatcher(DefaultRecipe(centre=True), simulate_samples("1"))
    probe = simulate_samples("2", "a", seed=1)[0]
    shifted_probe = make_sample(probe.gaze_deg + [7, -4], stimulus="a")
    scores, shifted_scores = matcher.score([probe, shifted_probe])
    np.testing.assert_allclose(scores, shifted_scores, atol=1e-3)


def test_gaze_maps_separate_subjects_with_identical_eye_movements():
    rng = np.random.default_rng(0)
    scanpaths_deg = {stimulus: rng.uniform(-10, 10, (20, 2)).repeat(20, 0) for stimulus in "ab"}

    def simulate_viewings(stimuli, with_labels=True):
        """Subjects follow the same scanpaths, and differ only by a horizontal offset."""
        samples = []
        for subject_index, stimulus in product(range(4), stimuli):
            gaze_deg = scanpaths_deg[stimulus] + [3 * subject_index, 0] + rng.normal(0, 0.5, (400, 2))
            samples.append(make_sample(gaze_deg, str(subject_index), stimulus=stimulus if with_labels else ""))
        return samples

    enrolled = simulate_viewings("ab" * 8)
    matcher = DefaultMatcher(DefaultRecipe(crowd_weight=0.4), enrolled)
    matcher_without_maps = DefaultMatcher(DefaultRecipe(crowd_weight=0), enrolled)
    probes = simulate_viewings("abab")
    assert compute_accuracy(matcher, probes) > 0.85
    assert compute_accuracy(matcher_without_maps, probes) < 0.6
    assert compute_accuracy(matcher, simulate_viewings("ab", with_labels=False)) > 0.85


def test_accuracy_is_robust_to_device_gain_offset_and_noise():
    matcher = DefaultMatcher(DefaultRecipe(), simulate_samples("1", seconds=30, noise_deg=0.05))
    rng = np.random.default_rng(0)
    probes = [
        make_sample([0.6, 0.4] * probe.gaze_deg + 5 + rng.normal(0, 0.6, probe.gaze_deg.shape), probe.subject)
        for probe in simulate_samples("2", seconds=30, noise_deg=0, seed=1)
    ]
    assert compute_accuracy(matcher, probes) >= 0.8
