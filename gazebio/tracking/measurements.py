"""Per-frame measurements as they pass through the tracking stages, and their conversion to track columns."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from gazebio.geometry.gaze import compute_mean_gaze_angles_rad
from gazebio.io.tracks import GAZE_ANGLE_COLUMNS, GAZE_VECTOR_COLUMNS, POSE_COLUMNS

type Columns = dict[str, np.ndarray]


class FrameMeasurements(NamedTuple):
    """Arrays with one row per frame, NaN where a value was not measured. The eye on the image's left comes first."""

    frame: np.ndarray  # (frames,), counted from 1
    timestamp_s: np.ndarray  # (frames,)
    confidence: np.ndarray  # (frames,), 0 where the viewer's face is missing
    faces_seen: np.ndarray  # (frames,), NaN where the detector did not run
    person: np.ndarray  # (frames,), set by `IdentityChangeDetector`
    face_change: np.ndarray  # (frames,), in gray levels, from the previous frame
    repeated: np.ndarray  # (frames,), bool, set by `mark_repeated_frames`
    face_px: np.ndarray  # (frames, points, 2)
    thumbnails: np.ndarray  # (frames, 24, 24), of the face, for `IdentityChangeDetector`
    gaze: np.ndarray  # (frames, 2, 3), unit vectors in camera axes
    pose: np.ndarray  # (frames, 6): the head's translation in mm, then its Euler angles in radians
    eyes_px: np.ndarray  # (frames, 2, 28, 2)
    openness: np.ndarray  # (frames, 2)
    quality: np.ndarray  # (frames, 2)
    eye_axes: np.ndarray  # (frames, 2, 3, 3), rotations from each eye crop's axes to the camera's
    appearance: np.ndarray  # (frames, 2, features), the inputs of `refine_gaze`

    @classmethod
    def concatenate(cls, batches: Sequence[FrameMeasurements]) -> FrameMeasurements:
        return cls(*map(np.concatenate, zip(*batches, strict=True)))

    @property
    def frame_count(self) -> int:
        return len(self.frame)

    def select(self, indices: slice | np.ndarray) -> FrameMeasurements:
        return FrameMeasurements(*(field[indices] for field in self))

    def to_columns(self) -> Columns:
        """Return the track's columns by name. They contain no image data."""
        gaze_angles_rad = compute_mean_gaze_angles_rad(self.gaze, np.isfinite(self.gaze[..., 0]))
        fields = [
            self.gaze,
            gaze_angles_rad,
            self.pose,
            self.face_px.mT,  # all x, then all y
            self.eyes_px.transpose(0, 3, 1, 2),
            self.openness,
            self.quality,
            self.faces_seen,
            self.person,
        ]
        values = np.concatenate([field.reshape(self.frame_count, -1).T for field in fields], dtype=np.float32)
        names = _list_column_names(self.face_px.shape[1], 2 * self.eyes_px.shape[2])
        return {
            "frame": self.frame,
            "timestamp": self.timestamp_s,
            "confidence": self.confidence.astype(np.float32),
            "success": (self.confidence > 0).astype(np.int64),
            **dict(zip(names, values, strict=True)),
            "repeated": self.repeated.astype(np.int64),
        }


@cache
def _list_column_names(face_point_count: int, eye_point_count: int) -> list[str]:
    """Return the names of the float columns after `success`, in the order of the fields in `to_columns`."""
    return [
        *GAZE_VECTOR_COLUMNS,
        *GAZE_ANGLE_COLUMNS,
        *POSE_COLUMNS,
        *(f"{axis}_{index}" for axis in "xy" for index in range(face_point_count)),
        *(f"eye_lmk_{axis}_{index}" for axis in "xy" for index in range(eye_point_count)),
        *("openness_0", "openness_1", "quality_0", "quality_1", "faces_seen", "person"),
    ]
