"""Tracking the segments of one long recording in parallel, with the same result as a sequential pass.

A worker seeks to its segment and starts on the largest face. Both steps can be wrong: a container's index can be
inaccurate, and the viewer may be a smaller face. So each segment is validated against the previous one, and tracked
again if it does not continue it.
"""

import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import NamedTuple

from gazebio.geometry.camera import Camera
from gazebio.io.manifest import Recording
from gazebio.io.results import RecordingResult
from gazebio.io.video import Frame, read_timeline_s
from gazebio.tracking.batching import SEGMENT_DURATION_S, get_segment_index
from gazebio.tracking.measurements import FrameMeasurements
from gazebio.tracking.parallel.pool import WorkerPool, WorkerResources
from gazebio.tracking.parallel.workers import WorkerCrash
from gazebio.tracking.recording import ProgressCallback, read_recording_frames
from gazebio.tracking.tracker import GazeTracker
from gazebio.tracking.tracker_state import TrackerState

OVERLAP_S = 1.0  # decoding starts this long before a segment, to include the last frame of the previous one
MIN_EDGE_DURATION_S = 5.0  # of the first and last task, since the header's duration may be the audio stream's
MIN_BYTES_PER_S = 100  # a header whose duration implies a lower bit rate is wrong
# Fewer segments do not amortize starting the workers.
MIN_CPU_SEGMENT_COUNT = 4
MIN_GPU_SEGMENT_COUNT = 16

#: A frame's timestamp and the CRC-32 of its pixels.
type FrameFingerprint = tuple[float, int]


class SegmentResult(NamedTuple):
    batches: list[FrameMeasurements]
    preceding_frame: FrameFingerprint | None  # the last frame before the segment
    last_frame: FrameFingerprint | None
    state: TrackerState  # after the last frame
    camera: Camera | None


class SegmentTask(NamedTuple):
    """Tracks the segments from `start_index` up to `stop_index`, of a recording whose timestamps start at `origin_s`.

    The first task's `start_index` is -inf, and the last task's `stop_index` is inf.
    """

    recording: Recording
    origin_s: float
    start_index: float
    stop_index: float

    def __call__(self, resources: WorkerResources, _: ProgressCallback) -> RecordingResult[SegmentResult]:
        """Track from an empty state, as a `PoolTask`."""
        state = TrackerState(uses_extended_search=math.isinf(self.start_index))
        return RecordingResult.capture(self.recording, lambda: self.track_segment(GazeTracker(*resources, state)))

    def track_segment(self, tracker: GazeTracker) -> SegmentResult:
        """Track from the current state of `tracker`."""
        clip = self.recording
        tracker.select_region(clip.region)
        seek = math.isfinite(self.start_index)
        if seek:
            clip = replace(clip, start_s=self.start_index * SEGMENT_DURATION_S - self.origin_s - OVERLAP_S)
        if math.isfinite(self.stop_index):
            clip = replace(clip, end_s=self.stop_index * SEGMENT_DURATION_S - self.origin_s + 0.001)
        preceding_frame = last_frame = None

        def read_segment_frames() -> Iterator[Frame]:
            nonlocal preceding_frame, last_frame
            for frame in read_recording_frames(clip, tracker, seek=seek):
                segment_index = get_segment_index(frame.timestamp_s)
                if segment_index < self.start_index:
                    preceding_frame = frame
                elif segment_index < self.stop_index:
                    last_frame = frame
                    yield frame

        batches = list(tracker.measure_frames(read_segment_frames()))
        return SegmentResult(
            batches,
            _compute_fingerprint(preceding_frame),
            _compute_fingerprint(last_frame),
            tracker.face_tracker.state,
            tracker.camera,
        )


def plan_segments(recordings: Sequence[Recording], pool: WorkerPool) -> dict[int, list[SegmentTask]]:
    """Return, by index, the tasks of each recording that would occupy one worker long after the others finish."""
    sizes = [recording.path.stat().st_size if recording.path.is_file() else 0 for recording in recordings]
    size_per_worker = sum(sizes) / pool.worker_count
    min_task_count = MIN_CPU_SEGMENT_COUNT if pool.uses_cpu else MIN_GPU_SEGMENT_COUNT
    min_task_count = max(min_task_count, min(pool.worker_count, 2 * len(recordings)))
    plan = {index: split_recording(recordings[index]) for index, size in enumerate(sizes) if size > size_per_worker}
    return {index: tasks for index, tasks in plan.items() if len(tasks) >= min_task_count}


def split_recording(recording: Recording) -> list[SegmentTask]:
    """Return the tasks that cover `recording`, or none if its header has no plausible duration."""
    origin_s, duration_s = read_timeline_s(recording.path) or (0, 0)
    if not 0 < duration_s < recording.path.stat().st_size / MIN_BYTES_PER_S:
        return []
    start_s = origin_s + (recording.start_s or 0)
    end_s = origin_s + min(duration_s, recording.end_s or math.inf)
    first_boundary = get_segment_index(start_s + MIN_EDGE_DURATION_S) + 1
    last_boundary = get_segment_index(end_s - MIN_EDGE_DURATION_S)
    boundaries = [-math.inf, *range(first_boundary, last_boundary + 1), math.inf]
    return [SegmentTask(recording, origin_s, start, stop) for start, stop in pairwise(boundaries)]


def join_segments(
    attempts: Iterable[tuple[SegmentTask, RecordingResult[SegmentResult] | WorkerCrash]],
    recording: Recording,
    tracker: GazeTracker,
) -> Iterator[FrameMeasurements]:
    """Yield the measurements of `recording` from the workers' `attempts`. With those bound, a `MeasurementSource`.

    `tracker` repeats a segment that started on the wrong face. From the first attempt that failed, or whose frames do
    not continue the previous segment's, it tracks the rest of the recording.
    """
    frame_count = 0
    first_frame_number = 0
    previous_frame = None
    for task, attempt in attempts:
        if isinstance(attempt, WorkerCrash) or attempt.failed:
            break
        segment = attempt.unwrap()
        if not segment.batches or segment.preceding_frame != previous_frame:
            break
        if frame_count == 0:
            first_frame_number = segment.batches[0].frame[0]
        elif not tracker.face_tracker.state.can_reset(segment.batches[0].face_px[0]):
            segment = task.track_segment(tracker)
        tracker.resume(segment.state, segment.camera)
        previous_frame = segment.last_frame
        for batch in segment.batches:
            # Frame numbers are meaningless after a seek.
            yield batch._replace(frame=batch.frame - batch.frame[0] + first_frame_number + frame_count)
            frame_count += batch.frame_count
        if math.isinf(task.stop_index):
            return
    yield from tracker.measure_frames(islice(read_recording_frames(recording, tracker), frame_count, None))


def _compute_fingerprint(frame: Frame | None) -> FrameFingerprint | None:
    return None if frame is None else (frame.timestamp_s, zlib.crc32(frame.luma.tobytes()))
