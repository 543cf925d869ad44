"""Compute gaze on the screen and relative to the head, and write <stem>.screen.csv.

  gazebio screen tracks -o screen screen.width_px=1920 screen.height_px=1080 screen.diagonal_in=24

For calibration, give --targets, or a manifest with a column `targets`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from gazebio.analysis.settings import Screen
from gazebio.cli.analysis_options import (
    build_analysis_parser,
    format_on_screen_fraction,
    load_analysis_settings,
    report_results,
)
from gazebio.study.settings import SourceSettings
lazy from gazebio.commands.screen import ScreenGaze, map_to_screen


@dataclass(frozen=True)
class ScreenCommandSettings(SourceSettings):
    screen: Screen = Screen()


def main(argv: Sequence[str]) -> int:
    args = build_analysis_parser("screen", __doc__, ScreenCommandSettings, calibration=True).parse_command_line(argv)
    settings = load_analysis_settings(ScreenCommandSettings, args.overrides)

    results = map_to_screen(
        args.paths, args.output, settings.screen, targets=args.targets, fit_on=args.fit_on, sources=settings
    )
    return report_results(results, partial(_format_screen_gaze, screen=settings.screen))


def _format_screen_gaze(gaze: ScreenGaze, screen: Screen) -> str:
    if not screen:
        return f"{gaze.file}, relative to the head only, because screen.* is not set"
    summary = f"{gaze.file}, {format_on_screen_fraction(gaze.on_screen)}"
    held_out_error_deg = gaze.correction.held_out_deg
    if not math.isnan(held_out_error_deg):
        summary += f"; calibration error on held-out targets: {held_out_error_deg:.1f}°"
    return summary
