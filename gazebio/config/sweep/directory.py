"""A sweep's directory: the definition in `sweep.json`, which decides whether a command may resume it, and its lock."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from gazebio.config.sweep.jobs import JOB_FILE
from gazebio.errors import InputError
from gazebio.io.files import BEST_JOB_LINK, lock_path, write_json
from gazebio.io.outputs import OutputGuard

FORMAT_VERSION = 1
DEFINITION_FILE = "sweep.json"
TABLE_FILE = "sweep.csv"
PLOT_FILE = "sweep.png"
_REMEDY = "choose another output directory with -o"


@contextmanager
def lock_sweep_directory(directory: Path, definition: Mapping[str, Any]) -> Iterator[None]:
    """Lock `directory` for a new sweep, or for resuming the one with the same JSON-compatible `definition`.

    Raises `InputError` if it contains the jobs of another sweep, or a file that the sweep would replace.
    """
    definition_path = directory / DEFINITION_FILE
    with lock_path(definition_path):
        stored = _read_definition_file(directory)
        job_paths = list(directory.glob(f"*/{JOB_FILE}"))
        if stored and job_paths:
            _require_same_definition(directory, stored["definition"], definition)
        else:
            outputs = [directory / name for name in (TABLE_FILE, PLOT_FILE, BEST_JOB_LINK)] + job_paths
            for path in outputs if stored else [*outputs, definition_path]:
                OutputGuard(remedy=_REMEDY).require_replaceable(path)
            write_json(definition_path, {"format_version": FORMAT_VERSION, "id": uuid4().hex, "definition": definition})
        yield


def find_sweep_id(job_directory: Path) -> str | None:
    """Return the random ID of the sweep to which `job_directory` belongs, or None if it belongs to none."""
    stored = _read_definition_file(job_directory.parent) if (job_directory / JOB_FILE).exists() else None
    return stored["id"] if stored else None


def _read_definition_file(directory: Path) -> dict[str, Any] | None:
    """Return the content of `sweep.json`, or None if it is missing or not of this format."""
    try:
        stored = json.loads((directory / DEFINITION_FILE).read_bytes())
    except FileNotFoundError, ValueError:
        return None
    match stored:
        case {"format_version": version, "id": str(), "definition": dict()} if version == FORMAT_VERSION:
            return stored
    return None


def _require_same_definition(directory: Path, stored: Mapping[str, Any], requested: Mapping[str, Any]) -> None:
    stored_values = dict(_flatten_mapping(stored))
    requested_values = dict(_flatten_mapping(requested))
    for key in stored_values | requested_values:
        stored_value = stored_values.get(key, "unset")
        requested_value = requested_values.get(key, "unset")
        if stored_value != requested_value:
            raise InputError(
                f"{directory} contains a sweep in which {key} is {stored_value}, not {requested_value}; "
                f"resume it with its own command, or {_REMEDY}."
            )


def _flatten_mapping(mapping: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield the dotted key and the JSON text of each leaf."""
    for key, value in mapping.items():
        if isinstance(value, Mapping):
            yield from _flatten_mapping(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", json.dumps(value, default=str, ensure_ascii=False)
