"""Scheduling many recordings on a worker pool."""

import logging
import math
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import batched, groupby
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from gazebio.io.calibration import read_camera_calibration
from gazebio.io.images import is_image_file
from gazebio.io.manifest import Recording
from gazebio.io.results import RecordingResult
from gazebio.io.tracks import Track
from gazebio.io.video import count_frames
from gazebio.threads import limit_threads
from gazebio.tracking.inference_model import load_inference_model
from gazebio.tracking.parallel.pool import WorkerPool, WorkerResources
from gazebio.tracking.parallel.segments import SegmentTask, join_segments, plan_segments
from gazebio.tracking.parallel.workers import WorkerCrash
from gazebio.tracking.recording import ImageBatchSource, MeasurementSource, ProgressCallback, TrackStream
from gazebio.tracking.settings import TrackingSettings
from gazebio.tracking.tracker import GazeTracker

logger = logging.getLogger(__name__)

MAX_IMAGES_PER_TASK = 32
MAX_COUNTED_RECORDINGS = 200  # with this many, reading every header for the progress bar's total is too slow


class TrackingRequest[Value](NamedTuple):
    """A recording, and the picklable function that saves or collects its track."""

    recording: Recording
    consume_stream: Callable[[TrackStream], Value]


def track_recordings(
    recordings: Sequence[Recording], settings: TrackingSettings = TrackingSettings(), *, progress: bool = False
) -> Iterator[RecordingResult[Track]]:
    """Yield the track or the error of each of `recordings`, in order. `progress` shows a progress bar on a terminal."""
    pool = create_worker_pool(settings)
    requests = [TrackingRequest(recording, TrackStream.to_track) for recording in recordings]
    yield from run_requests(requests, plan_segments(recordings, pool), pool, progress=progress)


def create_worker_pool(settings: TrackingSettings, worker_count: int | None = None) -> WorkerPool:
    """Return a pool for `settings`. Raises `InputError` for invalid weights or an invalid camera calibration.

    The models are loaded here, so that an error is reported once per job, and forked workers inherit them.
    """
    pool = WorkerPool(settings, worker_count)
    with limit_threads():
        load_inference_model(pool.get_resources().settings)
    if settings.camera.calibration:
        read_camera_calibration(Path(settings.camera.calibration))
    return pool


def run_requests[Value](
    requests: Sequence[TrackingRequest[Value]],
    segment_plan: dict[int, list[SegmentTask]],
    pool: WorkerPool,
    *,
    progress: bool,
) -> Iterator[RecordingResult[Value]]:
    """Yield the result of each of `requests`, in order.

    The recordings whose indices are in `segment_plan` run first, as segments that this process joins. Each of the
    others is tracked and consumed within one worker.
    """
    recordings = [request.recording for request in requests]
    # By the index of its first request, the requests of each task.
    groups = {
        indices[0]: [requests[index] for index in indices] for indices in _group_indices(recordings, pool.worker_count)
    }
    tasks: list[Any] = [task for segment_tasks in segment_plan.values() for task in segment_tasks]
    tasks += [partial(_run_group, group) for index, group in groups.items() if index not in segment_plan]

    with _FrameProgressBar(recordings, progress) as bar, closing(pool.run_tasks(tasks, bar.update)) as task_results:
        joined_results = {}
        for index, segment_tasks in segment_plan.items():
            attempts = zip(segment_tasks, task_results, strict=False)
            resources = pool.get_resources(0, pool.worker_count)
            joined_results[index] = _run_group(groups[index], resources, bar.update, partial(join_segments, attempts))
            deque(attempts, maxlen=0)  # discards the results after a failed segment
        for index, group in groups.items():
            group_results = joined_results.pop(index) if index in segment_plan else next(task_results)
            if isinstance(group_results, WorkerCrash):
                group_results = _recover_from_crash(group, group_results, pool, bar.update)
            yield from group_results


def _group_indices(recordings: Sequence[Recording], worker_count: int) -> list[tuple[int, ...]]:
    """Return the indices of the recordings of each task: consecutive single images, or one video."""
    images_per_task = min(MAX_IMAGES_PER_TASK, math.ceil(len(recordings) / worker_count))
    groups: list[tuple[int, ...]] = []
    for is_image, indices in groupby(range(len(recordings)), lambda index: is_image_file(recordings[index].path)):
        groups += batched(indices, images_per_task if is_image else 1, strict=False)
    return groups


def _run_group[Value](
    requests: Sequence[TrackingRequest[Value]],
    resources: WorkerResources,
    report_progress: ProgressCallback,
    source: MeasurementSource | None = None,
) -> list[RecordingResult[Value]]:
    """Track and consume `requests` in this process. With those bound, this is a `PoolTask`."""
    recordings = [request.recording for request in requests]
    shared_source = source or ImageBatchSource(recordings)

    def open_stream(recording: Recording) -> TrackStream:
        return TrackStream(recording, GazeTracker(*resources), report_progress, shared_source)

    # Every file's provenance is taken before any file is read, so that a later change is never considered up to date.
    streams = [RecordingResult.capture(recording, open_stream, recording) for recording in recordings]
    return [stream.map(request.consume_stream) for request, stream in zip(requests, streams, strict=True)]


def _recover_from_crash[Value](
    requests: Sequence[TrackingRequest[Value]], crash: WorkerCrash, pool: WorkerPool, report_progress: ProgressCallback
) -> list[RecordingResult[Value]]:
    """Return the results of a crashed task. Several `requests` are retried one by one, so that only the cause fails."""
    retries: Any = [crash]
    if len(requests) > 1:
        logger.debug("Retrying %d images individually: %s", len(requests), crash.reason)
        retries = pool.run_tasks([partial(_run_group, [request]) for request in requests], report_progress)
    results: list[RecordingResult[Value]] = []
    for (recording, _), retry in zip(requests, retries, strict=True):
        if isinstance(retry, WorkerCrash):
            results.append(RecordingResult(recording, error=f"{recording.name}: {retry.reason}"))
        else:
            results += retry
    return results


class _FrameProgressBar(tqdm):
    """Counts the frames of `recordings`, if `enabled` and stderr is a terminal."""

    monitor_interval = 0  # disables tqdm's monitor thread, since forking a multithreaded process is unsafe

    def __init__(self, recordings: Sequence[Recording], enabled: bool) -> None:
        is_visible = enabled and sys.stderr.isatty()
        total = _count_total_frames(recordings) if is_visible else None
        super().__init__(total=total, unit=" frames", disable=not is_visible, leave=False)


def _count_total_frames(recordings: Sequence[Recording]) -> int | None:
    """Return the sum of the headers' frame counts, or None if it is unknown or too slow to read."""
    has_time_range = any(recording.start_s is not None or recording.end_s is not None for recording in recordings)
    if has_time_range or len(recordings) >= MAX_COUNTED_RECORDINGS:
        return None
    return sum(count_frames(recording.path) or 0 for recording in recordings) or None
