"""Eye crops of tracked recordings, extracted once so that training runs only the eye model."""

from collections.abc import Iterator, Sequence
from itertools import batched

import numpy as np
import torch

from gazebio.errors import InputError
from gazebio.geometry.camera import Camera
from gazebio.geometry.crops import ImageBatch
from gazebio.io.manifest import Recording
from gazebio.io.tracks import Track
from gazebio.models.gaze import EyeCrops, GazeModel
from gazebio.study.source_video import find_source_video, read_track_frames

_FRAME_BATCH_SIZE = 16


def select_face_rows(track: Track) -> Track:
    """Return the rows of `track` that have face landmarks; none if it has no landmark columns."""
    points_px = track.landmarks_px()
    has_landmark_columns = points_px.shape[1] > 0
    return track.select_rows(np.isfinite(points_px).all((1, 2)) & has_landmark_columns)


@torch.no_grad()
def extract_eye_crops(model: GazeModel, recording: Recording, track: Track) -> EyeCrops:
    """Return the input of `model.estimate_eyes` for each row of `track`, with uint8 crops (6 KB per row).

    Every row must have face landmarks. `recording` is a video, or a track whose source video can be found. A camera in
    the track's metadata takes precedence over the model's.
    """
    try:
        return concatenate_eye_crops(list(_extract_batches(model, recording, track)))
    except InputError as error:
        raise InputError(f"{recording.location or recording.name}: {error}") from error


def concatenate_eye_crops(batches: Sequence[EyeCrops]) -> EyeCrops:
    return EyeCrops._make(map(torch.cat, zip(*batches, strict=True)))


def select_frames(eye_crops: EyeCrops, indices: torch.Tensor | slice) -> EyeCrops:
    return EyeCrops._make(values[indices] for values in eye_crops)


def _extract_batches(model: GazeModel, recording: Recording, track: Track) -> Iterator[EyeCrops]:
    face_points_px = torch.from_numpy(track.landmarks_px()).float()
    point_count = len(model.face.scheme)
    if not len(track) or face_points_px.shape[1] != point_count:
        raise InputError(f"no frame has the face model's {point_count} landmarks.")

    camera_parameters = track.meta.get("camera")
    indexed_frames = read_track_frames(track, find_source_video(recording, track), colour=False)
    for frame_batch in batched(indexed_frames, _FRAME_BATCH_SIZE, strict=False):
        row_indices, frames = zip(*frame_batch, strict=True)
        images = ImageBatch.from_array(np.stack(frames))
        camera = Camera(**camera_parameters) if camera_parameters else model.camera.create_camera(*images.size)
        eye_crops = model.crop_eyes(images, face_points_px[list(row_indices)], camera)
        yield eye_crops._replace(crops=eye_crops.crops.round().byte())
