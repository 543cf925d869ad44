"""Consistency views: a second view of a crop, related to the first by a known transform.

Frame-to-frame jitter is much smaller than the label noise, so supervised losses do not remove it. Between two views,
the landmark motion is known exactly, and the gaze is unchanged unless the view has a gaze shift.
"""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from gazebio.training.data.image_augmentation import add_sensor_noise, augment_crops
from gazebio.training.modules.gaze_shift import LID_POINTS_WITHOUT_CORNERS, SyntheticGazeShift

MAX_ZOOM_CHANGE = 0.04
MAX_TRANSLATION_PX = 2
MAX_NOISE_LEVEL = 0.12
# The fraction of the views that gets each augmentation. Gaze must not depend on resolution or light.
FACE_VIEW_AUGMENTATION = {"compress": 0.3}
EYE_VIEW_AUGMENTATION = {"compress": 0.3, "shrink": 0.15, "light": 0.15}


class ConsistencyViews:
    """Second views of `crops` (batch, height, width), with a random zoom, translation, noise and `augmentation`.

    The attribute `crops` has the views. Coordinates are in pixels from a crop's center.
    """

    def __init__(
        self, crops: Tensor, augmentation: Mapping[str, float], gaze_shift: SyntheticGazeShift | None = None
    ) -> None:
        self.gaze_shift = gaze_shift
        batch_size, height, width = crops.shape
        self.zoom = crops.new_empty(batch_size, 1, 1).uniform_(1 - MAX_ZOOM_CHANGE, 1 + MAX_ZOOM_CHANGE)
        self.shift_px = crops.new_empty(batch_size, 1, 2).uniform_(-MAX_TRANSLATION_PX, MAX_TRANSLATION_PX)

        y = torch.arange(height, device=crops.device) - (height - 1) / 2
        x = torch.arange(width, device=crops.device) - (width - 1) / 2
        source_px = self.map_to_source_px(torch.cartesian_prod(y, x).flip(-1))
        grid = (2 * source_px / x.new_tensor([width, height])).view(batch_size, height, width, 2)
        warped = grid_sample(crops[:, None], grid, padding_mode="border", align_corners=False)[:, 0]
        self.crops = augment_crops(add_sensor_noise(warped, MAX_NOISE_LEVEL).clamp(min=0), augmentation)

    def map_to_source_px(self, positions_px: Tensor) -> Tensor:
        """Map positions (..., n, 2) in the views to positions (batch, n, 2) in the source crops."""
        positions_px = self.zoom * positions_px + self.shift_px
        if self.gaze_shift is None:
            return positions_px
        return positions_px - self.gaze_shift.compute_displacement_px(positions_px.detach())

    def compute_disagreement_px(self, source_points_px: Tensor, view_points_px: Tensor) -> Tensor:
        """Return the difference (batch, points, 2) between the landmarks of both views, in the source crops."""
        disagreement_px = self.map_to_source_px(view_points_px) - source_points_px
        if self.gaze_shift is not None:
            # A lid point has no fixed horizontal position along the lid.
            disagreement_px[:, LID_POINTS_WITHOUT_CORNERS, 0] = 0
        return disagreement_px
