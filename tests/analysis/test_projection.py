from dataclasses import replace

import numpy as np
import pytest

from gazebio.analysis.projection import compute_screen_points_px
from gazebio.errors import InputError
from tests.analysis.tracks import EYES_MM, GRID_PX, SCREEN, compute_gaze_towards, make_track


def test_gaze_projects_onto_the_target_from_any_eye_position():
    eyes_mm = np.random.default_rng(0).uniform([-200, -50, 400], [200, 250, 900], (9, 3))
    track = make_track(compute_gaze_towards(GRID_PX, eyes_mm), eyes_mm=eyes_mm)
    np.testing.assert_allclose(compute_screen_points_px(track, SCREEN), GRID_PX)


def test_gaze_at_a_tilted_camera_projects_onto_its_lens():
    track = make_track(np.degrees(np.arctan([[-20 / 600, -100 / 600]])), eyes_mm=EYES_MM)
    screen = replace(SCREEN, camera_tilt_deg=20, camera_right_mm=50, camera_above_mm=-320)
    np.testing.assert_allclose(compute_screen_points_px(track, screen), [[600, 640]])


def test_gaze_pitch_equal_to_the_camera_tilt_is_normal_to_the_screen():
    track = make_track(np.array([[0.0, 30]]), eyes_mm=[0, 0, 600])
    screen = replace(SCREEN, camera_tilt_deg=30)
    np.testing.assert_allclose(compute_screen_points_px(track, screen), [[500, 2 * (300 - 10)]])


def test_track_without_head_pose_uses_the_viewing_distance():
    track = make_track(np.array([[0.0, 0], [45, 0]]))
    screen = replace(SCREEN, distance_mm=200)
    np.testing.assert_allclose(compute_screen_points_px(track, screen), [[500, 300], [100, 300]])
    with pytest.raises(InputError, match="screen.distance_mm"):
        compute_screen_points_px(track, SCREEN)
