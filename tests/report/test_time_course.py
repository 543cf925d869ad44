from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from gazebio.io.manifest import Recording
from gazebio.report.time_course import TimeCoursePlot


def test_long_trial_is_plotted_in_merged_bins_weighted_by_valid_time(tmp_path, monkeypatch):
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    plot = TimeCoursePlot(bin_s=0.25, group_column="")
    recording = Recording(Path("a.csv"), "a.csv")
    plot.add_trial(recording, "face", dwell_s=np.tile([0.15, 0], 1200), valid_s=np.tile([0.15, 0.05], 1200))
    plot.save([tmp_path / "course.png"])
    times_s, fractions = figures[0].axes[0].lines[0].get_data()
    np.testing.assert_allclose(times_s, np.arange(2.5, 600, 5))
    np.testing.assert_allclose(fractions, 0.75)
    assert "bins of 5 s" in figures[0].get_supxlabel()


def test_legend_distinguishes_stimuli_with_one_file_name(tmp_path):
    plot = TimeCoursePlot(bin_s=0.25, group_column="stimulus")
    for stimulus in ("cats/1.png", "dogs/1.png"):
        plot.add_trial(Recording(Path("a.csv"), "a.csv", stimulus=stimulus), "face", np.ones(4), np.ones(4))
    plot.save([tmp_path / "course.svg"])
    svg = (tmp_path / "course.svg").read_text()
    assert "cats/1.png (n = 1)" in svg
    assert "dogs/1.png (n = 1)" in svg
