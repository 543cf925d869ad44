"""Removal of subject names and paths from the config that a run logs."""

import os
import re
import zlib
from collections.abc import Mapping
from typing import Any

_SUBJECT_KEYS = ("validate", "subjects")
# A value under these keys is a path or a pattern of paths, even if it looks like a word, as in `folder: p07`.
_PATH_KEY_PATTERN = re.compile(
    r"(.*_)?(root|folder|path|file|dir|directory|manifest|weights|start|teacher|calibration|targets|pattern|person)s?"
)
# The values of these keys are never paths, although "val/error", "face" and "my.Class" can look like one.
_NON_PATH_KEYS = ("kind", "metric", "monitor", "_target_", "format")
_KEYWORDS = ("shipped", ".", "", "folder", "image")
_PATH_VALUE_PATTERN = re.compile(r"[/\\*]|\.[a-z]\w{1,3}$|\.(safetensors|parquet)$", re.IGNORECASE)


def redact_personal_data(value: Any, key: str = "", *, is_path: bool = False) -> Any:
    """Return the config `value` with each subject list replaced by its length, and each path by its CRC-32.

    Paths are recognized by their key or by their form, at any depth of mappings and lists.
    """
    is_path = is_path or bool(_PATH_KEY_PATTERN.fullmatch(key))
    if isinstance(value, Mapping):
        return {name: redact_personal_data(child, str(name), is_path=is_path) for name, child in value.items()}
    if isinstance(value, list | tuple):
        if key in _SUBJECT_KEYS:
            return f"{len(value)} people"
        return [redact_personal_data(item, key, is_path=is_path) for item in value]
    if not isinstance(value, str | os.PathLike) or key in _NON_PATH_KEYS or value in _KEYWORDS:
        return value
    if is_path or key in _SUBJECT_KEYS or _PATH_VALUE_PATTERN.search(str(value)) or os.path.exists(value):
        return f"path {zlib.crc32(os.fsencode(value)):08x}"
    return value
