import numpy as np
import pytest

from gazebio.tracking.identity_change import IdentityChangeDetector
from tests.tracking.scenes import make_static_measurements, render_background, render_face, render_other_face


def test_person_increments_only_when_the_face_changes(track_frames):
    frames = [render_face()] * 4 + [render_background()] * 4 + [render_face(x=200)] * 8 + [render_other_face(x=200)] * 4
    person = track_frames(frames).columns["person"]
    assert np.isnan(person[4:8]).all()
    assert person[[0, 3, 12, 15, 16, 19]].tolist() == [1, 1, 1, 1, 2, 2]


@pytest.mark.parametrize(("yaws_rad", "expected_person"), [((0.8, 0.7), 1), ((0.8, -0.8), 2), ((0.2, 0.2), 2)])
def test_thumbnail_jump_is_ignored_only_within_one_profile_side(yaws_rad, expected_person):
    measurements = make_static_measurements(20)
    measurements.thumbnails[10:] = measurements.thumbnails[10:, ::-1]
    measurements.pose[:, 2] = 600
    measurements.pose[:, 4] = np.repeat(yaws_rad, 10)
    assert IdentityChangeDetector().assign_person_numbers(measurements).person[-1] == expected_person


def make_face_sequence(*segments):
    """Return 20 frames for each of `segments`, a first and last weight with which two random faces are mixed."""
    measurements = make_static_measurements(20 * len(segments))
    measurements.pose[:, 2] = 600
    faces = np.random.default_rng(0).uniform(50, 200, (2, 24, 24))
    weights = np.concatenate([np.linspace(*segment, 20) for segment in segments])[:, None, None]
    measurements.thumbnails[:] = (1 - weights) * faces[0] + weights * faces[1]
    return measurements


def test_change_is_retracted_if_the_face_becomes_the_previous_one_without_a_cut():
    measurements = make_face_sequence((0, 0), (1, 1), (1, 1), (1, 0))
    assert set(IdentityChangeDetector().assign_person_numbers(measurements).person) == {1}


def test_person_who_returns_after_a_cut_gets_a_new_number():
    measurements = make_face_sequence((0, 0), (1, 1), (0, 0))
    assert IdentityChangeDetector().assign_person_numbers(measurements).person[::20].tolist() == [1, 2, 3]


def test_partial_occlusion_after_a_pause_keeps_the_person():
    measurements = make_face_sequence((0, 0), (0, 0))
    measurements.thumbnails[20:, 12:20, 4:20] = make_face_sequence((1, 1)).thumbnails[:, 12:20, 4:20]
    assert set(IdentityChangeDetector().assign_person_numbers(measurements).person) == {1}
