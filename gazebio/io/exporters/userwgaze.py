"""Writer of the UserWGaze table, whose layout `gazebio.io.importers.userwgaze` describes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gazebio.io.importers.userwgaze import LABEL_NAMES
from gazebio.io.manifest import Recording
from gazebio.io.tables import write_table


def write_userwgaze(path: Path, recordings: Sequence[Recording], vectors: np.ndarray) -> None:
    """Write one row per recording. `vectors` (recordings, 3, frames) is at `USERWGAZE_RATE_HZ`, and 0 if missing."""
    frame_numbers = range(1, vectors.shape[2] + 1)
    names = [*LABEL_NAMES, *(f"{axis}{frame}" for axis in "xyz" for frame in frame_numbers)]
    flat_vectors = vectors.reshape(len(vectors), -1).astype(float).round(6).tolist()
    rows = []
    for recording, values in zip(recordings, flat_vectors, strict=True):
        age = recording.extra.get("age")
        gender = recording.extra.get("gender")
        labels = [recording.name, age, gender, recording.subject, recording.session, recording.stimulus]
        rows.append(dict(zip(names, [*labels, *values], strict=True)))
    write_table(path, rows, names)
