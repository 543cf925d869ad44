import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from pytorch_lightning import Callback

import gazebio
from gazebio.demo.portrait import PortraitRenderer
from gazebio.demo.recordings import encode_video, render_frames
from gazebio.demo.viewers import VIEWERS
from gazebio.errors import InputError
from gazebio.io.tables import read_table
from gazebio.models.clnf import CLNF
from gazebio.training.data.augmentation_settings import build_augmentation
from gazebio.training.data.custom_sources import build_source
from gazebio.training.data.image_augmentation import augment_crops
from tests.guides import read_code_blocks, run_guide_commands
from tests.training.synthetic_datasets import (
    FAST_CPU_OVERRIDES,
    SMALL_NETWORK,
    render_face,
    write_ibug,
    write_simulated_study,
)


def read_logged_values(run_directory, name):
    return [float(row.cells[name]) for row in read_table(Path(run_directory, "metrics.csv")).rows if row.cells[name]]


class OptimizerProbe(Callback):
    """Records the optimizer, and its largest learning rate at each step."""

    optimizer = None
    learning_rates = []

    def on_train_start(self, trainer, module):
        OptimizerProbe.optimizer = trainer.optimizers[0]
        OptimizerProbe.learning_rates = []

    def on_before_optimizer_step(self, trainer, module, optimizer):
        self.learning_rates.append(max(group["lr"] for group in optimizer.param_groups))


class StepMetric(Callback):
    def on_validation_epoch_end(self, trainer, module):
        module.log("val/step", float(trainer.global_step))


class ConstantItems:
    def __init__(self, changes):
        image, points = render_face(0)
        self.items = [{"image": image, "subject": 7, "points": points} | changes]

    def __iter__(self):
        return iter(self.items)


@pytest.fixture
def importable_module(monkeypatch):
    """Make this module importable as `extensions`."""
    monkeypatch.setitem(sys.modules, "extensions", sys.modules[__name__])


def test_extending_guide(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    request.addfinalizer(lambda: sys.modules.pop("my", None))
    Path("my.py").write_text("\n".join(read_code_blocks("extending.md", "python")))
    write_ibug(Path("faces"), 6)
    images, points = zip(*map(render_face, range(20, 24)), strict=True)
    np.savez("faces/faces.npz", image=images, points=points, subject=list("aabb"))
    frames = render_frames(PortraitRenderer(), np.zeros((2, 2)), np.zeros(2), np.random.default_rng(0))
    encode_video(Path("clip.mp4"), frames)
    write_simulated_study(session_count=2)

    quick_overrides = [SMALL_NETWORK, "trainer.max_steps=1", "trainer.log_every_n_steps=1", "model.network.modes=4"]
    run_guide_commands("extending.md", [*FAST_CPU_OVERRIDES, *quick_overrides])

    summary = json.loads(Path("runs/mine/metrics.json").read_text())
    assert summary["command"].endswith("weights.backbone=my.Backbone")
    assert gazebio.read_track("tracks_mine/clip.csv").meta["models"]["face"] == summary["sha256"]
    assert read_logged_values("runs/chin", "train/chin")[0] > 0
    assert 50 < read_logged_values("runs/callback", "train/brightness")[0] < 200
    assert read_logged_values("runs/lines", "train/points") != read_logged_values("runs/radam", "train/points")
    assert not CLNF.load(Path("runs/radam/face.safetensors"), "face").settings["edges"]

    del sys.modules["my"]
    with pytest.raises(InputError, match="my.CentroidHead.*--head"):
        gazebio.Gallery.load("viewers.gallery")
    assert "my" not in sys.modules
    gallery = gazebio.forget("viewers.gallery", list(VIEWERS)[0], head="my.CentroidHead")
    assert gallery.method.recipe.head == {"_target_": "my.CentroidHead", "norm": 1}
    scores = gallery.matcher.score(gallery.samples)
    assert scores.argmax(1).tolist() == [0, 0, 1, 1]
    head_class = sys.modules["my"].CentroidHead
    head_class.forward = lambda head, probes: torch.cdist(probes, head.centroids)  # prefers the farthest subject
    assert gallery.matcher.score(gallery.samples).argmax(1).tolist() == [1, 1, 0, 0]


def test_loss_weight_scales_only_its_term(eye_overrides, tmp_path):
    overrides = *eye_overrides, "trainer.max_steps=1", "trainer.log_every_n_steps=1"
    gazebio.train(*overrides, folder=tmp_path / "default")
    gazebio.train(*overrides, "model.loss_weights.gaze=5", folder=tmp_path / "changed")
    for name, ratio in (("train/gaze", 5 / 20), ("train/points", 1)):
        [default], [changed] = (read_logged_values(tmp_path / run, name) for run in ("default", "changed"))
        assert changed == pytest.approx(ratio * default)


def test_trainer_callbacks_observe_the_configured_optimizer(importable_module, eye_overrides, tmp_path):
    overrides = [
        "trainer.callbacks=[{_target_: extensions.OptimizerProbe}]",
        "optimizer=sgd",
        "model.lr=0.001",
        # No validation can improve by this threshold, so each one after the first halves the rate.
        "scheduler=plateau",
        "scheduler={patience: 0, factor: 0.5, threshold: 1000, threshold_mode: abs}",
        "trainer.val_check_interval=2",
        "trainer.max_steps=7",
    ]
    gazebio.train(*eye_overrides, *overrides, folder=tmp_path)
    assert type(OptimizerProbe.optimizer) is torch.optim.SGD
    assert OptimizerProbe.learning_rates == pytest.approx([0.001] * 4 + [0.0005] * 2 + [0.00025])


def test_saved_weights_have_the_reported_error_with_averaging_and_early_stopping(
    importable_module, eye_overrides, tmp_path
):
    # This metric makes the first validation the best, so the restored weights are not the final average.
    overrides = "callbacks=ema", "callbacks.ema.decay=0.5", "patience=9", "trainer.val_check_interval=1"
    metric = "callbacks.steps._target_=extensions.StepMetric", "metric=val/step"
    result = gazebio.train(*eye_overrides, *overrides, *metric, "trainer.max_steps=4", folder=tmp_path / "run")
    start = f"model.start={result.weights}"
    reloaded = gazebio.train(*eye_overrides, start, "trainer.max_steps=0", folder=tmp_path / "reloaded")
    assert reloaded.error == pytest.approx(result.error, rel=1e-3)


def test_custom_augmentation_changes_its_fraction_of_the_batch():
    invert = {"_target_": "torchvision.transforms.v2.RandomInvert", "p": 1.0, "fraction": 0.25}
    crops = augment_crops(torch.full((8, 4, 4), 55.0), build_augmentation({"invert": invert}))
    assert sorted(crops.mean((1, 2)).tolist()) == [55] * 6 + [200] * 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"subject": None}, '"subject" is missing'),
        ({"point": []}, 'Did you mean "points"'),
        ({"points": [1, 2]}, r'"points" has shape \(2,\), not \(n, 2\)'),
        ({"image": [[0.5]]}, "must be uint8"),
        ({"points": None, "gaze": [0, 0, -1]}, 'needs "points" or "crop_transform"'),
    ],
)
def test_invalid_dataset_item_raises_with_its_index(importable_module, changes, message):
    source = build_source({"_target_": "extensions.ConstantItems", "changes": changes}, "data.sources.mine")
    with pytest.raises(InputError, match=f"extensions.ConstantItems, item 0: .*{message}"):
        source.read_samples(Path())
