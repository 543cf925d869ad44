"""The face detector: a single-shot detector (SSD; Liu et al., 2016) on a narrow ResNet-10.

Boxes are (..., 4): left, top, right, bottom.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gazebio.models.backbone_adapter import BackboneConfig, build_backbone
from gazebio.models.devices import is_host_tensor
from gazebio.models.network import SerializableNetwork

STRIDES_PX = (8, 16, 32)
ANCHOR_WIDTHS_PX = ((13, 19, 27), (38, 54), (76, 108))  # for each stride
ANCHOR_ASPECT_RATIO = 1.28  # height over width
OUTPUTS_PER_ANCHOR = 5  # a logit and four offsets
# The scales of the encoded offsets: the reciprocals of SSD's "variances", 0.1 and 0.2.
CENTER_OFFSET_SCALE = 10
SIZE_OFFSET_SCALE = 5
SUPPRESSION_IOU = 0.3
VOTING_IOU = 0.5
MAX_SUPPRESSION_INPUT_COUNT = 1000  # only this many boxes per image, those with the highest scores, are considered


class AnchorPredictions(NamedTuple):
    """The raw output of `SSD`. `decode_boxes(offsets, anchors)` gives boxes in pixels from the image's center."""

    logits: Tensor  # (batch, anchors)
    offsets: Tensor  # (batch, anchors, 4)
    anchors: Tensor  # (anchors, 4)


def compute_center_and_size(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the centers (..., 2), and the widths and heights (..., 2), of `boxes` (..., 4)."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def compute_iou(first: Tensor, second: Tensor) -> Tensor:
    """Return the pairwise intersection over union (..., n, m) of boxes (..., n, 4) and (..., m, 4).

    It is NaN for two boxes without area.
    """
    first, second = first[..., :, None, :], second[..., None, :, :]
    top_left = torch.maximum(first[..., :2], second[..., :2])
    bottom_right = torch.minimum(first[..., 2:], second[..., 2:])
    intersection = (bottom_right - top_left).clamp(min=0).prod(-1)
    first_area, second_area = ((boxes[..., 2:] - boxes[..., :2]).prod(-1) for boxes in (first, second))
    return intersection / (first_area + second_area - intersection)


def encode_boxes(boxes: Tensor, anchors: Tensor) -> Tensor:
    """Return the regression targets (..., 4) for `boxes`: their center offsets and log sizes relative to `anchors`."""
    center, size = compute_center_and_size(boxes)
    anchor_center, anchor_size = compute_center_and_size(anchors)
    center_offsets = CENTER_OFFSET_SCALE * (center - anchor_center) / anchor_size
    size_offsets = SIZE_OFFSET_SCALE * (size / anchor_size).log()
    return torch.cat([center_offsets, size_offsets], -1)


def decode_boxes(offsets: Tensor, anchors: Tensor) -> Tensor:
    """Return the boxes (..., 4) for `offsets` (..., 4) relative to `anchors`; the inverse of `encode_boxes`."""
    anchor_center, anchor_size = compute_center_and_size(anchors)
    center = anchor_center + offsets[..., :2] / CENTER_OFFSET_SCALE * anchor_size
    size = anchor_size * (offsets[..., 2:] / SIZE_OFFSET_SCALE).exp()
    return torch.cat([center - size / 2, center + size / 2], -1)


def suppress_non_maxima(boxes: Tensor, scores: Tensor, *, limit: int = 100) -> tuple[Tensor, Tensor]:
    """Return `suppress_batched_non_maxima` for the `boxes` (n, 4) and `scores` (n,) of one image, without padding."""
    kept_boxes, kept_scores = suppress_batched_non_maxima(boxes[None], scores[None], limit=limit)
    return kept_boxes[kept_scores > 0], kept_scores[kept_scores > 0]


def suppress_batched_non_maxima(boxes: Tensor, scores: Tensor, *, limit: int) -> tuple[Tensor, Tensor]:
    """Return the boxes (batch, limit, 4) and descending scores (batch, limit) that non-maximum suppression keeps.

    In `boxes` (batch, n, 4) and `scores` (batch, n), as in the result, a score of 0 marks padding. Each kept box is
    replaced by the score-weighted mean of the boxes that overlap it (box voting).
    """
    scores, order = scores.topk(min(scores.shape[1], MAX_SUPPRESSION_INPUT_COUNT))
    rows = torch.arange(scores.shape[0], device=scores.device)[:, None]
    boxes = boxes[rows, order]
    kept_boxes = boxes.new_zeros(boxes.shape[0], limit, 4)
    kept_scores = scores.new_zeros(scores.shape[0], limit)
    remaining_scores = scores
    for index in range(min(limit, scores.shape[1])):
        if is_host_tensor(scores) and not (remaining_scores > 0).numpy().any():
            break
        best_score, best_index = remaining_scores.max(1)
        iou = compute_iou(boxes[rows, best_index[:, None]], boxes).mT
        weights = (iou > VOTING_IOU) * scores[..., None]
        kept_boxes[:, index] = (weights * boxes).sum(1) / weights.sum(1).clamp(min=1e-30)
        kept_scores[:, index] = best_score
        remaining_scores = remaining_scores * (iou[..., 0] < SUPPRESSION_IOU)
    return kept_boxes, kept_scores


class SSD(SerializableNetwork):
    """Face logits and box offsets for anchors at strides 8, 16 and 32.

    `widths` are the channel counts of the backbone's stages, and `backbone` replaces the default backbone.
    """

    def __init__(self, widths: Sequence[int], backbone: BackboneConfig | None = None) -> None:
        super().__init__()
        self.settings = {"widths": list(widths)}
        if backbone:
            self.settings["backbone"] = backbone.to_settings()
        self.trunk = build_backbone(backbone, widths, stem_stride=4, refine=False)
        heads = [
            nn.Linear(channel_count, OUTPUTS_PER_ANCHOR * len(anchor_widths_px))
            for channel_count, anchor_widths_px in zip(self.trunk.widths, ANCHOR_WIDTHS_PX, strict=True)
        ]
        for head in heads:
            head.bias.data[::OUTPUTS_PER_ANCHOR] = -4  # nearly all anchors are background
        self.heads = nn.ModuleList(heads)

    def forward(self, images: Tensor) -> AnchorPredictions:
        """Return the predictions for grayscale `images` (batch, height, width), whose sides are multiples of 32."""
        level_outputs = [
            head(features.permute(0, 2, 3, 1).float()).reshape(images.shape[0], -1, OUTPUTS_PER_ANCHOR)
            for features, head in zip(self.trunk(images), self.heads, strict=True)
        ]
        output = torch.cat(level_outputs, 1).float()
        anchors = _create_anchors(images.shape[1], images.shape[2], images.device)
        return AnchorPredictions(output[..., 0], output[..., 1:], anchors)


def _create_anchors(height: int, width: int, device: torch.device) -> Tensor:
    """Return the anchors (n, 4) in pixels from the image's center, ordered by stride, row, column and size."""
    anchors = []
    for stride_px, widths_px in zip(STRIDES_PX, ANCHOR_WIDTHS_PX, strict=True):
        x, y = (torch.arange(0, side, stride_px, device=device) + (stride_px - side) / 2 for side in (width, height))
        centers = torch.stack(torch.meshgrid(x, y, indexing="xy"), -1).reshape(-1, 1, 2)
        half_sizes = centers.new_tensor([[size / 2, ANCHOR_ASPECT_RATIO * size / 2] for size in widths_px])
        anchors.append(torch.cat([centers - half_sizes, centers + half_sizes], -1).reshape(-1, 4))
    return torch.cat(anchors)
