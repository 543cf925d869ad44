"""Reading and writing images, and listing the files of an image sequence."""

import re
import warnings
from pathlib import Path

import numpy as np
lazy from PIL import ExifTags, Image, ImageOps

from gazebio.errors import InputError
from gazebio.io.files import write_atomically

MAX_FRAME_PIXELS = 8192 * 8192
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
SEQUENCE_NUMBER_PATTERN = re.compile(r"%\d*d")


def read_image(path: Path, *, colour: bool = False) -> np.ndarray:
    """Return an image as uint8 grayscale (height, width), or RGB with `colour`, with its EXIF orientation applied."""
    mode = "RGB" if colour else "L"
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path, formats=("PNG", "JPEG", "BMP", "TIFF", "WEBP", "PPM")) as image,
        ):
            check_frame_size(path, *image.size)
            image.draft(mode, None)  # decoding only a JPEG's luma takes half the time
            ImageOps.exif_transpose(image, in_place=True)
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: cannot be read as an image ({error}).") from error
    # Pillow's conversion would clip 16-bit values instead of scaling them.
    is_16_bit = image.mode.startswith("I")
    image_8_bit = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)) if is_16_bit else image
    return np.array(image_8_bit if image_8_bit.mode == mode else image_8_bit.convert(mode))


def write_png(path: Path, image: np.ndarray) -> None:
    """Write a uint8 `image`, grayscale (height, width) or RGB (height, width, 3), atomically."""
    with write_atomically(path) as temporary_path:
        Image.fromarray(np.ascontiguousarray(image)).save(temporary_path, "PNG", compress_level=1)


def read_image_size(path: Path) -> tuple[int, int]:
    """Return the width and height of the image that `read_image` would return, from the file's header alone."""
    try:
        with Image.open(path) as image:
            # PNG's override of `getexif` would decode the image. TIFF's size already includes its orientation.
            orientation = 1 if image.format == "TIFF" else Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: cannot be read as an image ({error}).") from error
    check_frame_size(path, *image.size)
    is_transposed = orientation > 4
    return (image.height, image.width) if is_transposed else image.size


def is_image_file(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and path.is_file()


def list_image_files(path: Path) -> list[Path]:
    """Return, in natural order, the images that `path` names: a file, a directory, or a pattern like `%04d.png`."""
    if path.is_file():
        return [path] if is_image_file(path) else []
    if path.is_dir():
        files = [file for file in path.iterdir() if not file.name.startswith(".")]
    elif SEQUENCE_NUMBER_PATTERN.search(path.name) and path.parent.is_dir():
        prefix, suffix = SEQUENCE_NUMBER_PATTERN.split(path.name, maxsplit=1)
        name_pattern = re.compile(rf"{re.escape(prefix)}\d+{re.escape(suffix)}")
        files = [file for file in path.parent.iterdir() if name_pattern.fullmatch(file.name)]
    else:
        return []
    return sorted(filter(is_image_file, files), key=lambda file: get_natural_sort_key(file.name))


def get_natural_sort_key(name: str) -> tuple[str, str]:
    """Return a case-insensitive sort key that puts "clip2" before "clip10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold()), name


def check_frame_size(path: Path, width: int, height: int) -> None:
    """Raise `InputError` if a frame of `path` has more than MAX_FRAME_PIXELS. Call it before decoding."""
    if width * height > MAX_FRAME_PIXELS:
        raise InputError(f"{path}: {width}x{height} exceeds the limit of {MAX_FRAME_PIXELS:,} pixels; downscale it.")
