"""The callback behind `log_predictions`."""

from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from gazebio.models.ssd import SSD
from gazebio.training.data.sample_sheet import COLUMN_COUNT, draw_prediction_sheet

MIN_DETECTION_SCORE = 0.5


class PredictionLog(Callback):
    """At each validation of a `VisionModule`, logs its first crops to wandb, with their labels and predictions."""

    def on_validation_batch_end(
        self, trainer: Trainer, module: Any, _outputs: Any, batch: dict[str, Tensor], batch_index: int, *_: int
    ) -> None:
        if batch_index or not trainer.is_global_zero:
            return
        labels = {name: values[:COLUMN_COUNT] for name, values in batch.items()}
        if labels["crops"].ndim == 4:  # both eyes of each frame, with a target in camera axes, which is not drawn
            labels = {"crops": labels["crops"].flatten(0, 1)}
        predictions = _detect_faces(module, labels) if isinstance(module.network, SSD) else _fit_points(module, labels)
        sheet = draw_prediction_sheet(_move_to_cpu(labels), _move_to_cpu(predictions | {"crops": labels["crops"]}))
        trainer.logger.log_image("val/predictions", [sheet], trainer.global_step)  # type: ignore[union-attr]


def _fit_points(module: Any, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    fit = module.network(batch["crops"])
    if "has_partner" not in batch:
        return {"points": fit.points_px}
    gaze = module.network.predict_gaze(fit, batch["head_direction"], batch["has_partner"])
    return {"points": fit.points_px, "gaze": gaze}


def _detect_faces(module: Any, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return padded boxes in the convention of the labels, which is relative to the crop's center."""
    height, width = batch["crops"].shape[-2:]
    detections = module(batch["crops"])
    boxes_px = pad_sequence([faces.boxes_px.float() for faces in detections], batch_first=True)
    scores = pad_sequence([faces.scores.float() for faces in detections], batch_first=True)
    center_px = (torch.tensor([width, height, width, height]).to(boxes_px) - 1) / 2
    return {"boxes": boxes_px - center_px, "is_face": scores > MIN_DETECTION_SCORE}


def _move_to_cpu(batch: dict[str, Tensor]) -> Any:
    return {name: values.cpu() for name, values in batch.items()}
