"""The HTML page of a study's quality report."""

import math
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from gazebio.analysis.quality import QualityMetrics
from gazebio.io.manifest import LABEL_COLUMNS, Recording
from gazebio.report.markup import render_breakable_text

#: The heading and format string of each field of `QualityMetrics` in the overview table.
_METRIC_FORMATS = {
    "duration_s": ("Length", "{:.1f} s"),
    "rate_hz": ("Rate", "{:.0f} Hz"),
    "face_share": ("Face", "{:.0%}"),
    "gaze_share": ("Gaze", "{:.0%}"),
    "longest_gap_s": ("Longest gap, blinks aside", "{:.1f} s"),
    "noise_deg": ("Noise", "{:.2f}°"),
    "blinks_per_minute": ("Blinks a minute", "{:.0f}"),
    "eye_width_px": ("Eye width", "{:.0f} px"),
}
_PAGE_HEADER = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Tracking quality</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1d232b; max-width: 1120px; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; width: 100% } img { width: 100%; height: auto } .wide { overflow-x: auto }
th, td { padding: .35em .6em; border-bottom: 1px solid #dde1e6; text-align: right; vertical-align: top }
td { white-space: nowrap } .text { text-align: left; white-space: normal; min-width: 11em }
.trouble { color: #a3260f } h2 { font-size: 1.05em; margin: 1.8em 0 0; overflow-wrap: break-word } h2 + p { margin: 0 }
</style><h1>Tracking quality</h1>
"""


class QualityEntry(NamedTuple):
    """One recording on the page. `metrics` is None if it failed, and `timeline_path` is relative to the page."""

    recording: Recording
    metrics: QualityMetrics | None
    concerns: str
    timeline_path: Path


def render_quality_page(entries: Sequence[QualityEntry]) -> str:
    """Return the HTML of an overview table of the ranked `entries`, followed by their timelines."""
    flagged_count = sum(bool(entry.concerns) for entry in entries)
    headings = "".join(f"<th>{heading}" for heading, _ in _METRIC_FORMATS.values())
    lines = [
        f"{_PAGE_HEADER}<p>Worth a look: {flagged_count} of {len(entries)} recordings, worst first. "
        'All figures are in <a href="quality.csv">quality.csv</a>.</p>',
        f'<div class="wide"><table><tr><th>#<th class="text">Recording<th class="text">Concerns{headings}',
        *(_render_table_row(rank, entry) for rank, entry in enumerate(entries, 1)),
        "</table></div>",
        *(_render_timeline_section(rank, entry) for rank, entry in enumerate(entries, 1) if entry.metrics),
    ]
    return "\n".join(lines)


def _render_table_row(rank: int, entry: QualityEntry) -> str:
    name = render_breakable_text(entry.recording.display_name)
    link = f'<a href="#r{rank}">{name}</a>' if entry.metrics else name
    row = f'<tr><td>{rank}<td class="text">{link}<td class="text trouble">{render_breakable_text(entry.concerns)}'
    for field_name, (_, template) in _METRIC_FORMATS.items():
        value = getattr(entry.metrics, field_name) if entry.metrics else math.nan
        row += f"<td>{'–' if math.isnan(value) else template.format(value)}"
    return row


def _render_timeline_section(rank: int, entry: QualityEntry) -> str:
    manifest_row = entry.recording.manifest_row
    labels = ", ".join(f"{column} {manifest_row[column]}" for column in LABEL_COLUMNS if manifest_row[column])
    image_url = quote(entry.timeline_path.as_posix(), errors="surrogateescape")
    return (
        f'<h2 id="r{rank}">{rank}. {render_breakable_text(entry.recording.display_name)}</h2>'
        f'<p>{escape(labels)} <span class="trouble">{escape(entry.concerns)}</span></p>'
        f'<img src="{image_url}" width="1100" height="260" loading="lazy" alt="Gaze over time">'
    )
