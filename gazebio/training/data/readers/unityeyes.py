"""UnityEyes: rendered eyes, each with a JSON file of its landmarks and gaze."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from pydantic import AliasPath, BaseModel, Field

from gazebio.io.images import read_image_size
from gazebio.models.scheme import EYE_28, IRIS, LIDS
from gazebio.training.data.label_errors import report_label_errors
from gazebio.training.data.readers.files import find_files, find_image_for_label, read_label_text
from gazebio.training.data.samples import ImageSample

POINTS_PER_LID = 6


class _UnityEyesLabels(BaseModel):
    interior_margin_2d: list[str] = Field(min_length=16)
    caruncle_2d: list[str] = Field(min_length=7)
    iris_2d: list[str] = Field(min_length=32)
    look_vec: str = Field(validation_alias=AliasPath("eye_details", "look_vec"))
    skin_texture: str = Field(validation_alias=AliasPath("eye_region_details", "primary_skin_texture"))


def read_unityeyes(root: Path) -> Iterator[ImageSample]:
    """Yield one eye per JSON file. The subject is the skin texture, and the pupil is unlabelled."""
    for path in find_files(root, "*.json"):
        with report_label_errors(path):
            text = read_label_text(path)
            if '"interior_margin_2d"' not in text:
                continue
            labels = _UnityEyesLabels.model_validate_json(text)
            image_path = find_image_for_label(path)
            _, image_height = read_image_size(image_path)
            yield ImageSample(
                image_path,
                subject=labels.skin_texture.removesuffix("_color"),
                points=_convert_landmarks(labels, image_height),
                gaze=_parse_vectors([labels.look_vec])[0, :3] * (1, -1, 1),
                label_location=str(path),
            )


def _convert_landmarks(labels: _UnityEyesLabels, image_height: int) -> np.ndarray:
    """Return the landmarks (28, 2) of the `EYE_28` scheme in image pixels."""
    # UnityEyes' y axis points up from the bottom edge of the image.
    origin = np.array([0, image_height]) - 0.5
    margin, caruncle, iris = (
        origin + _parse_vectors(texts)[:, :2] * (1, -1)
        for texts in (labels.interior_margin_2d, labels.caruncle_2d, labels.iris_2d)
    )
    inner_corner = caruncle[6]
    upper_lid = _resample_polyline(np.vstack([inner_corner, margin[1:9]]), POINTS_PER_LID)
    lower_lid = _resample_polyline(np.vstack([margin[8:], inner_corner]), POINTS_PER_LID)

    points = np.full((len(EYE_28), 2), np.nan)
    points[IRIS] = iris[::4]
    points[LIDS] = np.vstack([upper_lid, lower_lid])
    return points


def _parse_vectors(texts: Sequence[str]) -> np.ndarray:
    """Parse strings such as "(1.5, 2.0, 3.0)" into the rows of an array."""
    return np.array([text.strip("()").split(",") for text in texts], float)


def _resample_polyline(vertices: np.ndarray, point_count: int) -> np.ndarray:
    """Return `point_count` points at equal arc lengths along `vertices`, including its start but not its end."""
    arc_lengths = np.linalg.norm(np.diff(vertices, axis=0, prepend=vertices[:1]), axis=1).cumsum()
    target_lengths = np.arange(point_count) * arc_lengths[-1] / point_count
    return np.stack([np.interp(target_lengths, arc_lengths, coordinates) for coordinates in vertices.T], 1)
