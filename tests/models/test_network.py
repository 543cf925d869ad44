import json
from pathlib import Path

import pytest
import torch

from gazebio.errors import InputError
from gazebio.io.tensors import WEIGHTS_DIRECTORY, load_tensors, save_tensors
from gazebio.models.clnf import CLNF
from gazebio.models.ssd import SSD

EYE_PATH = WEIGHTS_DIRECTORY / "eye.safetensors"
#: Tiny untrained models written by the first release, and its outputs for one image.
VERSION_1_DIRECTORY = Path(__file__).with_name("version_1")
for_each_network = pytest.mark.parametrize(
    ("network_type", "kind", "input_shape"),
    [(CLNF, "face", (3, 96, 96)), (CLNF, "eye", (2, 48, 64)), (SSD, "detector", (1, 64, 96))],
)


@for_each_network
def test_saving_and_freezing_preserve_the_output(tmp_path, network_type, kind, input_shape):
    torch.manual_seed(0)
    network = network_type.load(WEIGHTS_DIRECTORY / f"{kind}.safetensors", kind)
    images = torch.randint(256, input_shape, dtype=torch.uint8)
    network.save(tmp_path / "copy", kind)
    frozen_copy = network_type.load(tmp_path / "copy", kind).freeze()
    torch.testing.assert_close(frozen_copy(images), network(images), atol=5e-3, rtol=1e-3)


@for_each_network
def test_frozen_network_needs_no_device_synchronization(network_type, kind, input_shape):
    """The meta device raises for a tensor left on the CPU, and for reading a value, which would synchronize a GPU."""
    network = network_type.load(WEIGHTS_DIRECTORY / f"{kind}.safetensors", kind).freeze().to("meta")
    output = network(torch.empty(input_shape, dtype=torch.uint8, device="meta"))
    assert all(field.is_meta for field in output)


def test_version_1_weights_reproduce_their_outputs():
    image = torch.arange(1024.0).view(1, 32, 32) * 37 % 251
    eye = CLNF.load(VERSION_1_DIRECTORY / "eye.safetensors", "eye")
    detector = SSD.load(VERSION_1_DIRECTORY / "detector.safetensors", "detector")
    outputs = eye(image)._asdict() | detector(image)._asdict()
    for name, expected in json.loads((VERSION_1_DIRECTORY / "outputs.json").read_bytes()).items():
        assert outputs[name].flatten().tolist() == pytest.approx(expected, abs=1e-3), name


def test_eye_model_of_release_0_2_loads_and_reports_its_monocular_gaze(tmp_path):
    tensors, settings = load_tensors(VERSION_1_DIRECTORY / "eye.safetensors", "eye")
    save_tensors(tmp_path / "eye.safetensors", "eye", tensors, settings | {"lids": [0.61, 5.75, 0.37]})
    eye = CLNF.load(tmp_path / "eye.safetensors", "eye")
    fit = eye(torch.arange(2048.0).view(2, 32, 32) % 251)
    gaze = eye.predict_gaze(fit, torch.zeros(2, 3), torch.ones(2))
    torch.testing.assert_close(gaze[:, :2] / -gaze[:, 2:], fit.extras[:, :2])


def test_load_rejects_another_kind():
    with pytest.raises(InputError, match='"eye".*"face"'):
        CLNF.load(EYE_PATH, "face")


def test_load_rejects_settings_that_do_not_match_the_tensors(tmp_path):
    tensors, settings = load_tensors(EYE_PATH, "eye")
    save_tensors(tmp_path / "invalid", "eye", tensors, settings | {"modes": 3})
    with pytest.raises(InputError, match="tensors do not match the eye model"):
        CLNF.load(tmp_path / "invalid", "eye")


def test_load_rejects_a_text_file(tmp_path):
    (tmp_path / "text").write_text("weights")
    with pytest.raises(InputError, match="not a gazebio eye file"):
        CLNF.load(tmp_path / "text", "eye")
