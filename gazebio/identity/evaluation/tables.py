"""The rows of probes.csv and scores.csv, in the order of the samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gazebio.identity.evaluation.metrics import ScoreMatrix
from gazebio.identity.samples import BiometricSample

#: The manifest columns that identify a probe. Clips of one file differ only in start and end.
PROBE_KEY_COLUMNS = ("path", "subject", "session", "stimulus", "start", "end")


def build_probe_rows(
    samples: Sequence[BiometricSample], subjects: Sequence[str], matrix: ScoreMatrix
) -> list[dict[str, Any]]:
    """Return a row for each probe, with its best match, the rank of its true subject and its extra manifest columns."""
    rows = []
    for row_index in np.argsort(matrix.probe_indices):
        probe = samples[matrix.probe_indices[row_index]]
        best_class = matrix.ranked_classes[row_index, 0]
        row = _get_key_columns(probe) | {
            "match": subjects[best_class],
            "score": float(matrix.scores[row_index, best_class]),
            "rank": int(matrix.ranks[row_index]),
        }
        extra_columns = {name: value for name, value in probe.recording.extra.items() if name not in row}
        rows.append(row | extra_columns)
    return rows


def build_score_rows(
    samples: Sequence[BiometricSample], subjects: Sequence[str], matrix: ScoreMatrix
) -> list[dict[str, Any]]:
    """Return a row for each pair of a probe and a subject who is enrolled in its fold."""
    rows = []
    for row_index in np.argsort(matrix.probe_indices):
        key_columns = _get_key_columns(samples[matrix.probe_indices[row_index]])
        scores = matrix.scores[row_index]
        for class_index in np.flatnonzero(np.isfinite(scores)):
            kind = "genuine" if class_index == matrix.true_classes[row_index] else "impostor"
            score = float(scores[class_index])
            rows.append(key_columns | {"against": subjects[class_index], "kind": kind, "score": score})
    return rows


def _get_key_columns(probe: BiometricSample) -> dict[str, Any]:
    manifest_row = probe.recording.manifest_row
    return {name: manifest_row[name] for name in PROBE_KEY_COLUMNS if manifest_row[name] is not None}
