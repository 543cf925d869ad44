import numpy as np
import pytest

from gazebio.analysis.events import detect_events, select_events
from gazebio.io.table_format import TableFormat
from gazebio.io.tracks import read_track
from tests.analysis.tracks import make_track, read_columns


def list_kinds(events):
    return [event.event for event in events]


@pytest.mark.parametrize(
    ("rate_hz", "noise_deg", "min_recall"), [(30, 0, 1), (30, 0.5, 0.98), (30, 1, 0.85), (1000, 0.05, 1)]
)
def test_simulated_saccades_are_detected_under_noise(rate_hz, noise_deg, min_recall):
    rng = np.random.default_rng(3)
    onsets_s = np.cumsum(rng.uniform(0.2, 0.6, 200))
    amplitudes_deg = rng.uniform(3, 12, 200)
    directions_rad = rng.uniform(0, 6.3, 200)
    positions_deg = np.cumsum([0, *amplitudes_deg * np.exp(1j * directions_rad)])
    knots_s = np.column_stack([onsets_s, onsets_s + 0.021 + 0.0022 * amplitudes_deg]).ravel()
    times_s = np.arange(0, onsets_s[-1] + 0.3, 1 / rate_hz)
    trajectory_deg = np.interp(times_s, knots_s, positions_deg.repeat(2)[1:-1])
    gaze_deg = np.column_stack([trajectory_deg.real, trajectory_deg.imag]) + rng.normal(0, noise_deg, (len(times_s), 2))

    saccades = select_events(detect_events(make_track(gaze_deg, rate_hz=rate_hz)), "saccade")

    midpoints_s = [(saccade.start_s + saccade.end_s) / 2 for saccade in saccades]
    time_errors_s = np.abs(onsets_s[:, None] + 0.02 - midpoints_s)  # (simulated, detected)
    recall = (time_errors_s.min(1) < 0.05).mean()
    precision = (time_errors_s.min(0) < 0.05).mean()
    assert recall >= min_recall
    assert precision >= 0.97
    amplitude_ratios = [saccade.amplitude_deg for saccade in saccades] / amplitudes_deg[time_errors_s.argmin(0)]
    assert np.median(amplitude_ratios) == pytest.approx(1, abs=0.1)


def test_noise_and_slow_pursuit_are_not_saccades():
    pursuit_deg = np.arange(1800)[:, None] * [0.03, 0]
    events = detect_events(make_track(pursuit_deg + np.random.default_rng(0).normal(0, 1, (1800, 2))))
    assert list_kinds(events).count("saccade") <= 1


def test_event_fields_match_a_single_gaze_step():
    gaze_deg = np.array([[1.0, 2]] * 10 + [[7, 10]] * 10)
    first, saccade, second = detect_events(make_track(gaze_deg, rate_hz=20), points_px=10 * gaze_deg)
    assert (first.start_s, first.end_s, first.x_deg, first.y_px) == pytest.approx((0, 0.45, 1, 20))
    assert (saccade.duration_s, saccade.amplitude_deg, saccade.peak_speed_deg_s) == pytest.approx((0.05, 10, 200))
    assert (second.start_s, second.x_deg, second.spread_deg) == pytest.approx((0.5, 7, 0))


def test_duplicated_sample_does_not_split_a_saccade():
    x_deg = np.array([0.0] * 20 + [12, 12] + [20] * 20)
    _, saccade, _ = detect_events(make_track(np.column_stack([x_deg, 0 * x_deg]), rate_hz=60))
    assert saccade.amplitude_deg == pytest.approx(20)


def test_gaps_are_classified_by_eye_openness():
    gaze_deg = np.zeros((150, 2))
    openness = np.ones(150)
    for start, stop, gap_openness in [(10, 13, 0), (30, 60, 0), (80, 85, np.nan), (100, 101, 1), (140, 150, 1)]:
        gaze_deg[start:stop] = np.nan
        openness[start:stop] = gap_openness
    gaps = [event for event in detect_events(make_track(gaze_deg, openness_0=openness)) if event.event != "fixation"]
    row_ranges = [(gap.event, round(30 * gap.start_s), round(30 * gap.end_s)) for gap in gaps]
    assert row_ranges == [("blink", 9, 13), ("closed", 29, 60), ("loss", 79, 85), ("loss", 139, 149)]
    assert list_kinds(detect_events(make_track(gaze_deg, kind="plain")))[1::2] == ["blink", "loss", "blink", "loss"]


def test_no_saccade_is_detected_across_dropped_frames():
    times_s = np.r_[np.arange(10), 40 + np.arange(10)] / 30
    events = detect_events(make_track(np.array([[0.0, 0]] * 10 + [[9, 0]] * 10), timestamp=times_s))
    assert list_kinds(events) == ["fixation", "loss", "fixation"]


def test_events_of_random_tracks_are_ordered_and_disjoint():
    rng = np.random.default_rng(0)
    for row_count in [1, 2, 3, *rng.integers(4, 80, 150)]:
        gaze_deg = np.cumsum(rng.standard_cauchy((row_count, 2)), 0).clip(-60, 60)
        gaze_deg[rng.random(row_count) < rng.choice([0, 0.2, 1])] = np.nan
        times_s = np.cumsum(rng.choice([0, 0.001, 0.033, 0.033, 0.033, 0.3], row_count))
        events = detect_events(make_track(gaze_deg, timestamp=times_s, openness_0=rng.random(row_count) + 0.4))
        bounds_s = [time_s for event in events for time_s in (event.start_s, event.end_s)]
        assert bounds_s == sorted(bounds_s)


def test_fixation_onsets_match_tobii_pro_lab(shared_data):
    path = shared_data / "formats/tobii_pro_lab.tsv"
    screen = {"width_px": 1920, "height_px": 1080, "width_mm": 527, "height_mm": 296, "distance_mm": 650}
    table = TableFormat("Recording timestamp", "Gaze point X", "Gaze point Y", time_unit="ms", unit="px", **screen)
    reference = read_columns(path, "\t")
    fixation_mask = reference["Eye movement type"] == "Fixation"
    _, onset_indices = np.unique(reference["Eye movement type index"][fixation_mask], return_index=True)
    expected_s = reference["Recording timestamp"][fixation_mask][onset_indices] / 1000

    fixations = select_events(detect_events(read_track(path, table=table)), "fixation")

    errors_s = np.abs(expected_s[:, None] - [fixation.start_s for fixation in fixations]).min(1)
    assert (errors_s < 0.04).mean() > 0.85
