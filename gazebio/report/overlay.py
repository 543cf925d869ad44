"""Rendering of a track's landmarks, head pose and gaze onto its video frames."""

from collections.abc import Iterable, Iterator

import numpy as np

from gazebio.analysis.head import compute_head_rotations
from gazebio.analysis.validity import LID_COLUMNS, compute_eyes_closed_mask
from gazebio.errors import InputError
from gazebio.io.exporters.coco import FACE_OUTLINES
from gazebio.io.tracks import GAZE_VECTOR_COLUMNS, IRIS, LIDS, POINTS_PER_EYE, POSE_COLUMNS, Track
from gazebio.report.drawing import Colour, draw_caption, draw_polylines

_FACE_COLOUR = (235, 235, 235)
_EYE_COLOUR = (60, 220, 220)
_GAZE_COLOUR = (255, 215, 0)
#: The sign and colour of the head's x, y and z axis. The face points along -z.
_HEAD_AXIS_STYLES = ((1, (230, 60, 60)), (1, (70, 200, 90)), (-1, (70, 130, 255)))
#: Ray lengths, in face widths.
_HEAD_AXIS_LENGTH = 0.3
_GAZE_RAY_LENGTH = 0.9
#: The ratio of the face width to the width of both eyes' landmarks.
_FACE_TO_EYES_WIDTH = 1.6
#: Tracking limits the openness to 0.4 throughout a blink, including its first and last frames, whose eyes look open.
_MAX_SHUT_OPENNESS = 0.35
#: Indices in the 68-point scheme.
_NOSE_TIP_INDEX = 30
_EYE_OUTLINE_STARTS = (36, 42)


def render_overlay_frames(track: Track, frames: Iterable[tuple[int, np.ndarray]]) -> Iterator[tuple[float, np.ndarray]]:
    """Yield the timestamp and the annotated image for each (track row, RGB image) of `frames`.

    An image that is writable and contiguous is modified in place.
    """
    faces_px = track.landmarks_px()
    eyes_px = track.landmarks_px("eye_lmk_")
    if not faces_px.size and not eyes_px.size:
        raise InputError("the track has no landmarks to draw; pass its video instead.")
    has_eyes = eyes_px.shape[1] == 2 * POINTS_PER_EYE
    eyes_px = eyes_px.reshape(len(track), 2, POINTS_PER_EYE, 2) if has_eyes else eyes_px[:, :0]
    gaze_vectors = track.stack_columns(GAZE_VECTOR_COLUMNS).reshape(-1, 2, 3)
    rotations = compute_head_rotations(track)
    closed_mask = compute_eyes_closed_mask(track)
    openness = np.fmax(*track.stack_columns(LID_COLUMNS[:2]).T)
    translations_mm = track.stack_columns(POSE_COLUMNS[:3])
    depths_mm = np.where(translations_mm[:, 2:] > 0, translations_mm[:, 2:], np.nan)
    view_slopes = np.nan_to_num(translations_mm[:, :2] / depths_mm)

    for row, rgb in frames:
        image = np.require(rgb, requirements=["C", "W"])
        status = "no face"
        if track.columns["success"][row]:
            _draw_face(image, faces_px[row], eyes_px[row], gaze_vectors[row], rotations[row], view_slopes[row])
            status = ""
        if closed_mask[row]:
            status = "eyes closed" if openness[row] < _MAX_SHUT_OPENNESS else "blink"
        draw_caption(image, f"frame {track.columns['frame'][row]}   {track.timestamp_s[row]:.2f} s   {status}".strip())
        yield track.timestamp_s[row], image


def _draw_face(
    image: np.ndarray,
    face_px: np.ndarray,
    eyes_px: np.ndarray,
    gaze_vectors: np.ndarray,
    rotation: np.ndarray,
    view_slope: np.ndarray,
) -> None:
    """Draw one face in place. Either `face_px` (K, 2) or `eyes_px` (2, 28, 2) may be empty.

    `view_slope` is (x / z, y / z) of the head position: a ray along that line of sight projects to a point.
    """
    landmarks_px = face_px if len(face_px) else eyes_px.reshape(-1, 2)
    face_width_px = np.ptp(landmarks_px[:, 0]) * (1 if len(face_px) else _FACE_TO_EYES_WIDTH)
    thickness = max(1, round(np.nan_to_num(face_width_px) / 220))

    def draw_ray(origin_px: np.ndarray, direction: np.ndarray, length: float, colour: Colour) -> None:
        end_px = origin_px + length * face_width_px * (direction[:2] - view_slope * direction[2])
        draw_polylines(image, np.stack([origin_px, end_px]), colour, thickness + 1)

    if len(face_px) == 68:
        skipped_starts = _EYE_OUTLINE_STARTS if np.isfinite(eyes_px).any() else ()
        outlines = [list(outline) for outline in FACE_OUTLINES if outline[0] not in skipped_starts]
        draw_polylines(image, face_px, _FACE_COLOUR, thickness, outlines)
        axes_origin_px = face_px[_NOSE_TIP_INDEX]
    else:
        # Other schemes have no known outlines. A polyline of zero length draws a dot.
        dots = [[index, index] for index in range(len(face_px))]
        draw_polylines(image, face_px, _FACE_COLOUR, thickness + 2, dots)
        axes_origin_px = landmarks_px.mean(0)
    for axis, (sign, colour) in zip(rotation.T, _HEAD_AXIS_STYLES, strict=True):
        draw_ray(axes_origin_px, sign * axis, _HEAD_AXIS_LENGTH, colour)
    for eye_px, gaze_vector in zip(eyes_px, gaze_vectors, strict=False):
        draw_polylines(image, eye_px[LIDS], _EYE_COLOUR, thickness, closed=True)
        if np.isfinite(gaze_vector).all():
            draw_polylines(image, eye_px[IRIS], _EYE_COLOUR, thickness, closed=True)
            draw_ray(eye_px[IRIS].mean(0), gaze_vector, _GAZE_RAY_LENGTH, _GAZE_COLOUR)
