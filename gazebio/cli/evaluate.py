"""Measure identification accuracy on a study, audit it for confounds, and write a report.

  gazebio evaluate study.csv -o report [recipe=paper] [protocol=session|leave_one_out|stimulus|split]
  gazebio evaluate study.csv -o sweep -m recipe=paper recipe.alpha=0,0.02,0.1 experiments=false

MANIFEST may also be a long table with a subject column, a UserWGaze table, or a directory with `pattern` or
`study=tabletgaze`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gazebio.cli.arguments import CommandParser
from gazebio.cli.identity_options import EnrollmentSettings, build_reader, build_recipe, report_exclusions
from gazebio.config.settings import build_settings
from gazebio.errors import InputError
from gazebio.identity.settings import Policy, Protocol
lazy from gazebio.cli.jobs import run_jobs
lazy from gazebio.commands.evaluation import evaluate
lazy from gazebio.training.experiment_logger import open_experiment_logger

_LOGGED_METRICS = ("rank1", "eer", "chance", "probes")


@dataclass(frozen=True)
class EvaluateCommandSettings(EnrollmentSettings):
    protocol: Protocol = Protocol()
    experiments: bool = True


def main(argv: Sequence[str]) -> int:
    parser = CommandParser("evaluate", __doc__, paths="MANIFEST", settings=EvaluateCommandSettings, sweeps=True)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the report's directory")
    args = parser.parse_command_line(argv)

    if args.multirun and not any(override.startswith("logger=") for override in args.overrides):
        args.overrides.insert(0, "logger=wandb")
    job = partial(_run_job, args.paths[0])
    return run_jobs(
        job, args, "evaluate", EvaluateCommandSettings, output_directory=args.output, metric="rank1", maximize=True
    )


def _run_job(manifest: str, config: dict[str, Any], output_directory: Path) -> dict[str, float]:
    """Run one evaluation, and return its main metrics."""
    recipe = build_recipe(config)
    settings = build_settings(EvaluateCommandSettings, config)
    result = evaluate(
        manifest,
        output_directory,
        recipe,
        settings.protocol,
        policy=build_settings(Policy, config),
        reader=build_reader(config),
        experiments=settings.experiments,
    )
    metrics = {name: result.metrics[name] for name in _LOGGED_METRICS}
    if config.get("logger"):
        with open_experiment_logger(config, output_directory, job_type="evaluate") as experiment_logger:
            experiment_logger.log_metrics(metrics)
    _print_metrics(result.metrics)
    print(f"Report: {output_directory / 'report.html'}")
    if report_exclusions("evaluate", result.left_out):
        raise InputError("Some recordings could not be read; the report covers only the others.")
    return metrics


def _print_metrics(metrics: dict[str, Any]) -> None:
    lower, upper = metrics["rank1_interval"]
    print(
        f"rank-1 {metrics['rank1']:.3f} (95 % interval {lower:.3f}-{upper:.3f}, chance {metrics['chance']:.3f}), "
        f"EER {metrics['eer']:.3f}"
    )
    print(metrics["conclusion"], *metrics["warnings"], sep="\n")
