import json

import numpy as np
import pytest
import torch

from gazebio import PaperRecipe, enroll, evaluate, forget, identify
from gazebio.cli.main import main
from gazebio.geometry.gaze import backproject_to_ray, compute_eyeball_gaze
from gazebio.identity.paper.matcher import TrajectoryProjection
from gazebio.io.tensors import WEIGHTS_DIRECTORY, load_tensors
from gazebio.models.clnf import CLNF, decode_eye_extras
from gazebio.models.scheme import IRIS
from gazebio.training import ComponentsModule
from tests.identity.simulated import make_sample, simulate_samples, write_study


def simulate_drifting_samples(session_count, seed):
    """Subjects differ by a small offset in frames 30 to 60, under a large random drift that dominates the variance."""
    rng = np.random.default_rng(seed)
    subject_offsets_deg = 2 * np.random.default_rng(0).normal(size=(5, 10, 2)).repeat(3, 1)
    drift_basis = np.cos(np.outer(np.linspace(0, np.pi, 90), range(6)))
    samples = []
    for subject_index, offset_deg in enumerate(subject_offsets_deg):
        for session in range(session_count):
            gaze_deg = drift_basis @ rng.normal(0, 5, (6, 2)) + rng.normal(0, 0.5, (90, 2))
            gaze_deg[30:60] += offset_deg
            samples.append(make_sample(gaze_deg, f"p{subject_index}", str(session)))
    return samples


def train_components(manifest_path, run_directory, *overrides):
    common = "experiment=identity_paper", f"data.root={manifest_path}", "logger=csv", "model.components=4"
    assert main(["train", *common, *overrides, "-o", str(run_directory)]) == 0
    return run_directory / "identity.safetensors"


def measure_accuracy(manifest_path, probes_path, weights_path):
    """Enroll into `gallery` beside the weights, and return the rank-1 accuracy on the probes."""
    gallery_path = weights_path.with_name("gallery")
    enroll(manifest_path, gallery_path, PaperRecipe(weights=weights_path))
    return np.mean([match.match == match.recording.subject for match in identify(probes_path, gallery_path)])


def test_training_keeps_the_sparsity_pattern_and_improves_identification(tmp_path):
    manifest_path = write_study(tmp_path / "study.csv", simulate_drifting_samples(12, seed=1))
    initial_path = train_components(manifest_path, tmp_path / "initial", "trainer.max_steps=0")
    overrides = "model.dropout=0", "model.lr=0.1", "trainer.max_steps=100"
    trained_path = train_components(manifest_path, tmp_path / "trained", *overrides)

    initial_loadings = TrajectoryProjection.load(initial_path).model.projection.loadings
    trained_loadings = TrajectoryProjection.load(trained_path).model.projection.loadings
    assert torch.equal(initial_loadings == 0, trained_loadings == 0)
    assert (trained_loadings == 0).float().mean() > 0.3
    assert json.loads((tmp_path / "trained/metrics.json").read_text())["metrics"]["val/held_out"] == 5

    module = ComponentsModule.load_from_checkpoint(tmp_path / "trained/checkpoints/last.ckpt", weights_only=True)
    assert torch.equal(module.model.projection.loadings, trained_loadings)

    probes_path = write_study(tmp_path / "probes.csv", simulate_drifting_samples(8, seed=2))
    initial_accuracy = measure_accuracy(manifest_path, probes_path, initial_path)
    assert measure_accuracy(manifest_path, probes_path, trained_path) > initial_accuracy + 0.25

    metrics = evaluate(manifest_path, None, PaperRecipe(weights=trained_path), experiments=False).metrics
    assert metrics["probes"] == 5
    assert not metrics["optimistic"]
    gallery_path = trained_path.with_name("gallery")
    assert forget(gallery_path, "p0").method.projection is None
    assert "p0" not in str(load_tensors(gallery_path, "gallery")[1])


def test_one_recording_per_subject_is_rejected(tmp_path, capsys):
    manifest_path = write_study(tmp_path / "study.csv", simulate_samples("1", "a", seconds=3))
    overrides = "experiment=identity_paper", f"data.root={manifest_path}", "logger=csv"
    assert main(["train", *overrides, "-o", str(tmp_path / "run")]) == 1
    assert "two recordings" in capsys.readouterr().err


@pytest.mark.parametrize("gaze_method", ["learned", "paper"])
def test_identity_loss_backpropagates_to_the_eye_model(gaze_method):
    torch.manual_seed(0)
    eye_model = CLNF.load(WEIGHTS_DIRECTORY / "eye.safetensors", "eye")
    module = ComponentsModule()
    module.set_samples([sample.truncate(0.4) for sample in simulate_samples("12", "a")])
    fit = eye_model(255 * torch.rand(4 * 12, *eye_model.size[::-1]))
    if gaze_method == "learned":
        gaze, _ = decode_eye_extras(fit.extras)
        output_head = eye_model.readout
    else:
        pupil_ray = backproject_to_ray(fit.points_px[:, IRIS].mean(1) / 3000)
        gaze = compute_eyeball_gaze(pupil_ray, torch.tensor([0, 0, 600.0]))
        output_head = eye_model.experts

    module.compute_loss(gaze.view(4, 12, 3).mT, torch.tensor([0, 0, 1, 1]), torch.tensor([0, 1, 0, 1])).backward()

    for submodule in (eye_model.trunk, output_head, module.model):
        gradient = next(parameter for parameter in submodule.parameters() if parameter.ndim > 1).grad
        assert gradient.isfinite().all()
        assert gradient.abs().max() > 0
