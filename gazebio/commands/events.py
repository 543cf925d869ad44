"""`gazebio events`: a table of fixations, saccades, blinks and losses for each recording."""

from pathlib import Path

from gazebio.analysis.events import Event, detect_events
from gazebio.analysis.projection import compute_screen_points_px
from gazebio.analysis.settings import EventSettings, Screen
from gazebio.analysis.validity import LID_COLUMNS
from gazebio.commands.table_columns import EVENT_COLUMNS, get_event_cells
from gazebio.io.paths import Paths, append_suffix
from gazebio.io.results import RecordingResult
from gazebio.io.tables import open_table_writer
from gazebio.io.tracks import POSE_COLUMNS
from gazebio.study.runner import AnalysisInput, AnalysisRunner
from gazebio.study.settings import SourceSettings

_TABLE_SUFFIX = ".events.csv"
_CORRECTION_SUFFIX = ".events.calibration.json"


def write_events(
    paths: Paths,
    output: str | Path,
    settings: EventSettings = EventSettings(),
    screen: Screen = Screen(),
    *,
    targets: str | Path | None = None,
    fit_on: str | Path | None = None,
    sources: SourceSettings = SourceSettings(),
) -> list[RecordingResult[list[Event]]]:
    """Write `<stem>.events.csv` in the directory `output` for each recording, and return its events.

    With a `screen`, positions are also given in pixels. `targets` and `fit_on` calibrate both degrees and pixels, as
    in `map_to_screen`.
    """

    def write_table(item: AnalysisInput) -> list[Event]:
        points_px = compute_screen_points_px(item.track, screen) if screen else None
        events = detect_events(item.track, settings, points_px)
        path = append_suffix(item.output_stem, _TABLE_SUFFIX)
        with open_table_writer(path, EVENT_COLUMNS, decimals=6) as write_rows:
            write_rows(map(get_event_cells, events), ())
        return events

    runner = AnalysisRunner(paths, output, sources, screen, targets, fit_on)
    screen = runner.screen
    return runner.map_recordings(write_table, (*POSE_COLUMNS, *LID_COLUMNS), [_TABLE_SUFFIX], _CORRECTION_SUFFIX)
