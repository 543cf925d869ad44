"""Running a sweep through Hydra's sweeper and launcher, without repeating the jobs that have succeeded."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, flag_override

from gazebio.config.composition import escape_override, is_sweep_override, quote_value
from gazebio.config.sweep.jobs import JOB_FILE, Job, JobFunction, Objective, load_jobs, run_job, split_override
from gazebio.errors import InputError
lazy from gazebio.config.sweep.optuna_study import restore_study, serialize_trial

logger = logging.getLogger(__name__)


def get_search_space(sweeper_config: DictConfig, overrides: Sequence[str]) -> dict[str, str]:
    """Return the values of each swept setting, from `hydra.sweeper.params` and from `overrides`, which replace them."""
    predefined = [f"{key}={values}" for key, values in (sweeper_config.get("params") or {}).items()]
    settings = dict(map(split_override, [*predefined, *overrides]))
    return {key: values for key, values in settings.items() if values and is_sweep_override(f"{key}={values}")}


def run_search(
    function: JobFunction, objective: Objective, directory: Path, root_name: str, overrides: Sequence[str]
) -> None:
    """Run the sweep's unfinished jobs, job N in `directory/N`. Call this inside `initialize_hydra`.

    These are the steps of Hydra's `multirun`, which gives no access to the sweeper that it creates.
    """
    hydra = GlobalHydra.instance().hydra
    assert hydra is not None
    hydra_overrides = [
        f"hydra.sweep.dir={quote_value(directory.resolve())}",
        # Any other value replaces the handlers and the level of the root logger.
        "hydra/job_logging=none",
        "hydra/hydra_logging=none",
    ]
    config = hydra.compose_config(root_name, [*map(escape_override, overrides), *hydra_overrides], RunMode.MULTIRUN)
    jobs = load_jobs(directory)
    swept_keys = list(get_search_space(config.hydra.sweeper, overrides))
    is_optuna = "OptunaSweeper" in config.hydra.sweeper._target_
    with flag_override(config.hydra.sweeper, ["readonly", "struct"], False):
        _drop_overridden_params(config.hydra.sweeper, overrides)
        if is_optuna:
            _configure_optuna(config.hydra.sweeper, objective, len(jobs))

    callbacks = Callbacks(config)
    callbacks.on_multirun_start(config=config, config_name=root_name)
    context = HydraContext(hydra.config_loader, callbacks)
    task_function = partial(run_job, function, objective)
    plugin = Plugins.instance().instantiate_sweeper(hydra_context=context, task_function=task_function, config=config)
    sweeper: Any = getattr(plugin, "sweeper", plugin)  # a plugin wraps its implementation, so as to import it lazily
    sweeper.launcher = launcher = _RecordingLauncher(sweeper.launcher, directory, swept_keys)
    if jobs:
        logger.info("Resuming %s: %d jobs have succeeded.", directory, sum(not job.error for job in jobs))
    if is_optuna:
        _resume_optuna(sweeper, launcher, objective)
    plugin.sweep(list(config.hydra.overrides.task))
    callbacks.on_multirun_end(config=config, config_name=root_name)


@dataclass
class _RecordingLauncher:
    """Takes the place of a sweeper's `launcher`: records each job before it starts, and skips those that succeeded."""

    launcher: Launcher
    directory: Path
    swept_keys: Sequence[str]
    get_trial: Callable[[int], dict[str, Any] | None] = lambda _: None

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        jobs = []
        for index, overrides in enumerate(job_overrides, initial_job_idx):
            job_directory = self.directory / str(index)
            if not (job_directory / JOB_FILE).exists():
                Job(job_directory, list(overrides), trial=self.get_trial(index)).save()
            jobs.append(Job.load(job_directory))
        return self.launch_unfinished(jobs)

    def launch_unfinished(self, jobs: Sequence[Job]) -> Sequence[JobReturn]:
        jobs = [job for job in jobs if job.score is None]
        for job in jobs:
            logger.info("Job %d: %s", job.index, job.format_settings(self.swept_keys))
        # A launcher numbers its jobs consecutively, and these may not be.
        job_overrides = [[*job.overrides, f"hydra.sweep.subdir={job.index}"] for job in jobs]
        return self.launcher.launch(job_overrides, jobs[0].index) if jobs else []


def _drop_overridden_params(sweeper_config: DictConfig, overrides: Sequence[str]) -> None:
    """Remove the `params` that `overrides` set. To a sweeper, `model.lr` and `++model.lr` are different keys."""
    overridden_keys = {split_override(override)[0] for override in overrides}
    for key in list(sweeper_config.get("params") or ()):
        if key.lstrip("+") in overridden_keys:
            del sweeper_config.params[key]


def _configure_optuna(sweeper_config: DictConfig, objective: Objective, job_count: int) -> None:
    if sweeper_config.storage is not None:
        raise InputError(
            "hydra.sweeper.storage is not supported: the study is stored in the output directory; omit it."
        )
    sweeper_config.direction = "maximize" if objective.maximize else "minimize"
    if sweeper_config.sampler.get("seed") is not None:
        sweeper_config.sampler.seed += job_count  # the same seed would draw the first trials again


def _resume_optuna(sweeper: Any, launcher: _RecordingLauncher, objective: Objective) -> None:
    """Finish the recorded trials, and set up `sweeper` to add the rest of its `n_trials` to their study."""
    launcher.launch_unfinished(load_jobs(launcher.directory))
    jobs = load_jobs(launcher.directory)
    sweeper.storage, study = restore_study(jobs, objective)
    sweeper.study_name = study.study_name
    sweeper.job_idx = jobs[-1].index + 1 if jobs else 0
    sweeper.n_trials -= len(jobs)
    deleted_count = sweeper.job_idx - len(jobs)
    launcher.get_trial = lambda index: serialize_trial(study.trials[index - deleted_count])
