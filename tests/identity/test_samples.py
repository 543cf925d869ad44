from pathlib import Path

import numpy as np
import pytest

from gazebio.errors import InputError
from gazebio.identity.samples import BiometricSample
from gazebio.io.manifest import Recording
from gazebio.io.tracks import Track


def make_sample_from_columns(time_s, yaw_deg, **columns):
    angles = {"gaze_angle_x": np.radians(yaw_deg), "gaze_angle_y": np.zeros(len(yaw_deg))}
    track = Track({"timestamp": np.array(time_s), **angles, **columns})
    return BiometricSample.from_track(Recording(Path("a.csv"), "a.csv"), track)


def test_resample_interpolates_dropped_frame_but_not_long_gap():
    sample = make_sample_from_columns([5, 5.1, 5.1, 5.3, 5.4, 5.5, 6, 6.1], [0, 1, 9, 3, 4, 5, 10, 11])
    expected = [0, 1, 2, 3, 4, 5, *[np.nan] * 4, 10, 11]
    np.testing.assert_allclose(sample.resample(sample.gaze_deg, 10)[:, 0], expected, atol=1e-5)
    assert sample.gaze_s == pytest.approx(0.7)


def test_right_eye_is_computed_from_angles_without_vector_columns():
    sample = make_sample_from_columns([0, 1], [30, 0])
    np.testing.assert_allclose(sample.right_eye, [[0.5, 0, -(0.75**0.5)], [0, 0, -1]], atol=1e-6)


def test_right_eye_uses_vector_columns():
    vectors = {"gaze_0_x": np.zeros(2), "gaze_0_y": np.full(2, 0.6), "gaze_0_z": np.full(2, -0.8)}
    sample = make_sample_from_columns([0, 1], [30, 0], **vectors)
    np.testing.assert_allclose(sample.right_eye, [[0, 0.6, -0.8]] * 2, atol=1e-6)


@pytest.mark.parametrize(
    ("time_s", "yaw_deg", "message"), [([0, 1e9], [0, 1], "limit"), ([0, 1], [512, 600], "pixels")]
)
def test_implausible_units_raise(time_s, yaw_deg, message):
    with pytest.raises(InputError, match=message):
        make_sample_from_columns(time_s, yaw_deg)


def test_person_with_the_most_gaze_is_kept():
    yaw_deg = [np.nan, np.nan, np.nan, 1, 2, 3]
    sample = make_sample_from_columns(range(6), yaw_deg, person=np.array([1.0, 1, 1, 1, 2, 2]))
    assert sample.valid_mask.tolist() == [False] * 4 + [True] * 2
