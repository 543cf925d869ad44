"""Face search: batched detection, followed by iterated landmark fits. It has no gradients.

With tensors, the fits have fixed shapes and read no value to the host: every row is computed, and masks select the
results. With NumPy arrays, the rows that a mask excludes are skipped. The results are the same.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gazebio.geometry.arrays import Array, compute_norm, get_namespace, select_by_mask
from gazebio.geometry.crop_transforms import (
    compose_affine,
    create_crop_transform,
    estimate_face_transform,
    map_points_to_image,
)
from gazebio.geometry.crops import ImageBatch
from gazebio.models.clnf import CLNF, FIXED_BATCH_SIZE
from gazebio.models.devices import disable_autocast
from gazebio.models.ssd import SSD, STRIDES_PX, decode_boxes, suppress_batched_non_maxima, suppress_non_maxima

DETECTOR_INPUT_PX = 320  # the longer side of the detector's input
COARSE_INPUT_PX = 128  # the same for a second pass, which detects faces larger than the largest anchors
MAX_DETECTION_COUNT = 100  # per image
MIN_DETECTION_SCORE = 0.5
MAX_CANDIDATE_COUNT = 6  # detections per image that the face model verifies

# Thresholds on the face model's confidence.
MIN_INITIAL_CONFIDENCE = 0.6  # to accept a new detection
MIN_CONFIDENCE = 0.3  # to keep tracking a face
MIN_REFIT_CONFIDENCE = 0.01  # to fit again in an updated crop

# The fraction of a face's landmarks that must be inside the image.
MIN_VISIBLE_FRACTION = 0.35
MIN_VISIBLE_FRACTION_WITHOUT_EYES = 0.55  # if an eye corner is outside

MAX_DRIFT = 0.1  # the `compute_crop_drift` above which a face is fitted again
MAX_REFIT_COUNT = 3
THUMBNAIL_SIZE_PX = 24


class FaceFits(NamedTuple):
    """A batch of the face model's fits, in image pixels."""

    points_px: np.ndarray  # (faces, points, 2)
    confidence: np.ndarray  # (faces,)
    crop_transforms: np.ndarray  # (faces, 2, 3), computed from `points_px`
    thumbnails: np.ndarray  # (faces, 24, 24), the aligned face crops at low resolution
    pose: np.ndarray  # (faces, 3, 4), the head's rotation and translation; zero until the caller estimates them

    @classmethod
    def create_missing(cls, face_count: int, point_count: int) -> FaceFits:
        """Return placeholders for images without a face: NaN points, and zeros in all other fields."""
        return cls(
            points_px=np.full((face_count, point_count, 2), np.nan),
            confidence=np.zeros(face_count),
            crop_transforms=np.zeros((face_count, 2, 3)),
            thumbnails=np.zeros((face_count, THUMBNAIL_SIZE_PX, THUMBNAIL_SIZE_PX), np.float32),
            pose=np.zeros((face_count, 3, 4)),
        )

    @classmethod
    def concatenate(cls, batches: Sequence[FaceFits]) -> FaceFits:
        """Return `batches` as one batch."""
        return cls(*map(np.concatenate, zip(*batches, strict=True)))

    def select(self, index: slice | np.ndarray) -> FaceFits:
        """Return the fits at `index`."""
        return FaceFits(*(field[index] for field in self))

    def assign(self, index: slice | np.ndarray, fits: FaceFits) -> None:
        """Overwrite the fits at `index` with `fits`, in place."""
        for field, values in zip(self, fits, strict=True):
            field[index] = values


class SearchConfig(NamedTuple):
    """The detector's input: the image resized to `side_px` on its longer side, after clockwise `quarter_turns`."""

    side_px: int = DETECTOR_INPUT_PX
    quarter_turns: int = 0


@torch.no_grad()
def predict_anchor_boxes(
    detector: SSD, images: ImageBatch, search_config: SearchConfig, min_score: float
) -> tuple[Tensor, Tensor]:
    """Return the boxes (batch, anchors, 4) and scores (batch, anchors) of both passes, on the detector's device.

    Boxes are in the pixels of the images as rotated by `search_config`. Scores up to `min_score` are set to 0.
    """
    device = next(detector.parameters()).device
    rotated_size = _compute_rotated_size(images, search_config)
    center_px = torch.tensor([(side - 1) / 2 for side in images.size], device=device)
    rotated_center_px = center_px.flip(0) if search_config.quarter_turns % 2 else center_px
    centers_px = center_px.expand(images.indices.shape[0], 2)
    coarse_side_px = min(max(search_config.side_px // 2, 1), COARSE_INPUT_PX)
    max_stride_px = max(STRIDES_PX)
    pass_boxes, pass_scores = [], []
    for side_px in (search_config.side_px, coarse_side_px):
        scale = max(rotated_size) / side_px
        input_to_image = create_crop_transform(centers_px, scale, -search_config.quarter_turns * math.pi / 2)
        width, height = (max_stride_px * math.ceil(side / scale / max_stride_px - 1e-6) for side in rotated_size)
        logits, offsets, anchors = detector(images.warp_crops(input_to_image, (width, height)).to(device))
        pass_boxes.append(scale * decode_boxes(offsets, anchors) + rotated_center_px.repeat(2))
        pass_scores.append(logits.sigmoid())
    scores = torch.cat(pass_scores, 1)
    return torch.cat(pass_boxes, 1), scores * (scores > min_score)


def detect_face_boxes(
    detector: SSD, image: ImageBatch, search_config: SearchConfig, min_score: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the boxes (n, 4: left, top, right, bottom) and scores (n,) in one `image`, by descending score.

    Boxes are in the pixels of the image as rotated by `search_config`.
    """
    [boxes], [scores] = predict_anchor_boxes(detector, image, search_config, min_score)
    boxes, scores = suppress_non_maxima(boxes.cpu(), scores.cpu(), limit=MAX_DETECTION_COUNT)
    return boxes.double().numpy(), scores.double().numpy()


def select_largest_boxes(boxes: Tensor, scores: Tensor, detection_count: int, candidate_count: int) -> Tensor:
    """Return each image's largest boxes (batch, candidate_count, 4), largest first, and padded with NaN.

    They are selected from the `detection_count` most confident detections in the output of `predict_anchor_boxes`.
    """
    boxes, scores = suppress_batched_non_maxima(boxes, scores, limit=detection_count)
    areas = (boxes[..., 2:] - boxes[..., :2]).prod(-1) * (scores > 0)
    areas, order = areas.topk(candidate_count)
    return select_by_mask(areas > 0, boxes.gather(1, order[..., None].expand(-1, -1, 4)), math.nan)


def find_faces(
    detector: SSD,
    model: CLNF,
    images: ImageBatch,
    search_config: SearchConfig = SearchConfig(),
    exclude_px: np.ndarray | None = None,
    *,
    region_px: np.ndarray | None = None,
    max_count: int = MAX_CANDIDATE_COUNT,
) -> list[list[FaceFits]]:
    """Return for each image the detections that the face `model` confirms, largest first, each as a batch of one.

    A detection whose box contains the point `exclude_px` (2,) is skipped. With the corners `region_px` (2, 2), only
    faces whose center lies between them are returned. The largest `max_count` detections of an image are verified.
    """
    anchor_boxes, scores = _predict_in_fixed_batches(detector, images, search_config)
    rotated_to_image = _compute_rotated_to_image_transform(images, search_config)

    def compute_overlap_mask(boxes: np.ndarray, top_left_px: np.ndarray, bottom_right_px: np.ndarray) -> np.ndarray:
        corners_px = map_points_to_image(boxes.reshape(-1, 2), rotated_to_image).reshape(len(images), -1, 2, 2)
        return ((corners_px.max(2) >= top_left_px) & (corners_px.min(2) <= bottom_right_px)).all(-1)

    if region_px is not None:
        scores = scores * torch.from_numpy(compute_overlap_mask(anchor_boxes.numpy(), *region_px))
    boxes = select_largest_boxes(anchor_boxes, scores, MAX_DETECTION_COUNT, max_count).numpy()
    candidate_mask = np.isfinite(boxes[..., 0])
    if exclude_px is not None:
        candidate_mask &= ~compute_overlap_mask(boxes, exclude_px, exclude_px)

    faces_by_image: list[list[FaceFits]] = [[] for _ in range(len(images))]
    image_indices, _ = candidate_mask.nonzero()
    if not len(image_indices):
        return faces_by_image
    crop_transforms = compose_affine(rotated_to_image, estimate_face_transform(boxes[candidate_mask], model.size))
    fits = fit_from_coarse_transforms(model, images[image_indices], crop_transforms)
    accepted_mask = (fits.confidence >= MIN_INITIAL_CONFIDENCE) & is_in_region(fits.points_px, region_px)
    for index in np.flatnonzero(accepted_mask):
        faces = faces_by_image[image_indices[index]]
        is_duplicate = any(contains_point(face.points_px[0], fits.points_px[index].mean(0)) for face in faces)
        if not is_duplicate:
            faces.append(fits.select(slice(index, index + 1)))
    return faces_by_image


def fit_from_coarse_transforms(model: CLNF, images: ImageBatch, crop_transforms: np.ndarray) -> FaceFits:
    """Fit one face in each image from approximate `crop_transforms` (batch, 2, 3), and refit in the resulting crop."""
    fits = fit_faces(model, images, crop_transforms)
    indices = np.flatnonzero(fits.confidence > MIN_REFIT_CONFIDENCE)
    if len(indices):
        fits.assign(indices, refit_until_converged(model, images[indices], fits.crop_transforms[indices]))
    return fits


def refit_until_converged(
    model: CLNF,
    images: ImageBatch,
    crop_transforms: Array,
    mask: Array | None = None,
    *,
    max_refit_count: int = MAX_REFIT_COUNT,
    target_confidence: float = 0.0,
) -> FaceFits:
    """Fit one face in each image, and refit up to `max_refit_count` times while its crop drifts by over `MAX_DRIFT`.

    A face is also refitted while its confidence is below `target_confidence`. The confidence is 0 outside `mask`
    (batch,), and for a face that is mostly outside the image.
    """
    xp = get_namespace(crop_transforms)
    fits = _fit_masked_faces(model, images, crop_transforms, mask)
    for _ in range(max_refit_count):
        drift = compute_crop_drift(crop_transforms, fits.crop_transforms, model.size[0])
        unconverged_mask = (drift > MAX_DRIFT) | (fits.confidence < target_confidence)
        refit_mask = unconverged_mask & (fits.confidence > MIN_REFIT_CONFIDENCE)
        if xp is np and not refit_mask.any():
            break
        crop_transforms = select_by_mask(refit_mask, fits.crop_transforms, crop_transforms)
        refits = _fit_masked_faces(model, images, crop_transforms, refit_mask)
        fits = FaceFits(*(select_by_mask(refit_mask, *fields) for fields in zip(refits, fits, strict=True)))

    width, height = images.size
    x, y = fits.points_px[..., 0], fits.points_px[..., 1]
    visible_mask = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    has_visible_eyes = visible_mask[:, list(model.scheme.corners)].all(1)
    min_fraction = xp.where(has_visible_eyes, MIN_VISIBLE_FRACTION, MIN_VISIBLE_FRACTION_WITHOUT_EYES)
    is_visible = visible_mask.sum(1) >= min_fraction * len(model.scheme)
    return fits._replace(confidence=fits.confidence * is_visible)


@torch.no_grad()
def fit_faces(model: CLNF, images: ImageBatch, crop_transforms: Array) -> FaceFits:
    """Run the face `model` once on each image's crop, given by `crop_transforms` (batch, 2, 3)."""
    xp = get_namespace(crop_transforms)
    crops = images.warp_crops(crop_transforms, model.size)
    fit = model.fit_numpy(crops) if xp is np else model(crops)
    with disable_autocast(crops):
        points_px = map_points_to_image(fit.points_px, crop_transforms)
        fitted_transforms = model.scheme.compute_crop_transform(points_px, model.size)
    if xp is not np:  # only tracking uses the last two fields
        unused = points_px[:, :0]
        return FaceFits(points_px, fit.confidence, fitted_transforms, unused, unused)
    thumbnail_scale = max(model.size) / THUMBNAIL_SIZE_PX
    thumbnail_transforms = fitted_transforms * (thumbnail_scale, thumbnail_scale, 1)
    thumbnails = images.warp_crops(thumbnail_transforms, (THUMBNAIL_SIZE_PX, THUMBNAIL_SIZE_PX)).numpy(force=True)
    return FaceFits(points_px, fit.confidence, fitted_transforms, thumbnails, np.zeros((len(crop_transforms), 3, 4)))


def contains_point(points_px: np.ndarray, query_px: np.ndarray) -> bool:
    """Return whether `query_px` (2,) is strictly inside the bounding box of `points_px` (n, 2); False for NaN."""
    return bool(((points_px.min(0) < query_px) & (query_px < points_px.max(0))).all())


def compute_face_centers_px(points_px: np.ndarray) -> np.ndarray:
    """Return the centers (..., 2) of the bounding boxes of the landmarks `points_px` (..., points, 2)."""
    return (points_px.min(-2) + points_px.max(-2)) / 2


def is_in_region(points_px: np.ndarray, region_px: np.ndarray | None) -> np.ndarray:
    """Return the mask (faces,) of the faces `points_px` centered between the corners `region_px`; all if None."""
    if region_px is None:
        return np.ones(len(points_px), bool)
    centers_px = compute_face_centers_px(points_px)
    return ((centers_px >= region_px[0]) & (centers_px < region_px[1])).all(-1)


def compute_crop_drift(transforms: Array, target_transforms: Array, crop_width_px: int) -> Array:
    """Return the typical displacement (...) of a crop's edge between two transforms (..., 2, 3), in target widths.

    It is the root sum of squares of the center's displacement, and of the edge's due to scale and roll.
    """
    column_changes = compute_norm((target_transforms - transforms).mT)[..., 0]
    center_drift = column_changes[..., 2] / crop_width_px
    edge_drift = column_changes[..., 0] / 2
    target_scale = compute_norm(target_transforms[..., 0])[..., 0]
    return get_namespace(transforms).hypot(center_drift, edge_drift) / target_scale


def _predict_in_fixed_batches(detector: SSD, images: ImageBatch, search_config: SearchConfig) -> tuple[Tensor, Tensor]:
    """Return `predict_anchor_boxes` on the CPU. With `FIXED_BATCH_SIZE`, the last image pads the last batch."""
    batch_size = FIXED_BATCH_SIZE.get() or len(images)
    padded_indices = np.arange(batch_size * math.ceil(len(images) / batch_size)).clip(max=len(images) - 1)
    batches = [
        predict_anchor_boxes(detector, images[indices], search_config, MIN_DETECTION_SCORE)
        for indices in padded_indices.reshape(-1, batch_size)
    ]
    boxes, scores = (torch.cat(fields)[: len(images)].cpu() for fields in zip(*batches, strict=True))
    return boxes, scores


def _fit_masked_faces(model: CLNF, images: ImageBatch, crop_transforms: Array, mask: Array | None) -> FaceFits:
    """Return `fit_faces`, with a confidence of 0 and meaningless other fields outside `mask` (batch,)."""
    if mask is None:
        return fit_faces(model, images, crop_transforms)
    if isinstance(mask, Tensor):
        fits = fit_faces(model, images, crop_transforms)
        return fits._replace(confidence=fits.confidence * mask)
    fits = FaceFits.create_missing(len(mask), len(model.scheme))
    if mask.any():
        fits.assign(mask, fit_faces(model, images[mask], crop_transforms[mask]))
    return fits


def _compute_rotated_size(images: ImageBatch, search_config: SearchConfig) -> tuple[int, int]:
    """Return the width and height of `images` after the rotation in `search_config`."""
    width, height = images.size
    return (height, width) if search_config.quarter_turns % 2 else (width, height)


def _compute_rotated_to_image_transform(images: ImageBatch, search_config: SearchConfig) -> np.ndarray:
    """Return the affine map (2, 3) from the pixels of the rotated image to those of the original."""
    center_px = (np.array(images.size) - 1) / 2
    rotated_center_px = (np.array(_compute_rotated_size(images, search_config)) - 1) / 2
    rotation = create_crop_transform(center_px, 1.0, -search_config.quarter_turns * math.pi / 2)
    return compose_affine(rotation, create_crop_transform(-rotated_center_px, 1.0))
