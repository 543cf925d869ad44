"""A synthetic eye rotation, whose landmark motion is known exactly.

A student of model-labelled landmarks underestimates the iris's motion, and with it the geometric gaze methods.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from gazebio.models.scheme import EYE_28, LIDS

SHIFT_STD_RAD = (0.13, 0.18)  # yaw, pitch
SHIFT_PROBABILITY = 0.4  # per axis
# The iris's horizontal and vertical motion relative to the eye corners, measured on the Columbia Gaze set.
EYE_WIDTHS_PER_RAD = (0.44, 0.23)
LOWER_LID_GAIN = 0.3  # the fraction of the iris's vertical motion that the lower lid follows; the upper follows all
# The standard deviations, in eye widths, with which each component of the motion decays outside the lids.
HORIZONTAL_FALLOFF = 0.04
VERTICAL_FALLOFF = 0.16
UPPER_LID_CENTER = 11
LOWER_LID_CENTER = 17
LID_POINTS_WITHOUT_CORNERS = [index for index in range(LIDS.start, LIDS.stop) if index not in EYE_28.corners]


class SyntheticGazeShift(NamedTuple):
    """A rotation of each eye in a batch, simulated by warping the pixels between its corners."""

    shift_rad: Tensor  # (batch, 2): yaw, pitch
    points_px: Tensor  # (batch, 28, 2): the landmarks before the shift

    @classmethod
    def sample(cls, points_px: Tensor, is_open: Tensor) -> Self:
        """Draw a random shift for each open, fully labelled eye. The other eyes get a zero shift."""
        eligible_mask = (is_open == 1) & points_px.isfinite().all((1, 2))
        shift_rad = points_px.new_tensor(SHIFT_STD_RAD) * torch.randn_like(points_px[:, 0]).clamp(-2, 2)
        axis_mask = torch.rand_like(shift_rad) < SHIFT_PROBABILITY
        return cls(shift_rad * eligible_mask[:, None] * axis_mask, points_px.nan_to_num())

    def compute_displacement_px(self, positions_px: Tensor) -> Tensor:
        """Return the displacement (batch, n, 2) that brought each pixel to `positions_px` (batch, n, 2)."""
        x, y = positions_px.unbind(-1)
        key_points_px = self.points_px[:, [*EYE_28.corners, UPPER_LID_CENTER, LOWER_LID_CENTER], None]
        inner_corner, outer_corner, upper_lid, lower_lid = key_points_px.unbind(1)
        eye_width = (outer_corner - inner_corner).norm(dim=-1).clamp(min=1)
        top = upper_lid[..., 1]
        bottom = lower_lid[..., 1]

        # 0 midway between the corners, and 1 at each of them.
        eccentricity = ((2 * x - inner_corner[..., 0] - outer_corner[..., 0]) / eye_width).abs()
        # 0 between the lids; outside them in squared eye widths.
        squared_lid_distance = (torch.maximum(top - y, y - bottom).clamp(min=0) / eye_width).square()
        # 0 above the eye's midline, and 1 at the lower lid.
        lower_lid_weight = (2 * (y - top) / (bottom - top).clamp(min=4) - 1).clamp(0, 1)

        horizontal_decay = (squared_lid_distance / (-2 * HORIZONTAL_FALLOFF**2)).clamp(min=-30).exp()
        horizontal_gain = ((1 - eccentricity) / 0.6).clamp(0, 1) * horizontal_decay
        vertical_decay = (squared_lid_distance / (-2 * VERTICAL_FALLOFF**2)).exp()
        lid_gain = 1 - (1 - LOWER_LID_GAIN) * lower_lid_weight
        vertical_gain = (1 - eccentricity**2).clamp(min=0) * lid_gain * vertical_decay

        full_displacement_px = eye_width * self.shift_rad * x.new_tensor(EYE_WIDTHS_PER_RAD)
        return torch.stack([horizontal_gain, vertical_gain], -1) * full_displacement_px[:, None]
