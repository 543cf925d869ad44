"""Draw heat maps and scan paths over a frame of the stimulus.

gazebio heatmap study.csv -o maps --stimulus stimuli screen.width_px=1920 screen.height_px=1080 screen.diagonal_in=24
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gazebio.analysis.settings import EventSettings, HeatmapSettings, Screen
from gazebio.cli.analysis_options import (
    build_analysis_parser,
    format_on_screen_fraction,
    load_analysis_settings,
    report_results,
)
from gazebio.study.settings import SourceSettings
lazy from gazebio.commands.heatmap import draw_heatmaps


@dataclass(frozen=True)
class HeatmapCommandSettings(SourceSettings):
    screen: Screen = Screen()
    heatmap: HeatmapSettings = HeatmapSettings()
    events: EventSettings = EventSettings()


def main(argv: Sequence[str]) -> int:
    parser = build_analysis_parser("heatmap", __doc__, HeatmapCommandSettings, calibration=True)
    parser.add_argument(
        "--stimulus", type=Path, metavar="PATH", help="an image, a video, or a directory with one per stimulus label"
    )
    args = parser.parse_command_line(argv)
    settings = load_analysis_settings(HeatmapCommandSettings, args.overrides)

    results = draw_heatmaps(
        args.paths,
        args.output,
        settings.screen,
        settings.heatmap,
        settings.events,
        stimulus=args.stimulus,
        targets=args.targets,
        fit_on=args.fit_on,
        sources=settings,
    )
    return report_results(results, format_on_screen_fraction)
