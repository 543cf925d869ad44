"""`gazebio quality`: a study's recordings ranked by data quality, as a table and an HTML page."""

import math
from pathlib import Path

from gazebio.analysis.events import detect_events
from gazebio.analysis.quality import QUALITY_INPUT_COLUMNS, QualityMetrics, measure_quality
from gazebio.analysis.settings import EventSettings
from gazebio.commands.table_columns import QUALITY_COLUMNS, get_quality_cells
from gazebio.io.files import write_text
from gazebio.io.manifest import LABEL_COLUMNS
from gazebio.io.paths import Paths, append_suffix
from gazebio.io.results import RecordingResult
from gazebio.io.tables import write_table
from gazebio.report.quality_page import QualityEntry, render_quality_page
from gazebio.report.timeline import draw_timeline
from gazebio.study.runner import AnalysisInput, AnalysisRunner
from gazebio.study.settings import SourceSettings

_TABLE_NAME = "quality.csv"
_PAGE_NAME = "quality.html"
_TIMELINE_SUFFIX = ".timeline.png"
_MANIFEST_COLUMNS = ("path", *LABEL_COLUMNS, "start", "end")
_TABLE_COLUMNS = ("rank", *_MANIFEST_COLUMNS, "concerns", *QUALITY_COLUMNS)


def report_quality(
    paths: Paths,
    output: str | Path,
    events: EventSettings = EventSettings(),
    *,
    sources: SourceSettings = SourceSettings(),
) -> list[RecordingResult[QualityMetrics]]:
    """Write `quality.html`, `quality.csv` and each recording's `<stem>.timeline.png` in the directory `output`.

    Returns the failed recordings first, then the others by decreasing severity.
    """

    def analyse_recording(item: AnalysisInput) -> QualityMetrics:
        track_events = detect_events(item.track, events)
        draw_timeline(append_suffix(item.output_stem, _TIMELINE_SUFFIX), item.track, track_events)
        return measure_quality(item.track, track_events)

    runner = AnalysisRunner(paths, output, sources)
    with runner.lock_outputs(_TABLE_NAME, _PAGE_NAME):
        results = runner.map_recordings(analyse_recording, QUALITY_INPUT_COLUMNS, [_TIMELINE_SUFFIX])
        timeline_paths = [append_suffix(stem, _TIMELINE_SUFFIX) for stem in runner.output_stems]
        ranked = sorted(zip(results, timeline_paths, strict=True), key=lambda pair: -_get_max_severity(pair[0]))
        entries = [
            QualityEntry(result.recording, result.value, describe_result_concerns(result), timeline_path)
            for result, timeline_path in ranked
        ]
        rows = [_build_table_row(rank, entry) for rank, entry in enumerate(entries, 1)]
        write_table(runner.output_directory / _TABLE_NAME, rows, _TABLE_COLUMNS)
        write_text(runner.output_directory / _PAGE_NAME, render_quality_page(entries))
    return [result for result, _ in ranked]


def describe_result_concerns(result: RecordingResult[QualityMetrics]) -> str:
    """Return the error of a failed recording, the warning of one without a face, or else its flagged concerns."""
    if result.value is None:
        return result.error
    return result.warning if result.value.face_share == 0 else result.value.describe_concerns()


def _get_max_severity(result: RecordingResult[QualityMetrics]) -> float:
    return result.value.rank_concerns()[0].severity if result.value else math.inf


def _build_table_row(rank: int, entry: QualityEntry) -> dict[str, object]:
    manifest_row = entry.recording.manifest_row
    row: dict[str, object] = {"rank": rank, "concerns": entry.concerns}
    row |= {column: manifest_row[column] for column in _MANIFEST_COLUMNS}
    if entry.metrics:
        row |= zip(QUALITY_COLUMNS, (round(value, 4) for value in get_quality_cells(entry.metrics)), strict=True)
    return row
