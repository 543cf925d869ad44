"""Tables that hold a whole study, with the labels and the gaze of every recording: long tables and UserWGaze."""

import re
from pathlib import Path

import numpy as np

from gazebio.errors import InputError
from gazebio.io.importers.long_table import count_row_groups, find_long_table, read_long_table
from gazebio.io.importers.userwgaze import is_userwgaze, read_userwgaze
from gazebio.io.manifest import Recording
from gazebio.io.paths import is_track_path
from gazebio.io.results import RecordingResult
from gazebio.io.table_format import TableFormat
from gazebio.io.tracks import Track, has_track_columns
from gazebio.study.discovery import StudyEntry

#: The columns that distinguish a long table's recordings, apart from subject, session and stimulus.
_EXTRA_KEY_COLUMNS = ("recording", "trial", "device", "split")
_MAX_TAG_BYTES = 100


def read_study_table(name: str | Path, table: TableFormat, *, prefer_track: bool = False) -> list[StudyEntry]:
    """Return an entry with a loaded track for each recording in the file `name`, or none if it is not a study table.

    A track with a `subject` column is also a long table, of which only the gaze is read. With `prefer_track`, such a
    file counts as a study table only if it holds several recordings.
    """
    path = Path(name)
    if not is_track_path(path):
        return []
    is_track = has_track_columns(path, table)
    try:
        recordings = _read_recordings(name, table, is_track, prefer_track)
    except InputError as error:
        return [RecordingResult(Recording(path, str(name)), error=str(error))]
    return [RecordingResult(recording, _add_core_columns(track)) for recording, track in recordings]


def build_file_tag(entry: StudyEntry) -> str:
    """Return the labels of a study table's entry as part of a file name, such as "p01_2", and "" for other entries."""
    if entry.value is None:
        return ""
    recording = entry.recording
    labels = [recording.subject, recording.session, recording.stimulus, *map(recording.extra.get, _EXTRA_KEY_COLUMNS)]
    tag = re.sub(r"[^\w-]+", "-", "_".join(filter(None, labels)))
    return tag.encode()[:_MAX_TAG_BYTES].decode(errors="ignore")


def _read_recordings(
    name: str | Path, table: TableFormat, is_track: bool, prefer_track: bool
) -> list[tuple[Recording, Track]]:
    path = Path(name)
    if not is_track and is_userwgaze(path):
        return list(read_userwgaze(path))
    long_table = find_long_table(path, table)
    if long_table is None or (prefer_track and is_track and count_row_groups(long_table) == 1):
        return []
    return list(read_long_table(long_table, str(name), table))


def _add_core_columns(track: Track) -> Track:
    """Return `track` with the columns `frame` and `success`, which every track from `read_track` has."""
    frame = np.arange(1, len(track) + 1)
    success = np.isfinite(track.gaze_deg).all(axis=1).astype(np.int64)
    return Track({"frame": frame, **track.columns, "success": success}, track.meta)
