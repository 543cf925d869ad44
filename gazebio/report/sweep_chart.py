"""The figure that compares the jobs of a sweep."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from gazebio.report.charts import BLUE, GRAY, ORANGE
from gazebio.report.figure_files import truncate_label

type MetricValues = Mapping[str, Sequence[float | None]]

PANEL_SIZE_IN = (2.4, 1.5)
MIN_LOG_AXIS_RATIO = 10  # of a setting's largest value to its smallest


def plot_sweep(
    job_indices: Sequence[int],
    settings: Mapping[str, Sequence[str]],
    metrics: MetricValues,
    baselines: MetricValues,
) -> Figure:
    """Return a grid with a row for each metric, and a column for the job's index and for each setting.

    Every sequence has one value per job, the best job first. `baselines` has the values of `metrics` before training.
    """
    column_count = 1 + len(settings)
    size_in = PANEL_SIZE_IN[0] * column_count + 1.2, PANEL_SIZE_IN[1] * len(metrics) + 0.9
    figure = Figure(size_in, dpi=110, layout="constrained")
    grid = figure.subplots(len(metrics), column_count, sharex="col", sharey="row", squeeze=False)

    grid[-1, 0].set_xlabel("job")
    grid[-1, 0].xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    positions_by_column = [np.array(job_indices)]
    for axes, (key, texts) in zip(grid[-1, 1:], settings.items(), strict=True):
        positions_by_column.append(_configure_setting_axis(axes, key, texts))

    for row, (name, values) in zip(grid, metrics.items(), strict=True):
        row[0].set_ylabel(name.replace("/", "/\n"))
        scores = np.array(values, float)
        for axes, positions in zip(row, positions_by_column, strict=True):
            axes.plot(positions[1:], scores[1:], "o", color=BLUE, markersize=4, label="other jobs")
            axes.plot(positions[:1], scores[:1], "*", color=ORANGE, markersize=11, label=f"best (job {job_indices[0]})")
            if name in baselines:
                baseline_scores = np.array(baselines[name], float)
                axes.plot(positions, baseline_scores, "_", color=GRAY, markersize=9, label="before training")
            axes.margins(0.1)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def _configure_setting_axis(axes: Axes, key: str, texts: Sequence[str]) -> np.ndarray:
    """Make the x axis numeric if all of a setting's values `texts` are numbers, and return their positions on it."""
    axes.set_xlabel(key)
    try:
        numbers = np.array(texts, float)
    except ValueError:
        categories, positions = np.unique(texts, return_inverse=True)
        labels = [truncate_label(category) for category in categories]
        axes.set_xticks(range(len(labels)), labels, rotation=30, horizontalalignment="right")
        return positions
    if 0 < MIN_LOG_AXIS_RATIO * numbers.min() <= numbers.max():
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(numticks=5))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(3))
    return numbers
