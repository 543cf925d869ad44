import sys
from pathlib import Path

import pytest
import torch
import torchvision

import gazebio
from gazebio.errors import InputError
from gazebio.io.tensors import load_tensors, save_tensors
from gazebio.models.backbone_adapter import BackboneConfig
from gazebio.models.backbone_zoo import TorchvisionResNet
from gazebio.models.clnf import CLNF
from gazebio.models.ssd import SSD
from gazebio.training import LandmarkModule
from tests.training.synthetic_datasets import render_face

TIMM_TARGET = "gazebio.models.backbone_zoo.TimmModel"
USER_MODULE = """
from torch import nn

class Backbone(nn.Sequential):
    def __init__(self, width=4):
        super().__init__(nn.Conv2d(1, width, 8, 8), nn.ReLU())

class PretrainedBackbone(Backbone):
    def __init__(self, pretrained=True):
        super().__init__()
        self.has_downloaded = pretrained
"""


@pytest.fixture
def user_module(tmp_path, monkeypatch):
    """A module `lab_networks` in the current directory, which is not on `sys.path`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    Path("lab_networks.py").write_text(USER_MODULE)
    yield
    sys.modules.pop("lab_networks", None)


def test_user_backbone_is_imported_only_where_the_user_names_it(user_module, face_overrides):
    backbone = "backbone._target_=lab_networks.Backbone"
    result = gazebio.train(*face_overrides, backbone, "backbone.width=6", "trainer.max_steps=1", folder="run")
    del sys.modules["lab_networks"]

    checkpoint_path = "run/checkpoints/last.ckpt"
    checkpoint = torch.load(checkpoint_path)
    checkpoint["hyper_parameters"] |= {"teacher": str(result.weights), "backbone_names": "lab_networks.Backbone"}
    checkpoint["network_settings"].pop("backbone")
    torch.save(checkpoint, "forged.ckpt")
    for load in (
        lambda: gazebio.GazeModel(gazebio.Weights(face=result.weights)),
        lambda: gazebio.GazeModel(gazebio.Weights(face=result.weights, backbone="other.Network")),
        lambda: LandmarkModule.load_from_checkpoint(checkpoint_path),
        lambda: LandmarkModule.load_from_checkpoint("forged.ckpt"),
        lambda: gazebio.train(*face_overrides, f"model.start={result.weights}", folder="rejected"),
    ):
        with pytest.raises(InputError, match=r"lab_networks\.Backbone.*weights\.backbone="):
            load()
    assert "lab_networks" not in sys.modules

    model = gazebio.GazeModel(gazebio.Weights(face=result.weights, backbone="lab_networks.Backbone"))
    module = LandmarkModule.load_from_checkpoint(checkpoint_path, backbone_names="lab_networks.Backbone").eval()
    crops = torch.from_numpy(render_face(0)[0][None, :96, :96, 0])
    assert model.face.trunk.network[0].out_channels == 6
    torch.testing.assert_close(model.face(crops).points_px, module(crops).points_px, atol=0.05, rtol=0)

    tuned = gazebio.train(*face_overrides, backbone, f"model.start={result.weights}", "trainer.max_steps=0", folder="b")
    assert tuned.error == pytest.approx(result.error, rel=0.01)


def test_loading_overrides_a_constructors_default_of_pretrained(user_module):
    target = "lab_networks.PretrainedBackbone"
    detector = SSD([8, 8, 8, 8], BackboneConfig(target))
    detector.save("detector", "detector")

    assert detector.trunk.network.has_downloaded
    assert not SSD.load(Path("detector"), "detector", target).trunk.network.has_downloaded


@pytest.mark.parametrize("name", ["hf-hub:timm/resnet18.a1_in1k", "local-dir:."])
def test_weights_file_cannot_name_a_timm_source(tmp_path, name):
    backbone = {"target": TIMM_TARGET, "arguments": {"name": name}, "input_scale": 1}
    save_tensors(tmp_path / "forged", "detector", {}, {"widths": [8, 8, 8, 8], "backbone": backbone})
    with pytest.raises(InputError, match="not a timm model"):
        SSD.load(tmp_path / "forged", "detector")


@pytest.mark.parametrize(("name", "input_scale"), [("test_resnet", 1), ("test_vit", 1.5)])
def test_timm_detector_round_trips_without_a_download(tmp_path, monkeypatch, name, input_scale):
    detector = SSD([8, 8, 8, 8], BackboneConfig(TIMM_TARGET, {"name": name}, input_scale)).eval()
    detector.save(tmp_path / "detector", "detector")
    tensors, settings = load_tensors(tmp_path / "detector", "detector")
    settings["backbone"]["arguments"]["pretrained"] = True
    save_tensors(tmp_path / "detector", "detector", tensors, settings)
    monkeypatch.setattr("timm.models._builder.load_pretrained", lambda *_, **__: pytest.fail("downloaded"))

    loaded = SSD.load(tmp_path / "detector", "detector").freeze()
    images = torch.randint(256, (2, 96, 160), generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(loaded(images), detector(images), atol=5e-3, rtol=0)
    assert loaded(images).logits.shape == SSD([8, 8, 8, 8])(images).logits.shape


def test_vision_transformer_trains_as_an_eye_backbone_at_its_own_rate(eye_overrides, tmp_path):
    overrides = *eye_overrides, "backbone=timm", "backbone.name=test_vit", "backbone.input_scale=1.4"
    initial, trained = (
        CLNF.load(gazebio.train(*overrides, *extra, folder=tmp_path / str(len(extra))).weights, "eye")
        for extra in (["trainer.max_steps=0"], ["trainer.max_steps=2", "backbone.lr_scale=0"])
    )
    torch.testing.assert_close(trained.trunk.network.state_dict(), initial.trunk.network.state_dict())
    assert not torch.equal(trained.trunk.lateral[0].conv.weight, initial.trunk.lateral[0].conv.weight)
    gazebio.GazeModel(gazebio.Weights(eye=tmp_path / "2" / "eye.safetensors"))


def test_pretrained_resnet_matches_torchvision_on_a_gray_image(monkeypatch):
    reference = torchvision.models.resnet18().eval()
    monkeypatch.setattr(torchvision.models.WeightsEnum, "get_state_dict", lambda *_, **__: reference.state_dict())
    images = torch.randn(1, 1, 32, 32, generator=torch.Generator().manual_seed(0))
    expected = torch.nn.Sequential(*list(reference.children())[:-2])(images.expand(-1, 3, -1, -1))
    actual = TorchvisionResNet("resnet18", pretrained=True).eval()(images)[-1]
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
