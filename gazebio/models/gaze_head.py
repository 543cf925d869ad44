"""The gaze head, which estimates the gaze of each eye from both eyes and the head pose."""

import torch
from torch import Tensor, nn

from gazebio.models.scheme import EYE_28

HIDDEN_SIZE = 128
# Scales that bring the inputs and the output to about unit size.
LANDMARK_SCALE_PX = 16
TANGENT_SCALE = 0.25
HEAD_DIRECTION_SCALE = 1 / 3


class GazeHead(nn.Module):
    """An MLP that corrects the monocular gaze of each eye, from `feature_count` global features of each."""

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        input_size = feature_count + 2 * len(EYE_28) + 2
        self.eye = nn.Linear(input_size, HIDDEN_SIZE)
        self.other_eye = nn.Linear(input_size + 1, HIDDEN_SIZE, bias=False)
        self.pose = nn.Linear(3, HIDDEN_SIZE, bias=False)
        self.mlp = nn.Sequential(nn.SiLU(), nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE), nn.SiLU(), nn.Linear(HIDDEN_SIZE, 2))
        # An input that the training set lacks gets no gradient, so its weights stay zero and it has no effect.
        for parameter in (self.other_eye.weight, self.pose.weight, *self.mlp[-1].parameters()):
            nn.init.zeros_(parameter)

    def forward(
        self, features: Tensor, points_px: Tensor, tangents: Tensor, head_direction: Tensor, partner_mask: Tensor
    ) -> Tensor:
        """Return the corrected `tangents` of yaw and pitch. Rows 2k and 2k + 1 are the two eyes of one face.

        Args:
            features: The global features (eyes, feature_count).
            points_px: The landmarks (eyes, 28, 2) in the crop.
            tangents: The monocular estimate (eyes, 2), in crop axes.
            head_direction: The direction (eyes, 3) in which the head faces, in crop axes; NaN if unknown.
            partner_mask: (eyes,), whether each eye may contribute to the gaze of the other eye of its pair.
        """
        corner_midpoint_px = points_px[:, list(EYE_28.corners)].mean(1, keepdim=True)
        landmarks = (points_px - corner_midpoint_px).flatten(1) / LANDMARK_SCALE_PX
        eyes = torch.cat([features, landmarks, tangents / TANGENT_SCALE], 1)
        other_eyes = swap_pairs(nn.functional.pad(eyes, (0, 1), value=1.0) * partner_mask[:, None])
        has_pose = head_direction[:, :1].isfinite()
        pose = torch.cat([head_direction[:, :2].nan_to_num() / HEAD_DIRECTION_SCALE, has_pose.to(eyes)], 1)
        return tangents + TANGENT_SCALE * self.mlp(self.eye(eyes) + self.other_eye(other_eyes) + self.pose(pose))


def swap_pairs(rows: Tensor) -> Tensor:
    """Return `rows` with rows 2k and 2k + 1 exchanged. A last row without a partner keeps its position."""
    indices = torch.arange(rows.shape[0], device=rows.device)
    return rows[(indices + 1 - 2 * (indices % 2)).clamp(max=rows.shape[0] - 1)]
