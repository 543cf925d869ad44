"""Blink marks, pauses and trial durations of third-party formats."""

import json

import numpy as np
import pytest

from gazebio import SourceSettings, detect_events, export, read_track
from gazebio.analysis.quality import measure_quality
from tests.io.importers.test_third_party import load_preset


def write_asc(path, blocks, event_lines=()):
    """Write binocular `blocks` at 500 Hz, each a start time and the left and right eye's y (N, 2), NaN if missing."""
    lines = []
    for start_ms, y_px in blocks:
        lines.append(f"START {start_ms} LEFT RIGHT SAMPLES EVENTS")
        for index, eyes in enumerate(y_px):
            cells = (". . 0.0" if np.isnan(y) else f"960.0 {y} 900.0" for y in eyes)
            lines.append(f"{start_ms + 2 * index} {' '.join(cells)}")
        lines.append(f"END {start_ms + 2 * len(y_px)} SAMPLES EVENTS")
    path.write_text("\n".join([*lines[:-1], *event_lines, lines[-1]]))
    return path


def list_events(track):
    return [(event.event, round(event.start_s, 3), round(event.end_s, 3)) for event in detect_events(track)]


def test_eyelink_blink_spans_the_saccade_around_it(tmp_path):
    y_px = np.full((1000, 2), 540.0)
    y_px[500:510] = y_px[800:860] = y_px[200:300, 0] = np.nan
    marks = ["EBLINK L 400 598 200", "EBLINK L 1000 1018 20", "EBLINK R 1000 1018 20"]
    saccades = ["ESACC L 960 1100 142 . . . .", "ESACC R 960 1100 142 . . . ."]
    track = read_track(write_asc(tmp_path / "a.asc", [(0, y_px)], marks + saccades), table=load_preset("eyelink"))
    assert list_events(track)[1::2] == [("blink", 0.958, 1.102), ("loss", 1.598, 1.72)]


def test_pause_between_blocks_is_no_loss_also_after_export(tmp_path):
    path = write_asc(tmp_path / "a.asc", [(3000 * index, np.full((501, 2), 540.0)) for index in range(3)])
    [result] = export(path, tmp_path / "out", sources=SourceSettings(table=load_preset("eyelink")))
    for track in (read_track(path, table=load_preset("eyelink")), read_track(result.value[0], columns=())):
        assert list_events(track) == [("fixation", 0, 1), ("fixation", 3, 4), ("fixation", 6, 7)]
        quality = measure_quality(track, detect_events(track))
        assert (quality.duration_s, quality.dropped_share, quality.longest_gap_s) == pytest.approx((3, 0, 0))


def test_smi_trials_are_blocks(tmp_path):
    rows = [
        f"{5000 * trial + 4 * index}\tSMP\t{trial}\t600\t{400 + index % 7}" for trial in (1, 2) for index in range(99)
    ]
    (tmp_path / "a.txt").write_text("\n".join(["Time\tType\tTrial\tL POR X [px]\tL POR Y [px]", *rows]))
    assert [kind for kind, *_ in list_events(read_track(tmp_path / "a.txt", table=load_preset("smi")))] == [
        "fixation"
    ] * 2


@pytest.mark.parametrize("eye", "LRB")
def test_smi_blink_label_shorter_than_max_gap_s_is_found(tmp_path, eye):
    rows = [f"{4 * index}\tSMP\t600\t{400 + index % 7}\tFixation" for index in range(200)]
    rows[100:110] = [f"{4 * index}\tSMP\t0\t0\tBlink" for index in range(100, 110)]
    rows.insert(5, "17\tMSG\t# Message: onset")
    gaze_eye = eye.replace("B", "L")
    header = f"Time\tType\t{gaze_eye} POR X [px]\t{gaze_eye} POR Y [px]\t{eye} Event Info"
    (tmp_path / "a.txt").write_text("\n".join([header, *rows]))
    track = read_track(tmp_path / "a.txt", table=load_preset("smi"))
    assert list_events(track) == [("fixation", 0, 0.396), ("blink", 0.396, 0.44), ("fixation", 0.44, 0.796)]


def test_neon_blink_shorter_than_max_gap_s_is_found(tmp_path):
    rows = [f"{10**18 + 5 * 10**6 * index},1,{'7' if 100 <= index < 110 else ''},10,5" for index in range(200)]
    (tmp_path / "gaze.csv").write_text("\n".join(["timestamp [ns],worn,blink id,azimuth [deg],elevation [deg]", *rows]))
    track = read_track(tmp_path / "gaze.csv", table=load_preset("pupil_neon"))
    assert [kind for kind, *_ in list_events(track)] == ["fixation", "blink", "fixation"]


@pytest.mark.parametrize(
    ("rt", "elapsed_ms", "times_ms"),
    [
        (4000, 4500, range(0, 1000, 25)),
        (None, 4000, range(3000, 4001, 25)),
        (300, 4000, [*range(0, 500, 25), *range(3500, 4001, 25)]),
    ],
    ids=["lost at the end", "lost at the start, no response", "lost after an early response"],
)
def test_webgazer_trial_keeps_its_duration_when_the_face_is_lost(tmp_path, rt, elapsed_ms, times_ms):
    samples = [{"x": 600 + index, "y": 400, "t": time_ms} for index, time_ms in enumerate(times_ms)]
    trial = {"trial_index": 1, "rt": rt, "time_elapsed": 1000 + elapsed_ms, "webgazer_data": samples}
    (tmp_path / "a.json").write_text(json.dumps([{"trial_index": 0, "time_elapsed": 1000}, trial]))
    track = read_track(tmp_path / "a.json", table=load_preset("jspsych"))
    quality = measure_quality(track, detect_events(track))
    assert (quality.duration_s, quality.gaze_share, quality.longest_gap_s) == pytest.approx((4, 0.25, 3), rel=0.03)
