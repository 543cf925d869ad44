"""The files of a run directory, and its output lock."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from gazebio.io.files import write_text
from gazebio.io.outputs import OutputGuard

CONFIG_FILE = "config.yaml"
SUMMARY_FILE = "metrics.json"
LAST_CHECKPOINT_FILE = "checkpoints/last.ckpt"
BEST_CHECKPOINT_FILE = "checkpoints/best.ckpt"
CURVES_FILE = "metrics.csv"
_CSV_LOGGER_FILES = (CURVES_FILE, "hparams.yaml")


def get_weights_path(run_directory: Path, kind: str) -> Path:
    """Return the path to which a run saves its model of this `kind`: "detector", "face", "eye" or "identity"."""
    return run_directory / f"{kind}.safetensors"


def has_config(run_directory: Path, config: Mapping[str, Any]) -> bool:
    """Return whether the run in `run_directory` was started with `config`."""
    config_path = run_directory / CONFIG_FILE
    return config_path.exists() and yaml.safe_load(config_path.read_bytes()) == config


def list_requeue_checkpoints(run_directory: Path) -> list[Path]:
    """Return the checkpoints that Lightning wrote when Slurm signalled a requeue."""
    return sorted(run_directory.glob("hpc_ckpt_*.ckpt"))


def list_resumable_checkpoints(run_directory: Path) -> list[Path]:
    """Return the existing checkpoints from which an interrupted run can continue."""
    return [*run_directory.glob(LAST_CHECKPOINT_FILE), *list_requeue_checkpoints(run_directory)]


@contextmanager
def lock_run_directory(run_directory: Path, config: Mapping[str, Any], kind: str) -> Iterator[None]:
    """Lock the outputs of a run that trains a model of this `kind`, and save its `config`.

    Raises `InputError` if the directory contains a finished run, an interrupted run with a different config, or a file
    that the run would replace and no run wrote.
    """

    def find_config_conflict(_: Path) -> str | None:
        if has_config(run_directory, config):
            return None
        return f"belongs to an interrupted run, which resumes only with the settings in {run_directory / CONFIG_FILE}"

    names = (CONFIG_FILE, LAST_CHECKPOINT_FILE, BEST_CHECKPOINT_FILE, *_CSV_LOGGER_FILES)
    outputs = [get_weights_path(run_directory, kind), *(run_directory / name for name in names)]
    guard = OutputGuard([config["model"].get("start")], remedy="choose another run directory with -o")
    with guard.lock_outputs(outputs, sources=()):
        guard.require_replaceable(run_directory / SUMMARY_FILE, lambda _: "belongs to a finished run")
        for checkpoint_path in list_resumable_checkpoints(run_directory):
            guard.require_replaceable(checkpoint_path, find_config_conflict)
        write_text(run_directory / CONFIG_FILE, yaml.safe_dump(config, allow_unicode=True, sort_keys=False))
        yield
