"""The error for a file that is neither a supported table nor a video."""

from pathlib import Path

from gazebio.errors import InputError
from gazebio.io.paths import VIDEO_SUFFIXES, is_track_path
from gazebio.io.tables import SPREADSHEET_SUFFIXES

_REMEDIES = {
    ".edf": "convert an EyeLink file to .asc with edf2asc, and read that with table=eyelink",
    ".idf": "convert it to text with SMI's IDF Converter, and read that with table=smi",
} | dict.fromkeys(SPREADSHEET_SUFFIXES, 'save it as "CSV UTF-8"')
_DEFAULT_REMEDY = "save a table as .csv, .tsv or .parquet, and convert a video to .mp4"


def build_undecodable_file_error(path: Path, cause: str | None) -> InputError:
    """Return the error for a file that FFmpeg cannot open, for the reason `cause`. Its suffix selects the remedy."""
    suffix = path.suffix.lower()
    if suffix in VIDEO_SUFFIXES:
        return InputError(
            f"{path}: cannot be opened as a video ({cause}). "
            "Its format is unsupported, or the recorder stopped before writing the index."
        )
    if is_track_path(path):
        return InputError(
            f"{path}: is a table, but a video or an image is required here. "
            "The analysis and identity commands read tables of gaze directly."
        )
    return InputError(f"{path}: unsupported file format; {_REMEDIES.get(suffix, _DEFAULT_REMEDY)}.")
