import numpy as np
import pytest

from gazebio import InputError, Screen, Track
from gazebio.io.targets import TargetSchedule
from gazebio.recorder.validation_error import compute_validation_error_deg

SCREEN = Screen(1000, 500, width_mm=500, height_mm=250, distance_mm=600)
POINTS_PX = np.array(
    [(x, y) for x in (100, 500, 900) for y in (50, 250, 450)] + [(x, y) for x in (250, 750) for y in (125, 375)]
)
CALIBRATION = TargetSchedule(POINTS_PX[:9], np.arange(9.0), np.arange(1.0, 10))
VALIDATION = TargetSchedule(POINTS_PX[9:], np.arange(9.0, 13), np.arange(10.0, 14))


def make_track(validation_offsets_deg):
    """Return a track with one second on each target, and a constant bias of (3, -2) degrees."""
    gaze_deg = np.degrees(np.arctan((POINTS_PX - (500, 250)) * (-0.5, 0.5) / 600)) + (3, -2)
    gaze_deg[9:] += validation_offsets_deg
    yaw_rad, pitch_rad = np.radians(gaze_deg).repeat(10, axis=0).T
    timestamps_s = np.arange(130) / 10
    return Track(
        {"timestamp": timestamps_s, "success": np.ones(130), "gaze_angle_x": yaw_rad, "gaze_angle_y": pitch_rad}
    )


def test_error_is_the_mean_offset_that_calibration_does_not_remove():
    track = make_track([(3, 4), (0, 1), (-2, 0), (0, 0)])
    assert compute_validation_error_deg(track, CALIBRATION, VALIDATION, SCREEN) == pytest.approx(2, abs=0.05)


def test_dot_without_gaze_is_reported():
    with pytest.raises(InputError, match="only 3 of 4 validation dots"):
        compute_validation_error_deg(make_track([(0, 0)] * 3 + [(np.nan, np.nan)]), CALIBRATION, VALIDATION, SCREEN)
