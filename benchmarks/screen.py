"""Held-out error of gaze on the screen, with and without calibration.

    python benchmarks/screen.py DATA [--smooth 0.5] [--tracks DIR]

Two tables use three smooth-pursuit clips of one subject. The first calibrates each clip on the other two. The second
calibrates on a clip's first half and scores its second half. The third table calibrates within a recording for each
test subject of the `paired` dataset, whose ground truth is a laboratory tracker.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pyarrow import parquet

from gazebio import CameraSettings, Screen, Track, TrackingSettings, read_track, track_video
from gazebio.analysis.calibration import fit_correction
from gazebio.analysis.correction import GazeCorrection
from gazebio.analysis.projection import compute_screen_points_px, convert_px_to_mm
from gazebio.analysis.regression import fit_bayesian_correction
from gazebio.io.numeric_table import NumericTable
from gazebio.io.targets import TargetSchedule

CLIPS = ("horizontal", "vertical", "both")
TARGET_COLUMNS = ["GameX", "GameY"]
#: The camera's pose was not published with the clips, so it is the default: centred on the top edge, and level.
SCREEN = Screen(width_px=2560, height_px=1440, width_mm=613, height_mm=366)
CAMERA = CameraSettings(fov_deg=float(np.degrees(2 * np.arctan(320 / 657))))
#: The published viewing distance. Angular errors use it, so that they do not depend on a tracker's estimate.
DISTANCE_MM = 880

TARGET_COUNTS = (1, 5, 9)
TARGET_DURATION_S = 1.0
#: Target positions as fractions of the screen size: the centre, the corners, then the edges.
GRID = [(0.5, 0.5), (0.1, 0.1), (0.9, 0.1), (0.1, 0.9), (0.9, 0.9), (0.5, 0.1), (0.1, 0.5), (0.9, 0.5), (0.5, 0.9)]

#: In the `paired` dataset, fixations before this time calibrate, and the samples after it are scored.
PAIRED_SPLIT_S = 36
PAIRED_FIXATION_SAMPLES = 24
PAIRED_MAX_FIXATION_RANGE_DEG = 1.5
PAIRED_TARGETS_DEG = [(0, 0), *[(-20, 0), (20, 0), (0, -13), (0, 13)] * 2]


class EvaluationCase(NamedTuple):
    """A track to score, and the corrections to compare on it, by row label."""

    track: Track
    corrections: dict[str, GazeCorrection]


def load_clip(video_directory: Path, clip: str, track_directory: Path | None) -> Track:
    """Return the clip's track, with the target position as `TARGET_COLUMNS`."""
    if track_directory:
        track = read_track(min(track_directory.glob(f"pursuit_{clip}.[cp]*")))
    else:
        track = track_video(video_directory / f"pursuit_{clip}.mp4", TrackingSettings(camera=CAMERA))
    table = NumericTable.find(video_directory / f"pursuit_{clip}.target.csv", lambda names: "GameX" in names, ())
    assert table is not None
    target_columns = table.read_columns(TARGET_COLUMNS)
    assert len(target_columns["GameX"]) == len(track), "expected one target row per frame"
    return Track(track.columns | target_columns)


def concatenate_tracks(tracks: list[Track]) -> Track:
    columns = {name: np.concatenate([track.columns[name] for track in tracks]) for name in tracks[0].columns}
    return Track(columns | {"timestamp": np.arange(len(columns["frame"])) / 30})


def fit_whole_path(track: Track) -> GazeCorrection:
    return fit_correction(track, TargetSchedule(track.stack_columns(TARGET_COLUMNS), track.timestamp_s), SCREEN)


def fit_at_times(track: Track, times_s: np.ndarray) -> GazeCorrection:
    """Fit on the intervals of `TARGET_DURATION_S` that are centred on `times_s`."""
    selected_mask = (np.abs(track.timestamp_s[:, None] - times_s) <= TARGET_DURATION_S / 2).any(1)
    points_px = np.where(selected_mask[:, None], track.stack_columns(TARGET_COLUMNS), np.nan)
    return fit_correction(track, TargetSchedule(points_px, track.timestamp_s), SCREEN)


def fit_near_grid(track: Track, target_count: int) -> GazeCorrection:
    """Fit where the moving target passes closest to the first `target_count` positions of `GRID`."""
    grid_px = np.array(GRID[:target_count]) * SCREEN.size_px
    distances_px = np.linalg.norm(track.stack_columns(TARGET_COLUMNS)[:, None] - grid_px, axis=-1)
    return fit_at_times(track, track.timestamp_s[distances_px.argmin(0)])


def format_row_label(target_count: int) -> str:
    return "Fitted to 1 target" if target_count == 1 else f"Fitted to {target_count} targets"


def build_cross_clip_case(track: Track, tracks: list[Track]) -> EvaluationCase:
    training_track = concatenate_tracks([other for other in tracks if other is not track])
    corrections = {format_row_label(count): fit_near_grid(training_track, count) for count in TARGET_COUNTS}
    corrections["Fitted to both other clips"] = fit_whole_path(training_track)
    corrections["Fitted to the clip itself, not held out"] = fit_whole_path(track)
    return EvaluationCase(track, corrections)


def build_within_clip_case(track: Track) -> EvaluationCase:
    """Return the second half of `track`, with corrections from evenly spaced targets in its first half."""
    midpoint_s = track.timestamp_s[-1] / 2
    first_half = track.select_rows(track.timestamp_s < midpoint_s)
    corrections = {
        format_row_label(count): fit_at_times(first_half, (np.arange(count) + 0.5) / count * midpoint_s)
        for count in TARGET_COUNTS
    }
    corrections["Fitted to the whole first half"] = fit_whole_path(first_half)
    return EvaluationCase(track.select_rows(track.timestamp_s >= midpoint_s), corrections)


def compute_errors(track: Track, points_px: np.ndarray) -> np.ndarray:
    """Return the errors (N, 4): the angle in degrees, then the Euclidean, horizontal and vertical distance in mm."""
    distances_mm = np.full(len(track), DISTANCE_MM)
    predicted_mm = np.column_stack([convert_px_to_mm(points_px, SCREEN), distances_mm])
    target_mm = np.column_stack([convert_px_to_mm(track.stack_columns(TARGET_COLUMNS), SCREEN), distances_mm])
    cross_norms = np.linalg.norm(np.cross(predicted_mm, target_mm), axis=1)
    angles_deg = np.degrees(np.arctan2(cross_norms, np.vecdot(predicted_mm, target_mm)))
    errors_mm = np.abs(predicted_mm - target_mm)[:, :2]
    return np.column_stack([angles_deg, np.linalg.norm(errors_mm, axis=1), errors_mm])


def print_clip_table(cases: list[EvaluationCase], screen: Screen) -> None:
    errors_by_label: dict[str, list[np.ndarray]] = defaultdict(list)
    for track, corrections in cases:
        centre_px = np.where(np.isnan(track.gaze_deg), np.nan, np.array(SCREEN.size_px) / 2)
        errors_by_label["Screen centre baseline"].append(compute_errors(track, centre_px))
        for label, correction in ({"No calibration": GazeCorrection()} | corrections).items():
            points_px = compute_screen_points_px(correction.apply(track), screen)
            errors_by_label[label].append(compute_errors(track, points_px))

    clip_headings = " | ".join(f"{clip} °" for clip in CLIPS)
    print(f"| | Mean ° | Median ° | Mean mm | Horizontal mm | Vertical mm | {clip_headings} | Frames |")
    print("|---" * (7 + len(CLIPS)) + "|")
    for label, clip_errors in errors_by_label.items():
        errors = np.vstack(clip_errors)
        mean_deg, *means_mm = np.nanmean(errors, axis=0)
        cells = [f"{mean_deg:.2f}", f"{np.nanmedian(errors[:, 0]):.2f}", *(f"{mean_mm:.0f}" for mean_mm in means_mm)]
        cells += [f"{np.nanmean(clip[:, 0]):.2f}" for clip in clip_errors]
        print(f"| {label} | {' | '.join(cells)} | {np.isfinite(errors[:, 0]).sum()} of {len(errors)} |")


def select_fixation_windows(lab_deg: np.ndarray, candidate_rows: np.ndarray) -> list[np.ndarray]:
    """Return disjoint windows of rows with stable `lab_deg`, one nearest to each of `PAIRED_TARGETS_DEG`."""
    windows = sliding_window_view(candidate_rows, PAIRED_FIXATION_SAMPLES)
    windows = windows[np.ptp(lab_deg[windows], axis=1).max(1) < PAIRED_MAX_FIXATION_RANGE_DEG]
    selected = []
    for target_deg in PAIRED_TARGETS_DEG:
        selected.append(windows[np.linalg.norm(lab_deg[windows[:, 0]] - target_deg, axis=1).argmin()])
        windows = windows[~np.isin(windows, selected).any(1)]
    return selected


def print_paired_table(path: Path) -> None:
    """Print the error on the first session of each test subject."""
    table = parquet.read_table(path, filters=[("split", "=", "test"), ("session", "=", 1)])
    camera_deg = np.column_stack([table["camera_x_deg"], table["camera_y_deg"]])
    lab_deg = np.column_stack([table["lab_x_deg"], table["lab_y_deg"]])
    subjects = table["subject"].to_numpy()
    calibration_mask = table["timestamp"].to_numpy() < PAIRED_SPLIT_S
    valid_mask = np.isfinite(camera_deg + lab_deg).all(1)

    errors_by_label: dict[str, list[float]] = defaultdict(list)
    for subject in np.unique(subjects):
        subject_mask = valid_mask & (subjects == subject)
        windows = select_fixation_windows(lab_deg, np.flatnonzero(subject_mask & calibration_mask))
        corrections = {"No calibration": GazeCorrection()}
        for count in TARGET_COUNTS:
            rows = np.concatenate(windows[:count])
            target_ids = np.arange(count).repeat(PAIRED_FIXATION_SAMPLES)
            corrections[format_row_label(count)] = fit_bayesian_correction(camera_deg[rows], lab_deg[rows], target_ids)
        test_mask = subject_mask & ~calibration_mask
        for label, correction in corrections.items():
            residuals_deg = correction.predict(camera_deg[test_mask]) - lab_deg[test_mask]
            errors_by_label[label].append(np.linalg.norm(residuals_deg, axis=1).mean())

    print("| | Mean ° | Median subject ° | Subjects made worse |\n|---|---|---|---|")
    for label, errors_deg in errors_by_label.items():
        worse_count = np.greater(errors_deg, errors_by_label["No calibration"]).sum()
        mean_deg, median_deg = np.mean(errors_deg), np.median(errors_deg)
        print(f"| {label} | {mean_deg:.2f} | {median_deg:.2f} | {worse_count} of {len(errors_deg)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the directory that contains videos/pursuit_*.mp4 and tracks/")
    parser.add_argument("--smooth", type=float, metavar="SECONDS", help="screen.smooth_s; by default no smoothing")
    parser.add_argument("--tracks", type=Path, metavar="DIR", help="score existing tracks, such as OpenFace's")
    args = parser.parse_args()
    tracks = [load_clip(args.data / "videos", clip, args.tracks) for clip in CLIPS]
    screen = replace(SCREEN, smooth_s=args.smooth)
    print("Fitted on other clips\n")
    print_clip_table([build_cross_clip_case(track, tracks) for track in tracks], screen)
    print("\nFitted on each clip's first half, scored on its second\n")
    print_clip_table([build_within_clip_case(track) for track in tracks], screen)
    print("\nAnother gaze model's webcam tracks of the paired dataset's test subjects\n")
    print_paired_table(args.data / "tracks" / "paired.parquet")


if __name__ == "__main__":
    main()
