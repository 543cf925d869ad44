"""Timing a feature both as a whole command and as a call in a Python process that has finished its imports."""

import time
from collections.abc import Callable

from benchmarks.speed import build_gazebio_command, measure_commands

TABLE_HEADER = "| Command | Input | Seconds | CPU seconds | Seconds in Python |\n" + "|---" * 5 + "|"


def measure_seconds(function: Callable[[], object]) -> float:
    """Return the wall-clock time of `function()`."""
    start_s = time.perf_counter()
    function()
    return time.perf_counter() - start_s


def print_timing_row(
    command: str, input_description: str, arguments: list[str], function: Callable[[], object] | None = None
) -> None:
    """Time `gazebio COMMAND ARGUMENTS` and the equivalent `function`, and print a row of the table."""
    usage = measure_commands(build_gazebio_command(*command.split(), *arguments))
    python_seconds = f"{measure_seconds(function):.2f}" if function else ""
    cells = f"`{command}`", input_description, f"{usage.wall_s:.1f}", f"{usage.cpu_s:.1f}", python_seconds
    print(f"| {' | '.join(cells)} |", flush=True)
