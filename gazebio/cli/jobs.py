"""The options `-m`, `--config-dir` and `--show-config`: one job, or a sweep that ends with a ranked table."""

import os
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from gazebio.config.composition import (
    compose_job_config,
    initialize_hydra,
    make_search_path_overrides,
    resolve_config,
    select_first_value,
)
from gazebio.config.settings import get_defaults
from gazebio.config.sweep.directory import PLOT_FILE, TABLE_FILE, lock_sweep_directory
from gazebio.config.sweep.jobs import BASELINE_PREFIX, Job, JobFunction, Objective, load_jobs
from gazebio.config.sweep.ranking import rank_jobs, write_ranking
from gazebio.config.sweep.search import get_search_space, run_search
from gazebio.errors import InputError
from gazebio.io.permissions import restrict_umask


def run_jobs(
    job: JobFunction,
    args: Namespace,
    config_name: str | None,
    *settings_types: type,
    output_directory: Path,
    metric: str,
    maximize: bool = False,
) -> int:
    """Call `job` with each config of the command line, composed as by `compose_config`, and return the exit status.

    `args` comes from a `CommandParser` with `sweeps=True`. A single job writes to `output_directory`, and job N of a
    sweep to `output_directory/N`. A sweep ranks its jobs by `metric`, unless the config has a key `metric`.
    """
    overrides = [*args.overrides, *make_search_path_overrides(args.config_dir)]
    with initialize_hydra(config_name, get_defaults(*settings_types)) as root_name:
        first_job_overrides = [select_first_value(override) for override in overrides]
        if args.show_config:
            print(OmegaConf.to_yaml(compose_job_config(root_name, first_job_overrides)), end="")
            return 0
        if args.multirun:
            first_config = compose_job_config(root_name, first_job_overrides, with_hydra=True)
            objective = Objective(first_config.get("metric", metric), maximize)
            return _run_sweep(job, objective, output_directory, root_name, overrides, first_config, args.paths)
        if compose_job_config(root_name, overrides, with_hydra=True).hydra.sweeper.params:
            raise InputError("This config defines a sweep (hydra.sweeper.params); add -m to run it.")
        config = resolve_config(compose_job_config(root_name, overrides))
    job(config, output_directory)
    return 0


def _run_sweep(
    job: JobFunction,
    objective: Objective,
    directory: Path,
    root_name: str,
    overrides: Sequence[str],
    first_config: DictConfig,
    input_paths: Sequence[str],
) -> int:
    """Run or resume the sweep, and report its ranking even if it is interrupted. Return 0 if every job succeeded."""
    search_space = get_search_space(first_config.hydra.sweeper, overrides)
    # The number of trials and the launcher are left out, so that they may change when the sweep resumes.
    definition = {
        "the list of inputs": [os.path.realpath(path) for path in input_paths],
        "the search space": [f"{key}={values}" for key, values in search_space.items()],
        "hydra/sweeper": first_config.hydra.runtime.choices["hydra/sweeper"],
        **{str(key): value for key, value in OmegaConf.to_container(first_config).items() if key != "hydra"},  # type: ignore[union-attr]
    }
    with restrict_umask(), lock_sweep_directory(directory, definition):
        try:
            run_search(job, objective, directory, root_name, overrides)
        finally:
            jobs = rank_jobs(load_jobs(directory), objective)
            if jobs:
                write_ranking(directory, jobs, objective.metric, list(search_space))
                _print_ranking(directory, jobs, objective.metric, list(search_space))
    return int(not jobs or any(job.error for job in jobs))


def _print_ranking(directory: Path, ranked_jobs: Sequence[Job], metric: str, swept_keys: Sequence[str]) -> None:
    print(f"\n{'rank':>4}  {metric:>10}  job")
    for rank, job in enumerate(ranked_jobs, 1):
        score = "failed" if job.error else f"{job.score:.5g}"
        print(f"{rank:>4}  {score:>10}  {job.directory}  {job.format_settings(swept_keys)}  {job.error}".rstrip())
    best_job = ranked_jobs[0]
    if not best_job.error:
        print(f"\nBest job: {best_job.directory}")
        print_metrics(best_job.metrics)
        print(f"Plot: {directory / PLOT_FILE}")
    print(f"Ranking: {directory / TABLE_FILE}")


def print_metrics(metrics: Mapping[str, float]) -> None:
    """Print one line for each of a job's `metrics`, with its value before training if there is one."""
    for name, value in metrics.items():
        if not name.startswith(BASELINE_PREFIX):
            baseline = metrics.get(BASELINE_PREFIX + name)
            print(f"{name}: {value:.5g}" + ("" if baseline is None else f" (before: {baseline:.5g})"))
