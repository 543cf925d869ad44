"""Writing one recording's track for `infer`, unless the stored track is up to date."""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gazebio.errors import InputError, TruncatedVideoError
from gazebio.io.files import lock_path
from gazebio.io.outputs import OutputGuard
from gazebio.io.regions import Region
from gazebio.io.results import RecordingResult
from gazebio.io.track_writer import TRACK_FORMATS, get_partial_path, read_metadata_by_format, write_track
from gazebio.io.tracks import read_track
from gazebio.tracking.recording import TrackStream

type Metadata = dict[str, Any]


@dataclass(frozen=True)
class TrackingResult(RecordingResult[Path]):
    """The result of `infer` for one recording. With both a `track` and an `error`, the track is partial."""

    frames: int = 0
    #: The frames in which the viewer's face was found.
    frames_tracked: int = 0
    #: The wall-clock time spent on this recording.
    seconds: float = 0.0
    #: Whether the stored track was up to date.
    skipped: bool = False
    #: A suggested `region` for each face, if several were seen and no region was set.
    face_regions: tuple[Region, ...] = ()

    @property
    def track(self) -> Path | None:
        """The track's file, or None if there is none."""
        return self.value


def save_track(stream: TrackStream, track_path: Path, *, overwrite: bool) -> TrackingResult:
    """Write `stream` to `track_path`, unless that is up to date and `overwrite` is false.

    The path is locked throughout, so a concurrent job with the same output waits, and then sees this track.
    """
    recording = stream.recording
    start_time_s = time.perf_counter()
    error_message = ""
    try:
        with lock_path(track_path.with_suffix(".json")):
            stored = None if overwrite else read_up_to_date_metadata(track_path, stream.provenance)
            if stored:
                return TrackingResult(recording, track_path, skipped=True, **_get_result_fields(stored))
            write_track(track_path, stream, stream.metadata)
    except TruncatedVideoError as error:
        track_path = get_partial_path(track_path)
        error_message = str(error)
    except OSError as error:
        raise InputError(f"{recording.name}: cannot write the track to {track_path} ({error.strerror}).") from error
    seconds = time.perf_counter() - start_time_s
    return TrackingResult(recording, track_path, error_message, seconds=seconds, **_get_result_fields(stream.metadata))


def _get_result_fields(metadata: Metadata) -> dict[str, Any]:
    """Return the fields of `TrackingResult` that a track's metadata holds."""
    face_regions = tuple(map(tuple, metadata.get("face_regions", ())))
    return {"frames": metadata["frames"], "frames_tracked": metadata["frames_tracked"], "face_regions": face_regions}


def read_up_to_date_metadata(track_path: Path, provenance: Metadata) -> Metadata | None:
    """Return the metadata of the track at `track_path` if it matches `provenance`, or None if it must be written.

    Raises `InputError` if writing it would replace a file that is not a track of the same recording.
    """
    metadata = _require_replaceable(track_path, provenance)
    _require_replaceable(get_partial_path(track_path), provenance)
    if metadata is None or any(metadata.get(key) != value for key, value in provenance.items()):
        return None
    # The metadata is written last, so a track that is newer comes from a job that was killed in between.
    is_complete = track_path.with_suffix(".json").stat().st_mtime_ns >= track_path.stat().st_mtime_ns
    return metadata if is_complete else None


def _require_replaceable(track_path: Path, provenance: Metadata) -> Metadata | None:
    """Apply the replacement rule to `track_path` and its metadata file, and return its stored metadata, if any."""
    guard = OutputGuard(remedy="choose another output directory, or set overwrite=true")
    metadata_by_format = read_metadata_by_format(track_path)
    if metadata_by_format is None:
        guard.require_replaceable(track_path.with_suffix(".json"), lambda _: "is not a gazebio track's metadata")
        return None
    # All formats share one metadata file, so a track in another format must be of the same recording too.
    for track_format in TRACK_FORMATS:
        path = track_path.with_suffix(f".{track_format}")
        if track_format in metadata_by_format:
            guard.require_replaceable(
                path, partial(_find_source_conflict, metadata_by_format[track_format], provenance)
            )
        elif path == track_path:
            guard.require_replaceable(path, _find_format_conflict)
    return metadata_by_format.get(track_path.suffix[1:])


def _find_source_conflict(metadata: Metadata, provenance: Metadata, _: Path) -> str | None:
    """Return a conflict unless the stored track's source has the recording's path or, after a move, its content."""
    content_keys = ["source_digest"] if "source_digest" in metadata else ["source_bytes", "source_modified_ns"]
    has_same_content = all(metadata.get(key) == provenance[key] for key in content_keys)
    if has_same_content or Path(metadata["source"]).resolve() == Path(provenance["source"]).resolve():
        return None
    return f"is the track of another recording, {metadata['source']}"


def _find_format_conflict(path: Path) -> str | None:
    """Return a conflict unless `path`, which has no metadata, is a track written by gazebio."""
    try:
        is_gazebio_track = read_track(path, columns=()).meta["kind"] == "gazebio"
    except InputError:
        is_gazebio_track = False
    return None if is_gazebio_track else "is not a gazebio track"
