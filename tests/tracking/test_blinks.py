import numpy as np
import pytest

from gazebio.tracking.blinks import mask_blinks
from tests.tracking.scenes import list_masked_indices, make_aperture_dip, make_static_measurements


@pytest.mark.parametrize("openness", [0.1, 0.7, 1.0])
def test_whole_blink_is_masked_even_if_the_eye_model_misses_it(openness):
    measurements = make_aperture_dip([0.8, 0.4, 0.4, 0.7, 0.85], openness)
    assert list_masked_indices(mask_blinks(measurements)) == [30, 31, 32, 33, 34]


def test_partial_blink_with_slow_recovery_is_masked():
    measurements = make_aperture_dip([0.85, 0.7, 0.73, 0.8, 0.82, 0.84, 0.86, 0.88, 0.9, 0.92, 0.95])
    assert list_masked_indices(mask_blinks(measurements))[:4] == [30, 31, 32, 33]


def test_blink_with_flat_minimum_is_masked_from_its_onset():
    measurements = make_aperture_dip([0.84, 0.82, 0.83, 0.85])
    measurements.openness[32] = 0.8
    assert list_masked_indices(mask_blinks(measurements)) == [30, 31, 32, 33]


def test_blink_that_ends_in_downward_gaze_is_masked_from_its_onset():
    measurements = make_aperture_dip([0.82, 0.5, 0.45, 0.6] + [0.83] * 40)
    assert list_masked_indices(mask_blinks(measurements)) == [30, 31, 32, 33]


@pytest.mark.parametrize("openness", [0.6, 1.0])
def test_sustained_downward_gaze_is_not_masked(openness):
    measurements = make_aperture_dip([0.7] + [0.45] * 22 + [0.7], openness)
    assert list_masked_indices(mask_blinks(measurements)) == []


def test_narrow_noisy_eyes_with_low_openness_are_not_masked():
    measurements = make_static_measurements(90)
    measurements.eyes_px[:, :, 17, 1] = np.random.default_rng(0).normal(5, 0.12, (90, 1))
    measurements.openness[:] = 0.8
    assert list_masked_indices(mask_blinks(measurements)) == []
