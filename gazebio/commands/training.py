"""`gazebio train` and `gazebio check-labels` as functions."""

from datetime import datetime
from pathlib import Path
from uuid import uuid4

from gazebio.config.settings import compose_training_config
from gazebio.errors import InputError
lazy from gazebio.training.data.label_check import LabelCheck, check_experiment_labels
lazy from gazebio.training.run import TrainingResult, run_training

DEFAULT_SHEET_PATH = Path("sheet.png")


def train(*overrides: str, folder: str | Path | None = None) -> TrainingResult:
    """Train a model with the command line's `overrides`, such as "experiment=eye".

    `folder` is the run directory, by default a new one under `runs/`. An interrupted run in it resumes.
    """
    config = compose_training_config(overrides)
    return run_training(config, Path(folder or generate_run_directory_path()))


def check_labels(*overrides: str, sheet: str | Path = DEFAULT_SHEET_PATH) -> LabelCheck:
    """Validate the labels that `train(*overrides)` would read, and draw samples of them in the PNG file `sheet`."""
    if Path(sheet).suffix.lower() != ".png":
        raise InputError(f"{sheet}: the sample sheet is a PNG image; give a path that ends in .png.")
    return check_experiment_labels(compose_training_config(overrides), Path(sheet))


def generate_run_directory_path() -> Path:
    """Return a unique path under `runs/`, named by the current time."""
    return Path("runs", f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{uuid4().hex[:4]}")
