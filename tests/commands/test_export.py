import json

import numpy as np
import pytest
from PIL import Image

from gazebio.analysis.settings import ExportSettings, Screen
from gazebio.commands.export import export
from gazebio.errors import InputError
from gazebio.io.tables import write_table
from gazebio.io.track_writer import write_track
from gazebio.io.tracks import GAZE_VECTOR_COLUMNS, read_track
from gazebio.training.data.readers.coco import read_coco_keypoints
from tests.analysis.tracks import EYES_MM, SCREEN, compute_gaze_towards, make_track, read_columns, stack_columns
from tests.io.clips import make_test_image, write_video


@pytest.fixture
def track_path(tmp_path):
    """2 s at 25 Hz of gaze at pixel (200, 400), missing in rows 20 to 24. Eye 0 has a yaw of 45°, and eye 1 of 0°."""
    gaze_deg = compute_gaze_towards([[200, 400]] * 50)
    gaze_deg[20:25] = np.nan
    gaze_vectors = np.tile([0.5**0.5, 0, -(0.5**0.5), 0, 0, -1], (50, 1))
    columns = dict(zip(GAZE_VECTOR_COLUMNS, gaze_vectors.T, strict=True))
    columns |= {f"x_{index}": np.full(50, 10.0 * index) for index in range(8)}
    columns |= {f"y_{index}": np.full(50, 10.0 * index + 1) for index in range(8)}
    track = make_track(gaze_deg, rate_hz=25, eyes_mm=EYES_MM, **columns)
    return write_track(tmp_path / "a.csv", [track.columns], {"models": {}})


def write_manifest(directory, *label_rows):
    """Write a manifest that lists a.csv once per (subject, session, stimulus); trailing labels may be omitted."""
    columns = ("path", "subject", "session", "stimulus")
    write_table(directory / "m.csv", [dict(zip(columns, ("a.csv", *labels), strict=False)) for labels in label_rows])
    return directory / "m.csv"


@pytest.mark.parametrize("format_name", ["csv", "parquet", "plain"])
def test_exported_track_round_trips(track_path, tmp_path, format_name):
    (result,) = export(track_path, tmp_path / "out", ExportSettings(format_name))
    original = read_track(track_path)
    exported = read_track(result.value[0])
    columns = ["timestamp", "gaze_angle_x", "gaze_angle_y"] if format_name == "plain" else original.columns
    np.testing.assert_allclose(exported.stack_columns(columns), original.stack_columns(columns), atol=1e-7)


def test_nonempty_directory_requires_overwrite_and_inputs_are_never_replaced(track_path, tmp_path):
    original_bytes = track_path.read_bytes()
    with pytest.raises(InputError, match="not empty"):
        export(track_path, tmp_path, ExportSettings("plain"))
    assert "is an input" in export(track_path, tmp_path, ExportSettings("plain"), overwrite=True)[0].error
    assert track_path.read_bytes() == original_bytes


def test_pymovements_table_has_integer_milliseconds_and_preserves_gaps(track_path, tmp_path):
    export(track_path, tmp_path / "out", ExportSettings("pymovements"), SCREEN)
    table = read_columns(tmp_path / "out/a.csv")
    missing_mask = np.isnan(table["x_deg"])
    assert table["time_ms"].dtype.kind == "i"
    assert list(table["time_ms"]) == list(range(0, 1961, 25))
    assert list(table["time_ms"][missing_mask]) == list(range(800, 976, 25))
    np.testing.assert_allclose(stack_columns(table, "x_px", "y_px")[~missing_mask] - [200, 400], 0, atol=0.01)


def test_bids_has_a_table_and_a_sidecar_for_each_eye(track_path, tmp_path):
    manifest_path = write_manifest(tmp_path, ("Zoë 1", "1", "a_b"), ("Zoë 1", "1", "a_b"), ("sub-02", "x", ""))
    dataset = tmp_path / "out"
    export(manifest_path, dataset, ExportSettings("bids"))
    assert sorted(path.relative_to(dataset).as_posix() for path in dataset.rglob("*eye2*.gz")) == [
        "sub-02/ses-x/beh/sub-02_ses-x_task-viewing_recording-eye2_physio.tsv.gz",
        "sub-Zoe1/ses-1/beh/sub-Zoe1_ses-1_task-ab_run-1_recording-eye2_physio.tsv.gz",
        "sub-Zoe1/ses-1/beh/sub-Zoe1_ses-1_task-ab_run-2_recording-eye2_physio.tsv.gz",
    ]
    sidecar = json.loads(next(dataset.rglob("*eye2*.json")).read_text())
    assert (sidecar["RecordedEye"], sidecar["SamplingFrequency"], sidecar["PhysioType"]) == ("right", 25, "eyetrack")
    right_eye = np.loadtxt(next(dataset.rglob("*eye2*.gz")))
    np.testing.assert_allclose(right_eye, [(index / 25, 45, 0) for index in range(50)], atol=1e-3)
    cyclopean_eye = np.loadtxt(next(dataset.rglob("*eye3*.gz")), str)
    assert list(np.flatnonzero(cyclopean_eye[:, 1] == "n/a")) == [20, 21, 22, 23, 24]
    assert json.loads((dataset / "dataset_description.json").read_text())["BIDSVersion"] == "1.11.0"


def test_bids_with_a_screen_has_pixels_and_the_screen_geometry(track_path, tmp_path):
    (result,) = export(write_manifest(tmp_path, ("1",)), tmp_path / "out", ExportSettings("bids"), SCREEN)
    np.testing.assert_allclose(np.loadtxt(result.value[0], max_rows=1), [0, 200, 400], atol=0.01)
    sidecar = json.loads((tmp_path / "out/sub-1/beh/sub-1_task-viewing_events.json").read_text())
    presentation = sidecar["StimulusPresentation"]
    assert (presentation["ScreenDistance"], presentation["ScreenSize"]) == (0.6, [0.5, 0.3])


def test_bids_with_a_screen_requires_the_distance_if_there_is_no_face(tmp_path):
    write_track(tmp_path / "a.csv", [make_track(np.full((9, 2), np.nan), eyes_mm=[np.nan] * 3).columns], {})
    (result,) = export(write_manifest(tmp_path, ("1",)), tmp_path / "out", ExportSettings("bids"), SCREEN)
    assert "screen.distance_mm" in result.error
    assert not list((tmp_path / "out").glob("[!.]*"))


@pytest.mark.parametrize(
    ("label_rows", "message"),
    [
        ([("p_1",), ("P1",)], "are both"),
        ([("試",)], "no Latin"),
        ([("",)], "requires a subject"),
        ([("a", "1"), ("b",)], "line 3"),
    ],
)
def test_bids_rejects_missing_or_colliding_labels(track_path, tmp_path, label_rows, message):
    with pytest.raises(InputError, match=message):
        export(write_manifest(tmp_path, *label_rows), tmp_path / "out", ExportSettings("bids"), Screen())


def test_coco_pairs_frames_with_landmarks_and_is_readable_by_training(track_path, tmp_path):
    write_video(tmp_path / "a.mkv", [make_test_image(index) for index in range(50)], "ffv1", pixel_format="gray")
    dataset = tmp_path / "out"
    export(write_manifest(tmp_path, ("p1",)), dataset, ExportSettings("coco"))
    document = json.loads((dataset / "annotations/person_keypoints_default.json").read_text())
    assert [image["file_name"] for image in document["images"]] == ["a/000001_person-p1.png", "a/000026_person-p1.png"]
    assert document["annotations"][1]["keypoints"][-6:] == [60, 61, 2, 70, 71, 1]
    image = Image.open(dataset / "images/default/a/000026_person-p1.png").convert("L")
    np.testing.assert_allclose(image, make_test_image(25), atol=1)
    samples = list(read_coco_keypoints(dataset))
    assert [sample.subject for sample in samples] == ["p1", "p1"]
    np.testing.assert_allclose(samples[0].points[3], [30, 31])
