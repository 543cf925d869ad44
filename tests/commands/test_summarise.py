import numpy as np
import pytest

from gazebio.analysis.settings import SummarySettings
from gazebio.cli.main import main
from gazebio.commands.summarise import summarise
from gazebio.errors import InputError
from gazebio.io.track_writer import write_track
from tests.analysis.tracks import (
    SCREEN,
    SCREEN_OVERRIDES,
    compute_gaze_towards,
    make_track,
    read_columns,
    stack_columns,
)

EYES_MM = [0, 100, 600]
LEFT, RIGHT, CENTRE, MISSING = [200, 300], [800, 300], [500, 300], [np.nan, np.nan]
AREAS_CSV = "area,left_px,top_px,right_px,bottom_px\nleft,0,0,400,600\nright,600,0,1000,600\n"


def write_fixations(path, *fixations, offset_deg=0):
    """Write a 20 Hz track of consecutive `fixations`, each a pair of a point in pixels and a duration in seconds."""
    points_px = np.vstack([[point_px] * round(20 * duration_s) for point_px, duration_s in fixations])
    track = make_track(compute_gaze_towards(points_px, EYES_MM) + offset_deg, rate_hz=20, eyes_mm=EYES_MM)
    write_track(path, [track.columns], {})


@pytest.fixture
def study(tmp_path):
    """A study directory: a 4 s trial that starts at 2 s and has a loss, a trial without gaze, and a missing file."""
    trial = [(CENTRE, 0.5), (LEFT, 1), (MISSING, 0.5), (LEFT, 0.5), (RIGHT, 1), (LEFT, 0.5)]
    write_fixations(tmp_path / "p1.csv", (RIGHT, 2), *trial, (MISSING, 2))
    (tmp_path / "study.csv").write_text(
        "path,subject,stimulus,start_s,end_s,condition,event\n"
        "p1.csv,p1,Cats,2,6,easy,x\n"
        "p1.csv,P1,dogs,6,8,hard,y\n"
        "missing.csv,p2,cats,,,$\\hard,z\n"
    )
    (tmp_path / "areas.csv").write_text(AREAS_CSV)
    return tmp_path


def test_tables_match_manual_sums(study):
    settings = SummarySettings(bin_s=1)
    summarise(study / "study.csv", study / "out", SCREEN, settings, areas=study / "areas.csv", by="Condition")
    tables = [read_columns(study / f"out/{name}.csv") for name in ("recordings", "events", "areas", "bins")]
    recordings, events, areas, bins = tables
    for table in tables:
        manifest_cells = [table[name][0] for name in ("subject", "start", "condition", "manifest_event")]
        assert manifest_cells == ["p1", 2, "easy", "x"]

    measures = ["dwell_s", "dwell_share", "measured_s", "first_look_s", "latency_missing_s", "looks", "fixations"]
    expected = [[2, 2 / 3.5, 3.5, 0.5, 0, 2, 3], [1, 1 / 3.5, 3.5, 2.5, 0.5, 1, 1]]
    np.testing.assert_allclose(stack_columns(areas, *measures)[:2], expected, atol=1e-6)
    assert list(areas["area"]) == ["left", "right"] * 3
    assert np.isnan(stack_columns(areas, "dwell_s", "looks")[2:]).all()

    left_mask = bins["area"] == "left"
    np.testing.assert_allclose(bins["dwell_share"][left_mask], [0.5, 1, 0.5, 0.5, np.nan, np.nan])
    np.testing.assert_allclose(bins["measured_s"][left_mask], [1, 0.5, 1, 1, 0, 0])

    fixation_mask = events["event"] == "fixation"
    np.testing.assert_allclose(events["start_s"][fixation_mask], [0, 0.5, 2, 2.5, 3.5])
    assert list(events["area"][fixation_mask]) == ["", "left", "left", "right", "left"]

    first_trial = stack_columns(recordings, "fixation_count", "saccade_count", "loss_count", "gaze_share")[0]
    assert list(first_trial) == [5, 3, 1, 0.875]
    assert [problem[:7] for problem in recordings["problem"]] == ["", "no gaze", str(study)[:7]]
    assert sorted(path.suffix for path in study.glob("out/course.*")) == [".pdf", ".png", ".svg"]


def test_areas_depend_on_the_stimulus_and_the_trial_time(study):
    (study / "areas.csv").write_text(
        "Stimulus,area,left_px,top_px,right_px,bottom_px,start,end\n"
        "cats,face,0,0,400,600,1,2.5\n"
        "cats,Face,600,0,1000,600,2.5,\n"
        "dogs,bone,0,0,9,9,,\n"
    )
    summarise(study / "study.csv", study / "out", SCREEN, areas=study / "areas.csv")
    areas = read_columns(study / "out/areas.csv")
    assert list(areas["area"]) == ["face", "bone", "face"]
    first_row = stack_columns(areas, "dwell_s", "measured_s", "first_look_s", "latency_s")[0]
    np.testing.assert_allclose(first_row, [2, 2.5, 1, 0])


def test_visits_and_exits_below_min_look_s_are_ignored(study):
    write_fixations(study / "p1.csv", (LEFT, 0.05), (CENTRE, 0.95), (LEFT, 1), (CENTRE, 0.05), (LEFT, 1))
    summarise(study / "p1.csv", study / "out", SCREEN, areas=study / "areas.csv")
    first_row = stack_columns(read_columns(study / "out/areas.csv"), "looks", "first_look_s", "dwell_s")[0]
    assert tuple(first_row) == (1, 1, 2.05)


def test_calibration_uses_targets_before_the_trial_or_in_another_recording(study, monkeypatch):
    targets_px = [[x, y] for x in (100, 500, 900) for y in (60, 540)]
    target_fixations = [(target_px, 1) for target_px in targets_px]
    write_fixations(study / "a.csv", *target_fixations, (LEFT, 2), offset_deg=[-12, 3])
    write_fixations(study / "b_dots.csv", *target_fixations, offset_deg=[9, 0])
    write_fixations(study / "b.csv", (RIGHT, 2), offset_deg=[9, 0])
    target_rows = "".join(f"{index},{index + 1},{x},{y}\n" for index, (x, y) in enumerate(targets_px))
    (study / "dots.csv").write_text(f"start,end,x_px,y_px\n{target_rows}")
    (study / "m.csv").write_text("path,start,end,targets,fit_on\na.csv,6,8,dots.csv,\nb.csv,,,dots.csv,b_dots.csv\n")
    monkeypatch.chdir(study)

    assert main(["summarise", "m.csv", "-o", "out", "--areas", "areas.csv", *SCREEN_OVERRIDES]) == 0

    assert list(read_columns("out/areas.csv")["dwell_s"]) == [2, 0, 0, 2]
    calibrations = stack_columns(read_columns("out/recordings.csv"), "offset_x_deg", "accuracy_deg")
    np.testing.assert_allclose(calibrations, [[12, 0], [-9, 0]], atol=0.01)
    fixations_deg = stack_columns(read_columns("out/events.csv"), "x_deg", "y_deg")
    np.testing.assert_allclose(fixations_deg, compute_gaze_towards([LEFT, RIGHT], EYES_MM), atol=0.01)


def test_input_area_table_is_neither_replaced_nor_deleted(study):
    with pytest.raises(InputError, match="areas.csv is an input"):
        summarise(study / "study.csv", study, SCREEN, areas=study / "areas.csv")
    summarise(study / "study.csv", study)
    assert (study / "areas.csv").read_text() == AREAS_CSV


def test_run_without_areas_deletes_stale_area_outputs(study):
    summarise(study / "study.csv", study / "out", SCREEN, areas=study / "areas.csv")
    summarise(study / "study.csv", study / "out")
    assert sorted(path.name for path in study.glob("out/[!.]*")) == ["events.csv", "recordings.csv"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (",a,400,0,200,600", "line 2: right_px must exceed"),
        (",a,0,0,0.5,1", "not pixels"),
        (",a,0,0,,600", "must be a number"),
        (",,0,0,5,5", "`area` is empty"),
        ("birds,a,0,0,5,5", 'line 2: no trial has the stimulus "birds"'),
    ],
)
def test_invalid_area_table_is_rejected(study, row, message):
    (study / "areas.csv").write_text(f"stimulus,area,left_px,top_px,right_px,bottom_px\n{row}\n")
    with pytest.raises(InputError, match=message):
        summarise(study / "study.csv", study / "out", SCREEN, areas=study / "areas.csv")


@pytest.mark.parametrize("command", [["events"], ["export", "format=plain"], ["screen"], ["summarise"]])
def test_manifest_targets_without_a_screen_are_rejected(study, command, capsys):
    (study / "m.csv").write_text("path,targets\np1.csv,dots.csv\n")
    assert main([command[0], str(study / "m.csv"), "-o", str(study / "out"), *command[1:]]) != 0
    assert "m.csv, line 2: `targets` or `fit_on` is set" in capsys.readouterr().err


def test_uncalibrated_export_warns_of_manifest_targets(study, capsys):
    (study / "m.csv").write_text("path,targets\np1.csv,dots.csv\n")
    assert main(["export", str(study / "m.csv"), "-o", str(study / "out"), "format=csv"]) == 0
    assert "`targets` are not applied" in capsys.readouterr().err
