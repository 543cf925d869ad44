import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from gazebio.analysis.dwell_map import compute_dwell_map
from gazebio.report.gaze_maps import plot_heatmap
from gazebio.report.screen_image import render_background
from tests.analysis.tracks import EYES_MM, SCREEN, make_track


@pytest.mark.parametrize("opacity", [0, 0.45, 1])
def test_stimulus_shows_through_the_peak_in_proportion_to_the_transparency(opacity):
    points_px = np.array([[500.0, 300]] * 30)
    dwell_s, _ = compute_dwell_map(make_track(np.zeros((30, 2)), eyes_mm=EYES_MM), points_px, SCREEN, 3)

    def render_peak(grey):
        background = np.full((150, 250, 3), grey, np.uint8)
        canvas = FigureCanvasAgg(plot_heatmap(background, dwell_s, SCREEN, "a", 1, opacity))
        canvas.draw()
        return np.asarray(canvas.buffer_rgba())[75, 125, :3].astype(int)

    np.testing.assert_allclose(render_peak(200) - render_peak(0), 200 * (1 - opacity), atol=2)


def test_colour_bar_ticks_avoid_scientific_notation():
    figure = plot_heatmap(np.zeros((60, 100, 3), np.uint8), np.full((6, 10), 1234.0), SCREEN, "a", 1, 0.5)
    (bar_axes,) = figure.axes[1].child_axes
    assert [label.get_text() for label in bar_axes.get_xticklabels()] == ["120", "490", "860", "1200"]


@pytest.mark.parametrize(
    ("box_px", "expected_box"),
    [((-250, 300, 500, 600), np.s_[384:, :320]), ((-900, 0, 500, 600), np.s_[:0]), ((1100, 0, 500, 600), np.s_[:0])],
)
def test_stimulus_is_cropped_to_the_screen(box_px, expected_box):
    expected = np.zeros((768, 1280, 3), np.uint8)
    expected[expected_box] = 255
    np.testing.assert_array_equal(render_background(np.full((8, 8, 3), 255, np.uint8), SCREEN, box_px), expected)
