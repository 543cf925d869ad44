"""Conversion of third-party gaze values to the yaw and pitch of a track."""

import numpy as np

from gazebio.io.table_format import TableFormat

#: A position further from the screen's centre than this many widths or heights is a missing-sample sentinel.
_MAX_OFFSET_SCREENS = 2.5


def convert_to_angles_rad(raw_gaze: np.ndarray, table: TableFormat) -> np.ndarray:
    """Return yaw and pitch (..., 2) from `raw_gaze` (..., 2 or 3), in the units and axes that `table` describes.

    Positive is image-right and down. Sentinels for missing samples become NaN.
    """
    values = raw_gaze.astype(np.float64)
    values[values == table.lost] = np.nan
    if table.z:
        angles_rad = _convert_direction(values)
    elif table.has_screen_coordinates:
        angles_rad = _convert_screen_position(values, table)
    else:
        angles_rad = mask_out_of_range_angles(np.radians(values) if table.unit == "deg" else values)
        if table.spherical:
            angles_rad = _convert_spherical(azimuth_rad=angles_rad[..., 0], elevation_rad=angles_rad[..., 1])
    axis_signs = np.where([table.flip_x, table.flip_y], -1, 1)
    return angles_rad * axis_signs


def mask_out_of_range_angles(angles_rad: np.ndarray) -> np.ndarray:
    """Return `angles_rad` (..., 2) with NaN for each pair that exceeds ±π, which is a missing-sample sentinel."""
    missing_mask = (np.abs(angles_rad) > np.pi).any(-1, keepdims=True)
    return np.where(missing_mask, np.nan, angles_rad)


def _convert_direction(directions: np.ndarray) -> np.ndarray:
    depths = np.where(directions[..., 2:] == 0, np.nan, directions[..., 2:])
    # Not arctan2: Pupil Labs reports a point behind the eye, on the same line of sight, when the eyes diverge.
    return np.arctan(directions[..., :2] / depths)


def _convert_screen_position(positions: np.ndarray, table: TableFormat) -> np.ndarray:
    """Return the angles of `positions` (..., 2) for an eye in front of the screen's centre."""
    extent = np.array([table.width_px, table.height_px] if table.unit == "px" else [1, 1], float)
    offsets = positions / extent - 0.5
    sentinel_mask = (positions == 0).all(-1) | (positions == -1).all(-1)
    out_of_range_mask = (np.abs(offsets) > _MAX_OFFSET_SCREENS).any(-1)
    offsets[sentinel_mask | out_of_range_mask] = np.nan
    offsets_mm = offsets * np.array([table.width_mm, table.height_mm], float)
    return np.arctan(offsets_mm / (table.distance_mm or np.nan))


def _convert_spherical(azimuth_rad: np.ndarray, elevation_rad: np.ndarray) -> np.ndarray:
    pitch_rad = np.arctan2(np.tan(elevation_rad), np.cos(azimuth_rad))
    return np.stack([azimuth_rad, pitch_rad], axis=-1)
