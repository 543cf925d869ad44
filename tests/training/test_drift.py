import json
import math

import pytest
import torch

import gazebio
from gazebio.cli.main import main
from gazebio.config.composition import compose_job_config, initialize_hydra
from gazebio.config.settings import compose_training_config
from gazebio.io.tensors import load_tensors
from gazebio.training import drift
from gazebio.training.drift import DriftMeter
from gazebio.training.instantiation import instantiate_config
from gazebio.training.modules.initialization import build_module
from tests.training.synthetic_datasets import FAST_CPU_OVERRIDES, write_syntheseyes


@pytest.fixture(autouse=True)
def use_few_crops(monkeypatch):
    monkeypatch.setattr(drift, "CROP_COUNT", 8)


@pytest.fixture(scope="module")
def finetune_overrides(tmp_path_factory):
    root = write_syntheseyes(tmp_path_factory.mktemp("eyes"))
    return "experiment=eye", f"data.root={root}", "finetune=shipped", *FAST_CPU_OVERRIDES


def measure_rotated_model(overrides, limit):
    """Return the drift of an eye model whose gaze is straight ahead, and is then rotated by 10 degrees."""
    config = compose_training_config([*overrides, "model.network={gaze_head: false}"])
    datamodule = instantiate_config(config["data"], "data")
    datamodule.prepare_data()
    module = build_module(config, datamodule)
    readout = module.network.readout
    gaze_rows = slice(-3, -1)
    readout.weight.data[gaze_rows] = 0
    readout.bias.data[gaze_rows] = 0
    meter = DriftMeter(module, datamodule)
    readout.bias.data[-3] = math.tan(math.radians(10))
    return meter.limit_and_measure(limit), math.degrees(math.atan(readout.bias.data[-3]))


@pytest.mark.parametrize(
    ("override", "limit", "expected_deg"),
    [("seed=0", None, 10), ("seed=0", "auto", 2), ("model.hold=0", "auto", 10), ("model.hold=0", 5, 5)],
)
def test_drift_is_the_rotation_that_remains_within_the_limit(finetune_overrides, caplog, override, limit, expected_deg):
    metrics, remaining_deg = measure_rotated_model([*finetune_overrides, override], limit)
    assert expected_deg - 0.2 < remaining_deg < expected_deg + 1e-4
    assert metrics["drift/gaze_deg"] == pytest.approx(remaining_deg, abs=1e-3)
    assert metrics["drift/degraded_gaze_deg"] == pytest.approx(remaining_deg, abs=1e-3)
    assert metrics["drift/points_px"] == 0
    assert "moved gaze on degraded crops by 10.0 deg" in caplog.text


def test_run_saves_validates_and_reports_the_limited_weights(finetune_overrides, tmp_path, capsys):
    overrides = "trainer.max_steps=3", "model.lr=0.001", "max_drift_deg=0.5"
    assert main(["train", *finetune_overrides, *overrides, "-o", str(tmp_path / "run")]) == 0
    assert "drift/degraded_gaze_deg: 0." in capsys.readouterr().out
    summary = json.loads((tmp_path / "run/metrics.json").read_text())
    fraction = summary["drift"]["drift/update_fraction"]
    assert 0 < fraction < 1

    initial = load_tensors(gazebio.Weights().resolve_paths()["eye"], "eye")[0]["readout.weight"].float()
    checkpoint = torch.load(tmp_path / "run/checkpoints/last.ckpt", weights_only=True)
    update = checkpoint["state_dict"]["network.readout.weight"] - initial
    saved = load_tensors(tmp_path / "run/eye.safetensors", "eye")[0]["readout.weight"]
    torch.testing.assert_close(saved, initial + fraction * update)
    start = f"model.start={tmp_path / 'run'}"
    revalidated = gazebio.train(*finetune_overrides, start, "trainer.max_steps=0", folder=tmp_path / "again")
    # The file stores convolution kernels as float16.
    assert revalidated.metrics == pytest.approx(summary["metrics"], rel=0.01)


@pytest.mark.parametrize(
    ("overrides", "expected_interval"),
    [([], "interval(0.001, 0.012)"), (["finetune=shipped"], "interval(0.000125, 0.0015)")],
)
def test_eye_sweep_searches_around_the_runs_learning_rate(overrides, expected_interval):
    with initialize_hydra("train", {}) as root_name:
        config = compose_job_config(root_name, ["experiment=eye", "sweep=eye", *overrides], with_hydra=True)
    assert expected_interval in config.hydra.sweeper.params["model.lr"]
