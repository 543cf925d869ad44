"""Conversion between gaze angles and points on the screen.

The screen frame has its origin at the screen's centre, x to the subject's right, y down and z towards the subject.
Pixel coordinates have their origin at the top left corner.
"""

from typing import NamedTuple

import numpy as np

from gazebio.analysis.head import compute_eye_midpoints_mm
from gazebio.analysis.settings import Screen
from gazebio.errors import InputError
from gazebio.geometry.angles import compute_gaze_angles_deg, compute_gaze_vectors
from gazebio.io.tracks import POSE_COLUMNS, Track
from gazebio.signals.noise import apply_median_filter


class ScreenGeometry(NamedTuple):
    """The eyes and the camera in the screen frame."""

    eyes_mm: np.ndarray  # (N, 3), the midpoint of the eyes
    camera_to_screen: np.ndarray  # (3, 3), orthogonal, for directions


def compute_screen_geometry(track: Track, screen: Screen) -> ScreenGeometry:
    """Return the viewing geometry. Without a head pose, the eyes are `screen.distance_mm` in front of the centre."""
    screen.require_dimensions()
    if not set(POSE_COLUMNS) <= track.columns.keys():
        if screen.distance_mm is None:
            raise InputError("the track has no head pose; set screen.distance_mm to the viewing distance.")
        return ScreenGeometry(np.tile([0, 0, screen.distance_mm], (len(track), 1)), np.diag([-1.0, 1, 1]))

    camera_y_mm = -screen.size_mm[1] / 2 - screen.camera_above_mm
    camera_mm = np.array([screen.camera_right_mm, camera_y_mm, screen.camera_front_mm])
    tilt_rad = np.radians(screen.camera_tilt_deg)
    cos, sin = np.cos(tilt_rad), np.sin(tilt_rad)
    camera_to_screen = np.array([[-1, 0, 0], [0, cos, sin], [0, -sin, cos]])
    return ScreenGeometry(camera_mm + compute_eye_midpoints_mm(track) @ camera_to_screen.T, camera_to_screen)


def compute_screen_points_px(track: Track, screen: Screen) -> np.ndarray:
    """Return the intersections (N, 2) of the gaze rays with the screen plane, filtered over `screen.smooth_s`.

    Points may lie outside the screen. They are NaN where gaze is missing or points away from the plane.
    """
    eyes_mm, camera_to_screen = compute_screen_geometry(track, screen)
    gaze_deg = track.gaze_deg
    gaze_deg = np.where(np.abs(gaze_deg) < 90, gaze_deg, np.nan)
    directions = compute_gaze_vectors(gaze_deg) @ camera_to_screen.T
    ray_lengths_mm = -eyes_mm[:, 2:] / np.where(directions[:, 2:] < 0, directions[:, 2:], np.nan)
    points_mm = (eyes_mm + ray_lengths_mm * directions)[:, :2]
    points_px = (points_mm / screen.size_mm + 0.5) * screen.size_px
    return apply_median_filter(track.timestamp_s, points_px, screen.smooth_s) if screen.smooth_s else points_px


def compute_target_gaze_deg(track: Track, points_px: np.ndarray, screen: Screen) -> np.ndarray:
    """Return the gaze angles (N, 2) whose rays intersect the screen at `points_px` (N, 2)."""
    eyes_mm, camera_to_screen = compute_screen_geometry(track, screen)
    points_mm = np.pad(convert_px_to_mm(points_px, screen), [(0, 0), (0, 1)])
    return compute_gaze_angles_deg((points_mm - eyes_mm) @ camera_to_screen)


def convert_px_to_mm(points_px: np.ndarray, screen: Screen) -> np.ndarray:
    """Return `points_px` (N, 2) as x and y in the screen frame."""
    return (points_px / screen.size_px - 0.5) * screen.size_mm


def is_on_screen(points_px: np.ndarray, screen: Screen) -> np.ndarray:
    """Return the mask (N,) of the `points_px` (N, 2) that lie on the screen, edges included."""
    return ((points_px >= 0) & (points_px <= screen.size_px)).all(1)
