"""Construction of Lightning's Trainer: callbacks, usable devices, precision and Slurm."""

import logging
import os
import sys
import warnings
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from lightning_fabric.plugins.environments import LightningEnvironment, SLURMEnvironment, TorchElasticEnvironment
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint, ProgressBar, TQDMProgressBar

from gazebio.errors import InputError
from gazebio.models.devices import resolve_devices, select_fast_dtype
from gazebio.training.callbacks import Baseline, OptimizationLog, ValidationLog
from gazebio.training.instantiation import instantiate_config
from gazebio.training.run_directory import BEST_CHECKPOINT_FILE, LAST_CHECKPOINT_FILE
from gazebio.validation import validate_setting

_TOP_LEVEL_TYPES = {
    "seed": NonNegativeInt,
    "patience": PositiveInt | None,
    "checkpoint_every_s": NonNegativeFloat,
}
# Fragments of Lightning's warnings about choices that are intended here.
_EXPECTED_WARNINGS = (
    "many workers",
    "exists and is not empty",
    "smaller than the logging",
    "LeafSpec",
    "sync_dist=True",
    "ended mid-epoch",
    "ended before the epoch",
    "DistributedSampler",
    "`srun` command",
    "in eval mode",
)


def build_trainer(config: dict[str, Any], run_directory: Path) -> pl.Trainer:
    """Return the Trainer of the composed `conf/train.yaml`, without a logger."""
    _suppress_lightning_messages()
    for key, expected_type in _TOP_LEVEL_TYPES.items():
        validate_setting(expected_type, config[key], key)

    if config["trainer"].get("logger") is not None:
        raise InputError(
            "trainer.logger is not supported; use logger=csv, logger=wandb or logger._target_=MODULE.CLASS."
        )
    user_callbacks = _build_user_callbacks(config)
    user_plugins = _instantiate_entries(config["trainer"].get("plugins"), "trainer.plugins")

    options = {
        "_target_": "pytorch_lightning.Trainer",
        # In a log file, the bar would write a line for every step.
        "enable_progress_bar": sys.stdout.isatty() or _has_progress_bar(user_callbacks),
        **{name: value for name, value in config["trainer"].items() if name not in ("callbacks", "plugins")},
        # Never the user's value: under Slurm, Lightning would load any other run's requeue checkpoint from there.
        "default_root_dir": run_directory,
    }
    if options.get("strategy") in ("ddp_spawn", "ddp_fork"):
        options["strategy"] = "ddp"  # `run_in_process_group` starts the processes
    if config["model"].get("start"):
        options["num_sanity_val_steps"] = -1  # a full validation, which `Baseline` records
    options |= _select_usable_devices(options["accelerator"], options["devices"])

    def instantiate_trainer(precision: str) -> pl.Trainer:
        # The user's come first, so that the last checkpoint callback is the one that saves the best weights.
        callbacks = [*user_callbacks, *_build_callbacks(config, options, run_directory)]
        if options["enable_progress_bar"] and not _has_progress_bar(callbacks):
            callbacks.append(TQDMProgressBar())
        plugins = [*user_plugins, *_build_cluster_plugins()]
        arguments = options | {"precision": precision}
        return instantiate_config(arguments, "trainer", logger=False, callbacks=callbacks, plugins=plugins)

    is_precision_auto = options["precision"] == "auto"
    trainer = instantiate_trainer("32-true" if is_precision_auto else options["precision"])
    _check_srun_task_count(trainer)
    # Only a constructed Trainer tells which devices it selected.
    devices = getattr(trainer.strategy, "parallel_devices", [trainer.strategy.root_device])
    if is_precision_auto and all(select_fast_dtype(device) == torch.bfloat16 for device in devices):
        return instantiate_trainer("bf16-mixed")
    return trainer


def _build_callbacks(config: dict[str, Any], options: dict[str, Any], run_directory: Path) -> list[pl.Callback]:
    """Return the built-in callbacks of a run whose Trainer has the arguments `options`."""
    callbacks: list[pl.Callback] = [Baseline(), OptimizationLog(), ValidationLog()]
    if options.get("enable_checkpointing", True):
        interval = timedelta(seconds=config["checkpoint_every_s"])
        callbacks.append(_build_checkpoint_callback(run_directory / LAST_CHECKPOINT_FILE, train_time_interval=interval))
    if config["patience"]:
        metric = config["metric"]
        best_path = run_directory / BEST_CHECKPOINT_FILE
        callbacks.append(EarlyStopping(metric, patience=config["patience"], check_on_train_epoch_end=False))
        callbacks.append(_build_checkpoint_callback(best_path, monitor=metric, save_on_train_epoch_end=False))
    return callbacks


def _build_user_callbacks(config: dict[str, Any]) -> list[pl.Callback]:
    """Return the callbacks of the section `callbacks`, and then those of `trainer.callbacks`."""
    callbacks = []
    for key, entries in (("callbacks", config["callbacks"]), ("trainer.callbacks", config["trainer"].get("callbacks"))):
        for callback in _instantiate_entries(entries, key):
            if not isinstance(callback, pl.Callback):
                callback_type = type(callback)
                raise InputError(
                    f"{key}: {callback_type.__module__}.{callback_type.__name__} must be a subclass of "
                    "pytorch_lightning.Callback (not of lightning.pytorch's)."
                )
            callbacks.append(callback)
    return callbacks


def _instantiate_entries(entries: Any, key: str) -> list[Any]:
    """Return the objects of a config with a `_target_`, or of a list or mapping of such. A null entry is skipped."""
    if isinstance(entries, list):
        entries = dict(enumerate(entries))
    if isinstance(entries, Mapping) and "_target_" not in entries:
        return [instantiate_config(entry, f"{key}.{name}") for name, entry in entries.items() if entry is not None]
    return [] if entries is None else [instantiate_config(entries, key)]


def _has_progress_bar(callbacks: list[pl.Callback]) -> bool:
    return any(isinstance(callback, ProgressBar) for callback in callbacks)


def _build_checkpoint_callback(path: Path, **options: Any) -> ModelCheckpoint:
    return ModelCheckpoint(path.parent, path.stem, enable_version_counter=False, **options)


def _select_usable_devices(accelerator: str, requested_devices: object) -> dict[str, Any]:
    """Return the Trainer arguments that restrict `requested_devices` to the GPUs that this torch and driver support.

    Lightning itself would select any GPU that NVML lists.
    """
    if accelerator not in ("auto", "gpu", "cuda") or torch.mps.is_available():
        return {}
    devices = resolve_devices("auto" if accelerator == "auto" else "cuda")
    gpu_indices = [device.index for device in devices if device.type == "cuda"]
    if not gpu_indices:
        return {"accelerator": "cpu"}
    if requested_devices in ("auto", -1):
        return {"devices": gpu_indices}
    if isinstance(requested_devices, int) and 0 < requested_devices <= len(gpu_indices):
        return {"devices": gpu_indices[:requested_devices]}
    return {}


def _count_srun_tasks() -> int:
    """Return the number of Slurm tasks that run this command, or 0 outside Slurm.

    `SLURM_NTASKS` is only the number of tasks that the job may start.
    """
    is_slurm = SLURMEnvironment.detect() and not TorchElasticEnvironment.detect()
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) if is_slurm else 0


def _check_srun_task_count(trainer: pl.Trainer) -> None:
    task_count = _count_srun_tasks()
    if task_count > 1 and task_count != trainer.num_devices * trainer.num_nodes:
        raise InputError(
            f"srun started {task_count} tasks, but trainer.devices={trainer.num_devices} and "
            f"trainer.num_nodes={trainer.num_nodes}; set them to the tasks per node and the nodes, or start one task."
        )


def _build_cluster_plugins() -> list[LightningEnvironment]:
    """Return the plugins with which a single Slurm task launches its own processes, as it would outside Slurm."""
    task_count = _count_srun_tasks()
    if task_count > 1 and "SLURM_NTASKS_PER_NODE" not in os.environ:
        raise InputError("SLURM_NTASKS_PER_NODE is not set; give srun --ntasks-per-node instead of --ntasks.")
    return [LightningEnvironment()] if task_count == 1 else []


def _suppress_lightning_messages() -> None:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", f".*({'|'.join(_EXPECTED_WARNINGS)})")
