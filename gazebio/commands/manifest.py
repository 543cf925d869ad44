"""Building a manifest from the file names in a directory."""

import os
import re
from pathlib import Path

from gazebio.errors import InputError
from gazebio.io.images import IMAGE_SUFFIXES
from gazebio.io.outputs import OutputGuard
from gazebio.io.paths import VIDEO_SUFFIXES, is_track_path, walk_files
from gazebio.io.table_format import TableFormat
from gazebio.io.tables import write_table
from gazebio.io.tracks import has_track_columns

_PLACEHOLDER = re.compile(r"(\{[^{}]*\}|\*\*/|\*)")
_WILDCARD_REGEXES = {"*": "[^/]*", "**/": "(?:[^/]+/)*"}
#: Backtracking time grows exponentially with the number of placeholders.
_MAX_PLACEHOLDER_COUNT = 8


def make_manifest(folder: str | Path, pattern: str, output: str | Path) -> tuple[list[dict[str, str]], list[Path]]:
    """Write a manifest of the files under `folder` that match a `pattern` like `{subject}/{session}_{stimulus}.mp4`.

    Each `{name}` becomes a column. `*` matches any text within a name, and `**/` any directories. Matching ignores
    case. Returns the rows, and the unmatched files that have the same suffix as a matched one.
    """
    directory = Path(folder)
    output = Path(output)
    guard = OutputGuard(remedy="it may contain manual edits, so delete it or choose another output path")
    guard.require_replaceable(output)
    if not directory.is_dir():
        raise InputError(f"{directory}: no such directory.")
    lazy_regex = _compile_pattern(pattern, quantifier="+?")
    greedy_regex = _compile_pattern(pattern, quantifier="+")

    files = [file for file in walk_files(directory) if _is_recording_path(file)]
    manifest_directory = output.resolve().parent
    rows = []
    unmatched_files = []
    matched_suffixes = set()
    for file in files:
        labels = _match_labels(file.relative_to(directory).as_posix(), lazy_regex, greedy_regex)
        if labels is None:
            unmatched_files.append(file)
            continue
        matched_suffixes.add(file.suffix.lower())
        relative_path = os.path.relpath(file.parent.resolve() / file.name, manifest_directory)
        rows.append({"path": Path(relative_path).as_posix(), **labels})

    if not rows:
        hint = f'the first is "{files[0].relative_to(directory).as_posix()}"' if files else "it has no recordings"
        raise InputError(f'{directory}: no file matches the pattern "{pattern}"; {hint}.')
    write_table(output, rows)
    return rows, [file for file in unmatched_files if file.suffix.lower() in matched_suffixes]


def _is_recording_path(path: Path) -> bool:
    if path.suffix.lower() == ".json":  # most are the metadata of a track
        return has_track_columns(path, TableFormat(layout="jspsych"))
    return is_track_path(path) or path.suffix.lower() in VIDEO_SUFFIXES + IMAGE_SUFFIXES


def _match_labels(name: str, lazy_regex: re.Pattern[str], greedy_regex: re.Pattern[str]) -> dict[str, str] | None:
    """Return the labels in `name`, or None without a match. The pattern is ambiguous if the two regexes disagree."""
    lazy_match = lazy_regex.fullmatch(name)
    greedy_match = greedy_regex.fullmatch(name)
    if not lazy_match or not greedy_match:
        return None
    if lazy_match.groupdict() != greedy_match.groupdict():
        raise InputError(
            f'"{name}" matches the pattern both as {lazy_match.groupdict()} and as {greedy_match.groupdict()}; '
            "make the pattern more specific, or rename the file."
        )
    return lazy_match.groupdict()


def _compile_pattern(pattern: str, quantifier: str) -> re.Pattern[str]:
    """Translate `pattern` to a regex in which each `{name}` is a named group with this `quantifier`."""
    tokens = _PLACEHOLDER.split(pattern.replace("\\", "/").removeprefix("./"))
    literals = tokens[0::2]
    placeholders = tokens[1::2]
    if len(placeholders) > _MAX_PLACEHOLDER_COUNT:
        raise InputError(f'pattern "{pattern}" exceeds the limit of {_MAX_PLACEHOLDER_COUNT} names and wildcards.')
    for placeholder, separator in zip(placeholders[:-1], literals[1:-1], strict=True):
        if not separator and placeholder != "**/":
            raise InputError(f'pattern "{pattern}" has adjacent names or wildcards; put text after {placeholder}.')

    regex = re.escape(literals[0])
    column_names = set()
    for placeholder, literal in zip(placeholders, literals[1:], strict=True):
        name = placeholder[1:-1].strip().lower()
        if placeholder in _WILDCARD_REGEXES:
            regex += _WILDCARD_REGEXES[placeholder]
        elif not name.isidentifier() or name == "path":
            raise InputError(f'pattern "{pattern}": {placeholder} cannot be a column; use a name such as {{subject}}.')
        elif name in column_names:
            regex += f"(?P={name})"
        else:
            regex += f"(?P<{name}>[^/]{quantifier})"
            column_names.add(name)
        regex += re.escape(literal)
    return re.compile(regex, re.IGNORECASE)
