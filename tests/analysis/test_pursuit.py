import numpy as np
import pytest
from scipy.ndimage import uniform_filter1d

from gazebio.analysis.events import detect_events, select_events
from gazebio.analysis.settings import EventSettings
from tests.analysis.tracks import make_track


def detect_in_noise(gaze_deg, rate_hz=30, noise_deg=0.1, settings=EventSettings()):
    noisy_deg = gaze_deg + np.random.default_rng(0).normal(0, noise_deg, gaze_deg.shape)
    return detect_events(make_track(noisy_deg, rate_hz=rate_hz), settings)


@pytest.mark.parametrize(("rate_hz", "noise_deg"), [(30, 0.1), (500, 0.02)])
def test_ramp_between_two_fixations_is_one_pursuit(rate_hz, noise_deg):
    ramp_deg = np.interp(np.arange(8 * rate_hz) / rate_hz, [2, 6], [0, 20])
    events = detect_in_noise(ramp_deg[:, None] * [0.6, 0.8], rate_hz, noise_deg)
    assert [event.event for event in events] == ["fixation", "pursuit", "fixation"]
    pursuit = events[1]
    assert (pursuit.start_s, pursuit.end_s) == pytest.approx((2, 6), abs=0.15)
    assert (pursuit.amplitude_deg, pursuit.peak_speed_deg_s, pursuit.x_deg) == pytest.approx((20, 5, 6), rel=0.07)


def test_circular_pursuit_is_found_in_webcam_noise():
    angles_rad = np.arange(600) / 30
    events = detect_in_noise(5 * np.column_stack([np.cos(angles_rad), np.sin(angles_rad)]), noise_deg=0.3)
    assert sum(event.duration_s for event in select_events(events, "pursuit")) > 16


@pytest.mark.parametrize("noise_deg", [0, 0.3, 1])
def test_noisy_fixations_are_not_pursuit(noise_deg):
    gaze_deg = np.random.default_rng(1).uniform(-15, 15, (60, 2)).repeat(30, 0)
    events = detect_in_noise(gaze_deg, noise_deg=noise_deg)
    assert sum(event.duration_s for event in select_events(events, "pursuit")) < 0.03 * 60


def test_undetected_saccade_is_not_pursuit():
    events = detect_in_noise(np.repeat([[0.0, 0], [3, 0]], 60, 0), settings=EventSettings(min_saccade_deg=5))
    assert [event.event for event in events] == ["fixation"]


def test_reading_through_a_noisy_smoothing_tracker_is_not_pursuit():
    word_positions_deg = np.tile(np.arange(10) * [[2.0], [0]], 12).T
    raw_deg = word_positions_deg.repeat(8, 0) + np.random.default_rng(0).normal(0, 1.6, (960, 2))
    track = make_track(uniform_filter1d(raw_deg, 4, axis=0))
    assert not select_events(detect_events(track), "pursuit")
    assert select_events(detect_events(track, EventSettings(max_pursuit_noise_deg=5)), "pursuit")


def test_fast_curved_pursuit_does_not_count_as_noise():
    angles_rad = 2 * np.arange(2500) / 250
    events = detect_in_noise(10 * np.column_stack([np.cos(angles_rad), np.sin(angles_rad)]), 250, noise_deg=0.05)
    assert sum(event.duration_s for event in select_events(events, "pursuit")) > 9


def test_frequent_saccades_do_not_count_as_noise():
    fixations_deg = np.random.default_rng(1).uniform(-15, 15, (60, 2)).repeat(10, 0)
    ramp_deg = np.linspace([-10, 0], [10, 0], 90)
    [pursuit] = select_events(detect_in_noise(np.vstack([fixations_deg, ramp_deg])), "pursuit")
    assert pursuit.duration_s > 2.5
