from dataclasses import replace

import numpy as np
import pytest

from gazebio.analysis.calibration import fit_correction
from gazebio.analysis.projection import compute_screen_points_px
from gazebio.errors import InputError
from gazebio.io.targets import TargetSchedule
from tests.analysis.tracks import (
    EYES_MM,
    GRID_PX,
    SCREEN,
    compute_gaze_towards,
    distort_gaze,
    make_eye_landmark_columns,
    make_track,
    simulate_calibration,
)

GRID_TARGETS = TargetSchedule(GRID_PX, np.arange(9.0), np.arange(9.0) + 1)


def compute_mean_error_px(track, expected_px):
    return np.abs(compute_screen_points_px(track, SCREEN) - expected_px).mean()


def simulate_eyelid_gaze(points_px, rng):
    """Return 1 s on each of `points_px`, with the vertical gaze in the upper eyelids but not in the angles."""
    gaze_deg = compute_gaze_towards(points_px).repeat(30, 0)
    unit_eye = np.exp(1j * np.pi * np.r_[1 + np.arange(8) / 4, 1 + np.arange(12) / 6, np.zeros(8)])
    upper_shifts_px = np.outer(gaze_deg[:, 1] / 15, unit_eye.imag < -0.1)
    eye = 15 * unit_eye.real + 1j * (5 * unit_eye.imag + upper_shifts_px)
    landmarks = np.hstack([eye + 100, eye + 160]) + rng.normal(0, 0.02, (len(eye), 56))
    measured_deg = gaze_deg * [1, 0] + rng.normal(0, 0.3, gaze_deg.shape)
    return make_track(measured_deg, eyes_mm=EYES_MM, **make_eye_landmark_columns(landmarks))


def test_correction_generalizes_to_new_points_and_head_positions_despite_an_outlier_target():
    rng = np.random.default_rng(0)
    track, targets = simulate_calibration(GRID_PX, rng)
    track.columns["gaze_angle_x"][30:69] += 0.3
    correction = fit_correction(track, targets, SCREEN)

    points_px = rng.uniform(0, [1000, 600], (50, 2))
    eyes_mm = [-120, 40, 700]
    test_track = make_track(distort_gaze(compute_gaze_towards(points_px, eyes_mm)), eyes_mm=eyes_mm)
    assert compute_mean_error_px(test_track, points_px) > 80
    assert compute_mean_error_px(correction.apply(test_track), points_px) < 5
    assert 0 < correction.held_out_deg < 0.5


def test_gain_is_fitted_only_on_axes_along_which_the_targets_vary():
    single_target = fit_correction(*simulate_calibration(GRID_PX[4:5], np.random.default_rng(0)), SCREEN)
    np.testing.assert_allclose(single_target.matrix, np.eye(2), atol=1e-6)
    horizontal_targets = fit_correction(*simulate_calibration(GRID_PX[1::3], np.random.default_rng(0)), SCREEN)
    np.testing.assert_allclose(np.diag(horizontal_targets.matrix), [1.25, 1], atol=0.03)


def test_appearance_features_recover_vertical_gaze():
    rng = np.random.default_rng(0)
    correction = fit_correction(simulate_eyelid_gaze(GRID_PX, rng), GRID_TARGETS, SCREEN)
    points_px = rng.uniform(0, [1000, 600], (20, 2))
    corrected = correction.apply(simulate_eyelid_gaze(points_px, rng))
    assert compute_mean_error_px(corrected, points_px.repeat(30, 0)) < 12
    assert correction.held_out_deg < 1


@pytest.mark.parametrize("lid_y_px", [0.0, np.nan])
def test_one_closed_or_occluded_eye_does_not_change_calibrated_gaze(lid_y_px):
    rng = np.random.default_rng(0)
    correction = fit_correction(simulate_eyelid_gaze(GRID_PX, rng), GRID_TARGETS, SCREEN)
    track = simulate_eyelid_gaze(GRID_PX[:3], rng)
    for axis in "xy":  # eye 0 becomes a translated copy of eye 1
        for index in range(28):
            track.columns[f"eye_lmk_{axis}_{index}"] = track.columns[f"eye_lmk_{axis}_{index + 28}"] - 60
    expected_deg = correction.apply(track).gaze_deg

    closed_mask = np.arange(len(track)) % 30 < 10
    track.columns.update(gaze_0_x=np.where(closed_mask, np.nan, 0), gaze_1_x=np.zeros(len(track)))
    for index in range(8, 20):
        track.columns[f"eye_lmk_y_{index}"][closed_mask] = lid_y_px
    np.testing.assert_allclose(correction.apply(track).gaze_deg, expected_deg, atol=1e-6)


def test_correction_is_fitted_to_a_moving_target():
    times_s = np.arange(600) / 30
    points_px = np.column_stack([500 + 450 * np.sin(times_s / 2), 300 + 250 * np.cos(times_s / 3)])
    track = make_track(distort_gaze(compute_gaze_towards(points_px)), eyes_mm=EYES_MM)
    correction = fit_correction(track, TargetSchedule(points_px[::3], times_s[::3]), SCREEN)
    assert compute_mean_error_px(correction.apply(track), points_px) < 2


def test_static_target_logged_at_every_frame_counts_once():
    track, _ = simulate_calibration(GRID_PX, np.random.default_rng(0))
    assert fit_correction(track, TargetSchedule(GRID_PX.repeat(30, 0), track.timestamp_s), SCREEN).targets == 9


@pytest.mark.parametrize(("signs", "axis_name"), [([-1, 1], "horizontal"), ([1, -1], "vertical")])
def test_mirrored_targets_are_rejected(signs, axis_name):
    track, targets = simulate_calibration(GRID_PX, np.random.default_rng(0))
    mirrored = replace(targets, points_px=(GRID_PX - [500, 300]) * signs + [500, 300])
    with pytest.raises(InputError, match=f"{axis_name} gaze is anticorrelated with the targets .*mirrored"):
        fit_correction(track, mirrored, SCREEN)
