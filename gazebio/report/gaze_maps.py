"""Heat maps and scan paths over an image of the screen, with a legend below."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, Normalize
from matplotlib.figure import Figure

from gazebio.analysis.events import Event
from gazebio.analysis.settings import Screen
from gazebio.report.figure_files import truncate_label

#: The heat map's bands are delimited by these fractions of its peak. Below the first, it is transparent.
_LEVEL_FRACTIONS = np.linspace(0.1, 1, 10)
#: The colour bar's unit is seconds per square of this side length, in screen pixels.
_UNIT_SQUARE_PX = 100
_MAX_NUMBERED_FIXATIONS = 60
_LEGEND_DURATIONS_S = (0.2, 0.5, 1.0)

#: A pixel of the background is one pixel of the PNG, and 1280 of them are 6.4 inches, the text width of a page.
_DPI = 200
_LEGEND_HEIGHT_PX = 170
_LEGEND_MIN_WIDTH_PX = 1000
_TITLE_CHAR_WIDTH_PX = 15
# Within the legend, in pixels from its bottom left corner.
_MARGIN_PX = 56
_TITLE_Y_PX = 128
_CAPTION_Y_PX = 84
_COLOUR_BAR_BOX_PX = (_MARGIN_PX, 46, 440, 24)
_DURATION_LEGEND_X_PX = 580


def plot_heatmap(
    background: np.ndarray, dwell_s: np.ndarray, screen: Screen, title: str, subject_count: int, opacity: float
) -> Figure:
    """Return the RGB `background` under the dwell map `dwell_s`, a sum over `subject_count` subjects.

    The bands have `opacity`. Their outlines are opaque, so they match the colour bar on any stimulus.
    """
    figure, axes, legend = _create_figure(
        background, screen, title, f"{_format_count(subject_count, 'viewer')} with gaze"
    )
    if not dwell_s.any():
        return figure

    # The padding extends the map from the centres of the outer cells to the edges of the screen.
    cell_width_px, cell_height_px = np.divide(screen.size_px, dwell_s.shape[::-1])
    density = np.pad(dwell_s, 1, "edge") / subject_count * _UNIT_SQUARE_PX**2 / (cell_width_px * cell_height_px)
    x_px = (np.arange(density.shape[1]) - 0.5) * cell_width_px
    y_px = (np.arange(density.shape[0]) - 0.5) * cell_height_px
    levels = density.max() * _LEVEL_FRACTIONS
    colour_map = colormaps["plasma"].resampled(len(levels) - 1)
    colours = colour_map(np.arange(colour_map.N))
    axes.contourf(x_px, y_px, density, levels, colors=colours, alpha=opacity, antialiased=True)
    axes.contour(x_px, y_px, density, levels[:-1], colors=colours, linewidths=0.5)

    ticks = {level: _format_tick(level) for level in levels[::3]}
    caption = f"Seconds of gaze per viewer in {_UNIT_SQUARE_PX} × {_UNIT_SQUARE_PX} screen pixels"
    _draw_colour_bar(legend, ScalarMappable(BoundaryNorm(levels, colour_map.N), colour_map), ticks, caption)
    return figure


def plot_scanpath(background: np.ndarray, fixations: Sequence[Event], screen: Screen, title: str) -> Figure:
    """Return the RGB `background` under `fixations`: connected discs, whose area encodes duration and colour order."""
    fixations = [fixation for fixation in fixations if np.isfinite(fixation.x_px + fixation.y_px)]
    figure, axes, legend = _create_figure(background, screen, title, _format_count(len(fixations), "fixation"))
    if not fixations:
        return figure

    x_px, y_px, durations_s = np.transpose([(event.x_px, event.y_px, event.duration_s) for event in fixations])
    axes.plot(x_px, y_px, color="black", linewidth=1.4, zorder=1)
    axes.plot(x_px, y_px, color="white", linewidth=0.7, zorder=1)
    colour_scale = ScalarMappable(Normalize(0, 1), "viridis")
    progress = np.linspace(0, 1, len(fixations))
    colours = colour_scale.to_rgba(progress)
    sizes_pt2 = _compute_marker_sizes_pt2(durations_s)
    if len(fixations) > _MAX_NUMBERED_FIXATIONS:
        axes.scatter(x_px, y_px, sizes_pt2, colours, edgecolors="white", linewidths=0.4)
    else:
        # Each disc has its own layer, so that it also covers the numbers of earlier discs.
        for index, point_px in enumerate(zip(x_px, y_px, strict=True)):
            number = index + 1
            disc_style = {"ms": np.sqrt(sizes_pt2[index]), "mfc": colours[index], "mec": "white", "mew": 0.4}
            axes.plot(*point_px, "o", zorder=number, **disc_style)
            text_colour = "white" if progress[index] < 0.6 else "black"
            text_style: dict[str, Any] = {"ha": "center", "va": "center_baseline", "size": 5.5, "clip_on": True}
            axes.text(*point_px, str(number), color=text_colour, zorder=number + 0.5, **text_style)

    _draw_colour_bar(legend, colour_scale, {0: "1", 1: str(len(fixations))}, "Order of the fixations")
    _draw_duration_legend(legend)
    return figure


def _create_figure(background: np.ndarray, screen: Screen, title: str, summary: str) -> tuple[Figure, Axes, Axes]:
    """Return a figure, its axes in screen pixels that show `background`, and its legend's axes in figure pixels."""
    height_px, width_px = background.shape[:2]
    figure_size_px = np.array([max(width_px, _LEGEND_MIN_WIDTH_PX), height_px + _LEGEND_HEIGHT_PX])
    figure = Figure(tuple(figure_size_px / _DPI), _DPI)

    def add_axes(*box_px: float) -> Axes:
        left, bottom, width, height = np.divide(box_px, np.tile(figure_size_px, 2))
        axes = figure.add_axes((left, bottom, width, height))
        axes.set_axis_off()
        return axes

    axes = add_axes(0, _LEGEND_HEIGHT_PX, width_px, height_px)
    screen_width_px, screen_height_px = screen.size_px
    axes.imshow(background, extent=(0, screen_width_px, screen_height_px, 0), aspect="auto", interpolation="none")
    axes.set_autoscale_on(False)

    legend = add_axes(0, 0, figure_size_px[0], _LEGEND_HEIGHT_PX)
    legend.set(xlim=(0, figure_size_px[0]), ylim=(0, _LEGEND_HEIGHT_PX))
    title = truncate_label(title, figure_size_px[0] // _TITLE_CHAR_WIDTH_PX - len(summary) - 6)
    legend.text(_MARGIN_PX, _TITLE_Y_PX, f"{title}: {summary}" if title else summary.capitalize())
    return figure, axes, legend


def _draw_colour_bar(legend: Axes, colour_scale: ScalarMappable, ticks: dict[float, str], caption: str) -> None:
    legend.text(_MARGIN_PX, _CAPTION_Y_PX, caption, size=7)
    bar_axes = legend.inset_axes(_COLOUR_BAR_BOX_PX, transform=legend.transData)
    colour_bar = legend.figure.colorbar(colour_scale, bar_axes, orientation="horizontal")
    colour_bar.set_ticks(list(ticks), labels=list(ticks.values()), size=7)
    colour_bar.minorticks_off()
    bar_axes.tick_params(length=2, pad=1.5)
    bar_axes.spines[:].set_visible(False)


def _draw_duration_legend(legend: Axes) -> None:
    legend.text(_DURATION_LEGEND_X_PX, _CAPTION_Y_PX, "Duration of a fixation", size=7)
    y_px = 44
    for index, duration_s in enumerate(_LEGEND_DURATIONS_S):
        x_px = _DURATION_LEGEND_X_PX + 14 + 140 * index
        size_pt2 = _compute_marker_sizes_pt2(np.array(duration_s))
        legend.scatter(x_px, y_px, size_pt2, "none", edgecolors="black", linewidths=0.5)
        offset_pt = (np.sqrt(size_pt2) / 2 + 2, 0)
        legend.annotate(f"{duration_s:g} s", (x_px, y_px), offset_pt, textcoords="offset points", va="center", size=7)


def _compute_marker_sizes_pt2(durations_s: np.ndarray) -> np.ndarray:
    """Return the squared diameters of the discs. The smallest fits a number, and the largest hides little."""
    return 400 * durations_s.clip(0.15, 4)


def _format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count or 'no'} {noun}s"


def _format_tick(value: float) -> str:
    """Return `value` with two significant digits and no exponent."""
    return np.format_float_positional(value, 2, fractional=False, trim="-")
