"""The metadata file that `gazebio record` keeps beside a study's manifest: its screen and its stimuli."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from gazebio.analysis.settings import Screen
from gazebio.errors import InputError
from gazebio.io.files import write_json
from gazebio.io.manifest import Recording
lazy from gazebio.validation import validate_setting

MANIFEST_NAME = "study.csv"
METADATA_NAME = "study.gazebio.json"
#: The subdirectory with each stimulus as it was presented, named after its label.
STIMULUS_DIRECTORY_NAME = "presented"
METADATA_FORMAT_VERSION = 1


@dataclass(frozen=True)
class StoredStimulus:
    """The name of a file in the study's stimulus directory, and the content digest of its source."""

    file: str
    source_digest: str


@dataclass(frozen=True)
class StudyMetadata:
    """The content of `METADATA_NAME`. The field names are its keys."""

    format_version: int = METADATA_FORMAT_VERSION
    screen: Screen = Screen()
    #: By stimulus label.
    stimuli: dict[str, StoredStimulus] = field(default_factory=dict)


def is_study_directory(directory: Path) -> bool:
    """Return whether `gazebio record` wrote a study to `directory`."""
    return os.path.isfile(directory / METADATA_NAME)


def read_study_metadata(directory: Path) -> StudyMetadata:
    """Return the metadata of the study in `directory`, which is empty if there is none."""
    if not is_study_directory(directory):
        return StudyMetadata()
    path = directory / METADATA_NAME
    try:
        metadata = validate_setting(StudyMetadata, json.loads(path.read_bytes()))
    except ValueError as error:
        raise InputError(f"{path}: invalid study metadata: {error}") from error
    if metadata.format_version > METADATA_FORMAT_VERSION:
        raise InputError(f"{path}: format_version={metadata.format_version} requires a newer gazebio; upgrade it.")
    return metadata


def write_study_metadata(directory: Path, metadata: StudyMetadata) -> None:
    """Write the metadata file of the study in `directory`."""
    write_json(directory / METADATA_NAME, asdict(metadata))


def resolve_screen(screen: Screen, recordings: Iterable[Recording]) -> Screen:
    """Return `screen`, or if it has no size, the screen that was stored with all `recordings`, if there is one."""
    if screen:
        return screen
    directories = {recording.root_directory for recording in recordings}
    stored_screens = {read_study_metadata(directory).screen if directory else Screen() for directory in directories}
    return merge_screens(stored_screens.pop(), screen) if len(stored_screens) == 1 else screen


def merge_screens(base: Screen, overrides: Screen) -> Screen:
    """Return `base` with the non-default fields of `overrides`, or `overrides` alone if that has a size."""
    if overrides:
        return overrides
    defaults = vars(Screen())
    return replace(base, **{name: value for name, value in vars(overrides).items() if value != defaults[name]})


def find_stimulus_directory(recordings: Iterable[Recording]) -> Path | None:
    """Return the directory of presented stimuli, if all `recordings` belong to one recorded study."""
    directories = {recording.root_directory for recording in recordings}
    directory = directories.pop() if len(directories) == 1 else None
    if directory and is_study_directory(directory) and (directory / STIMULUS_DIRECTORY_NAME).is_dir():
        return directory / STIMULUS_DIRECTORY_NAME
    return None
