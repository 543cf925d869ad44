"""`gazebio screen`: a table of gaze on the screen and relative to the head for each recording."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gazebio.analysis.correction import GazeCorrection
from gazebio.analysis.head import compute_gaze_in_head_deg
from gazebio.analysis.projection import compute_screen_points_px, convert_px_to_mm, is_on_screen
from gazebio.analysis.settings import Screen
from gazebio.io.files import write_atomically
from gazebio.io.numeric_writer import write_csv
from gazebio.io.paths import Paths, append_suffix
from gazebio.io.results import RecordingResult
from gazebio.io.tracks import POSE_COLUMNS, Track
from gazebio.study.runner import AnalysisInput, AnalysisRunner
from gazebio.study.settings import SourceSettings

_TABLE_SUFFIX = ".screen.csv"
_CORRECTION_SUFFIX = ".screen.calibration.json"


@dataclass(frozen=True)
class ScreenGaze:
    """The result of `map_to_screen` for one recording."""

    file: Path
    #: The fraction of the samples with gaze that lie on the screen; NaN without gaze or without a screen.
    on_screen: float
    correction: GazeCorrection


def map_to_screen(
    paths: Paths,
    output: str | Path,
    screen: Screen = Screen(),
    *,
    targets: str | Path | None = None,
    fit_on: str | Path | None = None,
    sources: SourceSettings = SourceSettings(),
) -> list[RecordingResult[ScreenGaze]]:
    """Write `<stem>.screen.csv` in the directory `output`: gaze relative to the head, and on `screen` if it is set.

    `targets` is a table of calibration targets, shown in the recording `fit_on` or else in each recording. A manifest's
    `targets` and `fit_on` columns take precedence. The fitted correction is saved as `<stem>.screen.calibration.json`.
    """

    def write_table(item: AnalysisInput) -> ScreenGaze:
        track = item.track
        columns = {"frame": track.columns["frame"], "timestamp": track.timestamp_s}
        on_screen_fraction = np.nan
        # Without a head pose there is no gaze relative to the head, so a missing screen raises an error.
        if screen or "pose_Rx" not in track.columns:
            columns |= _compute_screen_columns(track, screen)
            if np.isfinite(columns["on_screen"]).any():
                on_screen_fraction = float(np.nanmean(columns["on_screen"]))
        columns["gaze_in_head_x_deg"], columns["gaze_in_head_y_deg"] = compute_gaze_in_head_deg(track).T
        path = append_suffix(item.output_stem, _TABLE_SUFFIX)
        with write_atomically(path) as temporary_path:
            write_csv(temporary_path, [columns])
        return ScreenGaze(path, on_screen_fraction, item.correction)

    runner = AnalysisRunner(paths, output, sources, screen, targets, fit_on)
    screen = runner.screen
    return runner.map_recordings(write_table, POSE_COLUMNS, [_TABLE_SUFFIX], _CORRECTION_SUFFIX)


def _compute_screen_columns(track: Track, screen: Screen) -> dict[str, np.ndarray]:
    points_px = compute_screen_points_px(track, screen)
    points_mm = convert_px_to_mm(points_px, screen)
    has_gaze = np.isfinite(track.gaze_deg).all(1)
    return {
        "x_px": points_px[:, 0],
        "y_px": points_px[:, 1],
        "x_mm": points_mm[:, 0],
        "y_mm": points_mm[:, 1],
        "on_screen": np.where(has_gaze, is_on_screen(points_px, screen), np.nan),
    }
