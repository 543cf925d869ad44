import json
from pathlib import Path

import numpy as np

import gazebio
from gazebio.demo.portrait import PortraitRenderer
from gazebio.demo.recordings import encode_video, render_frames
from gazebio.io.tables import read_table
from tests.guides import read_code_blocks, run_guide_commands
from tests.training.synthetic_datasets import (
    FAST_CPU_OVERRIDES,
    FIFTEEN_POINTS,
    render_face,
    write_coco,
    write_ibug,
    write_image,
    write_simulated_study,
    write_syntheseyes,
)


def test_training_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_ibug(Path("faces"))
    write_coco(Path("points"), keep=FIFTEEN_POINTS)
    frames = render_frames(PortraitRenderer(), np.zeros((15, 2)), np.zeros(15), np.random.default_rng(0))
    encode_video(Path("clip.mp4"), frames)
    [manifest_text] = read_code_blocks("training.md", "csv")
    Path("study.csv").write_text(manifest_text)
    for subject in ("p01", "p02"):
        Path(f"{subject}.mp4").hardlink_to("clip.mp4")
        Path(f"{subject}_targets.csv").write_text("start,end,x_px,y_px\n0,0.5,960,540\n")

    Path("looks.csv").write_text(read_code_blocks("training.md", "text")[0])
    for seed, subject in enumerate(("p01", "p02")):
        write_image(Path(subject, "0001.jpg"), render_face(seed)[0])

    run_guide_commands("training.md", [*FAST_CPU_OVERRIDES, "trainer.max_steps=12"])
    [program] = read_code_blocks("training.md", "python")
    namespace = {}
    exec(program, namespace)

    assert namespace["gaze_deg"].shape == (4, 2)
    before = json.loads(Path("runs/before/metrics.json").read_text())
    tuned = json.loads(Path("runs/tuned/metrics.json").read_text())
    assert tuned["metrics"]["val/error"] < before["metrics"]["test/error"]
    track = gazebio.read_track("tracks/clip.csv")
    custom_scheme_track = gazebio.read_track("tracks15/clip.csv")
    assert track.meta["models"]["face"] == tuned["sha256"]
    assert custom_scheme_track.landmarks_px().shape == (15, 15, 2)
    assert np.abs(custom_scheme_track.landmarks_px() - track.landmarks_px()[:, FIFTEEN_POINTS]).mean() < 6
    assert np.isfinite(custom_scheme_track.gaze_deg).all()


def test_sweeps_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_syntheseyes(Path("eyes"))
    write_simulated_study(session_count=3)

    run_guide_commands("sweeps.md", ["trainer.max_steps=2"])

    for sweep_directory in Path("sweeps").iterdir():
        table = read_table(sweep_directory / "sweep.csv")
        metric = table.header.names[1]
        scores = [float(row.cells[metric]) for row in table.rows]
        assert len(scores) == 2
        assert scores == sorted(scores, reverse=metric == "rank1")
        assert len({run.name for run in sweep_directory.glob("*/wandb/offline-run-*")}) == 2
