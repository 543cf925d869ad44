"""Each synthetic table has a fixation at x = 600 px, a saccade to 1300 px at 1 s, and optionally a blink at 2 s."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import yaml

from gazebio import ExportSettings, SourceSettings, detect_events, export, write_events
from gazebio.config.composition import CONF_DIRECTORY
from gazebio.errors import InputError
from gazebio.io.table_format import TableFormat
from gazebio.io.tracks import read_track

SCREEN_GEOMETRY = {"width_px": 1920, "height_px": 1080, "width_mm": 527, "height_mm": 296, "distance_mm": 650}
CUSTOM_FORMAT = TableFormat("time", "x", "y", time_unit="ms", unit="px", flip_x=True, **SCREEN_GEOMETRY)


def load_preset(name):
    preset = yaml.safe_load((CONF_DIRECTORY / "table" / f"{name}.yaml").read_text())
    return TableFormat(**SCREEN_GEOMETRY | preset)


def get_gaze_px(time_ms, blink_sentinel=None, offset_px=0):
    if blink_sentinel is not None and 2000 <= time_ms < 2150:
        return blink_sentinel, blink_sentinel
    return (600 if time_ms < 1000 else 1300) + offset_px, 500


def write_tsv(path, rows):
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
    return path


def write_custom_table(directory, blink_sentinel):
    rows = [[time_ms, *get_gaze_px(time_ms, blink_sentinel)] for time_ms in range(0, 3000, 2)]
    return write_tsv(directory / "a.tsv", [["time", "x", "y"], *rows])


def assert_expected_events(track, *, has_blink=True):
    events = detect_events(track)
    expected_types = ["fixation", "saccade", "fixation"] + (["blink", "fixation"] if has_blink else [])
    assert [event.event for event in events] == expected_types
    expected_deg = np.degrees(np.arctan(np.array([360, -340]) * 527 / 1920 / 650))
    assert [events[0].x_deg, events[-1].x_deg] == pytest.approx(expected_deg, abs=0.01)
    assert (events[1].end_s, track.timestamp_s[-1]) == pytest.approx((1, 3), abs=0.04)


@pytest.mark.parametrize("sentinel", ["1e+08", 0, -1, -32768, 9999, ""])
def test_builtin_sentinels_are_missing_samples(tmp_path, sentinel):
    path = write_custom_table(tmp_path, sentinel)
    assert_expected_events(read_track(path, table=CUSTOM_FORMAT))


def test_configured_sentinel_is_a_missing_sample(tmp_path):
    path = write_custom_table(tmp_path, -99)
    assert_expected_events(read_track(path, table=replace(CUSTOM_FORMAT, lost=-99)))


def test_angles_beyond_180_degrees_are_missing_samples(tmp_path):
    path = write_tsv(tmp_path / "a.tsv", [["timestamp", "x_deg", "y_deg"], [0, 0, 0], [0.01, "1e8", "1e8"]])
    np.testing.assert_array_equal(read_track(path).gaze_deg, [[0, 0], [np.nan, np.nan]])


def test_screen_pixels_are_converted_to_angles(tmp_path):
    rows = [["Time", "Gaze X", "Gaze Y", "ok"], [1000, 1000, 250, "0,9"], [1020, 500, 0, "0,9"], [1040, 1, 1, "0,1"]]
    screen = {"width_px": 1000, "height_px": 500, "width_mm": 1200, "height_mm": 1200, "distance_mm": 600}
    table = TableFormat(
        "time", "gaze x", "gaze y", time_unit="ms", unit="px", flip_x=True, valid="ok", valid_min=0.5, **screen
    )
    track = read_track(write_tsv(tmp_path / "a.tsv", rows), table=table)
    np.testing.assert_allclose(track.gaze_deg, [[-45, 0], [0, -45], [np.nan, np.nan]])
    np.testing.assert_allclose(track.timestamp_s, [1, 1.02, 1.04])


def test_pixel_unit_requires_screen_geometry():
    with pytest.raises(InputError, match="set table.width_mm"):
        TableFormat("t", "x", "y", unit="px")


@pytest.mark.parametrize(("eyes", "expected_eye"), [("L", "left"), ("R", "right"), ("LR", "cyclopean")])
def test_smi_preset_reads_one_or_both_eyes(tmp_path, eyes, expected_eye):
    def get_cells(time_ms):
        if eyes != "LR":
            return get_gaze_px(time_ms, 0)
        left_px = (0, 0) if 400 < time_ms < 600 else get_gaze_px(time_ms, 0, -60)
        return *left_px, *get_gaze_px(time_ms, 0, 60)

    comments = [["## Note:", 1]] * 60
    header = ["Time", "Type", "Trial", *(f"{eye} POR {axis} [px]" for eye in eyes for axis in "XY")]
    rows = [[1000 * time_ms, "SMP", 1, *get_cells(time_ms)] for time_ms in range(0, 3000, 4)]
    rows.insert(100, [399_000, "MSG", 1, '# Message: "a".bmp'])
    track = read_track(write_tsv(tmp_path / "a.txt", [*comments, header, *rows]), table=load_preset("smi"))
    assert_expected_events(track)
    assert track.meta["eye"] == expected_eye


@pytest.mark.parametrize("row_type_column", ["Sensor", "Unknown"])
def test_rows_of_other_sensors_are_dropped(tmp_path, row_type_column):
    rows = [["Recording timestamp", row_type_column, "Gaze point X", "Gaze point Y"]]
    for time_ms in range(0, 3000, 20):
        rows.append([time_ms, "Eye Tracker", *get_gaze_px(time_ms)])
        rows.append([time_ms + 8, "Gyroscope", "", ""])
    track = read_track(write_tsv(tmp_path / "a.tsv", rows[:-1]), table=load_preset("tobii"))
    assert_expected_events(track, has_blink=False)
    assert len(track) == track.columns["success"].sum() == 150


def test_randomly_missing_samples_are_not_dropped(tmp_path):
    missing_mask = np.random.default_rng(0).random(500) < 0.6
    rows = [[10 * index, *(["", ""] if missing else get_gaze_px(0))] for index, missing in enumerate(missing_mask)]
    track = read_track(write_tsv(tmp_path / "a.tsv", [["time", "x", "y"], *rows]), table=CUSTOM_FORMAT)
    np.testing.assert_array_equal(track.columns["success"], ~missing_mask)


def test_units_are_inferred_from_rate_and_overridden_by_header(tmp_path):
    rows = [[int(index * 833.33), *get_gaze_px(index / 1.2), 0.5] for index in range(3600)]  # 1200 Hz, microseconds
    header = ["Recording timestamp", "Gaze point X", "Gaze point Y", "other"]
    path = write_tsv(tmp_path / "a.tsv", [header, *rows])
    assert_expected_events(read_track(path, table=load_preset("tobii")), has_blink=False)

    millisecond_format = replace(load_preset("tobii"), time_unit="ms")
    with pytest.raises(InputError, match="table.time_unit=us"):
        read_track(path, table=millisecond_format)

    header = ["Recording timestamp [μs]", "Gaze point X [DACS px]", "Gaze point Y [DACS px]", "Gaze point X [DACS mm]"]
    path = write_tsv(tmp_path / "b.tsv", [header, *rows])
    assert_expected_events(read_track(path, table=replace(millisecond_format, unit="deg")), has_blink=False)


@pytest.mark.parametrize(
    ("get_cells", "overrides", "reason"),
    [
        (lambda time_ms: ("", ""), {}, "columns are empty"),
        (lambda time_ms: (0, 0), {}, "missing-value sentinel"),
        (get_gaze_px, {"unit": "deg"}, "from 500 to 1300, which is implausible in deg"),
        (lambda time_ms: (time_ms / 3000, 0.5), {}, "implausible in px"),
        (get_gaze_px, {"valid": "y", "valid_max": 1}, "table.valid_max"),
    ],
)
def test_table_without_valid_gaze_reports_the_reason(tmp_path, get_cells, overrides, reason):
    rows = [[time_ms, *get_cells(time_ms)] for time_ms in range(0, 3000, 20)]
    path = write_tsv(tmp_path / "a.tsv", [["time", "x", "y"], *rows])
    with pytest.raises(InputError, match=f"no valid gaze.*{reason}"):
        read_track(path, table=replace(CUSTOM_FORMAT, **overrides))


@pytest.mark.parametrize(("eyes", "interval_ms"), [(["LEFT"], 2), (["RIGHT"], 0.5), (["LEFT", "RIGHT"], 1)])
def test_eyelink_preset_reads_screen_samples_only(tmp_path, eyes, interval_ms):
    offsets_px = [0] if len(eyes) == 1 else [-20, 20]
    times_ms = np.arange(0, 3000, interval_ms)
    samples = []
    for time_ms in times_ms:
        eye_cells = [cell for offset_px in offsets_px for cell in (*get_gaze_px(time_ms, ".", offset_px), 800)]
        samples.append([int(time_ms), *eye_cells, "..."])
    samples.insert(100, ["SFIX L   200"])
    preamble = [
        ["** CONVERTED FROM a.edf"],
        ["MSG", 0, "!CAL"],
        [" 12.5", 3],
        ["START", 0, *eyes, "SAMPLES", "EVENTS"],
        ["SAMPLES", "GAZE", *eyes, "RATE", 500],
    ]
    path = write_tsv(tmp_path / "a.asc", [*preamble, *samples, ["END", 3000]])
    path.write_bytes(path.read_bytes() + "MSG\t3001 Zoë\n".encode("cp1252"))

    track = read_track(path, table=load_preset("eyelink"))
    assert_expected_events(track)
    np.testing.assert_allclose(track.timestamp_s, times_ms / 1000)

    path.write_bytes(path.read_bytes().replace(b"GAZE", b"HREF"))
    with pytest.raises(InputError, match="line 5: the samples are not screen coordinates"):
        read_track(path, table=load_preset("eyelink"))


def test_truncated_eyelink_sample_is_rejected(tmp_path):
    path = write_tsv(tmp_path / "a.asc", [["START", 0, "LEFT", "RIGHT"], [0, 600, 500, 800, 600]])
    with pytest.raises(InputError, match="line 2: incomplete sample"):
        read_track(path, table=load_preset("eyelink"))


def test_jspsych_preset_yields_one_recording_per_trial(tmp_path):
    times_ms = np.arange(0, 3000, 0.5).tolist()
    samples = json.dumps([dict(zip("txy", (time_ms, *get_gaze_px(time_ms)), strict=True)) for time_ms in times_ms])
    rows = [(0, "", ""), (1, "cats", samples), (2, "dogs", samples), (3, "cats", "[]")]
    path = tmp_path / "p1.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("trial_index", "condition", "webgazer_data"), *rows])
    table = load_preset("jspsych")
    assert_expected_events(read_track(path, table=replace(table, trial=2)), has_blink=False)

    first, second, empty = write_events(path, tmp_path / "out", sources=SourceSettings(table=table))
    assert len(first.value) == len(second.value) == 3
    assert second.recording.extra == {"trial_index": "2", "condition": "dogs"}
    assert sorted(file.name for file in tmp_path.glob("out/*.csv")) == ["p1_trial1.events.csv", "p1_trial2.events.csv"]
    assert "no gaze in trial 3" in empty.error


def write_neon_table(path, azimuth_deg, elevation_deg):
    """Write four samples. The tracker is not worn in the second, and the third is a blink."""
    rows = [["timestamp [ns]", "worn", "blink id", "azimuth [deg]", "elevation [deg]"]]
    for index in range(4):
        time_ns = 17 * 10**17 + 5 * 10**6 * index
        rows.append([time_ns, float(index != 1), 1 if index == 2 else "", azimuth_deg, elevation_deg])
    return write_tsv(path, rows)


def test_neon_preset_converts_azimuth_and_elevation(tmp_path):
    right, up, forward = 0.5, 0.3, 0.8
    azimuth_deg = np.degrees(np.arctan2(right, forward))
    elevation_deg = np.degrees(np.arctan2(up, np.hypot(right, forward)))
    path = write_neon_table(tmp_path / "gaze.tsv", azimuth_deg, elevation_deg)
    track = read_track(path, table=load_preset("pupil_neon"))
    np.testing.assert_allclose(np.tan(np.radians(track.gaze_deg[0])), [-right / forward, -up / forward])
    assert list(track.columns["success"]) == [1, 0, 0, 1]


@pytest.mark.parametrize(
    ("preset", "key", "expected"),
    [("pupil_neon", "SampleCoordinateSystem", "eye-in-head"), ("gazebase", "RecordedEye", "left")],
)
def test_preset_metadata_reaches_the_bids_sidecar(tmp_path, preset, key, expected):
    write_neon_table(tmp_path / "pupil_neon.tsv", 1, 2)
    write_tsv(tmp_path / "gazebase.tsv", [["n", "x", "y", "val"], *([index, 1, 2, 0] for index in range(4))])
    manifest = write_tsv(tmp_path / "study.tsv", [["path", "subject"], [f"{preset}.tsv", 1]])
    export(manifest, tmp_path / "out", ExportSettings("bids"), sources=SourceSettings(table=load_preset(preset)))
    (sidecar_path,) = (tmp_path / "out").rglob("*physio.json")
    assert json.loads(sidecar_path.read_text())[key] == expected


@pytest.mark.parametrize(
    ("preset", "file_name", "row_count", "missing_count", "first_gaze_deg"),
    [
        ("tobii", "tobii_pro_lab.tsv", 1106, 10, (-8.4546, 2.6074)),
        ("pupil_labs", "pupil_labs_gaze_positions.csv", 600, None, (1.2874, -0.3922)),
        ("gazebase", "gazebase.csv", 2000, 174, (-0.4703, 4.7647)),
        ("gazecom", "AAF_beach.coord", 5008, 41, (1.9529, -13.8413)),
    ],
)
def test_presets_read_real_exports(shared_data, preset, file_name, row_count, missing_count, first_gaze_deg):
    track = read_track(shared_data / "formats" / file_name, table=load_preset(preset))
    assert len(track) == row_count
    assert missing_count in (None, row_count - track.columns["success"].sum())
    np.testing.assert_allclose(track.gaze_deg[0], first_gaze_deg, atol=1e-4)
