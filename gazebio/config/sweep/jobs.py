"""One job of a sweep, and its record `job.json`. The records are all the state that a sweep needs to resume."""

import json
import logging
import math
import multiprocessing
import traceback
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from gazebio.config.composition import resolve_config
from gazebio.config.logs import log_to_stderr
from gazebio.errors import InputError
from gazebio.io.files import lock_path, write_json, write_text

logger = logging.getLogger(__name__)

# Takes a resolved config and an output directory, and returns metrics. It must be picklable, for Hydra's launchers.
type JobFunction = Callable[[dict[str, Any], Path], Mapping[str, float]]

#: The prefix of a metric that a job measured before it changed the model, as in "before/val/error".
BASELINE_PREFIX = "before/"
JOB_FILE = "job.json"
_TRACEBACK_FILE = "error.txt"


@dataclass(frozen=True)
class Objective:
    """The metric by which a sweep ranks its jobs."""

    metric: str
    maximize: bool

    def get_value(self, job: Job) -> float:
        """Return the score of `job`, or the worst possible value if it has none."""
        if job.score is not None:
            return job.score
        return -math.inf if self.maximize else math.inf


@dataclass(frozen=True)
class Job:
    """A job and its result. The fields after `directory` are the keys of `job.json`."""

    directory: Path  # named by the job's index
    overrides: list[str]
    score: float | None = None  # None until the job succeeds
    error: str = "did not finish"  # empty once the job succeeds
    metrics: dict[str, float] = field(default_factory=dict)
    trial: dict[str, Any] | None = None  # in an Optuna study, the result of `serialize_trial`

    @property
    def index(self) -> int:
        return int(self.directory.name)

    @classmethod
    def load(cls, directory: Path) -> Self:
        path = directory / JOB_FILE
        try:
            return cls(directory, **json.loads(path.read_bytes()))
        except (TypeError, ValueError) as error:
            raise InputError(f"{path}: not the record of a job, or damaged; delete it to repeat the job.") from error

    def save(self) -> None:
        record = asdict(self)
        del record["directory"]
        write_json(self.directory / JOB_FILE, record)

    def get_settings(self) -> dict[str, str]:
        """Return the value of each override by its key."""
        return dict(map(split_override, self.overrides))

    def format_settings(self, keys: Collection[str]) -> str:
        """Return the overrides of `keys` as on a command line."""
        return " ".join(f"{key}={value}" for key, value in self.get_settings().items() if key in keys)


def split_override(override: str) -> tuple[str, str]:
    """Return the key of `override`, without a leading `+`, and its value."""
    key, _, value = override.partition("=")
    return key.lstrip("+"), value


def load_jobs(sweep_directory: Path) -> list[Job]:
    """Return the jobs that a sweep has created, in the order of their indices."""
    directories = [path.parent for path in sweep_directory.glob(f"*/{JOB_FILE}") if path.parent.name.isdecimal()]
    return sorted(map(Job.load, directories), key=lambda job: job.index)


def run_job(function: JobFunction, objective: Objective, config: DictConfig) -> float:
    """Run the job that Hydra has launched, unless it has succeeded, and return its value of `objective`."""
    if multiprocessing.get_start_method(allow_none=True) == "loky":
        # The child processes of a joblib worker would inherit this start method, which they cannot import.
        multiprocessing.set_start_method("spawn", force=True)
    directory = Path(HydraConfig.get().runtime.output_dir)
    # On a cluster, a job outlives a killed sweep, and may still be running when the resumed sweep launches it again.
    with lock_path(directory / JOB_FILE):
        job = Job.load(directory)
        if job.score is None:
            job = _execute_job(job, function, objective.metric, config)
            job.save()
    return objective.get_value(job)


@log_to_stderr()  # a launcher may call this in a new process
def _execute_job(job: Job, function: JobFunction, metric: str, config: DictConfig) -> Job:
    """Return `job` with its metrics and score, or with the first line of its exception, whose traceback is saved."""
    traceback_path = job.directory / _TRACEBACK_FILE
    traceback_path.unlink(missing_ok=True)
    try:
        metrics = function(resolve_config(config), job.directory)
        job = replace(job, metrics={name: float(value) for name, value in metrics.items() if math.isfinite(value)})
        if metric not in job.metrics:
            raise InputError(f"metric={metric} was not measured, or is NaN; the job has [{', '.join(job.metrics)}].")
    except Exception as error:
        write_text(traceback_path, traceback.format_exc())
        logger.error("%s: %s", job.directory, error)
        return replace(job, error=str(error).partition("\n")[0] or repr(error))
    return replace(job, score=job.metrics[metric], error="")
