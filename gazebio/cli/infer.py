"""Track gaze in videos, images, directories and manifests. Writes a table and JSON metadata for each recording."""

import logging
import time
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gazebio.cli.arguments import CommandParser
from gazebio.config.settings import build_settings, load_settings
from gazebio.errors import InputError
from gazebio.tracking.settings import JobSettings, TrackingSettings
lazy from gazebio.cli.jobs import run_jobs
lazy from gazebio.commands.inference import infer
lazy from gazebio.commands.track_saving import TrackingResult
lazy from gazebio.config.composition import is_sweep_override

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class InferSettings(JobSettings, TrackingSettings):
    """The settings of both base classes, as one flat set of `key=value` overrides."""

    def __post_init__(self) -> None:
        JobSettings.__post_init__(self)
        TrackingSettings.__post_init__(self)


def main(argv: Sequence[str]) -> int:
    parser = CommandParser("infer", __doc__, paths="PATH...", settings=InferSettings, sweeps=True)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the directory for the tracks")
    args = parser.parse_command_line(argv)
    if args.multirun or args.show_config or args.config_dir:
        return _run_sweep(args)
    results = _infer_and_print(args.paths, args.output, load_settings(InferSettings, args.overrides))
    return int(any(result.failed for result in results))


def _infer_and_print(paths: Sequence[str], output_directory: Path, settings: InferSettings) -> list[TrackingResult]:
    """Run `infer`, print a table of its results, and then log their errors and warnings."""
    results = infer(paths, output_directory, settings, settings, progress=True)
    print(f"{'frames':>8} {'tracked':>8} {'frames/s':>10}  recording")
    for result in results:
        print(_format_table_row(result))
    for result in results:
        if result.reason:
            logger.log(logging.ERROR if result.failed else logging.WARNING, "gazebio infer: %s", result.reason)
    return results


def _format_table_row(result: TrackingResult) -> str:
    if not result.track:
        return f"{'failed':>28}  {result.recording.name}"
    tracked_fraction = result.frames_tracked / result.frames
    speed = "up to date" if result.skipped else f"{result.frames / result.seconds:.0f}"
    return f"{result.frames:>8} {tracked_fraction:>8.0%} {speed:>10}  {result.recording.name} -> {result.track}"


def _run_sweep(args: Namespace) -> int:
    """Run the jobs through Hydra. Shards share the output directory; other jobs each get a subdirectory."""
    swept_keys = [override.partition("=")[0] for override in args.overrides if is_sweep_override(override)]
    shared_directory = None
    sweep_directory = args.output
    if "shard" in swept_keys:
        if len(swept_keys) > 1:
            raise InputError(
                f"cannot sweep {', '.join(swept_keys)} together: shards share one directory, so sweep only shard."
            )
        shared_directory = args.output.resolve()
        sweep_directory = args.output / ".jobs" / time.strftime("%Y%m%d-%H%M%S")
    job = partial(_run_job, [str(Path(path).absolute()) for path in args.paths], shared_directory)
    return run_jobs(job, args, None, InferSettings, output_directory=sweep_directory, metric="tracked", maximize=True)


def _run_job(
    paths: Sequence[str], shared_directory: Path | None, config: dict[str, Any], job_directory: Path
) -> dict[str, float]:
    """Run one job of a sweep, and return the fraction of frames with a tracked face."""
    results = _infer_and_print(paths, shared_directory or job_directory, build_settings(InferSettings, config))
    errors = [result.error for result in results if result.failed]
    if errors:
        raise InputError(f"{len(errors)} of {len(results)} recordings failed; the first error is {errors[0]}")
    frame_count = sum(result.frames for result in results)
    return {"tracked": sum(result.frames_tracked for result in results) / max(1, frame_count)}
