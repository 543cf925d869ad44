import pytest
import torch

import gazebio
from gazebio.errors import InputError
from gazebio.io.tensors import WEIGHTS_DIRECTORY
from gazebio.models.clnf import CLNF
from tests.training.synthetic_datasets import FAST_CPU_OVERRIDES, FIFTEEN_POINTS, write_coco


def test_fine_tuning_starts_from_the_shipped_weights_and_keeps_their_shape_model(face_overrides, tmp_path):
    result = gazebio.train(*face_overrides, "finetune=shipped", "trainer.max_steps=2", folder=tmp_path)
    shipped = CLNF.load(WEIGHTS_DIRECTORY / "face.safetensors", "face")
    tuned = CLNF.load(result.weights, "face")
    assert torch.equal(shipped.shape_model.modes, tuned.shape_model.modes)
    assert 0 < (shipped.readout.weight - tuned.readout.weight).abs().max() < 0.01

    baseline = gazebio.train(*face_overrides, "finetune=shipped", "trainer.max_steps=0", folder=tmp_path / "baseline")
    assert result.before == pytest.approx(baseline.metrics)
    assert result.before != result.metrics


def test_new_scheme_inherits_the_nearest_patch_experts(tmp_path):
    write_coco(tmp_path / "set", keep=FIFTEEN_POINTS)
    data = f"data.root={tmp_path}", "data.sources.faces.format=coco", "data.scheme={corners: [9, 10, 11, 12]}"
    result = gazebio.train(
        "experiment=face", *data, *FAST_CPU_OVERRIDES, "finetune=shipped", "trainer.max_steps=0", folder=tmp_path
    )
    network = CLNF.load(result.weights, "face")
    assert network.scheme.mirror == [2, 1, 0, 4, 3, 5, 6, 8, 7, 12, 11, 10, 9, 14, 13]
    assert result.error < 15


def test_start_weights_of_another_input_size_raise(face_overrides, tmp_path):
    with pytest.raises(InputError, match=r"these weights have size=.*; add data\.size="):
        gazebio.train(*face_overrides, "finetune=shipped", "data.size=[64,64]", folder=tmp_path)
