"""What a dataset's directory and file names imply: its test split, its subjects, and the copies of one photo."""

import re
from collections.abc import Iterable
from itertools import takewhile
from pathlib import PurePath

_TEST_DIRECTORY_PATTERN = re.compile(r"(test|testing)[ _-]?(set|data|images)?\d*|01_indoor|02_outdoor", re.IGNORECASE)
_TEST_FILE_PATTERN = re.compile(r"(^|[_-])test(?![a-z])")
# Directories that name a split, a file type, a part of a collection or a public dataset, and so not a subject.
_GENERIC_DIRECTORY_PATTERN = re.compile(
    r"""
    (train|training|val|valid|validation|dev|default|data|dataset|images?|imgs?|photos|frames|annotations?|annot|labels
    |session|day|cam|camera|batch|set|part|task|fold|afw|helen|lfpw|ibug|300-?w|wflw)
    [ _-]? (set|data|images)? \d*
    """,
    re.IGNORECASE | re.VERBOSE,
)
# Roboflow names each augmented copy of NAME.png "NAME_png.rf.HASH", and frame N of CLIP.mp4 "CLIP_mp4-N".
_ROBOFLOW_SUFFIX_PATTERN = re.compile(r"(_(jpe?g|png|bmp|webp|tiff?))?\.rf\..*", re.IGNORECASE)
_ROBOFLOW_FRAME_PATTERN = re.compile(r"(.+_(?:mp4|mov|avi|webm|mkv))-\d+", re.IGNORECASE)


def is_in_test_directory(relative_path: PurePath) -> bool:
    """Return whether a file, given relative to its source's directory, is below a directory such as `test/`."""
    return any(map(_TEST_DIRECTORY_PATTERN.fullmatch, relative_path.parts[:-1]))


def is_in_test_split(relative_path: PurePath) -> bool:
    """Return whether a label file is named like `*_test.json`, or `is_in_test_directory`."""
    return bool(_TEST_FILE_PATTERN.search(relative_path.stem.lower())) or is_in_test_directory(relative_path)


def get_original_stem(path: PurePath) -> str:
    """Return the stem of `path`, or of the photo from which Roboflow derived it."""
    return _ROBOFLOW_SUFFIX_PATTERN.sub("", path.stem)


def get_photo_name(path: PurePath) -> str:
    """Return a name that the augmented copies of one photo share. For any other image, it is `path` itself."""
    original_stem = get_original_stem(path)
    return path.as_posix() if original_stem == path.stem else original_stem


def find_video_name(path: PurePath) -> str | None:
    """Return the video from which Roboflow extracted the image `path`, if any."""
    match = _ROBOFLOW_FRAME_PATTERN.fullmatch(get_original_stem(path))
    return match[1] if match else None


def infer_directory_subjects(directories: Iterable[PurePath]) -> dict[PurePath, str]:
    """Return the subject of each of a dataset's `directories` that implies one.

    The subject is the first name in which the directories differ, ignoring generic names. So `lab/train/p01/left` and
    `lab/val/p02/left` are the subjects "p01" and "p02", while `helen/trainset` and `afw` imply none.
    """
    names_by_directory = {
        directory: [name for name in directory.parts if not _is_generic_name(name)] for directory in set(directories)
    }
    levels = zip(*filter(None, names_by_directory.values()), strict=False)
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return {directory: names[depth] for directory, names in names_by_directory.items() if len(names) > depth}


def _is_generic_name(name: str) -> bool:
    return bool(_GENERIC_DIRECTORY_PATTERN.fullmatch(name) or _TEST_DIRECTORY_PATTERN.fullmatch(name))
