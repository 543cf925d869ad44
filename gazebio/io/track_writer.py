"""Writing of a track and its JSON sidecar.

`a.csv` and `a.parquet` share the sidecar `a.json`. Its top level is the metadata of the file written last, and its key
"beside" maps the other format to that file's metadata.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from gazebio.errors import TruncatedVideoError
from gazebio.io.files import write_atomically, write_json
from gazebio.io.migrations import migrate_track_metadata
from gazebio.io.numeric_writer import ColumnChunk, write_csv, write_parquet
from gazebio.io.tracks import TRACK_FORMAT_VERSION

TRACK_FORMATS = ("csv", "parquet")


def get_partial_path(path: Path) -> Path:
    """Return the path for the track of a truncated recording: `a.csv` becomes `a.partial.csv`."""
    return path.with_suffix(f".partial{path.suffix}")


def write_track(path: Path, chunks: Iterable[ColumnChunk], metadata: Mapping[str, Any]) -> Path:
    """Stream `chunks` to `path` as CSV or Parquet, according to its suffix, then write `metadata` to the sidecar.

    If `chunks` raises TruncatedVideoError, the rows so far are saved at `get_partial_path(path)` and the error is
    re-raised. An existing track at `path` is then left unchanged.
    """
    partial_path = get_partial_path(path)
    track_format = path.suffix[1:].lower()
    previous_metadata = {file: read_metadata_by_format(file) or {} for file in (path, partial_path)}
    truncation_error = _write_rows(partial_path, track_format, chunks)

    output_path = partial_path
    if truncation_error is None:
        output_path = partial_path.replace(path)
        has_other_partial_track = bool(previous_metadata[partial_path].keys() - {track_format})
        if not has_other_partial_track:
            partial_path.with_suffix(".json").unlink(missing_ok=True)

    sidecar = {"format_version": TRACK_FORMAT_VERSION, **metadata, "format": track_format}
    if truncation_error:
        sidecar["partial"] = str(truncation_error)
    other_formats = {name: entry for name, entry in previous_metadata[output_path].items() if name != track_format}
    if other_formats:
        sidecar["beside"] = other_formats
    write_json(output_path.with_suffix(".json"), sidecar)

    if truncation_error:
        raise truncation_error
    return path


def read_metadata_by_format(path: Path) -> dict[str, dict[str, Any]] | None:
    """Return the metadata of each existing track that shares the sidecar of `path`, keyed by format.

    The result is empty if there is no sidecar, and None if a JSON file of that name is not a gazebio sidecar.
    """
    candidates = {name: path.with_suffix(f".{name}") for name in TRACK_FORMATS}
    track_files = {name: file for name, file in candidates.items() if file.exists()}
    try:
        sidecar = dict(json.loads(path.with_suffix(".json").read_bytes()))
    except FileNotFoundError:
        return {}
    except ValueError, TypeError:
        return None
    if not isinstance(sidecar.get("source"), str):
        return None
    sidecar = migrate_track_metadata(sidecar, track_files)
    metadata_by_format = sidecar.pop("beside", {}) | {sidecar["format"]: sidecar}
    return {name: metadata_by_format[name] for name in track_files if name in metadata_by_format}


def _write_rows(path: Path, track_format: str, chunks: Iterable[ColumnChunk]) -> TruncatedVideoError | None:
    """Write `chunks` to `path` atomically, and return the TruncatedVideoError that ended them early, if any."""
    truncation_error = None

    def iterate_until_truncated() -> Iterator[ColumnChunk]:
        nonlocal truncation_error
        try:
            yield from chunks
        except TruncatedVideoError as error:
            truncation_error = error

    write_chunks = write_parquet if track_format == "parquet" else write_csv
    with write_atomically(path) as temporary_path:
        write_chunks(temporary_path, iterate_until_truncated())
    return truncation_error
