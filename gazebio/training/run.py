"""A training run: from a composed config to a weights file and its metrics.

`config["model"]` describes a Lightning module that has a `kind`, logs `val/error` and implements `save(path)`.
`config["data"]` describes a data module. `setup` is called on both for fitting, and again for the final validation.
"""

import json
import logging
import math
import shlex
import signal
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

import pytorch_lightning as pl
import torch
from pytorch_lightning.loggers import WandbLogger
from pytorch_lightning.utilities.exceptions import SIGTERMException

from gazebio.config.logs import PACKAGE_LOGGER
from gazebio.errors import InputError
from gazebio.io.files import write_json
from gazebio.io.permissions import restrict_umask
from gazebio.io.tensors import compute_file_hash
from gazebio.training.callbacks import Baseline
from gazebio.training.data.datamodules.images import ImageDataModule
from gazebio.training.data.sample_sheet import draw_sample_sheet
from gazebio.training.distributed import run_in_process_group
from gazebio.training.drift import DriftLimit, DriftMeter
from gazebio.training.experiment_logger import log_weights_artifact, open_experiment_logger
from gazebio.training.instantiation import check_sections, get_target_class, instantiate_config
from gazebio.training.modules.initialization import build_module, format_backbone_override
from gazebio.training.modules.vision import VisionModule
from gazebio.training.prediction_log import PredictionLog
from gazebio.training.run_directory import (
    LAST_CHECKPOINT_FILE,
    SUMMARY_FILE,
    get_weights_path,
    has_config,
    list_requeue_checkpoints,
    list_resumable_checkpoints,
    lock_run_directory,
)
from gazebio.training.trainer import build_trainer
from gazebio.validation import validate_setting

logger = logging.getLogger(__name__)

SUMMARY_FORMAT_VERSION = 1
# Seed offsets, so that a resumed run does not repeat its first batches and each rank draws different ones.
_SEED_STRIDE_PER_STEP = 7919
_SEED_STRIDE_PER_RANK = 1_000_003


@dataclass(frozen=True)
class TrainingResult:
    """The outputs of a finished run. The field names are the keys of `metrics.json`."""

    weights: Path
    sha256: str  # of the weights file
    metrics: dict[str, float]  # of the final validation
    steps: int
    command: str  # a command line that uses the weights
    before: dict[str, float] = field(default_factory=dict)  # the metrics before the first step, when fine-tuning
    drift: dict[str, float] = field(default_factory=dict)  # how far fine-tuning moved the model

    @property
    def error(self) -> float:
        """The metric `val/error`, or NaN if the run did not measure it."""
        return self.metrics.get("val/error", math.nan)

    @classmethod
    def load(cls, run_directory: Path) -> Self:
        """Read the `metrics.json` of a finished run."""
        summary = json.loads((run_directory / SUMMARY_FILE).read_bytes())
        del summary["format_version"]
        summary["weights"] = run_directory / summary["weights"]
        return cls(**summary)

    def save(self, run_directory: Path) -> None:
        """Write `metrics.json`, which marks the run as finished. JSON has no NaN, so such a metric is omitted."""
        summary = {"format_version": SUMMARY_FORMAT_VERSION, **vars(self), "weights": self.weights.name}
        for key in ("metrics", "before", "drift"):
            summary[key] = {name: value for name, value in getattr(self, key).items() if math.isfinite(value)}
        write_json(run_directory / SUMMARY_FILE, summary)


@restrict_umask()
def run_training(config: dict[str, Any], run_directory: Path) -> TrainingResult:
    """Train with the composed `conf/train.yaml`. An interrupted run of the same config in `run_directory` resumes."""
    check_sections(config)
    _check_options(config)
    trainer = build_trainer(config, run_directory)
    kind = config["model"].get("kind") or getattr(get_target_class(config["model"], "model"), "kind", "")
    cluster = getattr(trainer.strategy, "cluster_environment", None)
    needs_launcher = trainer.world_size > 1 and cluster and not cluster.creates_processes_externally
    is_main_process = not cluster or trainer.is_global_zero
    with lock_run_directory(run_directory, config, kind) if is_main_process else nullcontext():
        if needs_launcher:
            run_in_process_group(partial(_train_rank, config, run_directory), trainer.num_devices)
        else:
            _train_rank(config, run_directory)
    return TrainingResult.load(run_directory)


def load_finished_run(config: dict[str, Any], run_directory: Path) -> TrainingResult | None:
    """Return the result in `run_directory`, if a run of `config` has finished there."""
    is_finished = (run_directory / SUMMARY_FILE).exists() and has_config(run_directory, config)
    return TrainingResult.load(run_directory) if is_finished else None


def _train_rank(config: dict[str, Any], run_directory: Path) -> None:
    """Fit and validate in the current process, which is one rank of the run. Rank 0 saves the results."""
    trainer = build_trainer(config, run_directory)
    if trainer.world_size > 1 and not trainer.is_global_zero:
        PACKAGE_LOGGER.setLevel(logging.ERROR)  # rank 0 logs the same messages
    start_step, resume_path = _find_latest_checkpoint(run_directory)
    seed = config["seed"] + _SEED_STRIDE_PER_STEP * start_step + _SEED_STRIDE_PER_RANK * trainer.global_rank
    pl.seed_everything(seed % 2**32, verbose=False)

    datamodule = instantiate_config(config["data"], "data")
    datamodule.prepare_data()
    module = build_module(config, datamodule)
    drift_meter = DriftMeter(module, datamodule) if config["model"].get("start") and trainer.max_steps else None
    if start_step:
        logger.info("Resuming %s at step %d.", run_directory, start_step)
    else:
        logger.info("Run directory: %s", run_directory)

    job_type = "finetune" if config["model"].get("start") else "train"
    with open_experiment_logger(config, run_directory, job_type=job_type, start_step=start_step) as experiment_logger:
        trainer.logger = experiment_logger
        trainer.enable_autolog_hparams = False  # a module's own hyperparameters would bypass the redaction of paths
        _log_requested_images(config, trainer, module, datamodule)
        if trainer.max_steps != 0:
            _fit_module(trainer, module, datamodule, run_directory, resume_path)
        _delete_requeue_checkpoints(trainer, run_directory)
        if config["patience"]:
            _load_best_weights(trainer, module)
        drift = drift_meter.limit_and_measure(config["max_drift_deg"]) if drift_meter else {}
        validation_results = trainer.validate(module, datamodule=datamodule, verbose=False)
        if trainer.is_global_zero:
            weights_path = get_weights_path(run_directory, module.kind)
            module.save(weights_path)
            result = TrainingResult(
                weights=weights_path,
                sha256=compute_file_hash(weights_path),
                metrics=dict(validation_results[0]) if validation_results else {},
                steps=trainer.global_step,
                command=_format_usage_command(module.kind, weights_path) + format_backbone_override(module),
                before=Baseline.from_trainer(trainer).metrics,
                drift=drift,
            )
            _log_result(config, experiment_logger, result)
            result.save(run_directory)
    trainer.strategy.barrier()


def _check_options(config: dict[str, Any]) -> None:
    """Raise `InputError` for an invalid setting that the run would otherwise read only after training."""
    validate_setting(DriftLimit, config["max_drift_deg"], "max_drift_deg")
    if "default_root_dir" in config["trainer"]:
        logger.warning("trainer.default_root_dir is ignored; -o sets the run directory.")
    for key in ("log_weights", "log_predictions"):
        if config[key] and not issubclass(get_target_class(config["logger"], "logger"), WandbLogger):
            raise InputError(f"{key}=true requires logger=wandb.")


def _find_latest_checkpoint(run_directory: Path) -> tuple[int, Path | None]:
    """Return the step and the path of the checkpoint from which the run resumes, or 0 and None."""
    paths = list_resumable_checkpoints(run_directory)
    candidates = [(torch.load(path, "cpu", weights_only=True)["global_step"], path) for path in paths]
    return max(candidates) if candidates else (0, None)


def _fit_module(
    trainer: pl.Trainer,
    module: pl.LightningModule,
    datamodule: pl.LightningDataModule,
    run_directory: Path,
    resume_path: Path | None,
) -> None:
    """Fit `module`, from the checkpoint `resume_path` if there is one, and save the last step."""
    checkpoint_path = run_directory / LAST_CHECKPOINT_FILE
    try:
        trainer.fit(module, datamodule=datamodule, ckpt_path=resume_path, weights_only=True)
    except SIGTERMException:
        # Saving is a collective operation, and the other ranks may have exited.
        if trainer.checkpoint_callbacks and trainer.world_size == 1:
            trainer.save_checkpoint(checkpoint_path)
        logger.warning("Stopped by SIGTERM at step %d; repeat the command with its -o to resume.", trainer.global_step)
        # Lightning's exception would exit with status 0.
        raise SystemExit(128 + signal.SIGTERM) from None
    if trainer.checkpoint_callbacks:
        trainer.save_checkpoint(checkpoint_path)


def _delete_requeue_checkpoints(trainer: pl.Trainer, run_directory: Path) -> None:
    """Delete the checkpoints that, under Slurm, `trainer.validate` would load over the trained weights."""
    if trainer.is_global_zero:
        for path in list_requeue_checkpoints(run_directory):
            path.unlink()
    trainer.strategy.barrier()


def _load_best_weights(trainer: pl.Trainer, module: pl.LightningModule) -> None:
    best_path = getattr(trainer.checkpoint_callbacks[-1], "best_model_path", None)
    if best_path:
        module.load_state_dict(torch.load(best_path, "cpu", weights_only=True)["state_dict"])


def _log_requested_images(
    config: dict[str, Any], trainer: pl.Trainer, module: Any, datamodule: pl.LightningDataModule
) -> None:
    """Log the sample sheet if `log_faces` is set, and predictions at each validation if `log_predictions` is."""
    if config["log_faces"] and isinstance(trainer.logger, WandbLogger) and isinstance(datamodule, ImageDataModule):
        sheet = draw_sample_sheet(datamodule, datamodule.training_samples, module.augmentation)
        trainer.logger.log_image("samples", [sheet])
    if config["log_predictions"]:
        if not isinstance(module, VisionModule):
            raise InputError("log_predictions=true requires images; choose experiment=detector, face, eye or gaze.")
        trainer.callbacks.append(PredictionLog())  # type: ignore[attr-defined]


def _log_result(config: dict[str, Any], experiment_logger: Any, result: TrainingResult) -> None:
    experiment_logger.log_hyperparams({"weights_sha256": result.sha256})
    if result.drift and isinstance(experiment_logger, WandbLogger):
        experiment_logger.experiment.summary.update(result.drift)
    if config["log_weights"]:
        log_weights_artifact(experiment_logger, result.weights)


def _format_usage_command(kind: str, weights_path: Path) -> str:
    arguments = "enroll MANIFEST -o GALLERY" if kind == "identity" else "infer RECORDINGS -o tracks"
    override = shlex.quote(f"weights.{kind}={weights_path}")
    return f"gazebio {arguments} {override}"
