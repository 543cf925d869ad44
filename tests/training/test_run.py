import csv
import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import gazebio
from gazebio.cli.main import main
from gazebio.config.settings import compose_training_config
from gazebio.errors import InputError
from gazebio.io.tensors import compute_file_hash, load_tensors
from gazebio.training import LandmarkModule
from gazebio.training.run import TrainingResult
from gazebio.training.trainer import build_trainer
from tests.training.synthetic_datasets import SMALL_NETWORK


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_run_reduces_error_and_returns_weights_metrics_and_command(eye_overrides, tmp_path):
    untrained = gazebio.train(*eye_overrides, "trainer.max_steps=0", folder=tmp_path / "untrained")
    run_directory = tmp_path / "a b"
    result = gazebio.train(
        *eye_overrides, "trainer.max_steps=200", "trainer.val_check_interval=100", folder=run_directory
    )
    assert result.error < untrained.error / 2
    assert result.steps == 200
    assert result.sha256 == compute_file_hash(result.weights)
    assert shlex.split(result.command)[-1] == f"weights.eye={result.weights}"
    assert "train/gaze" in (run_directory / "metrics.csv").read_text()
    with pytest.raises(InputError, match="finished run"):
        gazebio.train(*eye_overrides, folder=run_directory)


def test_weights_depend_only_on_the_seed(eye_overrides, tmp_path):
    overrides = *eye_overrides, "trainer.max_steps=3", "trainer.limit_val_batches=0"
    first = gazebio.train(*overrides, "seed=1", folder=tmp_path / "first")
    same_seed = gazebio.train(*overrides, "seed=1", folder=tmp_path / "same")
    other_seed = gazebio.train(*overrides, "seed=2", folder=tmp_path / "other")
    assert first.sha256 == same_seed.sha256 != other_seed.sha256


def test_interrupted_run_resumes_only_with_the_same_config(eye_overrides, tmp_path, monkeypatch):
    completed_steps = []
    failing_step = 5
    training_step = LandmarkModule.training_step

    def record_step(module, *args):
        if module.global_step == failing_step:
            raise RuntimeError("simulated crash")
        completed_steps.append(module.global_step)
        return training_step(module, *args)

    monkeypatch.setattr(LandmarkModule, "training_step", record_step)
    overrides = *eye_overrides, "trainer.max_steps=8", "checkpoint_every_s=0.000001"
    with pytest.raises(RuntimeError, match="simulated crash"):
        gazebio.train(*overrides, folder=tmp_path)
    with pytest.raises(InputError, match="resumes only with the settings in"):
        gazebio.train(*overrides, "seed=1", folder=tmp_path)
    failing_step = None
    assert gazebio.train(*overrides, folder=tmp_path).steps == 8
    assert completed_steps == list(range(8))


def test_sigterm_exits_with_143_and_loses_no_step(eye_overrides, tmp_path, monkeypatch):
    completed_steps = []
    training_step = LandmarkModule.training_step

    def record_step(module, *args):
        completed_steps.append(module.global_step)
        if module.global_step == 2:
            os.kill(os.getpid(), signal.SIGTERM)
        return training_step(module, *args)

    monkeypatch.setattr(LandmarkModule, "training_step", record_step)
    overrides = *eye_overrides, "trainer.max_steps=6", "trainer.log_every_n_steps=1"
    with pytest.raises(SystemExit) as exit_info:
        gazebio.train(*overrides, folder=tmp_path)
    assert exit_info.value.code == 143
    assert gazebio.train(*overrides, folder=tmp_path).steps == 6
    assert completed_steps == list(range(6))
    assert [row["step"] for row in read_csv_rows(tmp_path / "metrics.csv") if row["train/loss"]] == list("012345")


@pytest.mark.parametrize(("interruption_step", "checkpoint_every_s"), [(3, 60), (5, 0.000001), (None, 60)])
def test_slurm_requeue_saves_the_weights_of_the_last_step(
    eye_overrides, tmp_path, monkeypatch, interruption_step, checkpoint_every_s
):
    monkeypatch.setenv("SLURM_NTASKS", "1")
    completed_steps = []
    training_step = LandmarkModule.training_step

    def requeue_at_step_3(module, *args):
        nonlocal interruption_step
        if module.global_step == 3:
            module.trainer.save_checkpoint(tmp_path / "hpc_ckpt_1.ckpt")  # as Lightning's SIGUSR1 handler does
        if module.global_step == interruption_step:
            interruption_step = None
            raise RuntimeError("simulated requeue")
        completed_steps.append(module.global_step)
        return training_step(module, *args)

    monkeypatch.setattr(LandmarkModule, "training_step", requeue_at_step_3)
    overrides = *eye_overrides, "trainer.max_steps=7", f"checkpoint_every_s={checkpoint_every_s}"
    if interruption_step:
        with pytest.raises(RuntimeError, match="simulated requeue"):
            gazebio.train(*overrides, folder=tmp_path)
        with pytest.raises(InputError, match="resumes only with the settings in"):
            gazebio.train(*overrides, "seed=1", folder=tmp_path)
    result = gazebio.train(*overrides, folder=tmp_path)

    assert completed_steps == list(range(7))
    checkpoint = torch.load(tmp_path / "checkpoints/last.ckpt", weights_only=True)
    assert result.steps == checkpoint["global_step"] == 7
    saved_weights, _ = load_tensors(result.weights, "eye")
    assert torch.equal(saved_weights["readout.weight"], checkpoint["state_dict"]["network.readout.weight"])


def test_logged_loss_is_the_sum_of_its_terms_and_rate_is_the_optimizers(eye_overrides, tmp_path):
    optimization = "optimizer=adamw", "scheduler._target_=torch.optim.lr_scheduler.ExponentialLR", "scheduler.gamma=0.5"
    length = "trainer.max_steps=3", "trainer.log_every_n_steps=1"
    gazebio.train(*eye_overrides, *optimization, *length, "model.lr=0.004", folder=tmp_path)
    rows = [row for row in read_csv_rows(tmp_path / "metrics.csv") if row["train/loss"]]
    assert [float(row.pop("train/lr")) for row in rows] == pytest.approx([0.004, 0.002, 0.001])
    total_loss = float(rows[0].pop("train/loss"))
    assert total_loss == pytest.approx(sum(float(rows[0][name]) for name in rows[0] if name.startswith("train/")))


def test_sweep_adopts_a_finished_run_and_its_directory_serves_as_weights(eye_overrides, tmp_path):
    command = ["train", *eye_overrides, "trainer.max_steps=1", "model.lr=0.001,0.002", "-m", "-o", str(tmp_path)]
    assert main(command) == 0
    expected_rows = read_csv_rows(tmp_path / "sweep.csv")
    # The record of a job that was killed just after its run had finished.
    record = json.loads((tmp_path / "1/job.json").read_text())
    (tmp_path / "1/job.json").write_text(json.dumps({"overrides": record["overrides"]}))
    assert main(command) == 0
    assert read_csv_rows(tmp_path / "sweep.csv") == expected_rows

    best_directory = Path(expected_rows[0]["folder"])
    assert "val/open_error" in expected_rows[0]
    for directory in (tmp_path, tmp_path / "best", best_directory):
        assert gazebio.Weights(eye=directory).resolve_paths()["eye"].samefile(best_directory / "eye.safetensors")
    with pytest.raises(InputError, match="contains no face.safetensors"):
        gazebio.GazeModel(gazebio.Weights(face=tmp_path))


@pytest.mark.parametrize("file_name", ["eye.safetensors", "config.yaml", "metrics.csv"])
def test_run_does_not_replace_a_file_without_provenance(eye_overrides, tmp_path, file_name):
    (tmp_path / file_name).write_text("user data")
    with pytest.raises(InputError, match=f"{file_name} already exists, and has no provenance"):
        gazebio.train(*eye_overrides, "trainer.max_steps=1", folder=tmp_path)
    assert (tmp_path / file_name).read_text() == "user data"


def test_joblib_sweep_starts_data_workers_and_forwards_log_messages(eye_overrides, tmp_path):
    sweep_overrides = "sweep=eye", "hydra.sweeper.n_trials=1", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"
    overrides = *eye_overrides, *sweep_overrides, "trainer.max_steps=2", "data.workers=1"
    command = [sys.executable, "-m", "gazebio", "train", *overrides, "-m", "-o", tmp_path]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "nanobind" not in process.stderr
    assert (process.stdout + process.stderr).count("Run directory:") == 1

    [row] = read_csv_rows(tmp_path / "sweep.csv")
    metrics = json.loads((tmp_path / "0/metrics.json").read_text())["metrics"]
    assert list(row)[1] == "val/gaze_deg"
    assert float(row["val/gaze_deg"]) == pytest.approx(metrics["val/gaze_deg"])
    assert not [path for path in tmp_path.rglob("*") if path.stat().st_mode & 0o007]


def test_early_stopping_restores_the_best_weights(eye_overrides, tmp_path):
    overrides = "trainer.max_steps=60", "trainer.val_check_interval=2", "patience=2", "model.lr=0.3"
    result = gazebio.train(*eye_overrides, *overrides, folder=tmp_path)
    # The last row is the final validation, of the restored weights.
    errors = [float(row["val/error"]) for row in read_csv_rows(tmp_path / "metrics.csv")[:-1] if row["val/error"]]
    assert result.steps < 60
    assert result.error == pytest.approx(min(errors))
    assert result.error < errors[-1]


def test_ddp_logs_once_and_its_metrics_match_a_single_process(face_overrides, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    # Validation batches of 2, 2 and 1 samples do not divide evenly between two processes.
    overrides = *face_overrides, SMALL_NETWORK, "data.batch_size=2", "data.sources.faces.validate=0.35"
    ddp_directory = tmp_path / "ddp"
    assert main(["train", *overrides, "trainer.devices=2", "trainer.max_steps=4", "-o", str(ddp_directory)]) == 0
    assert capfd.readouterr().err.count("Run directory:") == 1

    ddp_summary = json.loads((ddp_directory / "metrics.json").read_text())
    start = f"model.start={ddp_directory / 'face.safetensors'}"
    single = gazebio.train(*overrides, start, "trainer.max_steps=0", folder=tmp_path / "single")
    assert ddp_summary["steps"] == 4
    assert ddp_summary["metrics"] == pytest.approx(single.metrics, rel=5e-4)


@pytest.mark.parametrize("overrides", [[], ["trainer.enable_progress_bar=true"]])
def test_validation_is_logged_and_redirected_output_has_no_bar_by_default(eye_overrides, tmp_path, capsys, overrides):
    length = "trainer.max_steps=2", "trainer.val_check_interval=2"
    assert main(["train", *eye_overrides, *length, *overrides, "-o", str(tmp_path)]) == 0
    output = capsys.readouterr()
    assert "step 2: val/error" in output.err
    assert ("Epoch 0" in output.out) == bool(overrides)


def test_undefined_metric_is_omitted_from_metrics_json(tmp_path):
    metrics = {"val/error": float("nan"), "val/lost": 1.0}
    TrainingResult(tmp_path / "eye.safetensors", "", metrics, 0, "", before=metrics).save(tmp_path)
    summary = json.loads((tmp_path / "metrics.json").read_text())
    assert summary["metrics"] == summary["before"] == {"val/lost": 1.0}


def test_default_root_dir_is_ignored_with_a_warning(face_overrides, tmp_path, capsys):
    run_directory = tmp_path / "run"
    overrides = *face_overrides, "trainer.max_steps=0", f"trainer.default_root_dir={tmp_path}"

    assert main(["train", *overrides, "-o", str(run_directory)]) == 0

    assert "trainer.default_root_dir is ignored" in capsys.readouterr().err
    assert build_trainer(compose_training_config(overrides), run_directory).default_root_dir == str(run_directory)
