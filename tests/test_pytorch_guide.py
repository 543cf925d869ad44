import torch

import gazebio
from tests.guides import read_code_blocks
from tests.tracking.scenes import render_glances, write_test_video


def test_examples_run_and_give_consistent_gaze(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_test_video(tmp_path / "videos" / "darter_1.mp4", render_glances(6))
    namespace = {}
    for code in read_code_blocks("pytorch.md", "python"):
        exec(code, namespace)
    lightning_gaze_deg = torch.cat([batch.gaze_deg for batch in namespace["batches"]])
    torch.testing.assert_close(lightning_gaze_deg, namespace["output"].gaze_deg.detach(), atol=2, rtol=0)
    assert namespace["row"].columns["frame"] == 6
    assert namespace["row"].columns["success"] == 1
    assert gazebio.GazeModel(gazebio.Weights(eye="finetuned.safetensors")).eye.size == (64, 48)
