"""Synthetic blinks from open eyes.

The public datasets have few half-closed eyes, and none that are also small, dark or behind glasses.
"""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from gazebio.models.devices import disable_autocast
from gazebio.models.scheme import LIDS
from gazebio.training.data.batches import LandmarkBatch

# Landmark indices from the inner corner to the outer corner.
UPPER_LID = slice(LIDS.start, 15)
LOWER_LID = [LIDS.start, *range(19, 13, -1)]
# Closure is the fraction of the eye's opening that the upper lid covers. Between these, openness is unlabelled.
MAX_OPEN_CLOSURE = 0.25
MIN_CLOSED_CLOSURE = 0.6
LASH_HEIGHT_PX = 4.0  # This band above the lid's edge moves rigidly with it.
FOLD_HEIGHT_PX = 6.0  # This band of skin above the lashes stretches.


def synthesize_blinks(eyes: LandmarkBatch) -> LandmarkBatch:
    """Return `eyes` with the upper lids lowered by a random closure.

    Only eyes that are open and have all landmarks change. Gaze is NaN from a closure of `MAX_OPEN_CLOSURE`.
    """
    crops = eyes["crops"]
    points = eyes["points"].clone()
    eligible_mask = (eyes["is_open"] == 1) & points.isfinite().all((1, 2))
    closure = crops.new_empty(len(crops)).uniform_(0.1, 1.3).clamp(max=1.05) * eligible_mask
    with disable_autocast(crops):
        crops = _render_lowered_lids(crops, points.nan_to_num(), closure)

    opening_px = (points[:, LOWER_LID, 1] - points[:, UPPER_LID, 1]).nan_to_num()
    points[:, UPPER_LID, 1] += closure.clamp(max=1)[:, None] * opening_px
    unchanged_mask = closure < MAX_OPEN_CLOSURE
    is_open = torch.where(closure > MIN_CLOSED_CLOSURE, 0.0, eyes["is_open"].where(unchanged_mask, torch.nan))
    gaze = eyes["gaze"].where(unchanged_mask[:, None], torch.nan)
    return eyes | {"crops": crops, "points": points, "is_open": is_open, "gaze": gaze}


def _render_lowered_lids(crops: Tensor, points: Tensor, closure: Tensor) -> Tensor:
    """Return `crops` (batch, height, width) with each upper lid stretched over `closure` (batch,) of the opening."""
    batch_size, height, width = crops.shape
    y = (torch.arange(height, device=crops.device) - (height - 1) / 2)[:, None]
    x = torch.arange(width, device=crops.device) - (width - 1) / 2

    def sample_uniform(low: float, high: float) -> Tensor:
        return crops.new_empty(batch_size, 1, 1).uniform_(low, high)

    upper_lid_y = _interpolate_polyline(points[:, UPPER_LID], x)
    lower_lid_y = _interpolate_polyline(points[:, LOWER_LID], x)
    descent_px = closure[:, None, None] * (lower_lid_y - upper_lid_y).clamp(min=0)
    below_edge_px = y - (upper_lid_y + descent_px)

    # The displacement is the full descent at the lashes, and falls linearly to zero at the top of the fold.
    displacement_fraction = 1 + (below_edge_px + LASH_HEIGHT_PX).clamp(max=0) / (descent_px + FOLD_HEIGHT_PX)
    source_y = y - descent_px * displacement_fraction.clamp(min=0)
    grid = torch.stack([(2 * x / width).expand_as(source_y), 2 * source_y / height], -1)
    stretched_crops = grid_sample(crops[:, None], grid, padding_mode="border", align_corners=False)[:, 0]
    lid_opacity = (0.5 - below_edge_px).clamp(0, 1)

    # As the lid descends, its lashes rotate downward and darken its edge, and its unfolded skin faces the light.
    shading_strength = (descent_px / 8).clamp(max=1)
    lash_shadow = shading_strength * (below_edge_px / sample_uniform(1, 3)).square().neg().exp()
    below_fold_px = below_edge_px + LASH_HEIGHT_PX + descent_px / 2
    skin_highlight = shading_strength * (below_fold_px / (descent_px / 2 + 2)).square().neg().exp()
    brightness = 1 - sample_uniform(0.1, 0.7) * lash_shadow + sample_uniform(0, 0.6) * skin_highlight
    return crops.lerp(stretched_crops, lid_opacity) * brightness


def _interpolate_polyline(vertices: Tensor, x: Tensor) -> Tensor:
    """Return the y (batch, 1, len(x)) of the polyline `vertices` (batch, n, 2), which is constant beyond its ends."""
    start_x, start_y = vertices[:, :-1, :, None].unbind(2)
    step_x, step_y = vertices.diff(dim=1)[..., None].unbind(2)
    segment_fractions = ((x - start_x) / step_x.where(step_x.abs() > 0.1, 0.1)).clamp(0, 1)
    return start_y[:, :1] + (segment_fractions * step_y).sum(1, keepdim=True)
