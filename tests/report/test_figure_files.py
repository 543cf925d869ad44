import cv2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from gazebio.report.figure_files import save_figure, truncate_label


def save_label(paths, label, **style):
    def plot_label():
        figure = Figure((1, 1), 100)
        figure.text(0.2, 0.3, label, size=40, **style)
        return figure

    save_figure(plot_label, paths)


def test_missing_character_comes_from_an_installed_font(tmp_path, monkeypatch):
    label = "\N{MATHEMATICAL SCRIPT CAPITAL A}"  # in the STIX font that Matplotlib ships, but not in DejaVu Sans
    entries = [entry for entry in fontManager.ttflist if entry.name in ("DejaVu Sans", "STIXGeneral")]
    monkeypatch.setattr(fontManager, "ttflist", entries)
    save_label([tmp_path / f"label.{suffix}" for suffix in ("pdf", "png", "svg")], label)
    save_label([tmp_path / "expected.png"], label, family="STIXGeneral")
    np.testing.assert_array_equal(cv2.imread(tmp_path / "label.png"), cv2.imread(tmp_path / "expected.png"))
    assert f">{label}</text>" in (tmp_path / "label.svg").read_text()


def test_character_that_no_font_has_is_reported(tmp_path, monkeypatch, caplog):
    entries = [entry for entry in fontManager.ttflist if entry.name.startswith(("DejaVu", "Last Resort"))]
    monkeypatch.setattr(fontManager, "ttflist", entries)
    save_label([tmp_path / "label.png"], "a鱻")
    assert 'No installed font has "鱻"' in caplog.text


def test_wide_characters_count_double_in_a_truncated_label():
    assert truncate_label("abcdefg", 5) == "abcd…"
    assert truncate_label("一二三四", 5) == "一二…"
    assert truncate_label("一二三四", 8) == "一二三四"
