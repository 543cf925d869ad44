"""Synthetic frames of the demo's portrait, with known gaze."""

from functools import cache

import cv2
import numpy as np

from gazebio.demo.portrait import PortraitRenderer
from gazebio.tracking.measurements import FrameMeasurements
from gazebio.tracking.tracker import EYE_STAGE_SHAPES

FRAME_SIZE = (480, 320)


@cache
def get_renderer():
    return PortraitRenderer()


def render_face(gaze_deg=(0, 0), closed=0.0, *, x=240, zoom=0.8):
    """Return a grayscale frame with the portrait's eyes centered at `x`. The background is 0, so `|` combines faces."""
    rgb = get_renderer().render(np.array(gaze_deg, float), closed)
    face = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[:380, 140:390]
    return cv2.warpAffine(face, np.array([[zoom, 0, x - 123 * zoom], [0, zoom, 160 - 188 * zoom]]), FRAME_SIZE)


def render_other_face(x=240):
    """Return a frame of a second identity: the portrait mirrored, with a strong shading pattern."""
    y_px, x_px = np.mgrid[: FRAME_SIZE[1], : FRAME_SIZE[0]]
    shading = 0.75 + 0.6 * np.sin(y_px / 10) * np.sin((x_px - x) / 10)
    return (np.fliplr(render_face(x=FRAME_SIZE[0] - x)) * shading).clip(0, 255).astype(np.uint8)


def render_background():
    return np.zeros(FRAME_SIZE[::-1], np.uint8)


def render_glances(count):
    """Return `count` frames with sinusoidal gaze, in which the face moves right by one pixel per frame."""
    return [render_face((15 * np.sin(index / 4), 8 * np.cos(index / 5)), x=200 + index) for index in range(count)]


def write_image_sequence(directory, frames):
    directory.mkdir(parents=True, exist_ok=True)
    for index, frame in enumerate(frames):
        cv2.imwrite(str(directory / f"{index}.pgm"), frame)
    return directory


def write_test_video(path, frames):
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, FRAME_SIZE, isColor=False)
    for frame in frames:
        writer.write(frame)
    writer.release()
    return path


def make_static_measurements(count):
    """Return `count` frames at 30 fps of a subject who looks at the camera with open eyes of 30x10 px."""
    measurements = FrameMeasurements(
        frame=np.arange(1, count + 1),
        timestamp_s=np.arange(count) / 30,
        confidence=np.ones(count),
        faces_seen=np.ones(count),
        person=np.ones(count),
        face_change=np.ones(count),
        repeated=np.zeros(count, bool),
        face_px=np.zeros((count, 68, 2)),
        thumbnails=np.tile(100 * np.eye(24, dtype=np.float32), (count, 1, 1)),
        **{name: np.zeros((count, *shape), np.float32) for name, shape in EYE_STAGE_SHAPES.items()},
    )
    measurements.gaze[..., 2] = -1
    measurements.openness[:] = 1
    measurements.quality[:] = 1
    measurements.eye_axes[:] = np.eye(3)
    measurements.eyes_px[:, :, 14, 0] = 30
    measurements.eyes_px[:, :, 17, 1] = 10
    return measurements


def make_aperture_dip(apertures, openness=1.0):
    """Return 90 frames whose lid distance is scaled by `apertures` from index 30, with `openness` at index 31."""
    measurements = make_static_measurements(90)
    measurements.eyes_px[30 : 30 + len(apertures), :, 17, 1] *= np.array(apertures)[:, None]
    measurements.openness[31] = openness
    return measurements


def list_masked_indices(measurements):
    """Return the indices of the frames without gaze."""
    return np.flatnonzero(np.isnan(measurements.to_columns()["gaze_angle_y"])).tolist()
