"""File access that the dataset readers share."""

import glob
from pathlib import Path

from gazebio.errors import InputError
from gazebio.io.images import IMAGE_SUFFIXES

MAX_LABEL_BYTES = 2**30


def find_files(root: Path, pattern: str) -> list[Path]:
    """Return the sorted matches of the glob `pattern` at any depth below `root`.

    Symbolic links are followed. Hidden files, such as macOS's `._*` metadata files, are skipped.
    """
    return sorted(root / name for name in glob.iglob(f"**/{pattern}", root_dir=root, recursive=True))


def find_image_for_label(label_path: Path) -> Path:
    """Return the image with the directory and stem of `label_path`, or raise `ValueError`."""
    for suffix in (*IMAGE_SUFFIXES, *map(str.upper, IMAGE_SUFFIXES)):
        image_path = label_path.with_suffix(suffix)
        if image_path.is_file():
            return image_path
    raise ValueError(f'no image named "{label_path.stem}" exists in the same directory')


def read_label_bytes(path: Path) -> bytes:
    """Return the content of a label file of at most `MAX_LABEL_BYTES`."""
    if path.stat().st_size > MAX_LABEL_BYTES:
        raise InputError(f"{path}: the label file exceeds the limit of {MAX_LABEL_BYTES // 2**20} MiB; split it.")
    return path.read_bytes()


def read_label_text(path: Path) -> str:
    """Return the text of a UTF-8 label file, without its byte order mark."""
    try:
        return read_label_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save the file as UTF-8.") from error
