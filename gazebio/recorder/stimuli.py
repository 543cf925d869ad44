"""Finding a session's stimuli, and storing them in the study in a format that browsers play."""

import os
import shutil
import unicodedata
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import av

from gazebio.errors import InputError
from gazebio.io.files import compute_content_digest, write_atomically
from gazebio.io.images import IMAGE_SUFFIXES, is_image_file, read_image, write_png
from gazebio.io.labels import normalize_label
from gazebio.io.paths import VIDEO_SUFFIXES, Paths, list_paths, walk_files
from gazebio.io.video import read_frames
from gazebio.recorder.example_clip import EXAMPLE_DIGEST, EXAMPLE_LABEL, write_example_clip
from gazebio.recorder.transcoding import is_browser_compatible, transcode_clip

_BROWSER_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")


@dataclass(frozen=True)
class StimulusSource:
    """A stimulus before it is stored in the study. `write(path)` writes it in the format of `suffix`."""

    label: str
    digest: str
    suffix: str
    write: Callable[[Path], None]


def find_stimuli(paths: Paths | None, excluded_directories: Sequence[Path]) -> list[StimulusSource]:
    """Return the clips and images in `paths`, labelled with their file stems; for None, the generated clip.

    A directory is searched recursively, without those of `excluded_directories` that lie below it.
    """
    if paths is None:
        return [StimulusSource(EXAMPLE_LABEL, EXAMPLE_DIGEST, ".mp4", write_example_clip)]
    files_by_key: dict[str, Path] = {}
    for path in map(Path, list_paths(paths)):
        for file in _list_media_files(path, excluded_directories):
            other_file = files_by_key.setdefault(normalize_label(file.stem), file)
            if other_file != file:
                raise InputError(f'{other_file} and {file} have the same stimulus label, "{file.stem}"; rename one.')
    if not files_by_key:
        raise InputError("stimuli is empty; pass clips or images, or None for the generated clip.")
    return [_describe_source(file) for file in files_by_key.values()]


def _list_media_files(path: Path, excluded_directories: Sequence[Path]) -> list[Path]:
    if os.path.isfile(path):
        return [path]
    if not os.path.isdir(path):
        raise InputError(f"{path}: no such file or directory.")
    excluded = [directory.resolve() for directory in excluded_directories]
    excluded = [directory for directory in excluded if path.resolve() in directory.parents]
    files = [
        file
        for file in walk_files(path)
        if file.suffix.lower() in VIDEO_SUFFIXES + IMAGE_SUFFIXES
        and not any(map(file.resolve().is_relative_to, excluded))
    ]
    if not files:
        raise InputError(f"{path}: no videos or images in this directory or its subdirectories.")
    return files


def _describe_source(file: Path) -> StimulusSource:
    suffix = file.suffix.lower()
    is_image = is_image_file(file)
    is_compatible = suffix in _BROWSER_IMAGE_SUFFIXES if is_image else is_browser_compatible(file)
    if is_compatible:
        write = _copy_stimulus
    elif is_image:
        suffix = ".png"
        write = _convert_image
    else:
        suffix = ".mp4"
        write = _convert_clip
    label = unicodedata.normalize("NFC", file.stem.strip())
    return StimulusSource(label, compute_content_digest([file]), suffix, partial(write, file))


def _copy_stimulus(source: Path, destination: Path) -> None:
    deque(read_frames(source, thread_count=0), maxlen=0)  # damage raises now, instead of during a session
    with write_atomically(destination) as temporary_path:
        shutil.copyfile(source, temporary_path)


def _convert_image(source: Path, destination: Path) -> None:
    write_png(destination, read_image(source, colour=True))


def _convert_clip(source: Path, destination: Path) -> None:
    try:
        transcode_clip(source, destination)
    except InputError, OSError:
        raise
    except (av.FFmpegError, ValueError) as error:
        raise InputError(f"{source}: cannot be converted ({error}); export it as H.264 and AAC in MP4.") from error
