"""Rank a study's recordings by data quality, worst first, with a plot of gaze over time for each."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from gazebio.analysis.settings import EventSettings
from gazebio.cli.analysis_options import build_analysis_parser, load_analysis_settings
from gazebio.study.settings import SourceSettings
lazy from gazebio.commands.quality import describe_result_concerns, report_quality

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class QualityCommandSettings(SourceSettings):
    events: EventSettings = EventSettings()


def main(argv: Sequence[str]) -> int:
    args = build_analysis_parser("quality", __doc__, QualityCommandSettings).parse_command_line(argv)
    settings = load_analysis_settings(QualityCommandSettings, args.overrides)

    results = report_quality(args.paths, args.output, settings.events, sources=settings)
    flagged_results = [result for result in results if describe_result_concerns(result)]
    for result in flagged_results:
        if result.failed:
            logger.error("%s", result.error)
        else:
            print(f"{result.recording.display_name}: {describe_result_concerns(result)}")
    print(f"Flagged {len(flagged_results)} of {len(results)} recordings. Report: {args.output / 'quality.html'}")
    return int(any(result.failed for result in results))
