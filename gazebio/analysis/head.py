"""Quantities derived from the head pose: rotation matrices, eye position and eye-in-head gaze."""

import numpy as np

from gazebio.geometry.angles import compute_gaze_angles_deg, compute_gaze_vectors
from gazebio.io.tracks import POSE_COLUMNS, Track

#: The midpoint of the eyes in the head frame, whose origin is the centroid of the 68 landmarks.
_EYE_MIDPOINT_MM = np.array([0.0, -37.0, 7.0])


def compute_head_rotations(track: Track) -> np.ndarray:
    """Return the rotation matrices (N, 3, 3) from the head frame to the camera frame."""
    # Rx·Ry·Rz is expanded here because importing SciPy's Rotation takes longer than most commands.
    angles_rad = track.stack_columns(POSE_COLUMNS[3:]).T
    cx, cy, cz = np.cos(angles_rad)
    sx, sy, sz = np.sin(angles_rad)
    rows = [
        [cy * cz, -cy * sz, sy],
        [cx * sz + sx * sy * cz, cx * cz - sx * sy * sz, -sx * cy],
        [sx * sz - cx * sy * cz, sx * cz + cx * sy * sz, cx * cy],
    ]
    return np.array(rows).transpose(2, 0, 1)


def compute_eye_midpoints_mm(track: Track) -> np.ndarray:
    """Return the midpoint of the eyes (N, 3) in the camera frame."""
    return track.stack_columns(POSE_COLUMNS[:3]) + compute_head_rotations(track) @ _EYE_MIDPOINT_MM


def compute_gaze_in_head_deg(track: Track) -> np.ndarray:
    """Return the gaze angles (N, 2) in the head frame: zero is straight ahead, positive the subject's left and down."""
    gaze_in_head = np.einsum("nji,nj->ni", compute_head_rotations(track), compute_gaze_vectors(track.gaze_deg))
    return compute_gaze_angles_deg(gaze_in_head)
