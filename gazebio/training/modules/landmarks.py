"""Training of a CLNF landmark model, for faces or for eyes."""

from copy import deepcopy
from typing import Any, Self

import torch
from torch import Tensor, nn
from torchmetrics import MeanMetric, MetricCollection

from gazebio.errors import InputError
from gazebio.io.tensors import resolve_weights_path
from gazebio.models.clnf import CLNF, HeadOutputs, LandmarkFit
from gazebio.models.devices import disable_autocast
from gazebio.training.data.batches import LandmarkBatch, concatenate_batches, select_rows
from gazebio.training.data.blink_synthesis import synthesize_blinks
from gazebio.training.data.image_augmentation import warp_elastically
from gazebio.training.data.schemes import is_eye_scheme
from gazebio.training.distillation.pseudo_labels import add_pseudo_labels
from gazebio.training.evaluation.eyes import score_eye_batch
from gazebio.training.evaluation.metrics import compute_nme_percent
from gazebio.training.modules.consistency import EYE_VIEW_AUGMENTATION, FACE_VIEW_AUGMENTATION, ConsistencyViews
from gazebio.training.modules.gaze_shift import SyntheticGazeShift
from gazebio.training.modules.landmark_losses import compute_eye_losses, compute_landmark_losses, compute_smooth_norm
from gazebio.training.modules.self_distillation import compute_degraded_drift, create_frozen_reference
from gazebio.training.modules.vision import VisionModule, compute_masked_mean

#: The defaults of `model.loss_weights`, relative to one crop pixel of landmark error. Gaze errors are in radians.
FACE_LOSS_WEIGHTS = {
    "points": 1.0,
    "votes": 0.15,
    "field": 1.0,
    "reliability": 0.3,
    "fit": 1.0,
    "presence": 1.0,
    "twins": 1.0,
}
EYE_LOSS_WEIGHTS = FACE_LOSS_WEIGHTS | {
    "hold": 1.0,
    "gaze": 20.0,
    "monocular_gaze": 10.0,
    "open": 2.0,
    "iris": 0.2,
}
GAZE_CONSISTENCY_WEIGHT = 14
LANDMARK_CONSISTENCY_WEIGHT = 0.5
# The gaze head must also work with one eye, and with a head pose that is inaccurate or unknown.
PARTNER_DROPOUT = 0.2
HEAD_POSE_DROPOUT = 0.2
HEAD_POSE_NOISE_RAD = 0.07


class LandmarkModule(VisionModule[LandmarkBatch]):
    """Trains a face or an eye model on crops of its input size.

    Validation logs `val/error`, the NME in % of the outer corners' distance. For eyes it also logs `val/gaze_deg`, the
    error of the gaze that tracking reports, and `val/open_error`. Without landmark labels, `val/error` is the first of
    these that has labels.

    Args:
        twins: The fraction of each batch that gets a second view, for the consistency loss.
        reshaped: The fraction that is warped elastically.
        closed: The fraction that gets a synthetic blink (eyes only).
        hold: The weight of the self-distillation loss on degraded crops (eyes only). If it is positive, the
            batch-norm statistics are frozen by default.
        teacher: The weights file of a model that completes the labels of each batch, or "shipped".
        teacher_weight: The fraction by which labelled landmarks move toward the teacher's.
        options: Those of `VisionModule`.
    """

    network: CLNF
    network_type = CLNF
    default_loss_weights = FACE_LOSS_WEIGHTS

    def __init__(
        self,
        network: CLNF,
        twins: float = 0.0,
        reshaped: float = 0.0,
        closed: float = 0.0,
        hold: float = 0.0,
        teacher: str | None = None,
        teacher_weight: float = 0.0,
        **options: Any,
    ) -> None:
        is_eye = is_eye_scheme(network.scheme)
        uses_self_distillation = is_eye and hold > 0
        options.setdefault("keep_norms", uses_self_distillation)
        if is_eye:
            self.default_loss_weights = EYE_LOSS_WEIGHTS | self.default_loss_weights
        super().__init__(network, **options)
        self.is_eye = is_eye
        self.kind = "eye" if is_eye else "face"
        self.consistency_fraction = twins
        self.warp_fraction = reshaped
        self.blink_fraction = closed
        self.distillation_weight = hold
        # Checkpoints store the reference under "original.network".
        self.original: Any = None
        if uses_self_distillation:
            self.original = nn.ModuleDict({"network": create_frozen_reference(network)})
        self.teacher = self._load_teacher(teacher) if teacher else None
        self.teacher_weight = teacher_weight
        metric_names = ("error", "gaze_deg", "open_error")
        self.metrics = MetricCollection({name: MeanMetric() for name in metric_names}, compute_groups=False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if teacher := getattr(self, "teacher", None):  # `VisionModule.__init__` calls this before it is set
            teacher.eval()
        return self

    def training_step(self, batch: LandmarkBatch, batch_index: int) -> Tensor:
        batch_size = len(batch["crops"])
        batch = _warp_last_rows(batch, int(self.warp_fraction * batch_size))
        if self.teacher is not None:
            batch = add_pseudo_labels(batch, self.teacher, self.teacher_weight)
        batch = _add_blinks_to_first_rows(batch, int(self.blink_fraction * batch_size))
        return super().training_step(batch, batch_index)

    def compute_losses(self, crops: Tensor, batch: LandmarkBatch) -> dict[str, Tensor]:
        """Run the network once on `crops` and on second views of the first of them, and return the losses."""
        view_count = 2 * int(self.consistency_fraction * len(crops) / 2)  # even, so that pairs of eyes stay together
        crop_rows = slice(len(crops))
        source_rows = slice(view_count)
        view_rows = slice(len(crops), None)
        if view_count:
            augmentation = EYE_VIEW_AUGMENTATION if self.is_eye else FACE_VIEW_AUGMENTATION
            gaze_shift = None
            if self.is_eye:
                gaze_shift = SyntheticGazeShift.sample(batch["points"][source_rows], batch["is_open"][source_rows])
            views = ConsistencyViews(crops[source_rows], augmentation, gaze_shift)
            crops = torch.cat([crops, views.crops])
        outputs = self.network.compute_head_outputs(crops)

        with disable_autocast(crops):
            points_px = outputs.responses.compute_mean_shift()
            crop_outputs = outputs.select(crop_rows)
            losses = compute_landmark_losses(self.network, crop_outputs, points_px[crop_rows], batch)
            if self.is_eye:
                gaze = self._predict_gaze_with_dropout(outputs, points_px, batch, view_count)
                losses |= compute_eye_losses(crop_outputs.extras, points_px[crop_rows], gaze[crop_rows], batch)
            if view_count:
                disagreement_px = views.compute_disagreement_px(points_px[source_rows], points_px[view_rows])
                row_losses = LANDMARK_CONSISTENCY_WEIGHT * compute_smooth_norm(disagreement_px).mean(1)
                if gaze_shift is not None:
                    same_gaze_mask = (batch["is_open"][source_rows] != 0) & (gaze_shift.shift_rad == 0).all(1)
                    gaze_change_rad = compute_smooth_norm(gaze[view_rows] - gaze[source_rows])
                    row_losses = row_losses + GAZE_CONSISTENCY_WEIGHT * gaze_change_rad * same_gaze_mask
                losses["twins"] = compute_masked_mean(row_losses, batch["is_present"][source_rows] == 1)
        if self.original is not None:
            drifts = compute_degraded_drift(self.network, self.original["network"], batch)
            weighted_drifts = [EYE_LOSS_WEIGHTS[name] * drift for name, drift in drifts.items()]
            losses["hold"] = self.distillation_weight * torch.stack(weighted_drifts).sum()
        return losses

    def validation_step(self, batch: LandmarkBatch, _: int) -> None:
        if self.is_eye:
            scores = score_eye_batch(self.network, batch)
            errors = {"error": scores.nme, "gaze_deg": scores.gaze_deg, "open_error": scores.open_error}
        else:
            points_px = self.network(batch["crops"]).points_px
            errors = {"error": compute_nme_percent(points_px, batch["points"], self.network.scheme)}
        for name, values in errors.items():
            self.metrics[name].update(values.nan_to_num(), weight=values.isfinite().float())

    def on_validation_epoch_end(self) -> None:
        means = {name: metric.compute() for name, metric in self.metrics.items() if metric.update_count}
        means = {name: mean for name, mean in means.items() if mean.isfinite()}
        if means:
            means.setdefault("error", means.get("gaze_deg", means.get("open_error")))
        self.log_dict({f"val/{name}": mean for name, mean in means.items()}, prog_bar=True)
        self.metrics.reset()

    def _load_teacher(self, name: str) -> CLNF:
        path = resolve_weights_path(None if name == "shipped" else name, self.kind)
        teacher = CLNF.load(path, self.kind, self.backbone_names).requires_grad_(False)
        if (len(teacher.scheme), teacher.size) != (len(self.network.scheme), self.network.size):
            raise InputError(
                f"model.teacher={name} has {len(teacher.scheme)} points and crops of {teacher.size}, "
                f"but the model has {len(self.network.scheme)} and {self.network.size}."
            )
        return teacher

    def _predict_gaze_with_dropout(
        self, outputs: HeadOutputs, points_px: Tensor, batch: LandmarkBatch, view_count: int
    ) -> Tensor:
        """Return the gaze (batch + view_count, 3). Each view has the partner mask and head pose of its source crop."""
        is_present = batch["is_present"]
        partner_mask = batch["has_partner"] & (is_present == 1) & (batch["is_open"] != 0)
        partner_mask &= torch.rand_like(is_present) > PARTNER_DROPOUT
        head_direction = batch["head_direction"] + HEAD_POSE_NOISE_RAD * torch.randn_like(batch["head_direction"])
        head_direction[torch.rand_like(is_present) < HEAD_POSE_DROPOUT] = torch.nan
        fit = LandmarkFit(points_px.detach(), outputs.presence_logit.sigmoid(), outputs.extras, outputs.features)
        return self.network.predict_gaze(
            fit,
            torch.cat([head_direction, head_direction[:view_count]]),
            torch.cat([partner_mask, partner_mask[:view_count]]),
        )


def _warp_last_rows(batch: LandmarkBatch, row_count: int) -> LandmarkBatch:
    """Return `batch` with its last rows warped. The warp invalidates their gaze and iris center."""
    if not row_count:
        return batch
    warped = deepcopy(batch)
    rows = slice(-row_count, None)
    warped["crops"][rows], warped["points"][rows] = warp_elastically(batch["crops"][rows], batch["points"][rows])
    warped["gaze"][rows] = torch.nan
    warped["iris_center_px"][rows] = torch.nan
    return warped


def _add_blinks_to_first_rows(batch: LandmarkBatch, row_count: int) -> LandmarkBatch:
    if not row_count:
        return batch
    blinks = synthesize_blinks(select_rows(batch, slice(row_count)))
    return concatenate_batches(blinks, select_rows(batch, slice(row_count, None)))
