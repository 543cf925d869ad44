"""The spatial distribution of dwell time on the screen."""

from typing import NamedTuple

import cv2
import numpy as np

from gazebio.analysis.projection import compute_screen_geometry, is_on_screen
from gazebio.analysis.settings import Screen
from gazebio.analysis.validity import compute_valid_gaze_mask, select_screen_samples
from gazebio.io.tracks import Track
from gazebio.signals.gaps import compute_sample_durations_s

#: The number of grid cells along the screen's longer side.
_GRID_SIZE = 320


class DwellMap(NamedTuple):
    """Seconds of gaze per grid cell (H, W), and the fraction of valid gaze on the screen, which is NaN without gaze."""

    dwell_s: np.ndarray
    on_screen_fraction: float


def compute_dwell_map(track: Track, points_px: np.ndarray, screen: Screen, blur_deg: float) -> DwellMap:
    """Return the duration-weighted histogram of `points_px` (N, 2), blurred by a Gaussian with std `blur_deg`."""
    track, points_px = select_screen_samples(track, points_px)
    valid_mask = np.isfinite(points_px).all(1) & compute_valid_gaze_mask(track)
    has_duration = np.ptp(track.timestamp_s) > 0
    durations_s = compute_sample_durations_s(track.timestamp_s) if has_duration else np.ones(len(track))
    durations_s = durations_s[valid_mask]

    if not durations_s.any():
        return DwellMap(np.zeros(scale_screen_size(screen, _GRID_SIZE)[::-1]), np.nan)
    blur_px = compute_blur_px(track, valid_mask, screen, blur_deg)
    dwell_s = compute_smoothed_histogram(points_px[valid_mask], durations_s, screen, blur_px, _GRID_SIZE)
    return DwellMap(dwell_s, float(durations_s @ is_on_screen(points_px[valid_mask], screen) / durations_s.sum()))


def compute_blur_px(track: Track, valid_mask: np.ndarray, screen: Screen, blur_deg: float) -> float:
    """Return the visual angle `blur_deg` in screen pixels, at the median viewing distance of the valid samples."""
    distance_mm = np.median(compute_screen_geometry(track, screen).eyes_mm[valid_mask, 2])
    return float(distance_mm * np.radians(blur_deg) * screen.size_px[0] / screen.size_mm[0])


def compute_smoothed_histogram(
    points_px: np.ndarray, weights: np.ndarray, screen: Screen, blur_px: float, grid_size: int
) -> np.ndarray:
    """Return the sum of `weights` (N,) at `points_px` (N, 2) per grid cell (H, W), blurred with the std `blur_px`.

    The grid covers the screen, with `grid_size` cells along its longer side.
    """
    width_px, height_px = screen.size_px
    column_count, row_count = scale_screen_size(screen, grid_size)
    x_px, y_px = points_px.T
    extent_px = [(0, height_px), (0, width_px)]
    histogram, _, _ = np.histogram2d(y_px, x_px, (row_count, column_count), extent_px, weights=weights)
    blur_cells = float(np.clip(blur_px / width_px * column_count, 0.5, column_count))
    return cv2.GaussianBlur(histogram.astype(float), (0, 0), blur_cells)


def scale_screen_size(screen: Screen, longer_side: int) -> tuple[int, int]:
    """Return the width and height that have the aspect ratio of `screen` and a maximum of `longer_side`."""
    width, height = (max(1, round(side_px * longer_side / max(screen.size_px))) for side_px in screen.size_px)
    return width, height
