"""Distillation: a teacher completes the labels of each clean batch, and the student trains on its augmented crops."""

import torch

from gazebio.models.clnf import CLNF, decode_eye_extras
from gazebio.training.data.batches import LandmarkBatch

MIN_RELIABLE_CONFIDENCE = 0.4
#: Below this confidence, a crop without landmark labels has missed its face or eye, and none of its labels is used.
MIN_PRESENT_CONFIDENCE = 0.05
#: Below this openness logit, an eye with a gaze label was captured during a blink.
MAX_BLINK_LOGIT = -3.0


@torch.no_grad()
def add_pseudo_labels(batch: LandmarkBatch, teacher: CLNF, teacher_weight: float) -> LandmarkBatch:
    """Return `batch` with missing labels predicted by `teacher`, and without the labels that it contradicts.

    Labelled landmarks move toward the teacher's by the fraction `teacher_weight`. Gaze is never pseudo-labelled,
    because its gain would shrink with each generation of students.
    """
    fit = teacher(batch["crops"])
    points_px = batch["points"]
    present_mask = batch["is_present"] == 1
    reliable_mask = present_mask & (fit.confidence > MIN_RELIABLE_CONFIDENCE)
    has_points = points_px.isfinite().flatten(1).any(1)
    # Datasets of closed eyes have tight, low-resolution crops, on which a low confidence is no label error.
    miss_mask = present_mask & ~has_points & (fit.confidence < MIN_PRESENT_CONFIDENCE) & (batch["is_open"] != 0)

    blended_points_px = points_px.lerp(fit.points_px, teacher_weight).where(points_px.isfinite(), fit.points_px)
    completed = batch | {
        "points": blended_points_px.where(reliable_mask[:, None, None], points_px),
        "is_present": batch["is_present"].masked_fill(miss_mask, torch.nan),
    }
    if not teacher.settings["extras"]:
        return completed

    _, open_logit = decode_eye_extras(fit.extras)
    blink_mask = batch["gaze"].isfinite().all(1) & (open_logit < MAX_BLINK_LOGIT)
    invalid_mask = miss_mask | blink_mask
    return completed | {
        "gaze": batch["gaze"].masked_fill(invalid_mask[:, None], torch.nan),
        "is_open": batch["is_open"].masked_fill(invalid_mask, torch.nan),
    }
