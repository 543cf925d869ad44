import torch
from pytorch_lightning import Trainer
from torch.nn.functional import avg_pool2d, interpolate
from torch.utils.data import DataLoader, TensorDataset

import gazebio
from gazebio.config.settings import compose_training_config
from gazebio.io.tensors import WEIGHTS_DIRECTORY
from gazebio.models.clnf import CLNF, decode_eye_extras
from gazebio.training import LandmarkModule
from gazebio.training.instantiation import instantiate_config
from tests.training.synthetic_datasets import SMALL_NETWORK
from tests.training.synthetic_mpiigaze import write_mpiigaze


def test_module_loaded_from_checkpoint_predicts_like_the_weights_file(eye_overrides, tmp_path):
    result = gazebio.train(*eye_overrides, "trainer.max_steps=2", "model.twins=0.5", folder=tmp_path)
    module = LandmarkModule.load_from_checkpoint(tmp_path / "checkpoints/last.ckpt", weights_only=True)
    crops = 255 * torch.rand(4, 48, 64, generator=torch.Generator().manual_seed(0))
    fits = Trainer(logger=False, accelerator="cpu").predict(module, DataLoader(TensorDataset(crops), 2))
    expected_px = CLNF.load(result.weights, "eye")(crops).points_px
    torch.testing.assert_close(torch.cat([fit.points_px for fit in fits]), expected_px, atol=0.05, rtol=0)
    assert (module.kind, module.consistency_fraction, module.lr) == ("eye", 0.5, 0.004)


def test_self_distillation_limits_gaze_drift_on_degraded_eyes(eye_overrides, tmp_path):
    overrides = [override for override in eye_overrides if override != SMALL_NETWORK]
    overrides += ["finetune=shipped", "trainer.max_steps=30", "data.batch_size=8"]
    # These labels contradict the shipped model, so the weight is high; benchmarks/drift.py measures the default.
    distilled = gazebio.train(*overrides, "model.hold=2", folder=tmp_path / "distilled")
    unconstrained = gazebio.train(*overrides, "model.hold=0", folder=tmp_path / "unconstrained")

    datamodule = instantiate_config(compose_training_config(eye_overrides)["data"], "data")
    datamodule.prepare_data()
    crops = next(iter(datamodule.val_dataloader()))["crops"]
    degraded_crops = interpolate(avg_pool2d(crops[:, None], 4), scale_factor=4, mode="bilinear")[:, 0] / 4

    def predict_gaze(weights_path):
        return decode_eye_extras(CLNF.load(weights_path, "eye")(degraded_crops).extras)[0].detach()

    shipped_gaze = predict_gaze(WEIGHTS_DIRECTORY / "eye.safetensors")
    distilled_drift_rad = (predict_gaze(distilled.weights) - shipped_gaze).norm(dim=1).mean()
    unconstrained_drift_rad = (predict_gaze(unconstrained.weights) - shipped_gaze).norm(dim=1).mean()
    assert distilled_drift_rad < unconstrained_drift_rad / 2
    assert distilled.error < distilled.before["val/error"]


def test_data_with_only_gaze_labels_is_ranked_by_gaze_and_gets_a_teacher(tmp_path):
    write_mpiigaze(tmp_path / "data")
    overrides = ["experiment=eye", f"data.root={tmp_path / 'data'}", "data.sources.eyes.format=mpiigaze"]
    overrides += ["data.sources.eyes.validate=[p01]", "data.batch_size=4", "trainer.max_steps=2", "logger=csv"]
    result = gazebio.train(*overrides, folder=tmp_path / "run")
    assert 0 < result.error == result.metrics["val/gaze_deg"] < 180
    assert LandmarkModule.load_from_checkpoint(tmp_path / "run/checkpoints/last.ckpt").teacher is not None
