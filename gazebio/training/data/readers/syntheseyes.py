"""SynthesEyes: rendered eyes, each with a pickle of its landmarks, gaze and head pose."""

import io
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

import numpy as np
from pydantic import BaseModel

from gazebio.models.scheme import EYE_28
from gazebio.training.data.label_errors import report_label_errors
from gazebio.training.data.readers.files import find_files, find_image_for_label, read_label_bytes
from gazebio.training.data.samples import ImageSample

LANDMARK_GROUPS = ("iris", "lids", "pupil")  # In the order of EYE_28.


class _SynthesEyesLabels(BaseModel):
    look_vec: tuple[float, float, float]
    ldmks: dict[str, list[list[float]]]
    head_pose: list[list[float]] = []


class _BuiltinsOnlyUnpickler(pickle.Unpickler):
    """An unpickler that imports nothing, so a label file cannot execute code."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it references {module}.{name}, but only built-in types are allowed")


def read_syntheseyes(root: Path) -> Iterator[ImageSample]:
    """Yield one eye per `.pkl` file. The subject is the head model."""
    for path in find_files(root, "*.pkl"):
        with report_label_errors(path):
            labels = _SynthesEyesLabels.model_validate(_load_pickle(path))
            # Pixel coordinates start at the corner of the first pixel, and the 3D axes are the renderer's.
            points = _concatenate_landmarks(labels, dimension_count=2) - 0.5
            points_3d = -_concatenate_landmarks(labels, dimension_count=3)[:, [0, 2, 1]]
            yield ImageSample(
                find_image_for_label(path),
                subject=path.stem.split("_")[0],
                points=points,
                points_3d=points_3d,
                gaze=np.array(labels.look_vec),
                head_direction=-np.reshape(labels.head_pose, (3, 3))[:, 2] if labels.head_pose else None,
                label_location=str(path),
            )


def _concatenate_landmarks(labels: _SynthesEyesLabels, dimension_count: int) -> np.ndarray:
    """Return the landmarks (28, dimension_count) of all groups."""
    keys = [f"ldmks_{group}_{dimension_count}d" for group in LANDMARK_GROUPS]
    for key in keys:
        if key not in labels.ldmks:
            raise ValueError(f'the field "{key}" is missing')
    return np.concatenate([labels.ldmks[key] for key in keys]).reshape(len(EYE_28), dimension_count)


def _load_pickle(path: Path) -> object:
    try:
        return _BuiltinsOnlyUnpickler(io.BytesIO(read_label_bytes(path)), encoding="latin1").load()
    except (pickle.UnpicklingError, EOFError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"the pickle cannot be loaded: {error}") from error
