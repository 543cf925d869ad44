"""The stimulus files of a study, and the names of the outputs that pool a stimulus's recordings."""

import re
from collections.abc import Sequence
from itertools import takewhile
from operator import eq
from pathlib import Path

from gazebio.errors import InputError
from gazebio.io.images import IMAGE_SUFFIXES
from gazebio.io.labels import extract_stimulus_directories, extract_stimulus_name, normalize_label
from gazebio.io.manifest import Recording
from gazebio.io.paths import VIDEO_SUFFIXES, build_output_stems, walk_files

_MAX_NAME_CHARS = 60


def find_stimulus_file(stimulus: Path, label: str) -> Path:
    """Return the file `stimulus` or, if it is a directory, its image or video for the stimulus `label`.

    The best match is the file's relative path or name, then its stem, then the stem of the file that `label` names.
    Among equal matches in several subdirectories, the directories in `label` decide.
    """
    if not stimulus.is_dir():
        return stimulus
    files = [path for path in walk_files(stimulus) if path.suffix.lower() in VIDEO_SUFFIXES + IMAGE_SUFFIXES]
    comparisons = [
        ([path.relative_to(stimulus).as_posix() for path in files], label),
        ([path.relative_to(stimulus).with_suffix("").as_posix() for path in files], label),
        ([path.name for path in files], label),
        ([path.stem for path in files], label),
        ([path.stem for path in files], extract_stimulus_name(label)),
    ]
    for names, expected_name in comparisons:
        expected_key = normalize_label(expected_name)
        matches = [path for path, name in zip(files, names, strict=True) if normalize_label(name) == expected_key]
        if matches:
            return _select_by_directory(matches, label)
    raise InputError(f'{stimulus}: no image or video for the stimulus "{label}"; add one, such as "{label}.png".')


def _select_by_directory(paths: Sequence[Path], label: str) -> Path:
    """Return the first of `paths` in the directory that shares the most trailing names with the path in `label`."""
    expected_names = [normalize_label(name) for name in reversed(extract_stimulus_directories(label))]

    def count_shared_names(path: Path) -> int:
        names = map(normalize_label, reversed(path.absolute().parent.parts))
        return sum(takewhile(bool, map(eq, names, expected_names, strict=False)))

    best_path, *other_paths = sorted(paths, key=count_shared_names, reverse=True)
    for path in other_paths:
        if path.parent != best_path.parent and count_shared_names(path) == count_shared_names(best_path):
            raise InputError(
                f'the stimulus "{label}" matches both {best_path} and {path}; '
                "label it with the file's path within the stimulus directory, or remove one file."
            )
    return best_path


def build_stimulus_stems(labels: Sequence[str]) -> list[Path]:
    """Return a unique file name without suffix for each stimulus in `labels`; "all" for the empty label."""
    file_names = [re.sub(r"[^\w -]", "_", label or "all")[:_MAX_NAME_CHARS] + ".png" for label in labels]
    # Distinct labels can give the same file name, so they pass through the disambiguation of recording names.
    return build_output_stems([Recording(Path(file_name), "") for file_name in file_names])
