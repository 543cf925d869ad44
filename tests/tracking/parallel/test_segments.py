"""Long recordings are simulated by short videos whose frames are seconds apart: four segments of seven frames."""

import os
import signal
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from gazebio.commands.inference import infer
from gazebio.errors import TruncatedVideoError
from gazebio.io.manifest import Recording
from gazebio.io.tracks import read_track
from gazebio.io.video import read_frames
from gazebio.tracking.measurements import FrameMeasurements
from gazebio.tracking.parallel.pool import WorkerPool
from gazebio.tracking.parallel.segments import SegmentTask, join_segments, plan_segments, split_recording
from gazebio.tracking.recording import measure_sequentially
from gazebio.tracking.settings import JobSettings, TrackingSettings
from gazebio.tracking.tracker import GazeTracker
from tests.io.clips import write_video
from tests.tracking.scenes import render_background, render_face, render_glances

CPU_SETTINGS = TrackingSettings(device="cpu")
TIMES_MS = [60_000 * minute + ms for minute in range(4) for ms in (0, 40, 20_000, 40_000, 59_880, 59_920, 59_960)]
ENCODER_OPTIONS = {"g": "5", "bf": "2"}


class CountingTracker(GazeTracker):
    measured_count = 0

    def measure_frames(self, frames):
        for batch in super().measure_frames(frames):
            self.measured_count += batch.frame_count
            yield batch


def write_recording(path, images=None, codec="h264", **time_range):
    write_video(path, images or render_glances(28), codec, times_ms=TIMES_MS, options=ENCODER_OPTIONS)
    return Recording(path, path.name, **time_range)


def count_retracked_frames(recording, expected_ending=nullcontext):
    """Assert that two workers give the sequential result, and return how many frames their parent tracked itself."""

    def collect_measurements(source, tracker):
        batches = []
        with expected_ending():
            batches.extend(source(recording, tracker))
        return FrameMeasurements.concatenate(batches)

    expected = collect_measurements(measure_sequentially, GazeTracker(CPU_SETTINGS, 1))
    tasks = split_recording(recording)
    attempts = zip(tasks, WorkerPool(CPU_SETTINGS, 2).run_tasks(tasks, print), strict=True)
    parent_tracker = CountingTracker(CPU_SETTINGS, 1)
    joined = collect_measurements(partial(join_segments, attempts), parent_tracker)
    np.testing.assert_equal(joined._asdict(), expected._asdict())
    assert expected.to_columns()["success"].mean() > 0.5
    return parent_tracker.measured_count


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "h264"), ("a.mkv", "h264"), ("a.mov", "mpeg4")])
def test_segments_match_sequential_tracking(tmp_path, name, codec):
    assert count_retracked_frames(write_recording(tmp_path / name, codec=codec)) == 0


def test_time_range_keeps_frame_numbers(tmp_path):
    assert count_retracked_frames(write_recording(tmp_path / "a.mp4", start_s=30, end_s=210)) == 0


def test_segment_may_start_without_a_face(tmp_path):
    images = render_glances(28)
    images[6] = images[7] = render_background()
    assert count_retracked_frames(write_recording(tmp_path / "a.mp4", images)) == 0


def test_segment_that_starts_on_a_larger_face_is_retracked(tmp_path):
    viewer = render_face(x=100, zoom=0.55)
    larger_face = render_face(x=350, zoom=0.8)
    recording = write_recording(tmp_path / "a.mp4", [viewer] * 5 + [viewer | larger_face] * 5 + [viewer] * 18)
    assert count_retracked_frames(recording) == 7
    [result] = infer(recording.path, tmp_path)
    np.testing.assert_allclose(read_track(result.track).columns["x_30"], 100, atol=10)


def test_segment_that_starts_on_a_bystander_is_retracked(tmp_path):
    viewer = render_face(x=130, zoom=0.7)
    bystander = render_face(x=400, zoom=0.4)
    images = [viewer | bystander] * 6 + [bystander] * 4 + [viewer | bystander] * 18
    assert count_retracked_frames(write_recording(tmp_path / "a.mp4", images)) == 7


def test_inaccurate_seek_is_detected(tmp_path, monkeypatch):
    def read_frames_with_late_seek(path, *, start_s, seek, **options):
        if seek and start_s > 100:
            start_s += 1.5
        return read_frames(path, start_s=start_s, seek=seek, **options)

    monkeypatch.setattr("gazebio.tracking.recording.read_frames", read_frames_with_late_seek)
    assert count_retracked_frames(write_recording(tmp_path / "a.mp4")) == 14


def test_worker_crash_loses_no_frame(tmp_path, monkeypatch):
    track_segment = SegmentTask.track_segment

    def crash_in_last_segment(task, tracker):
        if task.start_index == 3:
            os.kill(os.getpid(), signal.SIGKILL)
        return track_segment(task, tracker)

    monkeypatch.setattr(SegmentTask, "track_segment", crash_in_last_segment)
    assert count_retracked_frames(write_recording(tmp_path / "a.mp4")) == 7


def test_truncated_recording_keeps_its_frames(tmp_path):
    recording = write_recording(tmp_path / "a.mkv")
    content = recording.path.read_bytes()
    recording.path.write_bytes(content[: len(content) * 4 // 5])
    assert count_retracked_frames(recording, lambda: pytest.raises(TruncatedVideoError)) < 14


def test_only_a_recording_that_dominates_the_job_is_split(tmp_path):
    long = write_recording(tmp_path / "a.mp4")
    short = Recording(write_video(tmp_path / "b.mp4", render_glances(2)), "b")
    pool = WorkerPool(CPU_SETTINGS, 2)
    assert list(plan_segments([short, long], pool)) == [1]
    assert not plan_segments([long, long], pool)
    assert not plan_segments([replace(long, end_s=100)], pool)
    assert not plan_segments([long], WorkerPool(CPU_SETTINGS, 1))

    for worker_count in (1, 2):
        infer([short.path, long.path], tmp_path / str(worker_count), CPU_SETTINGS, JobSettings(workers=worker_count))
    for name in ("a.csv", "a.json", "b.csv"):
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "2" / name).read_bytes()
