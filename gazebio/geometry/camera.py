"""A pinhole camera with OpenCV's lens distortion model."""

import math
from dataclasses import dataclass
from typing import Self

from gazebio.geometry.arrays import Array, concat_last_axis, get_namespace

#: The finite-difference step, in crop pixels, with which lens distortion is linearized at a crop's center.
_LINEARIZATION_STEP_PX = 16
_UNDISTORTION_STEP_COUNT = 5  # as in `cv2.undistortPoints`
_COEFFICIENT_COUNT = 14  # of the full model; a calibration may omit the last ones


@dataclass(frozen=True)
class Camera:
    """Image size, focal lengths and principal point in pixels, and `distortion` coefficients in OpenCV's order.

    Normalized coordinates are (x/z, y/z), with x to the image's right, y down and z away from the camera.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()

    @classmethod
    def from_image_size(cls, width: int, height: int, fov_deg: float | None = None) -> Self:
        """Return a centered camera without distortion, whose horizontal field of view is `fov_deg`.

        If `fov_deg` is None, the focal length is OpenFace's default: 500 px at 640x480, scaled with the image size.
        """
        if fov_deg is None:
            focal_length_px = (500 * width / 640 + 500 * height / 480) / 2
        else:
            focal_length_px = width / 2 / math.tan(math.radians(fov_deg) / 2)
        return cls(width, height, focal_length_px, focal_length_px, width / 2, height / 2)

    def resize(self, width: int, height: int) -> Self:
        """Return the intrinsics of this camera for images resized to `width` x `height`."""
        scale_x = width / self.width
        scale_y = height / self.height
        cx = (self.cx + 0.5) * scale_x - 0.5
        cy = (self.cy + 0.5) * scale_y - 0.5
        return type(self)(width, height, self.fx * scale_x, self.fy * scale_y, cx, cy, self.distortion)

    def normalize_points(self, points_px: Array) -> Array:
        """Return the undistorted normalized coordinates (..., 2) of the image points `points_px` (..., 2)."""
        x = (points_px[..., :1] - self.cx) / self.fx
        y = (points_px[..., 1:] - self.cy) / self.fy
        if any(self.distortion):
            x, y = _undistort_points(x, y, self.distortion)
        return concat_last_axis(x, y)

    def normalize_crop_transforms(self, crop_transforms: Array) -> Array:
        """Return the affine maps (..., 2, 3) from crop pixels to normalized coordinates.

        `crop_transforms` (..., 2, 3) map to image pixels. With distortion, the result holds only for small crops.
        """
        center_px = crop_transforms[..., 2:]
        axis_ends_px = center_px + _LINEARIZATION_STEP_PX * crop_transforms[..., :2]
        columns = self.normalize_points(concat_last_axis(axis_ends_px, center_px).mT).mT
        linear_part = (columns[..., :2] - columns[..., 2:]) / _LINEARIZATION_STEP_PX
        return concat_last_axis(linear_part, columns[..., 2:])


def _undistort_points(x: Array, y: Array, distortion: tuple[float, ...]) -> tuple[Array, Array]:
    """Return the normalized coordinates that OpenCV's lens model, with `distortion`, maps to `x` and `y`."""
    padding = (0.0,) * (_COEFFICIENT_COUNT - len(distortion))
    k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4, tilt_x_rad, tilt_y_rad = distortion + padding

    # 1. The sensor's tilt is a lower triangular homography, which forward substitution inverts.
    sin_x, cos_x = math.sin(tilt_x_rad), math.cos(tilt_x_rad)
    sin_y, cos_y = math.sin(tilt_y_rad), math.cos(tilt_y_rad)
    x = x / cos_x
    y = (y + sin_x * sin_y * x) / cos_y
    depth = (1 - sin_y * x + cos_y * sin_x * y) / (cos_x * cos_y)
    distorted_x = x = x / depth
    distorted_y = y = y / depth

    # 2. Fixed-point iteration on the radial, tangential and thin-prism terms.
    where = get_namespace(x).where
    for _ in range(_UNDISTORTION_STEP_COUNT):
        r2 = x * x + y * y
        inverse_gain = (1 + r2 * (k4 + r2 * (k5 + r2 * k6))) / (1 + r2 * (k1 + r2 * (k2 + r2 * k3)))
        shift_x = 2 * p1 * x * y + p2 * (r2 + 2 * x * x) + r2 * (s1 + r2 * s2)
        shift_y = 2 * p2 * x * y + p1 * (r2 + 2 * y * y) + r2 * (s3 + r2 * s4)
        is_invertible = inverse_gain > 0  # far outside the calibrated field, the polynomial changes sign
        x = where(is_invertible, (distorted_x - shift_x) * inverse_gain, distorted_x)
        y = where(is_invertible, (distorted_y - shift_y) * inverse_gain, distorted_y)
    return x, y
