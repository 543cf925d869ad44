"""Locating the video that a track was computed from, and reading the track's frames from it."""

import glob
import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from gazebio.errors import InputError
from gazebio.io.files import compute_content_digest
from gazebio.io.images import list_image_files
from gazebio.io.manifest import Recording
from gazebio.io.paths import VIDEO_SUFFIXES, is_track_path
from gazebio.io.tracks import Track
from gazebio.io.video import DEFAULT_SEQUENCE_FPS, read_frames
from gazebio.study.tracks import get_time_origin_s


def find_source_video(recording: Recording, track: Track, override_path: Path | None = None) -> Path:
    """Return `override_path`, the recording itself, the source in the track's metadata, or a video next to the track.

    The last two must match the track's recorded digest or size. An `override_path` other than the recorded source is
    assumed to be a copy, and is not checked.
    """
    if not is_track_path(recording.path):
        return override_path or recording.path
    recorded_path = Path(str(track.meta.get("source", recording.path)))
    if override_path and override_path.resolve() != recorded_path.resolve():
        return override_path

    candidates = []
    is_sequence_pattern = "%" in recorded_path.name
    if not is_track_path(recorded_path) and (recorded_path.exists() or is_sequence_pattern):
        candidates.append(recorded_path)
    stem = Path(recording.path.name.removesuffix(".gz")).stem
    siblings = sorted(recording.path.parent.glob(f"{glob.escape(stem)}.*"))
    candidates += [path for path in siblings if path.stem == stem and path.suffix.lower() in VIDEO_SUFFIXES]
    if not candidates:
        raise InputError(f'its video was not found; put it next to the track as "{stem}.mp4", or pass --video.')
    for path in candidates:
        if _matches_source_metadata(path, track):
            return path
    raise InputError(f"{candidates[0]} has been replaced or modified since it was tracked; track it again.")


def read_track_frames(track: Track, video_path: Path, *, colour: bool = True) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the index and the frame of each row of `track`: RGB (H, W, 3), or luma (H, W) without `colour`.

    Frames of a mirrored camera are flipped, so that the track's landmarks apply to them.
    """
    pending_rows = {frame_number: row for row, frame_number in enumerate(track.columns["frame"].tolist())}
    camera = track.meta.get("camera", {})
    settings = track.meta.get("settings", {})
    is_mirrored = settings.get("camera", {}).get("mirrored")
    # Only in gazebio's tracks, which record their models, are the timestamps known to be those of the video.
    start_s = max(track.timestamp_s[0] - get_time_origin_s(video_path) - 1e-3, 0) if "models" in track.meta else 0
    frames = read_frames(
        video_path,
        start_s=start_s or None,
        thread_count=os.process_cpu_count() or 1,
        colour=colour,
        sequence_fps=settings.get("sequence_fps", DEFAULT_SEQUENCE_FPS),
        stream=settings.get("stream", 0),
    )
    with closing(frames):
        for frame in frames:
            height, width = frame.luma.shape
            expected_width, expected_height = camera.get("width", width), camera.get("height", height)
            if (width, height) != (expected_width, expected_height):
                raise InputError(
                    f"the track was computed from {expected_width}x{expected_height} frames, but {video_path} is "
                    f"{width}x{height}; use the video that was tracked."
                )
            if frame.number in pending_rows:
                image = frame.luma if frame.rgb is None else frame.rgb
                yield pending_rows.pop(frame.number), image[:, ::-1] if is_mirrored else image
            if not pending_rows:
                return
    raise InputError(
        f"the track has frame {min(pending_rows)}, but {video_path} does not; use the video that was tracked."
    )


def _matches_source_metadata(video_path: Path, track: Track) -> bool:
    """Compare the digest, or else the size, if the track has one. A modification time would not survive copying."""
    files = list_image_files(video_path)
    if not files and video_path.is_file():
        files = [video_path]
    if "source_digest" in track.meta:
        return compute_content_digest(files) == track.meta["source_digest"]
    return track.meta.get("source_bytes") in (None, sum(path.stat().st_size for path in files))
