"""Tracking one recording."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from gazebio import __version__
from gazebio.errors import InputError
from gazebio.io.files import compute_content_digest
from gazebio.io.images import list_image_files
from gazebio.io.manifest import Recording
from gazebio.io.numeric_writer import concatenate_chunks
from gazebio.io.tensors import compute_file_hash
from gazebio.io.tracks import TRACK_FORMAT_VERSION, Track
from gazebio.io.video import Frame, read_frames, read_timeline_s
from gazebio.tracking.face_regions import suggest_regions
from gazebio.tracking.image_batches import ImageMeasurement, measure_images
from gazebio.tracking.inference_model import load_inference_model
from gazebio.tracking.measurements import Columns, FrameMeasurements
from gazebio.tracking.postprocessing import postprocess_rows
from gazebio.tracking.settings import TrackingSettings
from gazebio.tracking.tracker import GazeTracker

#: Called with the number of frames processed since the last call.
type ProgressCallback = Callable[[int], object]
#: Yields a recording's measurements in order. It may use the tracker, and must set the tracker's camera.
type MeasurementSource = Callable[[Recording, GazeTracker], Iterator[FrameMeasurements]]


def track_video(
    path: str | Path,
    settings: TrackingSettings = TrackingSettings(),
    *,
    start_s: float | None = None,
    end_s: float | None = None,
) -> Track:
    """Return the gaze track of a video, an image or an image sequence, with one row per frame.

    `start_s` and `end_s` select a time range, in seconds from the start of the recording.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"track_video: path must be a file's path, not {type(path).__name__}. "
            "For frames in memory, use gazebio.LiveTracker or gazebio.GazeModel."
        )
    recording = Recording(Path(path), str(path), start_s=start_s, end_s=end_s)
    tracker = GazeTracker(settings, os.process_cpu_count() or 1)
    return TrackStream(recording, tracker, source=ImageBatchSource([recording])).to_track()


def read_recording_frames(recording: Recording, tracker: GazeTracker, *, seek: bool = False) -> Iterator[Frame]:
    """Return the frames in the time range of `recording`, decoded with the settings and cores of `tracker`."""
    return read_frames(
        recording.path,
        start_s=recording.start_s,
        end_s=recording.end_s,
        seek=seek,
        thread_count=tracker.core_count,
        sequence_fps=tracker.settings.sequence_fps,
        stream=tracker.settings.stream,
    )


def measure_sequentially(recording: Recording, tracker: GazeTracker) -> Iterator[FrameMeasurements]:
    """Measure `recording` from start to end in this process. This is the default `MeasurementSource`."""
    return tracker.measure_frames(read_recording_frames(recording, tracker))


class ImageBatchSource:
    """A `MeasurementSource` for any of `recordings`, which measures all single images among them on its first call."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self._recordings = recordings
        self._images: dict[Recording, ImageMeasurement] | None = None

    def __call__(self, recording: Recording, tracker: GazeTracker) -> Iterator[FrameMeasurements]:
        if self._images is None:
            self._images = measure_images(self._recordings, tracker.settings)
        if recording not in self._images:
            return measure_sequentially(recording, tracker)
        image = self._images[recording]
        tracker.camera = image.camera
        return iter([image.measurements])


class TrackStream:
    """Iterates over the columns of a recording's track, a block of frames at a time.

    `metadata` is complete when the iteration ends.
    """

    def __init__(
        self,
        recording: Recording,
        tracker: GazeTracker,
        report_progress: ProgressCallback | None = None,
        source: MeasurementSource = measure_sequentially,
    ) -> None:
        recording.check_file_exists()
        tracker.select_region(recording.region)
        self.recording = recording
        self.provenance = build_provenance(recording, tracker.settings)
        self.metadata: dict[str, Any] = self.provenance | {"device": tracker.device.type}
        self.metadata |= {"frames": 0, "frames_tracked": 0}
        self._tracker = tracker
        self._report_progress = report_progress
        self._source = source
        self._max_face_count = 1.0
        self._max_face_count_time_s = 0.0

    def to_track(self) -> Track:
        """Consume the stream, and return the whole track."""
        return Track(concatenate_chunks(list(self)), self.metadata)

    def __iter__(self) -> Iterator[Columns]:
        for block in postprocess_rows(self._measure_batches(), refine=self._tracker.refines_gaze):
            yield block.to_columns()
        if self.recording.end_text:
            origin_s, _ = read_timeline_s(self.recording.path) or (0, 0)
            self.recording.check_end_time(block.timestamp_s[-1] - origin_s)
        if self._max_face_count > 1 and not self._tracker.face_tracker.region:
            self._add_face_regions()

    def _add_face_regions(self) -> None:
        """Add to `metadata` a region for each face of the frame in which the tracker counted the most."""
        origin_s, _ = read_timeline_s(self.recording.path) or (0, 0)
        clip = replace(self.recording, start_s=self._max_face_count_time_s - origin_s)
        with suppress(InputError):  # a failed seek must not fail the track
            frame = next(read_recording_frames(clip, self._tracker, seek=True))
            regions = suggest_regions(frame, self._tracker, find_small_faces=self.metadata["frames"] > 1)
            if len(regions) > 1:
                self.metadata["face_regions"] = regions

    def _measure_batches(self) -> Iterator[FrameMeasurements]:
        """Yield the source's measurements, updating `metadata` and reporting progress."""
        for batch in self._source(self.recording, self._tracker):
            camera = self._tracker.camera
            self.metadata["camera"] = asdict(camera) if camera else None
            self.metadata["frames"] += batch.frame_count
            self.metadata["frames_tracked"] += int((batch.confidence > 0).sum())
            face_counts = np.nan_to_num(batch.faces_seen)
            if face_counts.max() > self._max_face_count:
                self._max_face_count = face_counts.max()
                self._max_face_count_time_s = float(batch.timestamp_s[face_counts.argmax()])
            if self._report_progress:
                self._report_progress(batch.frame_count)
            yield batch


def build_provenance(recording: Recording, settings: TrackingSettings) -> dict[str, Any]:
    """Return the metadata that a track depends on. A stored track is up to date while these values are unchanged."""
    files = [recording.path] if recording.path.is_file() else list_image_files(recording.path)
    file_stats = [file.stat() for file in files]
    calibration_path = settings.camera.calibration
    calibration_hash = calibration_path and compute_file_hash(Path(calibration_path))
    region = recording.region or settings.region
    return {
        "format_version": TRACK_FORMAT_VERSION,
        "gazebio": __version__,
        "source": str(recording.path.absolute()),
        "source_bytes": sum(stat.st_size for stat in file_stats),
        "source_modified_ns": max((stat.st_mtime_ns for stat in file_stats), default=0),
        "source_digest": compute_content_digest(files),
        "start_s": recording.start_s,
        "end_s": recording.end_s,
        "models": load_inference_model(settings).weight_hashes,
        "settings": {
            "camera": asdict(settings.camera) | {"calibration": calibration_hash},
            "gaze": settings.gaze,
            "detector_px": settings.detector_px,
            "sequence_fps": settings.sequence_fps,
            "precision": settings.precision,
            "stream": settings.stream,
            **({"region": list(region)} if region else {}),
        },
    }
