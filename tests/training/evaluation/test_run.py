import json

import numpy as np
import pytest

import gazebio
from gazebio.cli.main import main
from gazebio.io.images import read_image
from gazebio.io.tables import read_table
from gazebio.models.scheme import WFLW_INDICES_OF_68
from tests.training.synthetic_datasets import (
    FAST_CPU_OVERRIDES,
    FIFTEEN_POINTS,
    render_face,
    write_coco,
    write_ibug,
    write_image,
    write_pts,
)
from tests.training.synthetic_mpiigaze import TARGETS_MM, write_mpiigaze


def score_faces(root, *overrides, output=None):
    return gazebio.test_model("experiment=face", f"data.root={root}", "device=cpu", *overrides, output=output)


def test_command_writes_metrics_by_subject_and_a_contact_sheet(tmp_path, capsys):
    root = write_ibug(tmp_path / "faces", 4)
    _, points = render_face(3)
    points[:36, 1] += 25  # The label check of training would drop this face.
    write_pts(root / "p1/face3.pts", points)
    output = tmp_path / "scores"

    assert (
        main(["test", "experiment=face", f"data.root={root}", "data.sources.faces.person=folder", "-o", str(output)])
        == 0
    )

    summary = json.loads((output / "metrics.json").read_text())
    nme = [float(row.cells["nme"]) for row in read_table(output / "samples.csv").rows]
    assert summary["metrics"]["test/error"] == pytest.approx(np.mean(nme))
    assert summary["subjects"]["p0"]["test/error"] == pytest.approx(np.mean(nme[:2]))
    assert nme[3] > 2 * max(nme[:3])
    assert [row.cells["subject"] for row in read_table(output / "subjects.csv").rows] == ["p0", "p1"]
    assert read_image(output / "worst.png").shape[1] == 4 * 256
    assert "4 samples, split=all" in capsys.readouterr().out


def test_validation_split_reproduces_the_validation_error_of_a_run(face_overrides, tmp_path):
    run = gazebio.train(*face_overrides, "finetune=shipped", "trainer.max_steps=0", folder=tmp_path)
    scores = gazebio.test_model(*face_overrides, f"weights.face={run.weights}", "split=validation")
    assert scores.error == pytest.approx(run.error, rel=1e-3)
    assert scores.sha256 == run.sha256
    with pytest.raises(gazebio.InputError, match=r"metrics\.json already exists"):
        gazebio.test_model(*face_overrides, output=tmp_path)


def test_test_split_is_scored_without_training_data(tmp_path):
    write_ibug(tmp_path / "testset", 2)
    test_only = score_faces(tmp_path)
    write_ibug(tmp_path / "trainset", 3)
    assert score_faces(tmp_path).sources == test_only.sources
    assert test_only.sources["faces"]["split"] == "test"
    assert len(score_faces(tmp_path, "split=all").samples) == 5


def test_missed_face_counts_as_a_failure_but_not_in_the_nme(tmp_path):
    write_ibug(tmp_path, 2)
    write_image(tmp_path / "p0/face1.jpg", np.zeros_like(render_face(1)[0]))
    scores = score_faces(tmp_path, "crop=detector", output=tmp_path / "scores")
    assert scores.metrics["test/miss_rate"] == 0.5
    assert scores.metrics["test/failure_rate"] >= 0.5
    assert scores.error == scores.samples[0]["nme"]


def test_wflw_labels_score_a_68_point_model_on_the_shared_points(tmp_path):
    indices_68 = np.zeros(98, int)
    indices_68[list(WFLW_INDICES_OF_68)] = range(68)
    write_coco(tmp_path / "wflw", 2, keep=indices_68.tolist())
    wflw_scores = score_faces(tmp_path / "wflw", "data.sources.faces.format=coco")
    assert wflw_scores.error == pytest.approx(score_faces(write_ibug(tmp_path / "ibug", 2)).error, rel=0.15)


def test_invalid_input_names_its_remedy(tmp_path):
    write_coco(tmp_path / "coco", 2, keep=FIFTEEN_POINTS)
    with pytest.raises(gazebio.InputError, match="15 points, but the weights have 68"):
        score_faces(tmp_path / "coco", "data.sources.faces.format=coco")
    with pytest.raises(gazebio.InputError, match=r"set weights\.face=mine"):
        score_faces(tmp_path, "model.start=mine")
    root = write_ibug(tmp_path / "ibug", 2)
    (root / "p0/face1.jpg").unlink()
    with pytest.raises(gazebio.InputError, match=r"face1\.pts: no image.*skip_bad"):
        score_faces(root)
    assert len(score_faces(root, "data.skip_bad=true").samples) == 1


def test_eye_scores_are_in_image_axes_and_equal_validation(tmp_path):
    write_mpiigaze(tmp_path / "eyes")
    overrides = "experiment=eye", f"data.root={tmp_path / 'eyes'}", "data.sources.eyes.format=mpiigaze"
    scores = gazebio.test_model(*overrides, output=tmp_path / "scores")
    assert list(scores.subjects) == ["p04"]
    assert scores.error == scores.metrics["test/gaze_deg"]
    true_yaw_deg = np.degrees(np.arctan(TARGETS_MM[0, 0] / 600))
    for row in scores.samples:
        assert row["true_yaw_deg"] == pytest.approx(true_yaw_deg, abs=0.1)
        assert row["predicted_yaw_deg"] < true_yaw_deg / 3

    overrides += ("data.sources.eyes.validate=[p01]", *FAST_CPU_OVERRIDES)
    run = gazebio.train(*overrides, "finetune=shipped", "trainer.max_steps=0", folder=tmp_path / "run")
    assert gazebio.test_model(*overrides, "split=validation").error == pytest.approx(run.error, rel=1e-3)


def test_detector_misses_the_face_that_was_erased(tmp_path):
    write_coco(tmp_path, 4)
    write_image(tmp_path / "images/default/p1/face3.png", np.zeros_like(render_face(3)[0]))
    overrides = "experiment=detector", f"data.root={tmp_path}", "data.sources.scenes.format=coco_boxes"
    scores = gazebio.test_model(*overrides, "detector_px=128", output=tmp_path / "scores")
    assert scores.metrics["test/ap"] == scores.metrics["test/recall"] == 0.75
    assert [subject["test/error"] for subject in scores.subjects.values()] == [0, 0.5]
