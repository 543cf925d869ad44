"""The outputs that compare a sweep's jobs: `sweep.csv`, `sweep.png` and the link `best`."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from gazebio.config.sweep.directory import PLOT_FILE, TABLE_FILE
from gazebio.config.sweep.jobs import BASELINE_PREFIX, Job, Objective
from gazebio.io.files import BEST_JOB_LINK
from gazebio.io.tables import write_table
lazy from gazebio.report.figure_files import save_figure
lazy from gazebio.report.sweep_chart import plot_sweep

logger = logging.getLogger(__name__)


def rank_jobs(jobs: Sequence[Job], objective: Objective) -> list[Job]:
    """Return `jobs` with the best first and the failed ones last. Ties keep their order."""
    return sorted(jobs, key=objective.get_value, reverse=objective.maximize)


def write_ranking(directory: Path, ranked_jobs: Sequence[Job], metric: str, swept_keys: Sequence[str]) -> None:
    """Write the table of `ranked_jobs`, and the plot and the link if one has succeeded."""
    metric_names = list(dict.fromkeys([metric, *(name for job in ranked_jobs for name in job.metrics)]))
    rows = []
    for rank, job in enumerate(ranked_jobs, 1):
        settings = {key: value for key, value in job.get_settings().items() if key in swept_keys}
        rows.append({"rank": rank, **settings, **job.metrics, "folder": str(job.directory), "failure": job.error})
    write_table(directory / TABLE_FILE, rows, ["rank", metric, *swept_keys, *metric_names[1:]])

    successful_jobs = [job for job in ranked_jobs if not job.error]
    if successful_jobs:
        _link_best_job(directory / BEST_JOB_LINK, successful_jobs[0])
        _plot_jobs(directory / PLOT_FILE, successful_jobs, metric_names, swept_keys)


def _link_best_job(link_path: Path, job: Job) -> None:
    if link_path.is_symlink():
        link_path.unlink()
    try:
        link_path.symlink_to(job.directory.name, target_is_directory=True)
    except OSError as error:  # Windows and some network shares allow no symbolic links
        logger.warning("Cannot create the link %s (%s); use %s instead.", link_path, error.strerror, job.directory)


def _plot_jobs(path: Path, jobs: Sequence[Job], metric_names: Sequence[str], swept_keys: Sequence[str]) -> None:
    settings = {key: [job.get_settings().get(key, "") for job in jobs] for key in swept_keys}
    values = {name: [job.metrics.get(name) for job in jobs] for name in metric_names}
    metrics = {name: values[name] for name in values if not name.startswith(BASELINE_PREFIX)}
    baselines = {name: values[BASELINE_PREFIX + name] for name in metrics if BASELINE_PREFIX + name in values}
    save_figure(partial(plot_sweep, [job.index for job in jobs], settings, metrics, baselines), [path])
