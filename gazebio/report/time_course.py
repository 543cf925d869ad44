"""A plot of the dwell fraction in each area of interest over trial time."""

import math
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from gazebio.io.labels import extract_stimulus_name, normalize_label
from gazebio.io.manifest import Recording
from gazebio.report.figure_files import save_figure, truncate_label

_MAX_PANEL_COUNT = 24
_MAX_COLUMN_COUNT = 3
_MAX_GROUP_COUNT = 20
#: Adjacent bins are merged to stay within this number of points, above which a line is illegible.
_MAX_POINT_COUNT = 120


class TimeCoursePlot:
    """Accumulates binned trials per subject, and plots the mean over subjects for each value of `group_column`.

    `group_column` is a manifest column, or "" for a single group.
    """

    def __init__(self, bin_s: float, group_column: str) -> None:
        self.bin_s = bin_s
        self.group_column = group_column
        #: The first spelling of each group, by its normalized label.
        self._groups: dict[str, str] = {}
        #: By area, group and subject: the dwell time and the valid time (2, B), summed over trials.
        self._totals_s: dict[str, dict[str, dict[str, np.ndarray]]] = defaultdict(lambda: defaultdict(dict))
        self._bin_count = 1

    def add_trial(self, recording: Recording, area_name: str, dwell_s: np.ndarray, valid_s: np.ndarray) -> None:
        """Add one trial's time inside the area and time with valid gaze, both per bin (B,)."""
        cell = recording.manifest_row.get(self.group_column)
        label = "" if cell is None else str(cell)
        group = self._groups.setdefault(normalize_label(label), label)
        subject_totals_s = self._totals_s[area_name][group]
        previous_s = subject_totals_s.get(recording.subject_key, np.empty((2, 0)))
        subject_totals_s[recording.subject_key] = _stack_padded([np.nan_to_num([dwell_s, valid_s]), previous_s]).sum(0)
        self._bin_count = max(self._bin_count, len(dwell_s))

    def save(self, paths: Iterable[Path]) -> None:
        """Write the plot to each of `paths`, with one panel per area and one line per group."""
        save_figure(self._build_figure, paths)

    def _build_figure(self) -> Figure:
        area_names = list(self._totals_s)[:_MAX_PANEL_COUNT]
        groups = list(self._groups.values())[:_MAX_GROUP_COUNT]
        panel_count = max(len(area_names), 1)
        column_count = min(panel_count, _MAX_COLUMN_COUNT)
        row_count = math.ceil(panel_count / column_count)
        bins_per_point = math.ceil(self._bin_count / _MAX_POINT_COUNT)

        size_in = (max(2.6 * column_count, 4.2) + 1.6, 2.1 * row_count + 0.6)
        figure = Figure(figsize=size_in, dpi=200, layout="constrained")
        lines: dict[str, Line2D] = {}
        for panel_number, area_name in enumerate(area_names, 1):
            axes = figure.add_subplot(row_count, column_count, panel_number, ylim=(-0.02, 1.02))
            lines |= self._draw_panel(axes, area_name, groups, bins_per_point)
        self._draw_legend(figure, {group: lines[group] for group in groups if group in lines})

        caption = f"Mean of n viewers ± one standard error, in bins of {bins_per_point * self.bin_s:g} s. "
        caption += "Time without gaze is left out."
        if len(area_names) < len(self._totals_s) or len(groups) < len(self._groups):
            caption += f"\nOnly the first {_MAX_PANEL_COUNT} areas and {_MAX_GROUP_COUNT} lines are drawn; "
            caption += "bins.csv has all."
        figure.supxlabel(caption, fontsize=8, color="#444444")
        return figure

    def _draw_panel(self, axes: Axes, area_name: str, groups: list[str], bins_per_point: int) -> dict[str, Line2D]:
        """Plot one area, and return the line of each group that has data for it."""
        colour_map = colormaps["tab10" if len(groups) <= 10 else "tab20"]
        lines = {}
        for index, group in enumerate(groups):
            subject_totals_s = self._totals_s[area_name].get(group)
            if not subject_totals_s:
                continue
            mean, error = _compute_mean_and_standard_error(list(subject_totals_s.values()), bins_per_point)
            times_s = (np.arange(len(mean)) + 0.5) * bins_per_point * self.bin_s
            (lines[group],) = axes.plot(times_s, mean, ".-" if len(mean) < 30 else "-", color=colour_map(index))
            axes.fill_between(times_s, mean - error, mean + error, color=colour_map(index), alpha=0.2, linewidth=0)
        axes.set_title(truncate_label(area_name, 32))
        axes.set(xlabel="time from the trial's start (s)", ylabel="share of measured gaze")
        axes.set_xlim(0, self.bin_s * self._bin_count)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        return lines

    def _draw_legend(self, figure: Figure, lines: dict[str, Line2D]) -> None:
        default_label = "empty" if self.group_column else "all"
        names = {group: truncate_label(extract_stimulus_name(group), 24) or default_label for group in lines}
        if len(set(names.values())) < len(names):  # such as cats/1.png and dogs/1.png
            names = {group: truncate_label(group, 40) or default_label for group in lines}
        labels = [f"{name} (n = {self._count_subjects(group)})" for group, name in names.items()]
        figure.legend(list(lines.values()), labels, title=self.group_column, loc="outside right upper")

    def _count_subjects(self, group: str) -> int:
        """Return the number of subjects of `group` that have valid gaze in any area."""
        subjects = {
            subject
            for group_totals_s in self._totals_s.values()
            for subject, (_, valid_s) in group_totals_s.get(group, {}).items()
            if valid_s.any()
        }
        return len(subjects)


def _stack_padded(totals_s: list[np.ndarray]) -> np.ndarray:
    """Return arrays of shape (2, B_i), zero-padded and stacked to (len(totals_s), 2, max B_i)."""
    stacked = np.zeros((len(totals_s), 2, max(array.shape[1] for array in totals_s)))
    for row, array in zip(stacked, totals_s, strict=True):
        row[:, : array.shape[1]] = array
    return stacked


def _compute_mean_and_standard_error(totals_s: list[np.ndarray], bins_per_point: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the statistics of the dwell fraction over the subjects with valid gaze; NaN where there are too few."""
    stacked = _stack_padded(totals_s)
    point_starts = np.arange(0, stacked.shape[2], bins_per_point)
    dwell_s, valid_s = np.add.reduceat(stacked, point_starts, 2).swapaxes(0, 1)
    fractions = np.ma.divide(dwell_s, valid_s)
    standard_error = fractions.std(0, ddof=1) / np.ma.sqrt(fractions.count(0))
    return fractions.mean(0).filled(np.nan), standard_error.filled(np.nan)
