"""Eye appearance features for calibration: iris position and eyelid height, from the eye landmarks."""

import numpy as np

from gazebio.io.tracks import GAZE_VECTOR_COLUMNS, POINTS_PER_EYE, Track

#: Indices into an eye's 28 landmarks: the image-left and image-right corner, the iris, and the upper and lower lid.
_LANDMARK_GROUPS = ([8], [14], [0, 2, 4, 6], [10, 11, 12], [16, 17, 18])
_GROUP_BOUNDARIES = np.cumsum([len(group) for group in _LANDMARK_GROUPS[:-1]])
_LANDMARK_COLUMNS = tuple(
    f"eye_lmk_{axis}_{eye * POINTS_PER_EYE + index}"
    for eye in (0, 1)
    for group in _LANDMARK_GROUPS
    for index in group
    for axis in "xy"
)
#: The x component of each eye's gaze vector, which is NaN while that eye is closed or occluded.
_EYE_GAZE_COLUMNS = GAZE_VECTOR_COLUMNS[::3]
#: The typical change of a feature when gaze crosses the screen, in eye widths.
_FEATURE_SCALE = 0.03

APPEARANCE_COLUMNS = (*_LANDMARK_COLUMNS, *_EYE_GAZE_COLUMNS)


def has_appearance(track: Track) -> bool:
    """Return whether `track` has the eye landmarks that `compute_appearance_features` needs."""
    return all(name in track.columns for name in _LANDMARK_COLUMNS)


def compute_appearance_features(track: Track) -> np.ndarray:
    """Return iris x, iris y, upper lid y and lower lid y for both eyes (N, 8), relative to each eye's corners.

    The features of a closed or occluded eye are imputed from the other eye, plus their median difference.
    """
    features = _compute_eye_features(track)
    valid_mask = np.isfinite(features).all(1)
    if _EYE_GAZE_COLUMNS[0] in track.columns:
        valid_mask &= np.isfinite(track.stack_columns(_EYE_GAZE_COLUMNS))

    other_eye_features = features[..., ::-1]
    binocular_mask = valid_mask.all(1)
    offsets = np.median((features - other_eye_features)[binocular_mask], axis=0) if binocular_mask.any() else 0
    return np.where(valid_mask[:, None], features, other_eye_features + offsets).reshape(len(track), -1)


def _compute_eye_features(track: Track) -> np.ndarray:
    """Return the features as (N, 4 features, 2 eyes), without imputation."""
    # With points as complex numbers, dividing by the corner-to-corner vector removes both roll and scale.
    landmarks = track.stack_columns(_LANDMARK_COLUMNS).view(complex).reshape(len(track), 2, -1)
    groups = np.split(landmarks, _GROUP_BOUNDARIES, axis=-1)
    left_corner, right_corner, *centroids = (group.mean(-1) for group in groups)
    origin = (left_corner + right_corner) / 2
    with np.errstate(invalid="ignore", divide="ignore"):
        iris, upper_lid, lower_lid = ((centroid - origin) / (right_corner - left_corner) for centroid in centroids)
    return np.stack([iris.real, iris.imag, upper_lid.imag, lower_lid.imag], 1) / _FEATURE_SCALE
