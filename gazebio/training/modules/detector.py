"""Training of the SSD face detector, with anchor matching and hard negative mining (Liu et al. 2016)."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad, smooth_l1_loss, softplus
from torchmetrics import CatMetric, SumMetric
from torchvision.ops import box_iou
from torchvision.transforms.v2.functional import rgb_to_grayscale

from gazebio.models.ssd import SSD, decode_boxes, encode_boxes, suppress_non_maxima
from gazebio.training.data.batches import DetectionBatch
from gazebio.training.modules.vision import VisionModule

POSITIVE_IOU = 0.4
MIN_BEST_ANCHOR_IOU = 0.2  # for a face that no anchor overlaps by POSITIVE_IOU
BACKGROUND_IOU = 0.3
NEGATIVES_PER_POSITIVE = 3

TRUE_POSITIVE_IOU = 0.5
MIN_VALIDATION_FACE_WIDTH_PX = 22
MAX_VALIDATION_DETECTIONS = 30  # per image

MIN_SCORE = 0.5
INPUT_MULTIPLE_PX = 32  # the network's largest stride


class Detections(NamedTuple):
    """The faces in one image, in descending order of score."""

    boxes_px: Tensor  # (faces, 4): left, top, right, bottom
    scores: Tensor  # (faces,)


def match_anchors(anchors: Tensor, boxes: Tensor, is_face: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Assign `anchors` (anchors, 4) to the ground-truth `boxes` (batch, boxes, 4).

    Boxes for which `is_face` (batch, boxes) is false are ignore regions. Returns the positive mask and the background
    mask, both (batch, anchors), and each anchor's best box (batch, anchors, 4).
    """
    ious = box_iou(anchors, boxes)
    best_iou, box_index = ious.max(-1)
    # The threshold falls to the IoU of a face's best anchor, so that a face between anchors still gets one.
    iou_threshold = ious.amax(1).clamp(MIN_BEST_ANCHOR_IOU, POSITIVE_IOU).gather(1, box_index)
    positive_mask = (best_iou >= iou_threshold) & is_face.gather(1, box_index)
    background_mask = (best_iou < BACKGROUND_IOU) & ~positive_mask
    return positive_mask, background_mask, boxes.take_along_dim(box_index[..., None], 1)


def match_detections(detected_boxes: Tensor, face_boxes: Tensor, ignored_boxes: Tensor) -> Tensor:
    """Return a label for each of `detected_boxes` (detections, 4), which are in descending order of score.

    The label is 1 for a true positive, 0 for a false positive or a duplicate, and -1 for a match of an ignored box.
    """
    labels = torch.zeros(len(detected_boxes), device=detected_boxes.device)
    if len(face_boxes) + len(ignored_boxes) == 0:
        return labels
    best_ious, box_indices = box_iou(detected_boxes, torch.cat([face_boxes, ignored_boxes])).max(1)
    matched_indices = set()
    for detection_index, (iou, box_index) in enumerate(zip(best_ious.tolist(), box_indices.tolist(), strict=True)):
        if iou < TRUE_POSITIVE_IOU:
            continue
        if box_index >= len(face_boxes):
            labels[detection_index] = -1
        elif box_index not in matched_indices:
            labels[detection_index] = 1
            matched_indices.add(box_index)
    return labels


def compute_average_precision(scores: Tensor, labels: Tensor, face_count: float) -> Tensor:
    """Return the area under the interpolated precision-recall curve, for `labels` from `match_detections`."""
    labels = labels[scores.argsort(descending=True)]
    labels = labels[labels >= 0]
    precision = labels.cumsum(0) / torch.arange(1, len(labels) + 1, device=labels.device)
    interpolated_precision = precision.flip(0).cummax(0).values.flip(0)
    return (interpolated_precision * labels).sum() / max(face_count, 1)


class DetectorModule(VisionModule[DetectionBatch]):
    """Trains the face detector. `val/error` is 1 - average precision. `options` are those of `VisionModule`."""

    network: SSD
    network_type = SSD
    kind = "detector"
    default_loss_weights = {"faces": 1.0, "boxes": 0.5}

    def __init__(self, network: SSD, **options: Any) -> None:
        super().__init__(network, **options)
        self.labelled_scores = CatMetric()  # (detections, 2): score, label
        self.face_count = SumMetric()

    def forward(self, images: Tensor) -> list[Detections]:
        """Detect the faces in `images` (batch, [1 or 3,] height, width), with values from 0 to 255."""
        images = images.float() if images.ndim == 4 else images[:, None].float()
        height, width = images.shape[-2:]
        padding = (0, -width % INPUT_MULTIPLE_PX, 0, -height % INPUT_MULTIPLE_PX)
        padded = pad(rgb_to_grayscale(images), padding, "replicate")[:, 0]
        logits, offsets, anchors = self.network(padded)

        # The network's coordinates are relative to the center of its input.
        padded_height, padded_width = padded.shape[-2:]
        center_px = (anchors.new_tensor([padded_width, padded_height]) - 1) / 2
        boxes_px = decode_boxes(offsets, anchors) + center_px.repeat(2)
        detections = []
        for image_boxes_px, scores in zip(boxes_px, logits.sigmoid(), strict=True):
            confident_mask = scores > MIN_SCORE
            detections.append(Detections(*suppress_non_maxima(image_boxes_px[confident_mask], scores[confident_mask])))
        return detections

    def compute_losses(self, crops: Tensor, batch: DetectionBatch) -> dict[str, Tensor]:
        logits, offsets, anchors = self.network(crops)
        positive_mask, background_mask, matched_boxes = match_anchors(anchors, batch["boxes"], batch["is_face"])
        positive_count = positive_mask.sum().clamp(min=1)

        # Only an image in which every face is labelled provides negatives.
        negative_mask = background_mask & batch["is_exhaustive"][:, None]
        negative_losses = (softplus(logits) * negative_mask).flatten()
        # Masks replace indexing, whose data-dependent shapes would synchronize a GPU.
        negative_count = NEGATIVES_PER_POSITIVE * positive_count.clamp(min=len(crops))
        is_hard_negative = torch.arange(len(negative_losses), device=logits.device) < negative_count
        hard_negative_losses = negative_losses.sort(descending=True).values * is_hard_negative
        positive_losses = softplus(-logits) * positive_mask
        classification_loss = (positive_losses.sum() + hard_negative_losses.sum()) / positive_count

        target_offsets = encode_boxes(matched_boxes.where(positive_mask[..., None], anchors), anchors)
        offset_losses = smooth_l1_loss(offsets, target_offsets, reduction="none", beta=0.5)
        regression_loss = (offset_losses * positive_mask[..., None]).sum()
        return {"faces": classification_loss, "boxes": regression_loss / positive_count}

    def validation_step(self, batch: DetectionBatch, _: int) -> None:
        logits, offsets, anchors = self.network(batch["crops"])
        widths_px = batch["boxes"][..., 2] - batch["boxes"][..., 0]
        scored_masks = batch["is_face"] & (widths_px >= MIN_VALIDATION_FACE_WIDTH_PX)
        for index in batch["is_exhaustive"].nonzero()[:, 0]:
            detected_boxes, scores = suppress_non_maxima(
                decode_boxes(offsets[index], anchors), logits[index].sigmoid(), limit=MAX_VALIDATION_DETECTIONS
            )
            true_boxes = batch["boxes"][index]
            scored_mask = scored_masks[index]
            labels = match_detections(detected_boxes.float(), true_boxes[scored_mask], true_boxes[~scored_mask])
            self.labelled_scores.update(torch.stack([scores, labels], 1))
            self.face_count.update(scored_mask.sum())

    def on_validation_epoch_end(self) -> None:
        scores, labels = self.labelled_scores.compute().unbind(1)
        average_precision = compute_average_precision(scores, labels, float(self.face_count.compute()))
        self.log_dict({"val/error": 1 - average_precision, "val/ap": average_precision}, prog_bar=True)
        self.labelled_scores.reset()
        self.face_count.reset()
