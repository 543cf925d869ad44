"""Conversion of stored files of earlier releases to the current formats.

Each function takes and returns plain metadata or tensors, leaves current data unchanged, and never writes a file.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

lazy from gazebio.io.labels import unify_spellings

# Tracks


def migrate_track_metadata(metadata: dict[str, Any], track_files: Mapping[str, Path]) -> dict[str, Any]:
    """Return the contents of a track's JSON sidecar with the "format" key, which gazebio 0.1 did not write.

    `track_files` maps "csv" and "parquet" to the existing files that share the sidecar. A 0.1 sidecar describes the
    most recently written one.
    """
    if "format" in metadata:
        return metadata
    newest_format = max(track_files, key=lambda name: track_files[name].stat().st_mtime_ns, default="")
    return metadata | {"format": newest_format}


# Detector, face and eye models


def migrate_network_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return a network's settings without "lids", the coefficients of the pitch formula that gazebio 0.2 used."""
    return {key: value for key, value in settings.items() if key != "lids"}


# Galleries and identity models. Identity model files of every release load without conversion.

#: The SHA-256 of the tracking models that each release shipped. A gallery still ranks probes of another release.
RELEASED_MODEL_HASHES = {
    "0.1": {
        "detector": "ae886ab3ee732d1521d74b5676ce94d7da86584b3e1382e52251098516022380",
        "face": "bbd37dedd194c8be530be0052885e33109e067065c4c192566afd8a001a38318",
        "eye": "efdb8f18ddc5ec67a706849f8e7ece139ae5d5a445e1bea450f2f42cb39df291",
    },
    "0.2": {
        "detector": "ae886ab3ee732d1521d74b5676ce94d7da86584b3e1382e52251098516022380",
        "face": "d8961212b35fa734dbbae73aade127f7a14e850b20fd8e1c6eb58e22c3d135ce",
        "eye": "4dba6ab674bb70d3e59c08d47ca3e4f40f8e1ea226684512b453ba9802cde7c5",
    },
}


def migrate_gallery_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of a gallery file, converted to version 2 if they are of version 1, which has no "format".

    The stored gaze and a trained projection of version 1 remain valid. Its matcher and thresholds do not, so the result
    has "requires_refit" set. Subject and stimulus labels are unified, and paths and extra manifest columns are dropped.
    """
    if "format" in settings:
        return settings
    rows = settings["recordings"]
    subjects = unify_spellings([row["subject"] for row in rows])
    stimuli = unify_spellings([row["stimulus"] for row in rows])
    # Sessions are not unified: matching does not use them, and an ambiguous date would make the gallery unreadable.
    recordings = [
        {
            "subject": subject,
            "session": row["session"],
            "stimulus": stimulus,
            "frames": row["frames"],
            "tracker": row["tracker"],
        }
        for row, subject, stimulus in zip(rows, subjects, stimuli, strict=True)
    ]
    return settings | {"format": 2, "recordings": recordings, "requires_refit": True}


def migrate_landmark_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return a landmark model's stored `settings` with `edges`. Those of 0.1.0 lack the key, and use the edge terms."""
    return {"edges": True, **settings}
