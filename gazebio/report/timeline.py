"""A plot of one track's gaze angles over time, with its blinks and losses."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from gazebio.analysis.events import Event, select_events
from gazebio.analysis.quality import find_identity_changes_s
from gazebio.io.files import write_atomically
from gazebio.io.tracks import Track
from gazebio.signals.gaps import compute_gap_mask

#: The colour and legend label of each gaze axis, and of each kind of gap.
_AXIS_STYLES = (("#0b62a4", "x (+ image right)"), ("#c8500f", "y (+ down)"))
_GAP_STYLES = {"blink": ("#f2c14e", "blink"), "closed": ("#b48ead", "eyes closed"), "loss": ("#c9ced6", "lost")}
#: A smaller range would magnify noise, and its long tick labels would push the axis label out of the figure.
_MIN_RANGE_DEG = 10


def draw_timeline(path: Path, track: Track, events: Sequence[Event]) -> None:
    """Write the plot to `path` as PNG. The lines are interrupted at missing samples and dropped frames."""
    track = track.select_samples()
    gap_indices = np.flatnonzero(compute_gap_mask(track.timestamp_s)) + 1
    times_s = np.insert(track.timestamp_s, gap_indices, np.nan)
    gaze_deg = np.insert(track.gaze_deg, gap_indices, np.nan, axis=0)

    figure = Figure(figsize=(11, 2.6), dpi=100)
    axes = figure.add_axes((0.055, 0.18, 0.935, 0.69))
    marker = "." if len(track) < 100 else ""
    handles: list[Artist] = []
    for angle_deg, (colour, label) in zip(gaze_deg.T, _AXIS_STYLES, strict=True):
        handles += axes.plot(times_s, angle_deg, color=colour, label=label, linewidth=0.9, marker=marker)

    transform = axes.get_xaxis_transform()  # x in seconds, y from 0 to 1
    for kind, (colour, label) in _GAP_STYLES.items():
        intervals_s = [(event.start_s, event.duration_s) for event in select_events(events, kind)]
        axes.broken_barh(intervals_s, (0, 1), transform=transform, color=colour, linewidth=0.5)
        handles.append(Patch(color=colour, label=label))
    changes_s = find_identity_changes_s(track)
    if len(changes_s):
        lines = axes.vlines(changes_s, 0, 1, transform=transform, color="#a3260f", ls="--", label="another person")
        handles.append(lines)

    if np.ptp(track.timestamp_s):
        axes.set_xlim(track.timestamp_s[0], track.timestamp_s[-1])
    bottom_deg, top_deg = axes.get_ylim()
    padding_deg = max(_MIN_RANGE_DEG - (top_deg - bottom_deg), 0) / 2
    axes.set_ylim(bottom_deg - padding_deg, top_deg + padding_deg)
    axes.set(xlabel="time (s)", ylabel="gaze (°)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(handles=handles, ncols=len(handles), loc="lower right", bbox_to_anchor=(1, 0.97), frameon=False)
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format="png")
