"""The figures of the evaluation report, drawn from the contents of metrics.json."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter, ScalarFormatter
from scipy.special import ndtri

from gazebio.report.figure_files import truncate_label

Metrics = Mapping[str, Any]

BLUE = "#0b62a4"
ORANGE = "#d55e00"
GRAY = "#777777"
LIGHT_GRAY = "#b5b5b5"
#: The maximum number of subjects that an axis or a legend names.
MAX_LABEL_COUNT = 40
CHANCE_LINE_STYLE: dict[str, Any] = {"color": GRAY, "linestyle": "--", "linewidth": 1, "label": "chance"}
DET_TICK_RATES = (0.001, 0.01, 0.05, 0.2, 0.5, 0.8)
#: In standard normal deviates.
DET_AXIS_LIMITS = (-3.5, 1.3)


def format_percent_axes(axes: Axes, xlabel: str, ylabel: str) -> None:
    """Label `axes`, and show the y axis from 0 to 100 %."""
    axes.set(xlabel=xlabel, ylabel=ylabel, ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def set_integer_xticks(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))


def plot_audit(metrics: Metrics) -> Figure:
    """Plot the rank-1 accuracy of the recipe, the confound baselines and the controls."""
    rows = [{**metrics, "name": "the recipe"}]
    colors = [BLUE]
    for key, finding in metrics["audit"].items():
        if finding["rank1"] is not None:
            rows.append(finding)
            baseline_color = ORANGE if finding["above_chance"] else LIGHT_GRAY
            colors.append(BLUE if key == "made_alike" else baseline_color)
    figure, axes = _create_figure(6.4, 0.9 + 0.32 * len(rows))
    names = [row["name"] for row in rows]
    accuracies = [row["rank1"] for row in rows]
    axes.barh(names, accuracies, 0.65, color=colors, xerr=_compute_error_bars(rows))
    axes.axvline(metrics["chance"], **CHANCE_LINE_STYLE)
    axes.set(xlim=(0, 1), xlabel="Rank-1 accuracy")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.invert_yaxis()
    axes.legend(loc="lower right")
    return figure


def plot_cmc_curve(metrics: Metrics) -> Figure:
    """Plot the cumulative match characteristic."""
    figure, axes = _create_figure()
    curve = metrics["rank_n"]
    ranks = np.arange(len(curve["accuracy"])) + 1
    marker = "." if len(ranks) < MAX_LABEL_COUNT else ""
    axes.plot(ranks, curve["accuracy"], marker=marker, color=BLUE, label="the recipe")
    axes.plot(ranks, curve["chance"], **CHANCE_LINE_STYLE)
    format_percent_axes(axes, "Rank N", "Rank-N accuracy")
    set_integer_xticks(axes)
    axes.legend(loc="lower right")
    return figure


def plot_accuracy_by_duration(metrics: Metrics) -> Figure:
    """Plot rank-1 accuracy against the duration to which the probes are truncated."""
    figure, axes = _create_figure()
    rows = metrics["seconds_watched"]
    durations_s = [row["seconds"] for row in rows]
    accuracies = [row["rank1"] for row in rows]
    axes.errorbar(durations_s, accuracies, _compute_error_bars(rows), marker="o", color=BLUE, capsize=2)
    axes.axhline(metrics["chance"], **CHANCE_LINE_STYLE)
    axes.set(xscale="log", xticks=durations_s)
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.xaxis.set_minor_locator(NullLocator())
    format_percent_axes(axes, "Probe duration (s)", "Rank-1 accuracy")
    axes.legend()
    return figure


def plot_roc_curve(metrics: Metrics) -> Figure:
    """Plot the ROC curve of verification."""
    figure, axes = _create_figure()
    curve = metrics["verification"]
    true_accept_rates = 1 - np.array(curve["false_reject"])
    axes.plot(curve["false_accept"], true_accept_rates, color=BLUE, label=f"AUC {curve['auc']:.3f}")
    axes.plot([0, 1], [0, 1], **CHANCE_LINE_STYLE)
    format_percent_axes(axes, "False accept rate", "True accept rate")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower right")
    return figure


def plot_det_curve(metrics: Metrics) -> Figure:
    """Plot the detection error tradeoff of verification, on probit axes."""
    figure, axes = _create_figure()
    curve = metrics["verification"]
    axes.plot(_compute_probit(curve["false_accept"]), _compute_probit(curve["false_reject"]), color=BLUE)
    eer_position = _compute_probit(metrics["eer"])
    axes.plot(eer_position, eer_position, "o", color=ORANGE, label=f"equal error rate {metrics['eer']:.1%}")
    axes.plot([-4, 4], [4, -4], **CHANCE_LINE_STYLE)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(_compute_probit(DET_TICK_RATES), [f"{100 * rate:g}" for rate in DET_TICK_RATES])
    axes.set(xlabel="False accept rate (%)", ylabel="False reject rate (%)", xlim=DET_AXIS_LIMITS, ylim=DET_AXIS_LIMITS)
    axes.legend(loc="lower left")
    return figure


def plot_open_set_curve(metrics: Metrics) -> Figure:
    """Plot the detection and identification rate against the false accept rate."""
    figure, axes = _create_figure()
    curve = metrics["open_set"]
    axes.plot(curve["false_accept"], 1 - np.array(curve["false_reject"]), color=BLUE, label="the recipe")
    axes.plot([0, 1], [0, metrics["chance"]], **CHANCE_LINE_STYLE)
    format_percent_axes(axes, "False accept rate", "Detection and identification rate")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return figure


def plot_confusion_matrix(metrics: Metrics) -> Figure:
    """Plot the confusion matrix, normalized by row."""
    counts = np.array(metrics["confusion"])
    fractions = counts / counts.sum(1, keepdims=True).clip(min=1)
    labels = [truncate_label(subject) for subject in metrics["subjects"]]
    size_inches = min(6.4, 2.8 + 0.1 * len(labels))
    figure, axes = _create_figure(size_inches + 0.8, size_inches)
    image = axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    figure.colorbar(image, shrink=0.7, format=PercentFormatter(1), label="Fraction of the subject's probes")
    tick_step = math.ceil(len(labels) / MAX_LABEL_COUNT)
    ticks = range(0, len(labels), tick_step)
    axes.set_xticks(ticks, labels[::tick_step], rotation=90, fontsize=7)
    axes.set_yticks(ticks, labels[::tick_step], fontsize=7)
    axes.set(xlabel="Best match", ylabel="True subject")
    return figure


def _compute_probit(rates: float | Sequence[float]) -> np.ndarray:
    return ndtri(np.clip(rates, 1e-6, 1 - 1e-6))


def _compute_error_bars(rows: Sequence[Metrics]) -> np.ndarray:
    """Return the distances (2, rows) from each row's rank-1 accuracy to the bounds of its confidence interval."""
    return np.abs([np.array(row["rank1_interval"]) - row["rank1"] for row in rows]).T


def _create_figure(width_inches: float = 3.5, height_inches: float = 2.9) -> tuple[Figure, Axes]:
    figure = Figure((width_inches, height_inches), layout="constrained")
    return figure, figure.subplots()
