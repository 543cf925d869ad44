"""Building a landmark scheme from `data.scheme`. What the user omits is inferred from the labels' mean shape."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from pydantic import BaseModel, ValidationError
from scipy.optimize import linear_sum_assignment

from gazebio.errors import InputError, suggest_choice
from gazebio.models.head_shape import load_head_shape
from gazebio.models.scheme import EYE_28, FACE_68, WFLW_98, LandmarkScheme
from gazebio.training.data.procrustes import align_shapes, convert_to_complex, fit_similarity
from gazebio.training.data.readers.files import read_label_text

NAMED_SCHEMES = {"face68": FACE_68, "wflw98": WFLW_98, "eye28": EYE_28}
MIRROR_TOLERANCE = 0.15  # A fraction of the mean shape's radius.
HEAD_TOLERANCE = 0.09  # A fraction of the distance between the outer eye corners.


class SchemeConfig(BaseModel, extra="forbid"):
    """A user's scheme: `corners` and `head` as in `LandmarkScheme`, and the 0-based pairs that `mirror` swaps."""

    corners: tuple[int, int, int, int] | None = None
    head: list[tuple[int, int]] | None = None
    mirror: list[tuple[int, int]] | None = None


def is_eye_scheme(scheme: LandmarkScheme) -> bool:
    """Return whether `scheme` is that of an eye model, which also predicts gaze and openness."""
    return tuple(scheme.mirror) == tuple(EYE_28.mirror) and tuple(scheme.corners) == tuple(EYE_28.corners)


def load_scheme_config(scheme: str | Mapping[str, Any]) -> SchemeConfig:
    """Return the config in a mapping or a YAML file; "auto" gives an empty one."""
    if scheme == "auto":
        return SchemeConfig()
    location = scheme if isinstance(scheme, str) else "data.scheme"
    try:
        return SchemeConfig.model_validate(_read_scheme_file(scheme) if isinstance(scheme, str) else scheme)
    except ValidationError as error:
        details = error.errors()[0]
        cause = ": ".join(map(str, (location, *details["loc"][:1], details["msg"])))
        raise InputError(f"{cause}. A scheme has corners (four indices), head and mirror (lists of pairs).") from None


def build_scheme(config: SchemeConfig, mean_shape: np.ndarray, *, mirror: bool) -> LandmarkScheme:
    """Return the scheme of labels with `mean_shape` (n, 2).

    Without `mirror`, training never flips an image, so mirror pairs are not inferred.
    """
    _check_scheme_config(config, mean_shape)
    if mirror and config.mirror is None:
        mirror_indices = infer_mirror_indices(mean_shape)
    else:
        mirror_indices = list(range(len(mean_shape)))
        for first, second in config.mirror or ():
            mirror_indices[first], mirror_indices[second] = second, first

    if config.corners is not None:
        head_pairs = config.head or infer_head_pairs(mean_shape, config.corners)
        return LandmarkScheme(tuple(mirror_indices), config.corners, tuple(head_pairs))

    # Without eye corners, the outermost points define the crop's roll and the unit of landmark error.
    leftmost = int(mean_shape[:, 0].argmin())
    rightmost = mirror_indices[leftmost]
    if rightmost == leftmost:
        rightmost = int(mean_shape[:, 0].argmax())
    return LandmarkScheme(tuple(mirror_indices), (leftmost, rightmost))


def infer_mirror_indices(mean_shape: np.ndarray) -> list[int]:
    """Return each point's mirror counterpart, by alternately matching and aligning the flipped `mean_shape`."""
    shape = convert_to_complex(mean_shape)
    flipped_shape = -shape.conj()
    for _ in range(5):
        _, indices = linear_sum_assignment(np.abs(flipped_shape[:, None] - shape) ** 2)
        flipped_shape = align_shapes(flipped_shape, shape[indices])
    is_involution = (indices[indices] == np.arange(len(indices))).all()
    if not is_involution or np.abs(flipped_shape - shape[indices]).max() > MIRROR_TOLERANCE:
        raise InputError(
            "The labels' mean shape is not symmetric, so its mirror pairs cannot be inferred; "
            "list them under `mirror` in data.scheme, or set data.jitter.mirror=false."
        )
    return indices.tolist()


def infer_head_pairs(mean_shape: np.ndarray, corners: Sequence[int]) -> list[tuple[int, int]]:
    """Return pairs of a scheme index and a rigid point of the 3D head that are mutual nearest neighbours.

    The shapes are aligned first by their eye `corners`, and then once more by the resulting pairs.
    """
    shape = convert_to_complex(mean_shape)
    head_shape = convert_to_complex(load_frontal_head_shape())
    outer_corner_distance = abs(head_shape[FACE_68.corners[0]] - head_shape[FACE_68.corners[-1]])
    rigid_indices = [head_index for _, head_index in FACE_68.head if head_index not in FACE_68.corners]
    corner_pairs = list(zip(corners, FACE_68.corners, strict=True))

    pairs = corner_pairs
    for _ in range(2):
        scheme_indices, head_indices = np.array(pairs).T
        scaled_rotation, translation = fit_similarity(shape[scheme_indices], head_shape[head_indices])
        aligned_shape = scaled_rotation * shape + translation
        distances = np.abs(aligned_shape[:, None] - head_shape) / outer_corner_distance
        pairs = corner_pairs.copy()
        for head_index in rigid_indices:
            scheme_index = int(distances[:, head_index].argmin())
            is_mutual = distances[scheme_index].argmin() == head_index
            if is_mutual and distances[scheme_index, head_index] < HEAD_TOLERANCE:
                pairs.append((scheme_index, head_index))
    return pairs


def load_frontal_head_shape() -> np.ndarray:
    """Return the frontal orthographic projection (68, 2) of the mean 3D head."""
    return load_head_shape().mean[:, :2].double().numpy()


def _read_scheme_file(path: str) -> object:
    if not Path(path).is_file():
        suggestion = suggest_choice(path, [*NAMED_SCHEMES, "auto"])
        raise InputError(f"data.scheme={path} is neither a file nor a scheme name. {suggestion}")
    try:
        return yaml.safe_load(read_label_text(Path(path)))
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML ({' '.join(str(error).split())}).") from error


def _check_scheme_config(config: SchemeConfig, mean_shape: np.ndarray) -> None:
    """Raise `InputError` unless every point is labelled somewhere and the indices in `config` fit `mean_shape`."""
    unlabelled_indices = np.flatnonzero(np.isnan(mean_shape[:, 0])).tolist()
    if unlabelled_indices:
        raise InputError(
            f"No sample labels the points {unlabelled_indices}; drop them with the source's `points` setting."
        )

    corners = list(config.corners or ())
    head_pairs = config.head or []
    mirrored_indices = [index for pair in config.mirror or () for index in set(pair)]
    for index in (*corners, *(scheme_index for scheme_index, _ in head_pairs), *mirrored_indices):
        if not 0 <= index < len(mean_shape):
            raise InputError(f"data.scheme names point {index}, but the labels have points 0 to {len(mean_shape) - 1}.")
    for _, head_index in head_pairs:
        if not 0 <= head_index < len(FACE_68):
            raise InputError(f"data.scheme: head point {head_index} is outside the range 0 to {len(FACE_68) - 1}.")
    if len(mirrored_indices) != len(set(mirrored_indices)):
        raise InputError(f"data.scheme: mirror={config.mirror}, but a point may be in at most one mirror pair.")
    if (np.diff(mean_shape[corners, 0]) <= 0).any():
        raise InputError(f"data.scheme: corners={corners} must be ordered from left to right in the image.")
