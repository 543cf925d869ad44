"""File types by suffix, directory traversal, and the output names of recordings."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gazebio.io.images import SEQUENCE_NUMBER_PATTERN, get_natural_sort_key
from gazebio.io.manifest import Recording
from gazebio.io.tracks import TRACK_SUFFIXES

#: One path, or several.
Paths = str | Path | Iterable[str | Path]

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".webm", ".mkv", ".avi", ".wmv", ".asf", ".flv", ".ogv"),
    *(".mpg", ".mpeg", ".m2v", ".vob", ".ts", ".mts", ".m2ts", ".mxf", ".dv", ".y4m", ".mjpeg", ".mjpg", ".h264"),
)


def is_track_path(path: Path) -> bool:
    """Return whether `path` has the suffix of a table, which is read as a track and not tracked."""
    return path.name.lower().endswith(TRACK_SUFFIXES)


def list_paths(paths: Paths) -> list[str | Path]:
    """Return `paths` as a list."""
    return [paths] if isinstance(paths, str | Path) else list(paths)


def append_suffix(stem: Path, suffix: str) -> Path:
    """Return `stem` with `suffix` appended. Unlike `Path.with_suffix`, this keeps the ".1" of "take.1"."""
    return stem.with_name(stem.name + suffix)


def walk_files(directory: Path) -> Iterator[Path]:
    """Yield the files under `directory` in natural order, following links and skipping hidden entries."""
    visited = set()
    for parent, directory_names, file_names in os.walk(directory, followlinks=True):
        visited.add(os.path.realpath(parent))
        unvisited = [name for name in directory_names if os.path.realpath(os.path.join(parent, name)) not in visited]
        directory_names[:] = _sort_visible_names(unvisited)
        yield from (Path(parent, name) for name in _sort_visible_names(file_names))


def build_output_stems(recordings: Sequence[Recording], tags: Sequence[str] = ()) -> list[Path]:
    """Return a relative path without suffix for each recording, unique even on a case-insensitive file system.

    The directory tree is mirrored. A name ends with the recording's trial, time range, region and entry in `tags`, if
    it has them. Colliding names get their directory's name or their file type, and failing that a number.
    """
    stems = [_build_stem(recording) for recording in recordings]
    for index, tag in enumerate(tags):
        if tag:
            stems[index] = append_suffix(stems[index], f"_{tag}")
    stems = _qualify_collisions(stems, recordings)
    return _number_collisions(stems)


def _sort_visible_names(names: Iterable[str]) -> list[str]:
    return sorted((name for name in names if not name.startswith(".")), key=get_natural_sort_key)


def _build_stem(recording: Recording) -> Path:
    path = Path(os.path.abspath(recording.path))
    root = Path(os.path.abspath(recording.root_directory or path.parent))
    directory = path.parent.relative_to(root) if path.parent.is_relative_to(root) else Path()

    name = Path(path.name.removesuffix(".gz")).stem
    is_image_sequence = SEQUENCE_NUMBER_PATTERN.search(name) and not os.path.exists(path)
    if is_image_sequence:
        name = SEQUENCE_NUMBER_PATTERN.sub("", name).strip("_-. ") or path.parent.name
    # ".partial" is reserved for the track of a truncated video.
    name = re.sub(r"(?i)\.(partial)$", r"_\1", name) or "recording"

    if recording.trial is not None:
        name += f"_trial{recording.trial}"
    if recording.start_s is not None or recording.end_s is not None:
        end = "end" if recording.end_s is None else f"{recording.end_s:.13g}s"
        name += f"_{recording.start_s or 0:.13g}s-{end}"
    if recording.region:
        name += "_region" + "-".join(f"{value:g}" for value in recording.region)
    return directory / name


def _qualify_collisions(stems: Sequence[Path], recordings: Sequence[Recording]) -> list[Path]:
    """Add the directory name and the file type to equal stems, where their recordings differ in those."""
    indices_by_key = defaultdict(list)
    for index, stem in enumerate(stems):
        indices_by_key[_get_collision_key(stem)].append(index)

    qualified = list(stems)
    for indices in indices_by_key.values():
        files = [recordings[index].path.absolute() for index in indices]
        directories_differ = len({file.parent for file in files}) > 1
        suffixes_differ = len({file.suffix.lower() for file in files}) > 1
        for index, file in zip(indices, files, strict=True):
            directory_name = file.parent.name if directories_differ else ""
            file_type = file.suffix.removeprefix(".") if suffixes_differ else ""
            name = "_".join(filter(None, [directory_name, stems[index].name, file_type]))
            qualified[index] = stems[index].with_name(name)
    return qualified


def _number_collisions(stems: Sequence[Path]) -> list[Path]:
    """Append the first unused of "_2", "_3", ... to each repeated stem."""
    used_keys = set(map(_get_collision_key, stems))
    counts = Counter[str]()
    unique_stems = []
    for stem in stems:
        key = _get_collision_key(stem)
        counts[key] += 1
        if counts[key] > 1:
            while _get_collision_key(append_suffix(stem, f"_{counts[key]}")) in used_keys:
                counts[key] += 1
            stem = append_suffix(stem, f"_{counts[key]}")
            used_keys.add(_get_collision_key(stem))
        unique_stems.append(stem)
    return unique_stems


def _get_collision_key(stem: Path) -> str:
    return unicodedata.normalize("NFC", str(stem)).casefold()
