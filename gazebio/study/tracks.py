"""Reading track files and tracking videos for `Reader`. Clips of one file share a single read or tracking pass."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from gazebio.errors import InputError
from gazebio.io.manifest import Recording
from gazebio.io.paths import is_track_path
from gazebio.io.regions import Region, format_region
from gazebio.io.results import RecordingResult
from gazebio.io.table_format import TableFormat
from gazebio.io.tracks import CORE_COLUMNS, SAMPLING_COLUMNS, Track, read_track
from gazebio.tracking.settings import TrackingSettings
lazy from gazebio.io.video import read_timeline_s
lazy from gazebio.tracking.parallel.scheduler import track_recordings

#: Clips of one video with a longer gap between them are tracked separately, so that the gap is not tracked.
_MAX_CLIP_GAP_S = 120.0
#: The decoder's tolerance, so that a frame exactly on a clip boundary falls on the same side despite rounding.
_BOUNDARY_TOLERANCE_S = 5e-7


def load_file_tracks(
    recordings: Sequence[Recording],
    tracking: TrackingSettings,
    table: TableFormat,
    columns: Collection[str] | None,
    *,
    show_progress: bool,
) -> Iterator[RecordingResult[Track]]:
    """Yield each recording's track or error, in order, with `CORE_COLUMNS` and `columns`, or all columns if None."""
    sources = _merge_clips(recordings)
    remaining_uses = Counter(sources)
    videos = [source for source in remaining_uses if not is_track_path(source.path)]
    video_results = track_recordings(videos, tracking, progress=show_progress) if videos else iter(())
    select_columns = partial(_select_columns, columns=columns)

    def load_source(source: Recording) -> RecordingResult[Track]:
        if is_track_path(source.path):
            return RecordingResult.capture(source, _read_track_file, source, table, columns)
        return next(video_results).map(select_columns)

    loaded: dict[Recording, RecordingResult[Track]] = {}
    for recording, source in zip(recordings, sources, strict=True):
        if source not in loaded:
            loaded[source] = load_source(source)
        remaining_uses[source] -= 1
        result = loaded[source] if remaining_uses[source] else loaded.pop(source)
        if result.failed and not is_track_path(source.path) and recording.end_s != source.end_s:
            # The video may be truncated after the end of this clip.
            [result] = track_recordings([recording], tracking)
        yield replace(result, recording=recording).map(partial(_cut_clip, recording))


def get_start_time_s(recording: Recording, track: Track) -> float:
    """Return the `timestamp` at which the recording's clip or trial starts, or else the track's first."""
    if recording.start_s is None and recording.trial is None:
        return float(track.timestamp_s[0])
    return get_time_origin_s(recording.path) + (recording.start_s or 0)


def convert_to_trial_time(recording: Recording, track: Track) -> tuple[Track, float]:
    """Return `track` and the trial's end, both timed from the trial's start. The end is infinite if it is not set."""
    times_s = (track.timestamp_s - get_start_time_s(recording, track)).clip(0)
    end_s = math.inf if recording.end_s is None else recording.end_s - (recording.start_s or 0)
    return replace(track, columns=track.columns | {"timestamp": times_s}), end_s


def get_time_origin_s(path: Path) -> float:
    """Return the `timestamp` from which a manifest's times count: a video's start time, and 0 for a track file."""
    timeline_s = None if is_track_path(path) else read_timeline_s(path)
    return timeline_s[0] if timeline_s else 0.0


def _merge_clips(recordings: Sequence[Recording]) -> list[Recording]:
    """Return the source to load for each recording: a whole track file, or an interval of a video that covers it."""
    indices_by_file: dict[tuple[Path, int | None, Region | None], list[int]] = defaultdict(list)
    for index, recording in enumerate(recordings):
        indices_by_file[recording.path.absolute(), recording.trial, recording.region].append(index)

    sources = list(recordings)
    for (path, trial, region), indices in indices_by_file.items():
        max_gap_s = math.inf if is_track_path(path) else _MAX_CLIP_GAP_S
        for group in _group_nearby_clips(recordings, indices, max_gap_s):
            first = recordings[group[0]]
            source = Recording(first.path, first.name, trial=trial, region=region)
            if not is_track_path(path):
                end_s = max(recordings[index].end_s or math.inf for index in group)
                source = replace(source, start_s=first.start_s, end_s=end_s if math.isfinite(end_s) else None)
            for index in group:
                sources[index] = source
    return sources


def _group_nearby_clips(recordings: Sequence[Recording], indices: Sequence[int], max_gap_s: float) -> list[list[int]]:
    """Sort `indices` by start time, and split them wherever the gap between clips exceeds `max_gap_s`."""
    groups: list[list[int]] = []
    latest_end_s = 0.0
    for index in sorted(indices, key=lambda index: recordings[index].start_s or 0):
        clip = recordings[index]
        if not groups or (clip.start_s or 0) > latest_end_s + max_gap_s:
            groups.append([])
        groups[-1].append(index)
        latest_end_s = max(latest_end_s, clip.end_s or math.inf)
    return groups


def _read_track_file(source: Recording, table: TableFormat, columns: Collection[str] | None) -> Track:
    if source.trial is not None:
        table = replace(table, trial=source.trial)
    track = read_track(source.path, columns, table=table)
    if source.region and list(source.region) != track.meta.get("settings", {}).get("region"):
        raise InputError(
            f"{source.name}: is a track that was not made with the manifest's region {format_region(source.region)}; "
            "list its video instead, or leave the cell empty."
        )
    return track


def _select_columns(track: Track, columns: Collection[str] | None) -> Track:
    if columns is None:
        return track
    names = {*CORE_COLUMNS, *SAMPLING_COLUMNS, *columns}
    return Track({name: values for name, values in track.columns.items() if name in names}, track.meta)


def _cut_clip(recording: Recording, track: Track) -> Track:
    """Return the rows of `track` in the recording's time range. A video's clip also gets its own frame counts."""
    if recording.start_s is None and recording.end_s is None:
        return track
    is_track_file = is_track_path(recording.path)
    origin_s = 0.0 if is_track_file else get_time_origin_s(recording.path) - _BOUNDARY_TOLERANCE_S
    recording.check_end_time(float(track.timestamp_s[-1]) - origin_s)
    clip = track.select_time_range(recording.start_s, recording.end_s, recording.path, origin_s)
    if is_track_file:
        return clip
    clip_meta = {
        "frames": len(clip),
        "frames_tracked": int(clip.columns["success"].sum()),
        "start_s": recording.start_s,
        "end_s": recording.end_s,
    }
    return Track(clip.columns, track.meta | clip_meta)
