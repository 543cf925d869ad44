import numpy as np
import pytest

from gazebio.analysis.events import detect_events
from gazebio.analysis.validity import compute_valid_gaze_mask
from tests.analysis.tracks import make_track


def make_gap_track(times_s, y_deg, rate_hz):
    """Return 2 s of a plain track that passes through `y_deg` at `times_s`, and is missing from 1 s to 1.05 s."""
    grid_s = np.arange(2 * rate_hz) / rate_hz
    gaze_deg = np.interp(grid_s, times_s, y_deg)[:, None] * [0, 1]
    gaze_deg += np.random.default_rng(0).normal(0, 0.02, gaze_deg.shape)
    gaze_deg[(grid_s >= 1) & (grid_s < 1.05)] = np.nan
    return make_track(gaze_deg, rate_hz=rate_hz, kind="plain")


@pytest.mark.parametrize("rate_hz", [60, 250, 1000])
def test_lid_movement_around_missing_samples_is_one_blink(rate_hz):
    track = make_gap_track([0.95, 1, 1.05, 1.13], [0, 15, 15, 0], rate_hz)
    first, blink, second = detect_events(track)
    assert (first.event, blink.event, second.event) == ("fixation", "blink", "fixation")
    assert (blink.start_s, blink.end_s) == pytest.approx((0.95, 1.13), abs=0.02)
    assert np.abs(track.gaze_deg[compute_valid_gaze_mask(track)]).max() < 1


@pytest.mark.parametrize(
    ("y_deg", "expected"), [([0, 0], ["fixation"]), ([0, 20], ["fixation", "saccade", "fixation"])]
)
def test_short_dropout_in_a_fixation_or_a_saccade_is_no_blink(y_deg, expected):
    assert [event.event for event in detect_events(make_gap_track([0.98, 1.07], y_deg, 500))] == expected
