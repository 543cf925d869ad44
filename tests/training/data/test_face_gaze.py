import json

import numpy as np
import pytest

import gazebio
from gazebio.analysis.projection import compute_target_gaze_deg
from gazebio.cli.main import main
from gazebio.io.tables import read_table, write_table
from tests.training.synthetic_datasets import FAST_CPU_OVERRIDES, render_face, write_image

SCREEN = {"width_px": 1920, "height_px": 1080, "diagonal_in": 15}
SCREEN_OVERRIDES = [f"screen.{name}={value}" for name, value in SCREEN.items()]
GAZE_CSV = "experiment=eye", "data.sources.eyes.format=gaze_csv"


def render_frame(seed):
    """Return a frame with a rolled face, far to the left of the optical axis."""
    return np.pad(render_face(seed)[0], ((50, 50), (10, 190), (0, 0)), "edge")


def write_gaze_csv(directory, labels, *, mirrored=False):
    rows = []
    for index, label in enumerate(labels):
        write_image(directory / f"{index}.png", render_frame(index)[:, :: -1 if mirrored else 1])
        rows.append({"path": f"{index}.png", "subject": f"p{index}", **label})
    write_table(directory / "labels.csv", rows)
    return directory / "labels.csv"


def score_table(path, *overrides):
    return gazebio.test_model(*GAZE_CSV, f"data.root={path}", "device=cpu", *overrides)


def track_frame(directory):
    write_image(directory / "frame.png", render_frame(0))
    gaze_method = "learned" if gazebio.GazeModel().eye.gaze_head is None else "combined"
    return gazebio.track_video(directory / "frame.png", gazebio.TrackingSettings(gaze=gaze_method, precision="float32"))


@pytest.mark.parametrize("mirrored", [False, True])
def test_scored_gaze_is_the_tracked_gaze(tmp_path, mirrored):
    [(yaw_deg, pitch_deg)] = track_frame(tmp_path).gaze_deg
    path = write_gaze_csv(tmp_path, [{"yaw_deg": yaw_deg, "pitch_deg": pitch_deg}], mirrored=mirrored)
    assert score_table(path, f"camera.mirrored={mirrored}").error < 0.3


def test_screen_target_equals_the_angles_of_gazebio_screen(tmp_path):
    target_px = np.array([[300.0, 900]])
    [(yaw_deg, pitch_deg)] = compute_target_gaze_deg(track_frame(tmp_path), target_px, gazebio.Screen(**SCREEN))
    angles_path = write_gaze_csv(tmp_path / "angles", [{"yaw_deg": yaw_deg, "pitch_deg": pitch_deg}])
    targets_path = write_gaze_csv(tmp_path / "targets", [{"x_px": 300, "y_px": 900}])

    expected = score_table(angles_path).samples[0]
    actual = score_table(targets_path.parent, *SCREEN_OVERRIDES).samples[0]

    for name in ("true_yaw_deg", "true_pitch_deg"):
        assert actual[name] == pytest.approx(expected[name], abs=0.3)
    with pytest.raises(gazebio.InputError, match=r"screen\.width_px"):
        score_table(targets_path)


def test_invalid_rows_and_images_without_a_face_are_reported(tmp_path):
    angles = ["1,5", "left", 120, 0]
    path = write_gaze_csv(tmp_path, [{"yaw_deg": yaw_deg, "pitch_deg": 0} for yaw_deg in angles])
    write_image(tmp_path / "3.png", np.zeros((64, 64), np.uint8))

    scores = score_table(path, "data.skip_bad=true")

    assert list(scores.subjects) == ["p0"]
    expected_messages = ['line 3: `yaw_deg` is "left"', "line 4: yaw_deg and pitch_deg", "line 5: no face"]
    for expected, message in zip(expected_messages, scores.skipped, strict=True):
        assert expected in message
    path.write_text("path,subject,yaw,pitch\n0.png,p0,0,0\n")
    with pytest.raises(gazebio.InputError, match="expected the columns yaw_deg and pitch_deg"):
        score_table(tmp_path)


def test_grid_on_gaze_labels_alone_ranks_by_gaze(tmp_path):
    path = write_gaze_csv(tmp_path / "data", [{"yaw_deg": 30, "pitch_deg": 0}] * 2)
    overrides = [*GAZE_CSV, f"data.root={path}", "finetune=shipped", "trainer.max_steps=1", *FAST_CPU_OVERRIDES]

    assert main(["train", *overrides, "seed=0,1", "-m", "-o", str(tmp_path / "sweep")]) == 0

    summaries = [
        json.loads(path.read_text(), parse_constant=pytest.fail) for path in tmp_path.glob("sweep/[01]/metrics.json")
    ]
    errors_deg = sorted(summary["metrics"]["val/gaze_deg"] for summary in summaries)
    rows = read_table(tmp_path / "sweep/sweep.csv").rows
    assert len(rows) == 2
    assert [float(row.cells["val/error"]) for row in rows] == pytest.approx(errors_deg)
