from xml.etree import ElementTree

import numpy as np
from PIL import Image

from gazebio.analysis.settings import HeatmapSettings
from gazebio.commands.heatmap import draw_heatmaps
from gazebio.io.tables import write_table
from gazebio.io.track_writer import write_track
from tests.analysis.tracks import EYES_MM, SCREEN, compute_gaze_towards, make_track

STIMULUS_COLOUR = (0, 100, 0)


def test_heatmaps_and_scanpaths_are_drawn_over_the_stimulus_at_the_gaze_position(tmp_path):
    points_px = {"a": [250, 150], "b": [750, 450], "c": [np.nan, np.nan]}
    for name, point_px in points_px.items():
        track = make_track(compute_gaze_towards([point_px] * 30), eyes_mm=EYES_MM)
        write_track(tmp_path / f"{name}.csv", [track.columns], {})
    rows = [{"path": f"{name}.csv", "stimulus": "green"} for name in points_px]
    write_table(tmp_path / "m.csv", [*rows, {"path": "a.csv", "stimulus": "absent"}])
    Image.new("RGB", (40, 40), STIMULUS_COLOUR).save(tmp_path / "green.png")

    settings = HeatmapSettings(box_px=(100, 0, 800, 600), formats=("png",))
    results = draw_heatmaps(tmp_path / "m.csv", tmp_path / "out", SCREEN, settings, stimulus=tmp_path)

    def find_marked_points(file_name):
        """Return whether the image is drawn on at the gaze position of recording a, and at that of b."""
        rgb = np.asarray(Image.open(tmp_path / "out" / file_name).convert("RGB"))
        assert tuple(rgb[700, 100]) == (0, 0, 0)  # outside box_px
        assert tuple(rgb[700, 160]) == STIMULUS_COLOUR
        return [tuple(rgb[y, x]) != STIMULUS_COLOUR for x, y in [(320, 192), (960, 576)]]

    assert find_marked_points("a.heatmap.png") == find_marked_points("a.scanpath.png") == [True, False]
    assert find_marked_points("c.heatmap.png") == find_marked_points("c.scanpath.png") == [False, False]
    assert find_marked_points("green.pooled.png") == [True, True]
    assert 'stimulus "absent"' in results[3].error


def test_figures_are_also_pdf_and_svg_and_are_titled_by_labels_instead_of_paths(tmp_path):
    track = make_track(compute_gaze_towards([[250, 150]] * 30), eyes_mm=EYES_MM)
    write_track(tmp_path / "a.csv", [track.columns], {})
    write_table(tmp_path / "m.csv", [{"path": "a.csv", "subject": "$p<1>$", "stimulus": "clips/cats.mp4"}])
    draw_heatmaps(tmp_path / "m.csv", tmp_path / "out", SCREEN)
    for kind, summary in [("heatmap", "1 viewer with gaze"), ("scanpath", "1 fixation")]:
        assert (tmp_path / f"out/a.{kind}.pdf").read_bytes().startswith(b"%PDF")
        texts = [element.text for element in ElementTree.parse(tmp_path / f"out/a.{kind}.svg").iterfind(".//{*}text")]
        assert f"$p<1>$, cats: {summary}" in texts
        assert "a.csv" not in " ".join(texts)

    draw_heatmaps(tmp_path / "m.csv", tmp_path / "out", SCREEN, HeatmapSettings(formats=("svg",)))
    assert sorted(path.name for path in tmp_path.glob("out/a.*")) == ["a.heatmap.svg", "a.scanpath.svg"]
