import json

import numpy as np

from gazebio.commands.screen import map_to_screen
from gazebio.io.tables import write_table
from gazebio.io.track_writer import write_track
from tests.analysis.tracks import (
    EYES_MM,
    GRID_PX,
    SCREEN,
    compute_gaze_towards,
    distort_gaze,
    make_track,
    read_columns,
    simulate_calibration,
    stack_columns,
)


def test_calibration_comes_from_fit_on_or_from_the_manifest(tmp_path):
    calibration_track, _ = simulate_calibration(GRID_PX, np.random.default_rng(0))
    write_track(tmp_path / "dots.csv", [calibration_track.columns], {})
    film_gaze_deg = distort_gaze(compute_gaze_towards([[200, 400], [1500, 0], [np.nan, 0]]))
    write_track(tmp_path / "film.csv", [make_track(film_gaze_deg, eyes_mm=EYES_MM).columns], {})
    target_rows = [{"Start": index, "End": index + 1, "x_px": x, "y_px": y} for index, (x, y) in enumerate(GRID_PX)]
    write_table(tmp_path / "targets.csv", target_rows)

    options = {"targets": tmp_path / "targets.csv", "fit_on": tmp_path / "dots.csv"}
    (result,) = map_to_screen(tmp_path / "film.csv", tmp_path / "out", SCREEN, **options)
    table = read_columns(tmp_path / "out/film.screen.csv")
    np.testing.assert_allclose(stack_columns(table, "x_px", "y_px", "x_mm", "y_mm")[0], [200, 400, -150, 50], atol=6)
    np.testing.assert_array_equal(table["on_screen"], [1, 0, np.nan])
    assert result.value.on_screen == 0.5
    saved = json.loads((tmp_path / "out/film.screen.calibration.json").read_text())
    assert list(saved) == ["matrix", "offset_deg", "held_out_deg", "precision_deg", "targets", "appearance_deg"]
    assert (saved["targets"], saved["held_out_deg"]) == (9, result.value.correction.held_out_deg)

    write_table(tmp_path / "m.csv", [{"path": name, "targets": "targets.csv"} for name in ("dots.csv", "film.csv")])
    dots_result, film_result = map_to_screen(tmp_path / "m.csv", tmp_path / "out", SCREEN)
    assert dots_result.value.correction == result.value.correction
    assert film_result.error.startswith("film.csv: no gaze was measured while a target was shown")
