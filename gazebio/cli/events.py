"""Detect fixations, saccades, pursuit, blinks and loss, and write <stem>.events.csv. With screen.*, also in pixels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gazebio.analysis.settings import EventSettings, Screen
from gazebio.cli.analysis_options import build_analysis_parser, load_analysis_settings, report_results
from gazebio.study.settings import SourceSettings
lazy from gazebio.analysis.events import Event
lazy from gazebio.commands.events import write_events


@dataclass(frozen=True)
class EventsCommandSettings(SourceSettings):
    events: EventSettings = EventSettings()
    screen: Screen = Screen()


def main(argv: Sequence[str]) -> int:
    args = build_analysis_parser("events", __doc__, EventsCommandSettings, calibration=True).parse_command_line(argv)
    settings = load_analysis_settings(EventsCommandSettings, args.overrides)

    results = write_events(
        args.paths,
        args.output,
        settings.events,
        settings.screen,
        targets=args.targets,
        fit_on=args.fit_on,
        sources=settings,
    )
    return report_results(results, _format_event_counts)


def _format_event_counts(events: list[Event]) -> str:
    counts = Counter(event.event for event in events)
    return ", ".join(f"{event_type} {count}" for event_type, count in counts.most_common()) or "no events"
