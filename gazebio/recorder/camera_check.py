"""The camera check before a session: whether the tracker finds the face, and the eyes are large and lit enough."""

from typing import NamedTuple

import cv2
import numpy as np

from gazebio.analysis.quality import MIN_EYE_WIDTH_PX
from gazebio.io.tracks import LIDS, POINTS_PER_EYE
from gazebio.tracking.live import LiveTracker
from gazebio.tracking.settings import TrackingSettings

#: Of an eye's brightest and darkest pixels, from 0 to 255. These are the sclera and the pupil, for any skin tone.
_MIN_SCLERA_LUMA = 50
_MAX_PUPIL_LUMA = 170
_LUMA_PERCENTILES = (5, 95)


class Check(NamedTuple):
    """One line of the camera check, with its result or remedy as the subject reads it."""

    passed: bool
    text: str


class CameraChecker:
    """Checks successive frames of one camera."""

    def __init__(self, settings: TrackingSettings) -> None:
        self._settings = settings
        self._tracker = LiveTracker(settings)
        self._frame_shape: tuple[int, ...] = ()

    def check_frame(self, luma: np.ndarray) -> list[Check]:
        """Return the checks of the face, the eye size and the lighting in the uint8 frame `luma` (height, width)."""
        if luma.shape != self._frame_shape:
            self._tracker = LiveTracker(self._settings)
            self._frame_shape = luma.shape
        track = self._tracker.update(luma, seconds=0)
        eyes_px = track.landmarks_px("eye_lmk_").reshape(2, POINTS_PER_EYE, 2)[:, LIDS]
        if not track.columns["success"][0]:
            face_check = Check(False, "No face found. Face the camera, with light from the front.")
        else:
            face_check = Check(True, "Face found")
        if not np.isfinite(eyes_px).all():
            return [face_check, Check(False, "Eye size not measured"), Check(False, "Lighting not measured")]
        if self._settings.camera.mirrored:
            luma = luma[:, ::-1]
        return [face_check, _check_eye_size(eyes_px), _check_lighting(luma, eyes_px)]


def _check_eye_size(eyes_px: np.ndarray) -> Check:
    width_px = float(np.ptp(eyes_px[..., 0], axis=1).mean())
    if width_px < MIN_EYE_WIDTH_PX:
        return Check(False, f"Eyes too small ({int(width_px)} of {MIN_EYE_WIDTH_PX} pixels). Move closer.")
    return Check(True, "Eyes large enough")


def _check_lighting(luma: np.ndarray, eyes_px: np.ndarray) -> Check:
    for eyelids_px in eyes_px:
        mask = cv2.fillPoly(np.zeros(luma.shape, np.uint8), [np.rint(eyelids_px).astype(np.int32)], 1)
        if not mask.any():
            return Check(False, "An eye is outside the image. Move to the centre.")
        pupil_luma, sclera_luma = np.percentile(luma[mask > 0], _LUMA_PERCENTILES)
        if sclera_luma < _MIN_SCLERA_LUMA:
            return Check(False, "Eyes too dark. Add light from the front.")
        if pupil_luma > _MAX_PUPIL_LUMA:
            return Check(False, "Eyes overexposed. Reduce the light, or the glare on glasses.")
    return Check(True, "Eyes well lit")
