"""The study loader, through which analysis, identity and training read their recordings."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gazebio.errors import InputError
from gazebio.identity.settings import Selection
from gazebio.io.labels import normalize_label
from gazebio.io.manifest import LABEL_COLUMNS, Recording
from gazebio.io.paths import Paths, list_paths
from gazebio.io.results import RecordingResult
from gazebio.io.table_format import TableFormat
from gazebio.io.tracks import Track
from gazebio.study.discovery import StudyEntry, find_recordings
from gazebio.study.tables import read_study_table
from gazebio.study.tracks import load_file_tracks
from gazebio.tracking.settings import TrackingSettings


@dataclass(frozen=True)
class Reader:
    """Loads the tracks of videos, images, track files, directories, manifests, long tables and UserWGaze tables.

    `list_recordings` is quick, so that a command can check labels and outputs before `load_tracks` tracks any video.
    """

    #: The settings with which videos and images are tracked.
    tracking: TrackingSettings = TrackingSettings()
    #: The format of third-party tables.
    table: TableFormat = TableFormat()
    selection: Selection = Selection()
    #: Whether to show a progress bar while tracking.
    progress: bool = False

    def list_recordings(
        self, paths: Paths, *, require_subject: bool = False, strict: bool = False, prefer_tracks: bool = False
    ) -> list[StudyEntry]:
        """Return an entry for each selected recording in `paths`, in order.

        With `require_subject`, a recording without a subject raises `InputError`. With `strict`, so does an invalid
        manifest or a directory without recordings, which otherwise becomes a failed entry. With `prefer_tracks`, a
        track with a single value in its `subject` column keeps all its columns, and is not read as a long table.
        """
        entries = [entry for path in list_paths(paths) for entry in self._list_path(path, strict, prefer_tracks)]
        selected = _select_entries(entries, self.selection)
        if require_subject:
            for entry in selected:
                _require_subject(entry)
        return selected

    def load_tracks(
        self, entries: Iterable[StudyEntry], columns: Collection[str] | None = None
    ) -> Iterator[RecordingResult[Track]]:
        """Yield each entry's track or error, in order. `columns` limits the columns that are loaded from files.

        An error that affects every video, such as invalid weights, is raised.
        """
        entries = [_check_file_exists(entry) for entry in entries]
        unloaded = [entry.recording for entry in entries if _is_unloaded(entry)]
        results = load_file_tracks(unloaded, self.tracking, self.table, columns, show_progress=self.progress)
        for entry in entries:
            yield next(results) if _is_unloaded(entry) else entry

    def _list_path(self, name: str | Path, strict: bool, prefer_tracks: bool) -> list[StudyEntry]:
        path = Path(name)
        may_be_image_sequence = "%" in path.name
        if not os.path.exists(path) and not may_be_image_sequence:
            return [RecordingResult(Recording(path, str(name)), error=f"{name}: no such file or directory.")]
        try:
            table_entries = read_study_table(name, self.table, prefer_track=prefer_tracks)
            return table_entries or find_recordings(name, tracks=True, table=self.table)
        except InputError as error:
            if strict:
                raise
            return [RecordingResult(Recording(path, str(name)), error=str(error))]


def _select_entries(entries: Sequence[StudyEntry], selection: Selection) -> list[StudyEntry]:
    selected = _match_pattern(entries, selection.pattern) if selection.pattern else list(entries)
    subjects = {normalize_label(str(subject)) for subject in selection.subjects}
    if subjects:
        selected = [entry for entry in selected if normalize_label(entry.recording.subject) in subjects]
    if entries and not selected:
        for entry in entries:
            entry.unwrap()  # an unreadable path has no labels to select by, and is the likelier cause
        raise InputError(
            f"None of the {len(entries)} recordings matches pattern={selection.pattern} and "
            f"subjects={list(selection.subjects)}; check both settings."
        )
    return selected


def _match_pattern(entries: Sequence[StudyEntry], pattern: str) -> list[StudyEntry]:
    """Return the entries whose path matches `pattern`, with its named groups as their labels."""
    matched = []
    for entry in entries:
        match = re.search(pattern, Path(entry.recording.name).as_posix())
        if match:
            groups = match.groupdict()
            labels: dict[str, Any] = {name: groups[name] for name in LABEL_COLUMNS if groups.get(name)}
            matched.append(replace(entry, recording=replace(entry.recording, **labels)))
    return matched


def _require_subject(entry: StudyEntry) -> None:
    recording = entry.recording
    if not recording.subject:
        _check_file_exists(entry).unwrap()
        location = recording.location or recording.name
        raise InputError(f"{location}: no subject; pass a manifest with the columns path and subject.")


def _check_file_exists(entry: StudyEntry) -> StudyEntry:
    """Return `entry`, with an error if a manifest lists it and its file is missing."""
    if not _is_unloaded(entry):
        return entry
    check = RecordingResult.capture(entry.recording, entry.recording.check_file_exists)
    return replace(entry, error=check.error)


def _is_unloaded(entry: StudyEntry) -> bool:
    return entry.value is None and not entry.failed
