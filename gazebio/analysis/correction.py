"""The affine correction of gaze angles that calibration fits."""

import math
from dataclasses import dataclass

import numpy as np

from gazebio.analysis.appearance import compute_appearance_features
from gazebio.io.tracks import GAZE_ANGLE_COLUMNS, Track


@dataclass(frozen=True)
class GazeCorrection:
    """The map `gaze_deg @ matrix + appearance @ appearance_deg + offset_deg`. The default is the identity."""

    matrix: tuple[tuple[float, ...], ...] = ((1.0, 0.0), (0.0, 1.0))
    offset_deg: tuple[float, ...] = (0.0, 0.0)
    #: Accuracy: the median cross-validated error over the targets. NaN with a single target.
    held_out_deg: float = np.nan
    #: Precision: the RMS distance between consecutive corrected samples of a target, as a median over the targets.
    precision_deg: float = np.nan
    #: The number of targets with valid gaze. Each segment of a moving target's path counts as one.
    targets: int = 0
    #: The weights (8, 2) of the appearance features; empty if they were not fitted.
    appearance_deg: tuple[tuple[float, ...], ...] = ()

    def apply(self, track: Track) -> Track:
        """Return `track` with corrected gaze angles."""
        if not self.targets:
            return track
        features = stack_calibration_features(track, with_appearance=bool(self.appearance_deg))
        gaze_rad = np.radians(self.predict(features))
        return Track(track.columns | dict(zip(GAZE_ANGLE_COLUMNS, gaze_rad.T, strict=True)), track.meta)

    def predict(self, features: np.ndarray) -> np.ndarray:
        """Return the corrected angles (N, 2) in degrees. Columns of `features` (N, F) without a weight are ignored."""
        weights = np.array([*self.matrix, *self.appearance_deg])
        return features[:, : len(weights)] @ weights + self.offset_deg

    def to_json(self) -> dict[str, object]:
        """Return the content of a `*.calibration.json` file, with None for NaN."""
        return {
            "matrix": self.matrix,
            "offset_deg": self.offset_deg,
            "held_out_deg": None if math.isnan(self.held_out_deg) else self.held_out_deg,
            "precision_deg": None if math.isnan(self.precision_deg) else self.precision_deg,
            "targets": self.targets,
            "appearance_deg": self.appearance_deg,
        }


def stack_calibration_features(track: Track, *, with_appearance: bool) -> np.ndarray:
    """Return the gaze angles in degrees (N, 2), or the angles followed by the appearance features (N, 10)."""
    return np.hstack([track.gaze_deg, compute_appearance_features(track)]) if with_appearance else track.gaze_deg
