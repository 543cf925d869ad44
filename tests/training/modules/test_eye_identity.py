import json

import numpy as np
import torch

from gazebio.cli.main import main
from gazebio.demo.portrait import PortraitRenderer
from gazebio.demo.recordings import encode_video, render_frames
from gazebio.demo.viewers import VIEWERS, simulate_gaze
from gazebio.io.tables import write_table
from gazebio.io.tensors import WEIGHTS_DIRECTORY, load_tensors


def test_identity_loss_trains_the_eye_model_from_videos(tmp_path):
    rng = np.random.default_rng(0)
    manifest_rows = []
    for subject in ("darter", "dweller"):
        for session in "12":
            video_path = tmp_path / f"{subject}{session}.mp4"
            encode_video(video_path, render_frames(PortraitRenderer(), *simulate_gaze(VIEWERS[subject], 1.2, rng), rng))
            manifest_rows.append({"path": video_path.name, "subject": subject, "session": session})
    write_table(tmp_path / "study.csv", manifest_rows)
    run_directory = tmp_path / "run"
    data = f"data.root={tmp_path / 'study.csv'}", "data.seconds=1"
    overrides = "experiment=identity", "finetune=eye", *data, "model.hold=0", "logger=csv", "trainer.max_steps=2"

    assert main(["train", *overrides, "-o", str(run_directory)]) == 0

    shipped, _ = load_tensors(WEIGHTS_DIRECTORY / "eye.safetensors", "eye")
    trained, _ = load_tensors(run_directory / "eye.safetensors", "eye")
    kernel_name = next(name for name, tensor in shipped.items() if name.startswith("trunk") and tensor.ndim == 4)
    assert all(tensor.isfinite().all() for tensor in trained.values())
    assert not torch.equal(shipped[kernel_name], trained[kernel_name])
    summary = json.loads((run_directory / "metrics.json").read_text())
    assert summary["metrics"]["val/loss"] != summary["before"]["val/loss"]
