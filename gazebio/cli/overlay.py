"""Draw landmarks, head pose and gaze on a copy of each recording, or replay its gaze on the stimulus.

gazebio overlay tracks/p01.csv -o overlays
gazebio overlay study.csv -o replays --stimulus stimuli screen.width_px=1920 screen.height_px=1080 screen.diagonal_in=24
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gazebio.analysis.settings import ReplaySettings, Screen
from gazebio.cli.analysis_options import build_analysis_parser, load_analysis_settings, report_results
from gazebio.study.settings import SourceSettings
lazy from gazebio.commands.overlay import write_overlays
lazy from gazebio.commands.replay import write_replays


@dataclass(frozen=True)
class OverlayCommandSettings(SourceSettings):
    screen: Screen = Screen()
    replay: ReplaySettings = ReplaySettings()


def main(argv: Sequence[str]) -> int:
    parser = build_analysis_parser("overlay", __doc__, OverlayCommandSettings, calibration=True)
    background = parser.add_mutually_exclusive_group()
    background.add_argument("--video", type=Path, metavar="FILE", help="the video of a track whose metadata has none")
    background.add_argument(
        "--stimulus", type=Path, metavar="PATH", help="a video, an image, or a directory with one per stimulus label"
    )
    args = parser.parse_command_line(argv)
    settings = load_analysis_settings(OverlayCommandSettings, args.overrides)

    if args.stimulus:
        results = write_replays(
            args.paths,
            args.output,
            args.stimulus,
            settings.screen,
            settings.replay,
            targets=args.targets,
            fit_on=args.fit_on,
            sources=settings,
        )
    elif args.targets or args.fit_on or settings.screen or settings.replay != ReplaySettings():
        parser.error("--targets, --fit-on, screen.* and replay.* apply to a replay, which requires --stimulus")
    else:
        results = write_overlays(args.paths, args.output, video=args.video, sources=settings)
    return report_results(results, str)
