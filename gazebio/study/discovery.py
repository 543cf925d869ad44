"""Expanding paths, directories and manifests into recordings, without loading any track."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from gazebio.errors import InputError
from gazebio.io.images import IMAGE_SUFFIXES
from gazebio.io.manifest import MANIFEST_SUFFIXES, Recording, is_manifest, read_manifest
from gazebio.io.paths import VIDEO_SUFFIXES, Paths, is_track_path, list_paths, walk_files
from gazebio.io.results import RecordingResult
from gazebio.io.table_format import TableFormat
from gazebio.io.tables import SPREADSHEET_SUFFIXES
from gazebio.io.tracks import Track, has_track_columns
from gazebio.study.metadata import MANIFEST_NAME, is_study_directory
from gazebio.study.trials import list_trial_recordings
lazy from gazebio.io.video import read_timeline_s

#: A listed recording. It has an `error` if it is known to be unreadable, and a `value` if its track is already loaded.
type StudyEntry = RecordingResult[Track]

#: The figures and videos that the analysis commands write, which are not recordings.
_GENERATED_MEDIA = re.compile(
    r"(\.(overlay|timeline|heatmap|scanpath|pooled)|\Acourse)\.png\Z|\.(overlay|replay|pooled)\.mp4\Z"
)


def find_recordings(paths: Paths, *, tracks: bool, table: TableFormat = TableFormat()) -> list[StudyEntry]:
    """Return an entry for each video and image in `paths`, and for each track file if `tracks` is set.

    A table in a directory is a track if it has the columns that `read_track` or `table` expects. A missing file is
    listed, and fails when it is opened. An invalid manifest or a directory without recordings raises `InputError`.
    """
    entries = [entry for path in list_paths(paths) for entry in _expand_path(path, tracks, table)]
    return [trial for entry in entries for trial in _expand_trials(entry, table)]


def _expand_path(name: str | Path, tracks: bool, table: TableFormat) -> list[StudyEntry]:
    path = Path(name)
    if is_study_directory(path):
        return list(_read_manifest_entries(path / MANIFEST_NAME))
    if os.path.isdir(path):
        files = _find_recording_files(path, tracks, table)
        return [RecordingResult(Recording(file, str(file), root_directory=path)) for file in files]
    recording = Recording(path, str(name))
    try:
        is_manifest_path = _should_read_as_manifest(path, tracks)
    except InputError as error:
        return [RecordingResult(recording, error=str(error))]
    return list(_read_manifest_entries(path)) if is_manifest_path else [RecordingResult(recording)]


def _find_recording_files(directory: Path, tracks: bool, table: TableFormat) -> list[Path]:
    files = [file for file in walk_files(directory) if not _GENERATED_MEDIA.search(file.name)]
    track_files = [file for file in files if tracks and is_track_path(file) and has_track_columns(file, table)]
    # A video beside its track is the same recording.
    track_stems = {file.with_suffix("") for file in track_files}
    videos = [
        file for file in files if file.suffix.lower() in VIDEO_SUFFIXES and file.with_suffix("") not in track_stems
    ]
    # Images among tracks are plots or aligned faces.
    images = [] if track_files else [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]

    selected = {*track_files, *videos, *images}
    if not selected:
        expected = "tracks, videos or images" if tracks else "videos or images"
        raise InputError(f"{directory}: no {expected} in this directory or its subdirectories.")
    return [file for file in files if file in selected]


def _should_read_as_manifest(path: Path, tracks: bool) -> bool:
    """Without `tracks`, any table is read as a manifest, so that the error names the column that it lacks."""
    if path.suffix.lower() not in MANIFEST_SUFFIXES + SPREADSHEET_SUFFIXES or not os.path.isfile(path):
        return False
    return not tracks or (not has_track_columns(path) and is_manifest(path))


def _read_manifest_entries(manifest: Path) -> Iterator[StudyEntry]:
    """Yield an entry for each row. An end time far past the duration in a video's header fails without tracking."""
    read_cached_timeline_s = cache(read_timeline_s)

    def check_end_time(recording: Recording) -> None:
        if recording.end_text and not is_track_path(recording.path):
            timeline_s = read_cached_timeline_s(recording.path)
            if timeline_s:
                recording.check_end_time(timeline_s[1])

    for recording in read_manifest(manifest):
        check = RecordingResult.capture(recording, check_end_time, recording)
        yield RecordingResult(recording, error=check.error)


def _expand_trials(entry: StudyEntry, table: TableFormat) -> list[StudyEntry]:
    if entry.failed or not is_track_path(entry.recording.path):
        return [entry]
    try:
        return [RecordingResult(trial) for trial in list_trial_recordings(entry.recording, table)]
    except InputError as error:
        return [replace(entry, error=str(error))]
