"""The files of a recorded study. Updates hold a lock, so that several stations can record into one directory."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from gazebio.analysis.settings import Screen
from gazebio.errors import InputError
from gazebio.io.files import compute_content_digest, lock_path
from gazebio.io.labels import normalize_label, normalize_sessions
from gazebio.io.manifest import read_manifest
from gazebio.io.outputs import OutputGuard
from gazebio.io.tables import read_table, write_table
from gazebio.recorder.stimuli import StimulusSource
from gazebio.study.metadata import (
    MANIFEST_NAME,
    STIMULUS_DIRECTORY_NAME,
    StoredStimulus,
    is_study_directory,
    merge_screens,
    read_study_metadata,
    write_study_metadata,
)

type ManifestRow = dict[str, Any]

VIDEO_DIRECTORY_NAME = "recordings"
TRACK_DIRECTORY_NAME = "tracks"
_TRACK_MANIFEST_NAME = "tracked.csv"
_SUPERSEDED_MANIFEST_NAME = "superseded.csv"
_VIDEO_NAME_PATTERN = re.compile(rf"\A{VIDEO_DIRECTORY_NAME}/([^/]+)\.webm\Z")
_MAX_LABEL_CHARS_IN_FILE_NAME = 24


@dataclass(frozen=True)
class Take:
    """One uninterrupted video of a session, with its own calibration. Names are relative to the study directory."""

    stem: str

    @property
    def video_name(self) -> str:
        return f"{VIDEO_DIRECTORY_NAME}/{self.stem}.webm"

    @property
    def log_name(self) -> str:
        return f"{VIDEO_DIRECTORY_NAME}/{self.stem}.take.json"

    def get_targets_name(self, phase: str) -> str:
        """Return the name of the target table of the `phase` "calibration" or "validation"."""
        return f"{VIDEO_DIRECTORY_NAME}/{self.stem}.{phase}.csv"


class StudyDirectory:
    """Reads and updates the study in `path`. Raises `InputError` if that would replace files of another origin."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest_path = path / MANIFEST_NAME
        self.stimulus_directory = path / STIMULUS_DIRECTORY_NAME
        guard = OutputGuard(remedy="choose another output directory")
        for name in (MANIFEST_NAME, _TRACK_MANIFEST_NAME, _SUPERSEDED_MANIFEST_NAME, STIMULUS_DIRECTORY_NAME):
            guard.require_replaceable(path / name, self._find_origin_conflict)

    def read_screen(self) -> Screen:
        """Return the stored screen, which is false until its size is known."""
        return read_study_metadata(self.path).screen

    def store_screen(self, screen: Screen) -> None:
        """Merge `screen` into the stored one. Raises `InputError` if that would change it under existing rows."""
        with lock_path(self.manifest_path):
            metadata = read_study_metadata(self.path)
            merged = merge_screens(metadata.screen, screen)
            if metadata.screen and merged != metadata.screen and _read_rows(self.manifest_path):
                raise InputError(
                    f"{self.path} was recorded with other screen.* settings; omit them, or choose another directory."
                )
            write_study_metadata(self.path, replace(metadata, screen=merged))

    def store_stimulus(self, source: StimulusSource) -> Path:
        """Write `source` to the stimulus directory unless it is already there, and return its path."""
        label_key = normalize_label(source.label)
        with lock_path(self.manifest_path):
            metadata = read_study_metadata(self.path)
            stored = metadata.stimuli.get(label_key)
            if stored:
                stored_path = self.stimulus_directory / Path(stored.file).name
                # The source may also be the stored file itself, or a copy of it.
                stored_digest = compute_content_digest([stored_path]) if stored_path.is_file() else None
                if stored_digest and source.digest in (stored.source_digest, stored_digest):
                    return stored_path
                if source.digest != stored.source_digest:
                    self._require_never_presented(source.label)
                stored_path.unlink(missing_ok=True)

            stimulus = StoredStimulus(source.label + source.suffix, source.digest)
            path = self.stimulus_directory / stimulus.file
            if path.exists():
                raise InputError(f"{path} was not written by `gazebio record`; move it out of {path.parent}.")
            source.write(path)
            write_study_metadata(self.path, replace(metadata, stimuli=metadata.stimuli | {label_key: stimulus}))
        return path

    def read_session_rows(self, subject: str, session: str) -> list[ManifestRow]:
        """Return the manifest's rows of `subject` and `session`."""
        return _select_session_rows(_read_rows(self.manifest_path), subject, session)

    def find_unused_take(self, subject: str, session: str) -> Take:
        """Return the take with the lowest number that has no files."""
        prefix = "_".join(re.sub(r"[^\w-]", "-", label)[:_MAX_LABEL_CHARS_IN_FILE_NAME] for label in (subject, session))
        takes = (Take(f"{prefix}_take{number}") for number in count(1))
        directory = self.path / VIDEO_DIRECTORY_NAME
        return next(take for take in takes if not any(directory.glob(f"{take.stem}.*", case_sensitive=False)))

    def add_row(self, row: ManifestRow) -> None:
        """Append `row` to the manifest. An earlier row of its session and stimulus moves to `superseded.csv`."""
        with self._edit_manifest() as rows:
            session_rows = _select_session_rows(rows, row["subject"], row["session"])
            label_key = normalize_label(row["stimulus"])
            superseded = [other for other in session_rows if normalize_label(other["stimulus"]) == label_key]
            if superseded:
                superseded_path = self.path / _SUPERSEDED_MANIFEST_NAME
                write_table(superseded_path, _read_rows(superseded_path) + superseded)
            rows[:] = [other for other in rows if other not in superseded] + [row]

    def store_validation_error(self, take: Take, error_deg: float) -> None:
        """Set the column `validation_deg` in the rows of `take`."""
        with self._edit_manifest() as rows:
            for row in rows:
                if row["path"] == take.video_name:
                    row["validation_deg"] = round(error_deg, 2)

    @contextmanager
    def _edit_manifest(self) -> Iterator[list[ManifestRow]]:
        """Yield the manifest's rows, and then write them back, and to `tracked.csv` with tracks in place of videos."""
        with lock_path(self.manifest_path):
            rows = _read_rows(self.manifest_path)
            yield rows
            write_table(self.manifest_path, rows)
            track_name = rf"{TRACK_DIRECTORY_NAME}/\1.csv"
            track_rows = [row | {"path": _VIDEO_NAME_PATTERN.sub(track_name, row["path"])} for row in rows]
            write_table(self.path / _TRACK_MANIFEST_NAME, track_rows)

    def _require_never_presented(self, label: str) -> None:
        if any(normalize_label(row["stimulus"]) == normalize_label(label) for row in _read_rows(self.manifest_path)):
            raise InputError(
                f'{self.path}: earlier sessions showed another stimulus as "{label}"; rename the new file.'
            )

    def _find_origin_conflict(self, _: Path) -> str | None:
        return None if is_study_directory(self.path) else "was not written by `gazebio record`"


def _read_rows(manifest_path: Path) -> list[ManifestRow]:
    """Return the rows, with any columns that the user added. The manifest may be missing or empty."""
    if not manifest_path.exists() or not read_table(manifest_path, ["path"]).rows:
        return []
    return [recording.manifest_row for recording in read_manifest(manifest_path)]


def _select_session_rows(rows: Sequence[ManifestRow], subject: str, session: str) -> list[ManifestRow]:
    subject_rows = [row for row in rows if normalize_label(row["subject"]) == normalize_label(subject)]
    session_key, *row_keys = normalize_sessions([session, *(row["session"] for row in subject_rows)])
    return [row for row, key in zip(subject_rows, row_keys, strict=True) if key == session_key]
