import pytest
import torch
from pytorch_lightning import Trainer
from torch.utils.data import DataLoader

import gazebio
from gazebio.io.tensors import WEIGHTS_DIRECTORY
from gazebio.models.ssd import SSD
from gazebio.training import DetectorModule
from tests.training.synthetic_datasets import FAST_CPU_OVERRIDES, SMALL_NETWORK, render_face, write_coco


def test_detector_trains_on_coco_boxes_with_automatic_precision(tmp_path):
    write_coco(tmp_path / "set", 4)
    data = f"data.root={tmp_path / 'set'}", "data.sources.scenes.format=coco_boxes"
    trainer = "trainer.precision=auto", "trainer.max_steps=2"
    result = gazebio.train("experiment=detector", *FAST_CPU_OVERRIDES, SMALL_NETWORK, *data, *trainer, folder=tmp_path)
    assert SSD.load(result.weights, "detector").settings["widths"] == [8, 8, 8, 8]
    assert DetectorModule.load_from_checkpoint(tmp_path / "checkpoints/last.ckpt").network.settings["widths"][0] == 8
    assert result.error == pytest.approx(1 - result.metrics["val/ap"])


def test_detector_predicts_boxes_in_frames_that_need_padding():
    image_bgr, points_px = render_face(0)
    frames = torch.from_numpy(image_bgr).permute(2, 0, 1).flip(0).expand(2, -1, -1, -1)
    module = DetectorModule(SSD.load(WEIGHTS_DIRECTORY / "detector.safetensors", "detector"))
    [detections] = Trainer(logger=False, accelerator="cpu").predict(module, DataLoader(frames, 2))
    [(left, _, right, bottom)] = detections[1].boxes_px.tolist()
    assert (left, right, bottom) == pytest.approx((points_px[:, 0].min(), *points_px.max(0)), abs=8)
