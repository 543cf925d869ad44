"""One dataset in a training mixture: its settings, its samples and its validation subjects."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from os.path import relpath
from pathlib import Path

from gazebio.errors import InputError, suggest_choice
from gazebio.training.data.label_errors import collect_label_errors
from gazebio.training.data.readers import READERS, read_split
from gazebio.training.data.readers.layout import get_photo_name
from gazebio.training.data.samples import ImageSample
from gazebio.training.data.splits import select_validation_subjects

logger = logging.getLogger(__name__)

DEFAULT_VALIDATION_FRACTION = 0.05
_SUPPORTED_FORMATS_HINT = f"Supported formats: {', '.join(READERS)}; most labelling tools export COCO."
_STANDARD_VALIDATION_SUBJECTS = {"syntheseyes": {"f05", "m05"}}  # one female and one male head model
_MAX_FRACTION_EXCESS = 0.4  # of the held-out samples over `validate`, without a warning
_MAX_LISTED_SUBJECT_COUNT = 5


@dataclass(frozen=True)
class DataSource:
    """The settings under `data.sources.NAME`.

    Attributes:
        format: A key of `READERS`.
        share: The sampling weight of this source in each batch, regardless of its size.
        folder: The dataset's directory, or the table of a `gaze_csv` source, relative to `data.root`.
        validate: The fraction of subjects to hold out for validation, or their names. By default, the format's
            standard validation subjects if the source has any, and else `DEFAULT_VALIDATION_FRACTION`.
        person: How to derive the subject from an image's path relative to `folder`: "folder" (its first directory),
            "image" (the photo, with its augmented copies) or a regular expression, whose first group is used if it has
            one. By default the reader assigns the subject.
        points: For each landmark of this source, its index in the scheme, or -1 to drop it.
    """

    format: str
    share: float = 1.0
    folder: str = "."
    validate: list[str] | float | None = None
    person: str | None = None
    points: Sequence[int] | None = None

    def __post_init__(self) -> None:
        self.check_format()
        if not self.share > 0:
            raise ValueError(f"share={self.share} must be greater than 0.")
        if isinstance(self.validate, int | float) and not 0 <= self.validate <= 1:
            raise ValueError(f"validate={self.validate} must be a fraction from 0 to 1, or subjects as in [p01,p07].")
        try:
            re.compile(self.person or "")
        except re.error as error:
            raise ValueError(f"person={self.person} is not a valid regular expression ({error}).") from error

    def check_format(self) -> None:
        """Raise `ValueError` if `format` has no reader."""
        if self.format not in READERS:
            has_close_match = get_close_matches(self.format, READERS, cutoff=0.7)
            suggestion = suggest_choice(self.format, READERS) if has_close_match else ""
            raise ValueError(f'unknown format "{self.format}". {suggestion} {_SUPPORTED_FORMATS_HINT}')

    def read_samples(self, root: Path, *, test: bool = False) -> list[ImageSample]:
        """Return this source's test split if `test`, and else its other samples, with `root` as `data.root`."""
        directory = root / str(self.folder)
        if not directory.exists():
            raise InputError(f"{directory}: no such directory; set data.root to the directory of the labelled images.")
        samples = read_split(READERS[self.format], directory, test=test)
        if self.person is None:
            return samples
        directory = directory.parent if directory.is_file() else directory
        return [
            replace(sample, subject=_extract_subject(self.person, Path(relpath(sample.image_path, directory))))
            for sample in samples
        ]

    def create_empty_source_error(self, root: Path, config_key: str) -> InputError:
        """Return the error for a source without samples. It names a format that does find samples, if one exists."""
        directory = root / str(self.folder)
        message = f"{directory}: no {self.format} data was found at any depth"
        with collect_label_errors():
            for format_name, reader in READERS.items():
                if next(iter(reader(directory)), None):
                    hint = f"the directory contains {format_name} data, so set {config_key}.format={format_name}"
                    return InputError(f"{message}; {hint}.")
        return InputError(f"{message}. {_SUPPORTED_FORMATS_HINT}")

    def select_validation_subjects(self, samples: Sequence[ImageSample], config_key: str) -> set[str]:
        """Return the subjects of `samples` that `validate` holds out. A name that no sample has raises."""
        subjects = {sample.subject for sample in samples}
        if isinstance(self.validate, Sequence):
            named_subjects = set(map(str, self.validate))
            _require_subjects(named_subjects, subjects, config_key)
            return named_subjects
        standard_subjects = _STANDARD_VALIDATION_SUBJECTS.get(self.format, set()) & subjects
        if self.validate is None and standard_subjects and standard_subjects != subjects:
            return standard_subjects

        fraction = DEFAULT_VALIDATION_FRACTION if self.validate is None else self.validate
        validation_subjects = select_validation_subjects(subjects, fraction)
        validation_count = sum(sample.subject in validation_subjects for sample in samples)
        if validation_count > (fraction + _MAX_FRACTION_EXCESS) * len(samples):
            logger.warning(
                "%s has only %d subjects, so validation takes %d of its %d samples. If the subjects are wrong, set "
                "%s.person=image or a regular expression.",
                *(config_key, len(subjects), validation_count, len(samples), config_key),
            )
        return validation_subjects


def _require_subjects(named_subjects: set[str], subjects: set[str], config_key: str) -> None:
    for name in sorted(named_subjects - subjects):
        close_matches = get_close_matches(name, subjects, n=_MAX_LISTED_SUBJECT_COUNT, cutoff=0)
        raise InputError(
            f'{config_key}.validate names "{name}", which is none of the source\'s {len(subjects)} subjects (the most '
            f"similar: {', '.join(close_matches)}); correct the name, or set {config_key}.person."
        )


def _extract_subject(person: str, relative_path: Path) -> str:
    if person == "image":
        return get_photo_name(relative_path)
    pattern = re.compile(r"^[^/]*" if person == "folder" else person)
    match = pattern.search(relative_path.as_posix())
    if not match:
        raise InputError(f'person={person} does not match the image path "{relative_path.as_posix()}".')
    return match[1 if pattern.groups else 0]
