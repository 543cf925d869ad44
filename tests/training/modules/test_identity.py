import json

import pytest
import torch
from pytorch_lightning import Trainer
from torch.utils.data import DataLoader

from gazebio import DefaultRecipe, Gallery, evaluate, forget
from gazebio.cli.main import main
from gazebio.identity.trained_encoder import TrainedEncoder, compute_encoder_input
from gazebio.training import IdentityDataModule, IdentityModule
from tests.identity.simulated import simulate_samples, write_study


def train_encoder(manifest_path, run_directory, *overrides):
    common = "experiment=identity", f"data.root={manifest_path}", "logger=csv"
    assert main(["train", *common, *overrides, "-o", str(run_directory)]) == 0
    return run_directory / "identity.safetensors"


def read_metrics(run_directory):
    return json.loads((run_directory / "metrics.json").read_text())["metrics"]


@pytest.fixture(scope="module")
def manifest_path(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("study") / "study.csv", simulate_samples("123", "a", seconds=8))


def test_zero_steps_save_the_shipped_encoder_and_its_error(manifest_path, tmp_path):
    weights_path = train_encoder(manifest_path, tmp_path, "trainer.max_steps=0")
    saved_state = TrainedEncoder.load(weights_path).network.state_dict()
    for name, tensor in TrainedEncoder.load_shipped().network.state_dict().items():
        assert torch.equal(saved_state[name], tensor), name
    metrics = read_metrics(tmp_path)
    assert metrics["val/held_out"] == 5
    assert metrics["val/error"] <= 0.4


def test_new_encoder_trains_enrolls_and_is_dropped_by_forget(manifest_path, tmp_path):
    run_directory = tmp_path / "run"
    model = "model.start=null", "model.lr=0.004", "model.truth_weight=1", "model.components=8", "model.alpha=0.1"
    length = "trainer.max_steps=40", "trainer.val_check_interval=40"
    weights_path = train_encoder(manifest_path, run_directory, *model, *length)
    network = TrainedEncoder.load(weights_path).network
    assert network.projection.loadings.shape[0] == 8
    assert network.projection.support.float().mean() < 0.5
    assert read_metrics(run_directory)["val/error"] <= 0.4

    module = IdentityModule.load_from_checkpoint(run_directory / "checkpoints/last.ckpt", weights_only=True)
    signals = torch.stack([compute_encoder_input(sample)[0] for sample in simulate_samples("4", "a", seconds=3)])
    trainer = Trainer(logger=False, enable_progress_bar=False, accelerator="cpu")
    embeddings = torch.cat(trainer.predict(module, DataLoader(signals, 2)))
    torch.testing.assert_close(embeddings, network(signals), atol=1e-3, rtol=1e-3)

    assert evaluate(manifest_path, None, DefaultRecipe(weights=weights_path)).metrics["probes"] == 5
    gallery_path = tmp_path / "gallery"
    assert main(["enroll", str(manifest_path), "-o", str(gallery_path), f"weights.identity={weights_path}"]) == 0
    assert torch.equal(Gallery.load(gallery_path).method.encoder.network.whitening, network.whitening)
    assert forget(gallery_path, "darter").method.encoder is TrainedEncoder.load_shipped()
    assert b"darter" not in gallery_path.read_bytes()


def test_single_recording_is_split_in_time_for_validation(tmp_path):
    datamodule = IdentityDataModule(str(write_study(tmp_path / "study.csv", simulate_samples("1", "a", seconds=10))))
    datamodule.setup("fit")
    [(training_samples, validation_samples)] = datamodule.studies
    assert [len(sample.time_s) for sample in training_samples] == pytest.approx([210] * 5, abs=1)
    assert [len(sample.time_s) for sample in validation_samples] == pytest.approx([90] * 5, abs=1)
    assert (validation_samples[0].gaze_deg[0] != training_samples[0].gaze_deg).all()


def test_clean_target_of_a_noisy_track_is_the_simultaneous_track_of_another_device(tmp_path):
    samples = [*simulate_samples("1", "a", noise_deg=0.02), *simulate_samples("1", "a", noise_deg=1.5)]
    manifest_path = write_study(tmp_path / "study.csv", samples)
    header, *lines = manifest_path.read_text().splitlines()
    lines_with_device = [f"{line},{index // 5}" for index, line in enumerate(lines)]
    manifest_path.write_text("\n".join([f"{header},device", *lines_with_device]))
    datamodule = IdentityDataModule(str(manifest_path), validate=False)
    datamodule.setup("fit")

    batch = datamodule.sample_batch()

    assert batch.study_row_counts == [10]
    assert batch.has_clean.all()
    assert batch.clean[:, :2].diff().abs().median(2).values.max() < 0.02
    assert batch.augmented[:, :2].diff().abs().median() > 0.02
