"""Write tidy tables of a whole study: recordings, events, and dwell time in areas of interest.

gazebio summarise study.csv -o tables --areas areas.csv --by condition \\
    screen.width_px=1920 screen.height_px=1080 screen.diagonal_in=24
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gazebio.analysis.settings import EventSettings, Screen, SummarySettings
from gazebio.cli.analysis_options import build_analysis_parser, load_analysis_settings, report_results
from gazebio.study.settings import SourceSettings
lazy from gazebio.commands.summarise import summarise


@dataclass(frozen=True)
class SummariseCommandSettings(SourceSettings):
    screen: Screen = Screen()
    summary: SummarySettings = SummarySettings()
    events: EventSettings = EventSettings()


def main(argv: Sequence[str]) -> int:
    parser = build_analysis_parser("summarise", __doc__, SummariseCommandSettings, calibration=True)
    parser.add_argument("--areas", type=Path, metavar="FILE", help="a table of areas of interest")
    parser.add_argument("--by", metavar="COLUMN", help="the manifest column by which the time course plot is grouped")
    args = parser.parse_command_line(argv)
    settings = load_analysis_settings(SummariseCommandSettings, args.overrides)

    results = summarise(
        args.paths,
        args.output,
        settings.screen,
        settings.summary,
        settings.events,
        areas=args.areas,
        by=args.by,
        targets=args.targets,
        fit_on=args.fit_on,
        sources=settings,
    )
    exit_status = report_results(results)
    rows = [result.value for result in results if result.value]
    flagged_count = sum(bool(row["concerns"]) for row in rows)
    print(f"Summarised {len(rows)} of {len(results)} recordings, {flagged_count} with concerns. Tables: {args.output}")
    return exit_status
