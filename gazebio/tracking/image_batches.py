"""Measuring single images in batches, since per-call overhead dominates the time for one image."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gazebio.errors import InputError
from gazebio.geometry.camera import Camera
from gazebio.io.images import is_image_file
from gazebio.io.manifest import Recording
from gazebio.io.video import Frame, read_frames
from gazebio.models.clnf import FIXED_BATCH_SIZE
from gazebio.tracking.batching import batch_frames
from gazebio.tracking.face_tracker import MIN_UPRIGHT_CONFIDENCE
from gazebio.tracking.measurements import FrameMeasurements
from gazebio.tracking.settings import TrackingSettings
from gazebio.tracking.tracker import GazeTracker

MODEL_BATCH_SIZE = 8  # fixed, so that an image's result does not depend on the number of other images


class ImageMeasurement(NamedTuple):
    measurements: FrameMeasurements  # one row
    camera: Camera | None


def measure_images(recordings: Sequence[Recording], settings: TrackingSettings) -> dict[Recording, ImageMeasurement]:
    """Return the measurement of each single image among `recordings` that shows a confident, upright face.

    The others are omitted: tracking them individually runs the extended search, or reports their error.
    """
    results = {}
    for _, same_size_frames in groupby(_read_images(recordings), lambda frame: frame.luma.shape):
        tracker = GazeTracker(settings, core_count=1, refine=False)
        batches = batch_frames(same_size_frames, tracker.device, mirrored=settings.camera.mirrored, buffer_count=1)
        with suppress(InputError), FIXED_BATCH_SIZE.set(MODEL_BATCH_SIZE):
            for batch in batches:
                recording_indices = batch.frame_numbers
                first_frames = batch._replace(frame_numbers=np.ones_like(recording_indices))
                measurements = tracker.measure_batch(first_frames, independent=True)
                for index in np.flatnonzero(measurements.confidence >= MIN_UPRIGHT_CONFIDENCE):
                    row = measurements.select(slice(index, index + 1))
                    results[recordings[recording_indices[index]]] = ImageMeasurement(row, tracker.camera)
    return results


def _read_images(recordings: Sequence[Recording]) -> Iterator[Frame]:
    """Yield each readable single image without a region of its own, with its index in `recordings` as `number`."""
    for index, recording in enumerate(recordings):
        if is_image_file(recording.path) and not recording.region:
            with suppress(InputError):
                frame = next(read_frames(recording.path, start_s=recording.start_s, end_s=recording.end_s))
                yield frame._replace(number=index)
