"""Train or fine-tune a model. A run writes a weights file, and prints its metrics and the command that uses it.

  gazebio train experiment=detector|face|eye|identity data.root=DIR
  gazebio train experiment=face data.root=DIR finetune=shipped
  gazebio train experiment=face data.root=DIR backbone=resnet18 optimizer=adamw scheduler=cosine
  gazebio train experiment=gaze data.root=MANIFEST screen.width_px=... screen.height_px=... screen.diagonal_in=...
  gazebio train experiment=eye data.root=DIR model.lr=0.002,0.004 -m

`trainer.*` accepts every argument of Lightning's Trainer. The same command with the same -o resumes an interrupted run
or sweep, and a larger hydra.sweeper.n_trials extends an Optuna study.
"""

import math
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from gazebio.cli.arguments import CommandParser
from gazebio.commands.training import generate_run_directory_path
lazy from gazebio.cli.jobs import print_metrics, run_jobs
lazy from gazebio.config.sweep.jobs import BASELINE_PREFIX
lazy from gazebio.training.run import load_finished_run, run_training

_ERROR_METRIC_PATTERN = re.compile(r"(error|_deg|lost)$")  # the metrics for which lower is better


def main(argv: Sequence[str]) -> int:
    parser = CommandParser("train", __doc__, sweeps=True)
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="the run directory (default: new, in runs/)")
    args = parser.parse_command_line(argv)

    run_directory = args.output or generate_run_directory_path()
    job = partial(_run_job, is_sweep=args.multirun)
    return run_jobs(job, args, "train", output_directory=run_directory, metric="val/error")


def _run_job(config: dict[str, Any], run_directory: Path, *, is_sweep: bool) -> dict[str, float]:
    """Train, and print and return all metrics: the final ones, the drift, and those before training."""
    # A sweep may have been killed between the end of a run and the recording of its score.
    result = load_finished_run(config, run_directory) if is_sweep else None
    result = result or run_training(config, run_directory)
    metrics = result.metrics | result.drift | {BASELINE_PREFIX + name: value for name, value in result.before.items()}
    print_metrics(metrics)
    for name in dict.fromkeys([config["metric"], *filter(_ERROR_METRIC_PATTERN.search, result.before)]):
        if result.metrics.get(name, math.nan) > result.before.get(name, math.nan):
            print(f"{name} is worse than before training.")
    print(f"Weights: {result.weights}. Use them with:\n  {result.command}")
    return metrics
