"""Synthetic tracks with known ground truth."""

import numpy as np
from pyarrow import csv, parquet

from gazebio.analysis.settings import Screen
from gazebio.io.targets import TargetSchedule
from gazebio.io.tracks import GAZE_ANGLE_COLUMNS, POSE_COLUMNS, Track

SCREEN = Screen(width_px=1000, height_px=600, width_mm=500, height_mm=300)
SCREEN_OVERRIDES = [f"screen.{name}={value}" for name, value in vars(SCREEN).items() if value]
#: The default midpoint of the eyes, in the camera frame.
EYES_MM = [20, 100, 600]
#: A nine-point calibration grid on `SCREEN`, in column-major order.
GRID_PX = np.array([(x, y) for x in (100, 500, 900) for y in (60, 300, 540)], float)


def make_track(gaze_deg, *, rate_hz=30.0, eyes_mm=None, kind="gazebio", **extra_columns) -> Track:
    """Return a track of `gaze_deg` (N, 2). `eyes_mm` adds an upright head pose with the eyes at that position."""
    row_count = len(gaze_deg)
    columns = {
        "frame": np.arange(row_count) + 1,
        "timestamp": np.arange(row_count) / rate_hz,
        "success": np.ones(row_count, int),
    }
    columns |= zip(GAZE_ANGLE_COLUMNS, np.radians(gaze_deg).T, strict=True)
    if eyes_mm is not None:
        translations_mm = np.broadcast_to(eyes_mm, (row_count, 3)) + [0, 37, -7]
        columns |= zip(POSE_COLUMNS, np.hstack([translations_mm, np.zeros((row_count, 3))]).T, strict=True)
    return Track(columns | {name: np.asarray(values) for name, values in extra_columns.items()}, {"kind": kind})


def compute_gaze_towards(points_px, eyes_mm=EYES_MM) -> np.ndarray:
    """Return the gaze in degrees (N, 2) towards `points_px` on `SCREEN`, whose camera is 10 mm above its top edge."""
    x_px, y_px = np.asarray(points_px).T
    target_x_mm = 250 - x_px / 2  # the camera's x axis points to the subject's left
    target_y_mm = 10 + y_px / 2
    x_mm, y_mm, z_mm = np.asarray(eyes_mm).T
    return np.degrees(np.arctan(np.column_stack([(target_x_mm - x_mm) / z_mm, (target_y_mm - y_mm) / z_mm])))


def distort_gaze(gaze_deg) -> np.ndarray:
    """Return `gaze_deg` with the gain, crosstalk and offset errors of an uncalibrated tracker."""
    return gaze_deg @ [[0.8, 0.05], [0, 0.6]] + [2, -4]


def simulate_calibration(points_px, rng) -> tuple[Track, TargetSchedule]:
    """Return distorted, noisy gaze on each of `points_px` for 1 s, with a latency of 0.3 s, and the target schedule."""
    gaze_deg = np.roll(distort_gaze(compute_gaze_towards(points_px)).repeat(30, 0), 9, axis=0)
    track = make_track(gaze_deg + rng.normal(0, 0.3, gaze_deg.shape), eyes_mm=EYES_MM)
    starts_s = np.arange(len(points_px), dtype=float)
    return track, TargetSchedule(points_px, starts_s, starts_s + 1)


def make_eye_landmark_columns(landmarks) -> dict[str, np.ndarray]:
    """Return the `eye_lmk_*` columns of `landmarks` (N, 56), whose points are complex numbers x + iy."""
    coordinates = {"x": landmarks.real, "y": landmarks.imag}
    return {f"eye_lmk_{axis}_{index}": coordinates[axis][:, index] for axis in "xy" for index in range(56)}


def read_columns(path, delimiter=",") -> dict[str, np.ndarray]:
    """Read a table with Arrow, independently of gazebio's readers. Empty numeric cells are NaN."""
    if str(path).endswith(".parquet"):
        table = parquet.read_table(path)
    else:
        table = csv.read_csv(path, parse_options=csv.ParseOptions(delimiter=delimiter))
    return {name.strip(): table[name].to_numpy() for name in table.column_names}


def stack_columns(columns, *names) -> np.ndarray:
    """Return the `columns` with the given `names`, by default all, as a float matrix."""
    return np.column_stack([columns[name] for name in names or columns]).astype(float)
