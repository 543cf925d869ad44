"""`infer`: tracking many recordings to files, on all cores and GPUs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from gazebio.commands.track_saving import TrackingResult, read_up_to_date_metadata, save_track
from gazebio.errors import InputError
from gazebio.io.manifest import Recording
from gazebio.io.outputs import OutputGuard
from gazebio.io.paths import Paths, append_suffix, build_output_stems, list_paths
from gazebio.io.regions import describe_face_regions, format_region
from gazebio.io.tracks import NO_FACE_MESSAGE
from gazebio.io.video import read_stream_sizes
from gazebio.study.discovery import StudyEntry, find_recordings
from gazebio.tracking.parallel.scheduler import TrackingRequest, create_worker_pool, run_requests
from gazebio.tracking.parallel.segments import plan_segments
from gazebio.tracking.recording import build_provenance
from gazebio.tracking.settings import JobSettings, TrackingSettings


def infer(
    paths: Paths,
    output: str | Path,
    settings: TrackingSettings = TrackingSettings(),
    job: JobSettings = JobSettings(),
    *,
    progress: bool = False,
) -> list[TrackingResult]:
    """Write a track to the directory `output` for each recording in `paths`: videos, images, directories or manifests.

    Returns one result per recording. An up-to-date track is skipped. A recording that fails gets an `error` and does
    not stop the others; one without a face, or with several and no region, gets a `warning`. `progress` shows a
    progress bar on a terminal.
    """
    input_paths = list_paths(paths)
    entries, path_failures = _list_entries(input_paths)
    # Names come before the job's time range, which must not change them, and before sharding, to be unique.
    stems = build_output_stems([entry.recording for entry in entries])
    shard = slice(job.shard, None, job.shards)
    entries = _apply_time_range(entries, job)[shard]
    track_paths = [Path(output, append_suffix(stem, f".{job.format}")) for stem in stems[shard]]

    guard = OutputGuard([*input_paths, settings.camera.calibration])
    for track_path in track_paths:
        guard.require_not_input(track_path)
        guard.require_not_input(track_path.with_suffix(".json"))

    results = [TrackingResult(entry.recording, error=entry.error) for entry in entries]
    valid_indices = [index for index, entry in enumerate(entries) if not entry.failed]
    recordings = [entries[index].recording for index in valid_indices]
    saved = _save_tracks(recordings, [track_paths[index] for index in valid_indices], settings, job, progress)
    for index, result in zip(valid_indices, saved, strict=True):
        results[index] = _add_warning(result, settings)
    return results + path_failures


def _list_entries(paths: Sequence[str | Path]) -> tuple[list[StudyEntry], list[TrackingResult]]:
    """Return the recordings in `paths`, and a failed result for each invalid manifest or empty directory."""
    entries: list[StudyEntry] = []
    failures = []
    for path in paths:
        try:
            entries += find_recordings([path], tracks=False)
        except InputError as error:
            failures.append(TrackingResult(Recording(Path(path), str(path)), error=str(error)))
    return entries, failures


def _apply_time_range(entries: list[StudyEntry], job: JobSettings) -> list[StudyEntry]:
    """Return `entries` with the time range of `job`, if it has one."""
    if job.start_s is None and job.end_s is None:
        return entries
    if any(entry.recording.start_s is not None or entry.recording.end_s is not None for entry in entries):
        raise InputError("start_s and end_s cannot be combined with a manifest's start and end columns; use only one.")
    return [
        replace(entry, recording=replace(entry.recording, start_s=job.start_s, end_s=job.end_s)) for entry in entries
    ]


def _save_tracks(
    recordings: list[Recording], track_paths: list[Path], settings: TrackingSettings, job: JobSettings, progress: bool
) -> list[TrackingResult]:
    """Track each of `recordings` to its entry of `track_paths`, in parallel."""
    pool = create_worker_pool(settings, job.workers)
    segment_plan = {
        index: tasks
        for index, tasks in plan_segments(recordings, pool).items()
        if job.overwrite or _needs_tracking(recordings[index], track_paths[index], settings)
    }
    requests = [
        TrackingRequest(recording, partial(save_track, track_path=track_path, overwrite=job.overwrite))
        for recording, track_path in zip(recordings, track_paths, strict=True)
    ]
    return [
        result.value or TrackingResult(result.recording, error=result.error)
        for result in run_requests(requests, segment_plan, pool, progress=progress)
    ]


def _needs_tracking(recording: Recording, track_path: Path, settings: TrackingSettings) -> bool:
    """Return whether `save_track` would track `recording`, rather than skip it or report an error."""
    try:
        return read_up_to_date_metadata(track_path, build_provenance(recording, settings)) is None
    except InputError, OSError:
        return False


def _add_warning(result: TrackingResult, settings: TrackingSettings) -> TrackingResult:
    """Return `result`, with a `warning` if it succeeded but shows several faces and has no region, or shows none."""
    if result.face_regions:
        return replace(result, warning=f"{result.recording.name}: {describe_face_regions(result.face_regions)}.")
    if result.failed or result.frames_tracked:
        return result
    warning = f"{result.recording.name}: {NO_FACE_MESSAGE}"
    region = result.recording.region or settings.region
    if region:
        warning += f" Only faces whose center is in region={format_region(region)} were considered."
    stream_sizes = read_stream_sizes(result.recording.path)
    if len(stream_sizes) > 1:
        streams = ", ".join(f"{index} ({size})" for index, size in enumerate(stream_sizes))
        warning += f" The file has the video streams {streams}; choose one with stream=N."
    return replace(result, warning=warning)
