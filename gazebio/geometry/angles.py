"""Conversion between the gaze angles, in degrees, and the gaze vectors of a track.

Yaw is positive to the image's right and pitch is positive down. Zero angles are the vector (0, 0, -1).
`gazebio.geometry.gaze` has the differentiable conversion for tensors.
"""

import numpy as np


def compute_gaze_vectors(gaze_deg: np.ndarray) -> np.ndarray:
    """Return the unit vectors (N, 3) for yaw and pitch `gaze_deg` (N, 2), each between -90 and 90.

    A row with a NaN angle is all NaN.
    """
    tangents = np.tan(np.radians(gaze_deg))
    vectors = np.column_stack([tangents, -np.ones(len(gaze_deg))])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def compute_gaze_angles_deg(vectors: np.ndarray) -> np.ndarray:
    """Return yaw and pitch (N, 2) of the gaze `vectors` (N, 3), which need not be normalized. NaN propagates."""
    return np.degrees(np.arctan2(vectors[:, :2], -vectors[:, 2:]))
