"""The Lightning logger of one job (wandb or CSV), which continues an interrupted job's log."""

import csv
import json
import os
import warnings
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from pytorch_lightning.loggers import Logger, WandbLogger
lazy import wandb

from gazebio.config.sweep.directory import find_sweep_id
from gazebio.io.files import make_directory, write_text
from gazebio.training.instantiation import get_target_class, instantiate_config
from gazebio.training.redaction import redact_personal_data
from gazebio.training.run_directory import CURVES_FILE

_ID_LENGTH = 8
# wandb reads these for the arguments that it is not given, so a default here must not hide them.
_WANDB_VARIABLES = {
    "id": "WANDB_RUN_ID",
    "name": "WANDB_NAME",
    "group": "WANDB_RUN_GROUP",
    "job_type": "WANDB_JOB_TYPE",
}


@contextmanager
def open_experiment_logger(
    config: Mapping[str, Any], directory: Path, *, job_type: str, start_step: int = 0
) -> Iterator[Logger]:
    """Yield the logger of `config["logger"]`, which writes under `directory` and has `config` as hyperparameters.

    Subject lists and paths are redacted unless `config["log_names"]` is true. The logger is finalized on exit.
    A job that has not finished keeps its wandb ID, or its rows of `metrics.csv` before `start_step`.
    """
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    # The logger shares its directory with the job's other outputs.
    warnings.filterwarnings("ignore", ".*exists and is not empty")
    id_path = _get_run_id_path(config, directory)
    defaults = {"save_dir": str(make_directory(directory))}
    if issubclass(get_target_class(config["logger"], "logger"), WandbLogger):
        defaults |= _describe_wandb_run(config, directory, _ensure_run_id(id_path), job_type)
    earlier_rows = _read_curves(directory / CURVES_FILE, start_step)  # Lightning's CSVLogger deletes the file
    logger = instantiate_config({**defaults, **config["logger"]}, "logger")
    # Lightning passes `anonymous`, which wandb has deprecated and warns about.
    getattr(logger, "_wandb_init", {}).pop("anonymous", None)

    hyperparameters = {key: value for key, value in config.items() if key != "logger"}
    logger.log_hyperparams(hyperparameters if config.get("log_names") else redact_personal_data(hyperparameters))
    for step, metrics in earlier_rows:
        logger.log_metrics(metrics, step)
    logger.save()
    failed = True
    try:
        yield logger
        failed = False
        id_path.unlink(missing_ok=True)
    finally:
        logger.finalize("failed" if failed else "success")
        if isinstance(logger, WandbLogger):
            # Lightning leaves the wandb run open, and the next job of a sweep would log to it.
            logger.experiment.finish(exit_code=int(failed))


def log_weights_artifact(logger: WandbLogger, weights_path: Path) -> None:
    """Attach the weights file to the wandb run, as an artifact of type "model"."""
    artifact = wandb.Artifact(f"{weights_path.stem}-{logger.experiment.id}", type="model")
    # By default wandb keeps copies in the user's home directory.
    artifact.add_file(str(weights_path.resolve()), skip_cache=True, policy="immutable")
    logger.experiment.log_artifact(artifact)


def _describe_wandb_run(config: Mapping[str, Any], directory: Path, run_id: str, job_type: str) -> dict[str, str]:
    """Return the default `id`, `name`, `job_type` and, in a sweep, `group` of a wandb run.

    A directory's name may be a subject's, so runs are named by their model unless `config["log_names"]` is true.
    """
    label = config.get("model", {}).get("kind") or job_type
    directory = directory.resolve()
    options = {"id": run_id, "job_type": job_type}
    sweep_id = find_sweep_id(directory)
    if sweep_id:
        options["group"] = f"{directory.parent.name if config.get('log_names') else label}-{sweep_id[:_ID_LENGTH]}"
        options["name"] = f"{options['group']}-{directory.name}"
    else:
        options["name"] = directory.name if config.get("log_names") else f"{label}-{run_id}"
    return {key: value for key, value in options.items() if _WANDB_VARIABLES[key] not in os.environ}


def _get_run_id_path(config: Mapping[str, Any], directory: Path) -> Path:
    """Return the file that holds the wandb ID while a job is unfinished. A job with another config has another file."""
    checksum = zlib.crc32(json.dumps(config, default=str, sort_keys=True).encode())
    return directory / "wandb" / f"unfinished-{checksum:08x}.id"


def _ensure_run_id(id_path: Path) -> str:
    if not id_path.exists():
        write_text(id_path, uuid4().hex[:_ID_LENGTH])
    return id_path.read_text(encoding="utf-8")


def _read_curves(path: Path, end_step: int) -> list[tuple[int, dict[str, float]]]:
    """Return the step and the metrics of each row that a `CSVLogger` wrote to `path` before `end_step`."""
    if not end_step or not path.exists():
        return []
    text = path.read_text(encoding="utf-8")
    complete_lines = text[: text.rfind("\n") + 1].splitlines()  # a killed process may have left a partial one
    rows = [{name: float(cell) for name, cell in row.items() if cell} for row in csv.DictReader(complete_lines)]
    return [(int(row["step"]), row) for row in rows if row["step"] < end_step]
