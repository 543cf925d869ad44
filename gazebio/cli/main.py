"""Gaze tracking from webcam recordings, and viewer identification from gaze."""

import argparse
import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from gazebio import __version__
from gazebio.config.logs import log_to_stderr
from gazebio.errors import InputError
from gazebio.io.permissions import restrict_umask

# Each command is a module of this package with `main(argv) -> int`, and is imported only when it runs.
COMMANDS = {
    "demo": "run a small simulated study, from videos to identified viewers",
    "record": "record a subject watching stimuli, in the browser",
    "infer": "track gaze in recordings",
    "enroll": "build a gallery of known viewers",
    "identify": "find the enrolled viewer who matches each recording",
    "verify": "check a viewer's claimed identity",
    "gallery": "list, add or remove enrolled viewers",
    "evaluate": "measure identification accuracy on a study, and write a report",
    "manifest": "list a directory's recordings, with labels parsed from their paths",
    "quality": "rank a study's recordings by data quality, worst first",
    "overlay": "draw landmarks and gaze on a video, or replay gaze on the stimulus",
    "events": "detect fixations, saccades and blinks",
    "screen": "map gaze to the screen, with calibration from known targets",
    "heatmap": "draw heat maps and scan paths over the stimulus",
    "summarise": "write a study's tables: recordings, events, areas of interest",
    "export": "write tracks as Parquet, BIDS, COCO, or for pymovements",
    "userwgaze": "write a study in the table format of the paper's data set",
    "train": "train or fine-tune a model",
    "test": "score a model on labelled images",
    "export-model": "write the models as a PyTorch program or ONNX, to run without gazebio",
    "check-labels": "list invalid training labels, and draw a sample sheet",
}
_EPILOG = (
    "Calibration: give --targets FILE, a table of known gaze targets, to screen, events, heatmap, summarise or export. "
    "See `gazebio COMMAND --help` for a command's options and settings."
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that `argv` names, and return its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    atexit.register(_skip_final_garbage_collection)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a Windows pipe cannot encode every file name
    command = _build_parser().parse_args(argv[:1] or ["--help"]).command
    try:
        with restrict_umask(), log_to_stderr():
            command_module = import_module(f"gazebio.cli.{command.replace('-', '_')}")
            return command_module.main(argv[1:])
    except BrokenPipeError:
        # Python flushes stdout again at exit, which would raise a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (InputError, OSError) as error:
        print(f"gazebio {command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"gazebio {command}: interrupted.", file=sys.stderr)
        return 128 + signal.SIGINT


def _skip_final_garbage_collection() -> None:
    """Save the 0.3 s that collecting torch's objects takes at exit, unless triton would report its own as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("gazebio", description=__doc__, epilog=_EPILOG)
    parser.add_argument("--version", action="version", version=f"gazebio {__version__}")
    subparsers = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparsers.add_parser(name, help=summary, add_help=False)
    return parser
