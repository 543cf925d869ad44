"""Corrections for the ways in which OpenFace's CSV differs from a gazebio track."""

from pathlib import Path

import numpy as np

from gazebio.errors import InputError

#: FaceLandmarkImg writes these columns and no timestamp, with one row per face in the image.
SINGLE_IMAGE_COLUMNS = frozenset({"face", "confidence"})


def convert_single_image_columns(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the `columns` of FaceLandmarkImg with `face` renamed to `face_id`, and a `timestamp` of zero."""
    face_ids = columns["face"]
    other_columns = {name: values for name, values in columns.items() if name != "face"}
    return {"face_id": face_ids, "timestamp": np.zeros(len(face_ids))} | other_columns


def select_face(path: Path, columns: dict[str, np.ndarray], face_id: int | None) -> dict[str, np.ndarray]:
    """Return the rows of `columns` for `face_id`, which may be None if the file at `path` has at most one face."""
    if "face_id" not in columns:
        return columns
    face_ids = np.unique(columns["face_id"])
    if face_id is None and len(face_ids) <= 1:
        return columns
    if face_id not in face_ids:
        choices = ", ".join(f"{choice:g}" for choice in face_ids[:10])
        raise InputError(f"{path}: contains the faces {choices}; choose one with table.face_id=N.")
    face_mask = columns["face_id"] == face_id
    return {name: values[face_mask] for name, values in columns.items()}


def repair_zero_timestamps(path: Path, times_s: np.ndarray, rate_hz: float | None) -> np.ndarray:
    """Return `times_s` (N,) with trailing zeros extrapolated at the mean rate, or at `rate_hz` if all are zero.

    OpenFace writes zero for every image of a sequence, and for the last frames that a video decoder buffers.
    """
    valid_times_s = np.trim_zeros(times_s, "b")
    missing_count = len(times_s) - len(valid_times_s)
    if len(times_s) < 2 or not missing_count:
        return times_s
    if len(valid_times_s) > 1:
        interval_s = np.ptp(valid_times_s) / (len(valid_times_s) - 1)
        return np.append(valid_times_s, valid_times_s[-1] + interval_s * np.arange(1, missing_count + 1))
    if not rate_hz:
        raise InputError(f"{path}: the timestamps are zero; set table.rate_hz to the frame rate.")
    return np.arange(len(times_s)) / rate_hz
