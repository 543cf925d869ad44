"""Every analysis sees the real samples of a track with repeated frames."""

import gzip
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest

from gazebio import ExportSettings, detect_events, export, read_track
from gazebio.analysis.settings import EventSettings, SummarySettings
from gazebio.analysis.trial import summarise_trial
from gazebio.identity.samples import BiometricSample
from gazebio.io.areas import Area
from gazebio.io.manifest import Recording
from gazebio.io.track_writer import write_track
from gazebio.io.tracks import POSE_COLUMNS, Track
from tests.analysis.tracks import EYES_MM, SCREEN, compute_gaze_towards, make_track

WHOLE_SCREEN = Area("screen", np.array([[0, 0, 1000, 600]]), np.array([[0, np.inf]]))


def simulate_track(rate_hz):
    """Return 12 s of noisy gaze and head pose, with a saccade every 3 s."""
    rng = np.random.default_rng(0)
    gaze_deg = compute_gaze_towards([[200, 300], [800, 300], [500, 100], [500, 500]]).repeat(3 * rate_hz, 0)
    eyes_mm = EYES_MM + rng.normal(0, 0.4, (len(gaze_deg), 3))
    return make_track(gaze_deg + rng.normal(0, 0.3, gaze_deg.shape), rate_hz=rate_hz, eyes_mm=eyes_mm)


def repeat_rows(track, indices):
    """Return the rows `indices` of `track` at 30 Hz, with the `repeated` column."""
    repeated = np.diff(indices, prepend=-1) == 0
    timing = {"frame": np.arange(len(indices)) + 1, "timestamp": np.arange(len(indices)) / 30}
    return Track(track.select_rows(indices).columns | timing | {"repeated": repeated.astype(int)}, track.meta)


def summarise_track(track):
    return summarise_trial(track, np.inf, [WHOLE_SCREEN], SCREEN, SummarySettings(), EventSettings())


@pytest.fixture
def padded():
    return repeat_rows(simulate_track(10), np.arange(360) // 3)


@pytest.fixture
def frozen():
    return repeat_rows(simulate_track(30), np.r_[:90, [90] * 181, 271:360])


def test_padded_track_gives_the_results_of_its_source(padded):
    source = simulate_track(10)
    expected, actual = summarise_track(source), summarise_track(padded)
    assert [event.event for event in actual.events] == ["fixation", "saccade"] * 3 + ["fixation"]
    np.testing.assert_allclose(*([astuple(event)[1:] for event in trial.events] for trial in (actual, expected)))
    assert (actual.quality.rate_hz, actual.quality.repeated_share) == pytest.approx((10, 2 / 3))
    assert actual.quality.noise_deg == expected.quality.noise_deg
    assert actual.areas[0].dwell.dwell_s == pytest.approx(12)
    samples = [BiometricSample.from_track(Recording(Path("a"), "a"), track) for track in (source, padded)]
    np.testing.assert_array_equal(samples[0].gaze_deg, samples[1].gaze_deg)


def test_freeze_is_missing_gaze(frozen):
    trial = summarise_track(frozen)
    [loss] = [event for event in trial.events if event.event == "loss"]
    assert (loss.start_s, loss.end_s) == pytest.approx((3, 271 / 30))
    assert (trial.quality.gaze_share, trial.quality.dropped_share) == (0.5, 0)
    assert trial.areas[0].dwell.dwell_s == pytest.approx(6)
    assert BiometricSample.from_track(Recording(Path("a"), "a"), frozen).gaze_s == pytest.approx(6)


def test_rows_without_a_face_do_not_raise_the_rate_of_a_padded_track(padded):
    padded.columns["repeated"][120:] = padded.columns["success"][120:] = 0
    padded.columns["gaze_angle_x"][120:] = np.nan
    quality = summarise_track(padded).quality
    assert (quality.rate_hz, quality.gaze_share) == pytest.approx((10, 1 / 3), rel=0.02)


@pytest.mark.parametrize("name", ["padded", "frozen"])
def test_repeated_frames_are_inferred_in_a_track_without_the_column(tmp_path, request, name):
    columns = request.getfixturevalue(name).columns
    expected = columns.pop("repeated")
    columns["pose_Tx"] = columns["pose_Tx"] + np.random.default_rng(1).normal(0, 0.002, 360)  # compression noise
    track = read_track(write_track(tmp_path / "old.csv", [columns], {}), columns=())
    np.testing.assert_array_equal(track.columns["repeated"], expected)
    assert not track.columns.keys() & POSE_COLUMNS


def test_plain_track_has_repeats_only_in_a_cadence(tmp_path, padded):
    def read_plain(gaze_deg):
        columns = {"timestamp": padded.timestamp_s, "x_deg": gaze_deg[:, 0], "y_deg": gaze_deg[:, 1]}
        return read_track(write_track(tmp_path / "plain.csv", [columns | {"repeated": np.ones(360, int)}], {}))

    assert len(read_plain(padded.gaze_deg).select_samples()) == 120
    assert [event.event for event in detect_events(read_plain(np.ones((360, 2))))] == ["fixation"]


@pytest.mark.parametrize("name", ["padded", "uneven"])
def test_bids_has_one_row_per_sample(tmp_path, padded, name):
    uneven = make_track(np.random.default_rng(0).random((120, 2)), timestamp=np.cumsum([4, 4, 4, 8] * 30) / 1000)
    write_track(tmp_path / "track.csv", [{"padded": padded, "uneven": uneven}[name].columns], {})
    (tmp_path / "study.csv").write_text("path,subject\ntrack.csv,p1\n")
    [result] = export(tmp_path / "study.csv", tmp_path / "bids", ExportSettings("bids"))
    assert len(gzip.decompress(result.value[0].read_bytes()).splitlines()) == pytest.approx(120, abs=1)
