"""The analysis commands on tables that hold a whole study."""

from dataclasses import replace

import numpy as np
import pytest

import gazebio
from gazebio import ExportSettings
from tests.analysis.tracks import SCREEN, compute_gaze_towards, read_columns, stack_columns
from tests.identity.simulated import simulate_samples, write_study

#: The output stems of the long table's recordings.
STEMS = ["long_darter_1_a", "long_darter_2_a", "long_skimmer_1_a", "long_skimmer_2_a"]


@pytest.fixture
def manifest(tmp_path):
    """A manifest of the plain tracks s0.csv to s3.csv."""
    return write_study(tmp_path / "s.csv", simulate_samples("12", "a", ["darter", "skimmer"], seconds=3))


@pytest.fixture
def long_table(tmp_path, manifest):
    """The same study as one table."""
    lines = ["subject,session,stimulus,timestamp,x_deg,y_deg"]
    for manifest_row in manifest.read_text().splitlines()[1:]:
        name, labels = manifest_row.split(",", 1)
        lines += [f"{labels},{row}" for row in (tmp_path / name).read_text().splitlines()[1:]]
    (tmp_path / "long.csv").write_text("\n".join(lines))
    return tmp_path / "long.csv"


def test_events_of_a_long_table_equal_those_of_separate_tracks(tmp_path, manifest, long_table):
    gazebio.write_events(manifest, tmp_path / "expected")
    results = gazebio.write_events(long_table, tmp_path / "actual")
    assert all(result.value for result in results)
    for index, stem in enumerate(STEMS):
        expected = (tmp_path / "expected" / f"s{index}.events.csv").read_text()
        assert (tmp_path / "actual" / f"{stem}.events.csv").read_text() == expected


@pytest.mark.parametrize(("command", "name"), [("report_quality", "quality.csv"), ("summarise", "recordings.csv")])
def test_summary_of_a_long_table_equals_that_of_separate_tracks(tmp_path, manifest, long_table, command, name):
    getattr(gazebio, command)(manifest, tmp_path / "expected")
    results = getattr(gazebio, command)(long_table, tmp_path / "actual")
    assert [result.error for result in results] == [""] * 4
    expected = read_columns(tmp_path / "expected" / name)
    actual = read_columns(tmp_path / "actual" / name)
    del expected["path"], actual["path"]
    np.testing.assert_equal(actual, expected)


@pytest.mark.parametrize("format", ["plain", "csv", "parquet"])
def test_export_splits_a_long_table_into_tracks(tmp_path, long_table, format):
    results = gazebio.export(long_table, tmp_path / "out", ExportSettings(format))
    assert [result.value[0].stem for result in results] == STEMS
    for index, result in enumerate(results):
        expected_deg = stack_columns(read_columns(tmp_path / f"s{index}.csv"), "x_deg", "y_deg")
        np.testing.assert_allclose(gazebio.read_track(result.value[0]).gaze_deg, expected_deg, atol=1e-3)


def test_userwgaze_table_is_analysed_row_by_row(tmp_path, manifest):
    gazebio.export_userwgaze(manifest, tmp_path / "table.csv")
    results = gazebio.write_events(tmp_path / "table.csv", tmp_path / "out")
    assert [result.recording.subject for result in results] == ["darter", "darter", "skimmer", "skimmer"]
    assert all(result.value for result in results)


def test_each_recording_of_a_long_table_gets_its_own_calibration(tmp_path):
    targets_px = np.array([[x, y] for x in (100, 500, 900) for y in (100, 300, 500)])
    target_rows = [f"{index},{index + 1},{x},{y}" for index, (x, y) in enumerate(targets_px)]
    (tmp_path / "targets.csv").write_text("\n".join(["start,end,x_px,y_px", *target_rows]))
    gaze_deg = compute_gaze_towards(targets_px.repeat(30, axis=0), [0, 160, 600])
    lines = ["subject,timestamp,x_deg,y_deg"]
    for subject, offset_deg in (("a", 4), ("b", -6)):
        lines += [f"{subject},{index / 30},{x},{y}" for index, (x, y) in enumerate(gaze_deg + offset_deg)]
    (tmp_path / "long.csv").write_text("\n".join(lines))

    screen = replace(SCREEN, distance_mm=600)
    results = gazebio.export(
        tmp_path / "long.csv", tmp_path / "out", ExportSettings("plain"), screen, targets=tmp_path / "targets.csv"
    )
    first_deg, second_deg = (gazebio.read_track(result.unwrap()[0]).gaze_deg for result in results)
    np.testing.assert_allclose(first_deg, second_deg, atol=0.1)


def test_labels_cannot_move_outputs_out_of_their_directory(tmp_path):
    (tmp_path / "long.csv").write_text("subject,timestamp,x_deg,y_deg\n../a,0,1,2\n../A.,0,3,4\n../a?,0,5,6\n")
    results = gazebio.export(tmp_path / "long.csv", tmp_path / "out", ExportSettings("plain"))
    files = {result.value[0] for result in results}
    assert len(files) == 3
    assert {file.parent for file in files} == {tmp_path / "out"}


def test_track_with_one_subject_keeps_its_name_and_columns(tmp_path):
    (tmp_path / "p01.csv").write_text("subject,timestamp,x_deg,y_deg,pose_Tz\np01,0,1,2,600\np01,0.1,3,4,610\n")
    gazebio.export(tmp_path / "p01.csv", tmp_path / "out", ExportSettings("csv"))
    assert list(read_columns(tmp_path / "out/p01.csv")["pose_Tz"]) == [600, 610]
