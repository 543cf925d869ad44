"""The paper's figures. Each has a panel for the pooled recordings and one for each stimulus."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gazebio.report.charts import (
    BLUE,
    GRAY,
    MAX_LABEL_COUNT,
    ORANGE,
    Metrics,
    format_percent_axes,
    set_integer_xticks,
)
from gazebio.report.figure_files import truncate_label

MAX_COLUMN_COUNT = 3
MAX_PANEL_COUNT = 21
#: The last bin of the rank histogram includes all higher ranks.
MAX_HISTOGRAM_RANK = 10
MARKERS = "os^Dv<>PX*h"
A_PRIORI_LABEL = "variance rule"
A_POSTERIORI_LABEL = "best a posteriori"

#: Draws one entry of "paper" in metrics.json, to which the study's subjects are added as "all_subjects".
PanelPlotter = Callable[[Axes, Metrics], None]


def plot_panel_grid(plot_panel: PanelPlotter, metrics: Metrics) -> Figure:
    """Return a figure with a panel for each of the first `MAX_PANEL_COUNT` results, and a shared legend."""
    panel_results = metrics["paper"][:MAX_PANEL_COUNT]
    subjects = metrics["subjects"]
    row_count = math.ceil(len(panel_results) / MAX_COLUMN_COUNT)
    column_count = math.ceil(len(panel_results) / row_count)
    figure = Figure((max(4.5, 2.5 * column_count), 2.2 * row_count + 0.6), layout="constrained")
    for panel_number, results in enumerate(panel_results, 1):
        axes = figure.add_subplot(row_count, column_count, panel_number)
        stimulus = results["stimulus"]
        axes.set_title("All recordings" if stimulus is None else f"Stimulus {truncate_label(stimulus, 22)}")
        plot_panel(axes, {**results, "all_subjects": subjects})

    handles, labels = figure.axes[0].get_legend_handles_labels()
    if not handles and len(subjects) <= MAX_LABEL_COUNT:
        # Scatter panels have no labeled artists; their legend lists the subjects.
        handles = [Line2D([], [], **_get_marker_style(index)) for index in range(len(subjects))]
        labels = [truncate_label(subject, 12) for subject in subjects]
    if handles:
        figure.legend(handles, labels, loc="outside lower center", ncols=max(4, 2 * column_count + 1))
    return figure


def plot_components(axes: Axes, results: Metrics) -> None:
    """Plot the first two sparse components (figures 9 and 13a)."""
    _plot_scatter(axes, results, "components")
    axes.set(xlabel="Component 1", ylabel="Component 2")


def plot_tsne(axes: Axes, results: Metrics) -> None:
    """Plot the t-SNE embedding of the retained components (figures 4, 10 and 13b)."""
    _plot_scatter(axes, results, "tsne")
    axes.set(xlabel="t-SNE 1", ylabel="t-SNE 2")


def plot_explained_variance(axes: Axes, results: Metrics) -> None:
    """Plot the per-component and cumulative explained variance (figure 8)."""
    fractions = results["variance_shares"]
    axes.stairs(fractions, np.arange(len(fractions) + 1) + 0.5, fill=True, color=BLUE, label="per component")
    axes.plot(_get_positions(fractions), np.cumsum(fractions), color=ORANGE, label="cumulative")
    format_percent_axes(axes, "Components", "Explained variance")
    _mark_retained_count(axes, results)


def plot_rank1_counts(axes: Axes, results: Metrics) -> None:
    """Plot the number of recordings at rank 1 against the number of components (figure 5)."""
    axes.plot(_get_positions(results["rank1_counts"]), results["rank1_counts"], color=BLUE)
    axes.axvline(results["a_posteriori"]["components"], color=ORANGE, linestyle=":", label=A_POSTERIORI_LABEL)
    axes.set(xlabel="Components", ylabel="Recordings at rank 1", ylim=(0, None))
    axes.locator_params("y", integer=True)
    _mark_retained_count(axes, results)


def plot_rank_histogram(axes: Axes, results: Metrics) -> None:
    """Plot the distribution of the rank of the nearest genuine recording (figure 6)."""
    series = (("a_priori", -0.2, BLUE, A_PRIORI_LABEL), ("a_posteriori", 0.2, ORANGE, A_POSTERIORI_LABEL))
    last_bin = MAX_HISTOGRAM_RANK - 1
    for key, offset, color, label in series:
        histogram = results[key]["ranks"]
        counts = [*histogram[:last_bin], sum(histogram[last_bin:])]
        axes.bar(_get_positions(counts) + offset, counts, 0.4, color=color, label=label)
    axes.set_xticks([1, 4, 7, MAX_HISTOGRAM_RANK], ["1", "4", "7", f"{MAX_HISTOGRAM_RANK}+"])
    axes.set(xlabel="Rank of nearest genuine recording", ylabel="Recordings")
    axes.locator_params("y", integer=True)


def plot_accuracy(axes: Axes, results: Metrics) -> None:
    """Plot the accuracy of both heads against the number of components (figures 7, 11 and 13c)."""
    curve = results["accuracy"]
    axes.plot(curve["components"], curve["knn"], ".-", color=BLUE, label="k-NN")
    axes.plot(curve["components"], curve["svm"], ".-", color=ORANGE, label="SVM")
    format_percent_axes(axes, "Components", "Accuracy")
    _mark_retained_count(axes, results)


def plot_separability(axes: Axes, results: Metrics) -> None:
    """Plot stability and discriminability against the number of components (figure 12)."""
    component_counts = _get_positions(results["stability"])
    axes.plot(component_counts, results["stability"], color=BLUE, label="stability (left)")
    # A proxy artist, because the legend is built from the left axes only.
    axes.plot([], [], color=ORANGE, label="discriminability (right)")
    axes.set_xlabel("Components")
    right_axes = axes.twinx()
    right_axes.plot(component_counts, results["discriminability"], color=ORANGE)
    right_axes.spines.right.set_visible(True)
    _mark_retained_count(axes, results)


def plot_top_n(axes: Axes, results: Metrics) -> None:
    """Plot the rank-N accuracy of k-NN for several k (figure 14)."""
    for k, curve in results["top_n"].items():
        axes.plot(_get_positions(curve), curve, label=f"k = {k}")
    format_percent_axes(axes, "Rank N", "Rank-N accuracy")
    set_integer_xticks(axes)


def _plot_scatter(axes: Axes, results: Metrics, key: str) -> None:
    points = np.array(results["points"][key])
    point_subjects = np.array(results["points"]["subject"])
    for index, subject in enumerate(results["all_subjects"]):
        axes.plot(*points[point_subjects == subject].T, **_get_marker_style(index))
    axes.set(xticks=[], yticks=[])


def _mark_retained_count(axes: Axes, results: Metrics) -> None:
    axes.axvline(results["a_priori"]["components"], color=GRAY, linestyle="--", linewidth=1, label=A_PRIORI_LABEL)
    set_integer_xticks(axes)


def _get_positions(values: Sequence[float]) -> np.ndarray:
    """Return the 1-based positions of `values`."""
    return np.arange(len(values)) + 1


def _get_marker_style(subject_index: int) -> dict[str, Any]:
    """Return a style that cycles through the colors first, then through the marker shapes."""
    colormap = colormaps["tab10"]
    marker_index, color_index = divmod(subject_index, colormap.N)
    marker = MARKERS[marker_index % len(MARKERS)]
    return {"color": colormap(color_index), "marker": marker, "markersize": 3.5, "linestyle": ""}
