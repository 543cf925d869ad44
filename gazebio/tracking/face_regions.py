"""Suggesting a `region` for each face of a recording that shows several."""

import numpy as np
import torch

from gazebio.io.regions import Region
from gazebio.io.video import Frame
from gazebio.models.devices import disable_tf32
from gazebio.models.face_search import SearchConfig, compute_face_centers_px, contains_point, find_faces
from gazebio.threads import limit_threads
from gazebio.tracking.batching import batch_frames
from gazebio.tracking.face_tracker import EXTENDED_SEARCH_SCALE, MIN_EXTENDED_SEARCH_CONFIDENCE
from gazebio.tracking.tracker import GazeTracker

MAX_FACE_COUNT = 49  # the tiles of the largest gallery view of a video call
REGION_DECIMALS = 2


@torch.inference_mode()
def suggest_regions(frame: Frame, tracker: GazeTracker, *, find_small_faces: bool) -> list[Region]:
    """Return a region for each face in `frame`. `find_small_faces` adds a search at a higher resolution."""
    config = tracker.face_tracker.state.search_config or SearchConfig(tracker.settings.detector_px)
    if tracker.settings.camera.mirrored:
        config = config._replace(quarter_turns=-config.quarter_turns % 4)  # `frame` is searched without flipping it
    (batch,) = batch_frames([frame], tracker.device, mirrored=False, buffer_count=1)
    image = batch.images
    model = tracker.model
    with limit_threads(), disable_tf32(tracker.device):
        (faces,) = find_faces(model.detector, model.face, image, config, max_count=MAX_FACE_COUNT)
        if find_small_faces:
            side_px = min(EXTENDED_SEARCH_SCALE * tracker.settings.detector_px, max(image.size))
            config = config._replace(side_px=side_px)
            for face in find_faces(model.detector, model.face, image, config, max_count=MAX_FACE_COUNT)[0]:
                center_px = compute_face_centers_px(face.points_px[0])
                is_new = not any(contains_point(other.points_px[0], center_px) for other in faces)
                if is_new and face.confidence[0] >= MIN_EXTENDED_SEARCH_CONFIDENCE:
                    faces.append(face)
    centers_px = np.reshape([compute_face_centers_px(face.points_px[0]) for face in faces], (-1, 2))
    return partition_frame(centers_px, image.size)


def partition_frame(centers_px: np.ndarray, frame_size: tuple[int, int]) -> list[Region]:
    """Return, in reading order, a region around each of `centers_px` (N, 2) that contains none of the others.

    A region ends halfway to each other center, along the axis on which the two are further apart.
    """
    regions = []
    for index, center_px in enumerate(centers_px):
        lower = np.zeros(2)
        upper = np.ones(2)
        for other_px in np.delete(centers_px, index, axis=0):
            axis = np.abs(other_px - center_px).argmax()
            midpoint = (center_px[axis] + other_px[axis]) / 2 / frame_size[axis]
            if other_px[axis] < center_px[axis]:
                lower[axis] = max(lower[axis], midpoint)
            else:
                upper[axis] = min(upper[axis], midpoint)
        left, top, right, bottom = np.concatenate([lower, upper]).round(REGION_DECIMALS).tolist()
        regions.append((left, top, right, bottom))
    return sorted(regions, key=lambda region: (round(region[1], 1), region[0]))
