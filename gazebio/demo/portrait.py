"""A renderer of faces with known gaze, from the US Navy's public-domain portrait of Grace Hopper in matplotlib.

Each eye is replaced by an orthographic view of a sphere with a planar iris, behind eyelids that move with the gaze.
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from matplotlib import get_data_path

from gazebio.io.images import read_image

PX_PER_MM = 1.32
EYEBALL_RADIUS_MM = 12.0
IRIS_RADIUS_MM = 5.9
PUPIL_RADIUS_MM = 2.0
_IRIS_PLANE_DISTANCE_MM = (EYEBALL_RADIUS_MM**2 - IRIS_RADIUS_MM**2) ** 0.5  # from the eyeball's center
_EYE_HALF_WIDTH_MM = 13.5
_PATCH_HALF_WIDTH_PX = 22
_PATCH_HALF_HEIGHT_PX = 13

_SCLERA_RGB = np.array([226, 204, 192], np.float32)
_IRIS_RGB = np.array([88, 60, 42], np.float32)
_EYELASH_RGB = np.array([44, 20, 18], np.float32)
_EYELID_RGB = np.array([205, 135, 108], np.float32)
_CORNER_RGB = np.array([196, 104, 92], np.float32)
#: The corneal reflections of the studio's two lamps: x and y in millimeters, and opacity.
_GLINTS = ((-2.2, -1.2, 1.0), (2.9, -1.0, 0.6))


@dataclass(frozen=True)
class EyeSocket:
    """The location of one eye in the portrait."""

    x: int  # of the eyeball's center, in pixels
    y: int
    nose_direction: int  # +1 if the nose is to the image's right of the eye, else -1
    slope: float  # dy/dx of the line through the eye corners


EYE_SOCKETS = (EyeSocket(221, 189, nose_direction=1, slope=0.0), EyeSocket(305, 186, nose_direction=-1, slope=-0.07))


class PortraitRenderer:
    """Renders the portrait with any gaze direction and eyelid closure."""

    def __init__(self) -> None:
        self._image = read_image(Path(get_data_path(), "sample_data", "grace_hopper.jpg"), colour=True)
        self._eyes = [_EyeRenderer(self._image, socket) for socket in EYE_SOCKETS]

    def render(self, gaze_deg: np.ndarray, closure: float = 0.0) -> np.ndarray:
        """Return the RGB image for yaw and pitch `gaze_deg` (2,), positive right and down, and `closure` from 0 to 1.

        The next call overwrites the returned array.
        """
        x, y = np.tan(np.radians(gaze_deg))
        gaze = (np.array([x, y, 1]) / np.sqrt(x * x + y * y + 1)).tolist()
        for eye in self._eyes:
            self._image[eye.region] = eye.render(gaze, closure)
        return self._image


class _EyeRenderer:
    """Renders the patch `region` of the portrait. Coordinates are millimeters from the eyeball's center, y down."""

    def __init__(self, image: np.ndarray, socket: EyeSocket) -> None:
        rows = slice(-_PATCH_HALF_HEIGHT_PX, _PATCH_HALF_HEIGHT_PX + 1)
        columns = slice(-_PATCH_HALF_WIDTH_PX, _PATCH_HALF_WIDTH_PX + 1)
        self.region = np.s_[
            socket.y + rows.start : socket.y + rows.stop, socket.x + columns.start : socket.x + columns.stop
        ]
        self._y, self._x = np.mgrid[rows, columns].astype(np.float32) / PX_PER_MM

        # The eyelids are arches over the line through the corners. `nasal` is -1 at the outer corner, 1 at the inner.
        nasal = self._x * socket.nose_direction / _EYE_HALF_WIDTH_MM
        self._corner_line_y = 1.6 + 0.7 * nasal + socket.slope * self._x
        self._upper_arch = (1 - nasal**2) * (1 + 0.15 * nasal)
        self._lower_arch = (1 - nasal**2) * (1 - 0.25 * nasal)

        # The skin layer is the photograph, with its eye inpainted.
        eye_mask = ((self._x / 10) ** 2 + ((self._y - 0.2) / 5.6) ** 2 < 1).astype(np.uint8)
        inpainted = cv2.inpaint(image[self.region], eye_mask, 3, cv2.INPAINT_TELEA).astype(np.float32)
        eyelid_highlight = np.exp(-((self._x / 8) ** 2) - (self._y / 4) ** 2)
        self._skin = _blend_layers(inpainted, _EYELID_RGB, 0.8 * eyelid_highlight)

        # The sclera is a shaded sphere, red toward the corners.
        normal_z = np.sqrt((1 - (self._x**2 + self._y**2) / (1.15 * EYEBALL_RADIUS_MM) ** 2).clip(0))
        sclera = _SCLERA_RGB * (0.5 + 0.5 * normal_z)[..., None]
        corner_alpha = np.maximum(_compute_coverage((nasal - 0.76) * 4), 0.5 * nasal**4)
        self._sclera = _blend_layers(sclera, _CORNER_RGB, corner_alpha)

    def render(self, gaze: list[float], closure: float) -> np.ndarray:
        """Return the RGB patch for the unit vector `gaze`, whose z points toward the camera."""
        lower_lid_y = self._corner_line_y + (3.1 + 3.5 * gaze[1]) * self._lower_arch
        upper_lid_y = self._corner_line_y - (6.3 - 9.0 * gaze[1]) * self._upper_arch
        upper_lid_y += closure * (lower_lid_y - upper_lid_y)
        below_upper_lid_mm = self._y - upper_lid_y
        below_lower_lid_mm = self._y - lower_lid_y

        shadow = 1 - 0.55 * np.exp(-below_upper_lid_mm.clip(0) / 1.8)
        opening_alpha = (_compute_coverage(below_upper_lid_mm) - _compute_coverage(below_lower_lid_mm)).clip(0)
        patch = _blend_layers(self._skin, self._render_eyeball(gaze) * shadow[..., None], opening_alpha)

        lash_taper = np.sqrt(self._upper_arch.clip(0, 1))
        upper_lash_alpha = 0.9 * lash_taper * np.exp(-(((below_upper_lid_mm + 0.4) / 0.9) ** 2))
        lower_lash_alpha = 0.3 * lash_taper * np.exp(-(((below_lower_lid_mm - 0.9) / 0.6) ** 2))
        patch = _blend_layers(patch, _EYELASH_RGB, upper_lash_alpha)
        patch = _blend_layers(patch, _EYELASH_RGB, lower_lash_alpha)
        return patch.clip(0, 255)

    def _render_eyeball(self, gaze: list[float]) -> np.ndarray:
        gaze_x, gaze_y, gaze_z = gaze
        iris_x = _IRIS_PLANE_DISTANCE_MM * gaze_x
        iris_y = _IRIS_PLANE_DISTANCE_MM * gaze_y
        # The intersection of each pixel's ray with the iris plane, relative to the iris's center.
        x, y = self._x - iris_x, self._y - iris_y
        radius_mm = np.sqrt(x * x + y * y + ((x * gaze_x + y * gaze_y) / gaze_z) ** 2)

        texture = 1 + 0.1 * np.sin(9 * np.arctan2(y, x)) + 0.04 * y
        limbus_shading = 1 - 0.5 * (radius_mm / IRIS_RADIUS_MM).clip(max=1) ** 5
        iris = _IRIS_RGB * (texture * limbus_shading)[..., None]
        eyeball = _blend_layers(self._sclera, iris, _compute_coverage(0.8 * (IRIS_RADIUS_MM - radius_mm)))
        eyeball = _blend_layers(eyeball, np.float32(12), _compute_coverage(PUPIL_RADIUS_MM - radius_mm))
        for glint_x, glint_y, opacity in _GLINTS:  # a corneal reflection moves half as far as the iris
            squared_distance = (x + iris_x / 2 - glint_x) ** 2 + (y + iris_y / 2 - glint_y) ** 2
            eyeball = _blend_layers(eyeball, np.float32(255), opacity * np.exp(-squared_distance / 0.6))
        return eyeball


def _compute_coverage(signed_distance_mm: np.ndarray) -> np.ndarray:
    """Return the anti-aliased coverage, from 0 to 1, of pixels that are `signed_distance_mm` inside an edge."""
    return (0.5 + 0.8 * PX_PER_MM * signed_distance_mm).clip(0, 1)


def _blend_layers(background: np.ndarray, foreground: np.ndarray | np.float32, alpha: np.ndarray) -> np.ndarray:
    """Return `foreground` composited over `background` (height, width, 3) with `alpha` (height, width)."""
    return background + (foreground - background) * alpha[..., None]
