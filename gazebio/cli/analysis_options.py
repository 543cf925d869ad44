"""The options, settings and per-recording output that the analysis commands share."""

import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gazebio.analysis.settings import Screen
from gazebio.cli.arguments import CommandParser
from gazebio.config.settings import build_settings, compose_config
from gazebio.io.results import RecordingResult

logger = logging.getLogger(__name__)

_TABLE_GEOMETRY_KEYS = ("width_px", "height_px", "width_mm", "height_mm", "distance_mm")


def build_analysis_parser(
    command: str, description: str | None, settings_type: type, *, calibration: bool = False
) -> CommandParser:
    """Return a parser of `PATH...` and `-o`, and with `calibration` also of `--targets` and `--fit-on`."""
    parser = CommandParser(command, description, paths="PATH...", settings=settings_type)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the output directory")
    if calibration:
        group = parser.add_argument_group("calibration")
        group.add_argument("--targets", type=Path, metavar="FILE", help="a table of known gaze targets on the screen")
        group.add_argument(
            "--fit-on", type=Path, metavar="PATH", help="the recording that shows them (default: each recording)"
        )
    return parser


def load_analysis_settings[Settings](settings_type: type[Settings], overrides: Sequence[str]) -> Settings:
    """Return the dataclass `settings_type` with `overrides`, which may select a preset such as `table=tobii`."""
    if not overrides:
        return settings_type()
    config = compose_config("analysis", overrides, settings_type)
    _share_screen_geometry(config)
    return build_settings(settings_type, config)


def _share_screen_geometry(config: dict[str, Any]) -> None:
    """Fill the unset sizes of `table` from `screen`, and an unset `screen.distance_mm` from `table`."""
    screen = build_settings(Screen, config.get("screen", {}))
    if not screen:
        return
    screen_geometry = (*screen.size_px, *screen.size_mm, screen.distance_mm)
    for key, value in zip(_TABLE_GEOMETRY_KEYS, screen_geometry, strict=True):
        config["table"][key] = config["table"].get(key) or value
    config["screen"]["distance_mm"] = screen.distance_mm or config["table"]["distance_mm"]


def report_results[Value](
    results: Sequence[RecordingResult[Value]], format_value: Callable[[Value], str] | None = None
) -> int:
    """Print each value if `format_value` is given, log each error and warning, and return the exit status."""
    for result in results:
        name = result.recording.display_name
        if format_value and result.value is not None:
            print(f"{name}: {format_value(result.value)}")
        if result.failed:
            logger.error("%s", result.error)
        elif result.warning:
            logger.warning("%s: %s", name, result.warning)
    return int(any(result.failed for result in results))


def format_on_screen_fraction(fraction: float) -> str:
    """Describe the `fraction` of valid gaze that falls on the screen, which is NaN without valid gaze."""
    return "no gaze" if math.isnan(fraction) else f"{fraction:.0%} of gaze on the screen"
