"""Lightning callbacks that record and log a run's metrics."""

import logging
import math
from typing import Any, Self

from pytorch_lightning import Callback, LightningModule, Trainer

logger = logging.getLogger(__name__)


class Baseline(Callback):
    """Records the validation `metrics` before the first step, if the sanity check covers the whole validation set."""

    def __init__(self) -> None:
        self.metrics: dict[str, float] = {}

    @classmethod
    def from_trainer(cls, trainer: Trainer) -> Self:
        """Return the instance among the callbacks of `trainer`."""
        return next(callback for callback in trainer.callbacks if isinstance(callback, cls))  # type: ignore[attr-defined]

    def on_sanity_check_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.num_sanity_val_steps == math.inf:
            self.metrics = {name: float(value) for name, value in trainer.callback_metrics.items()}

    def state_dict(self) -> dict[str, Any]:
        return self.metrics

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.metrics = state_dict


class OptimizationLog(Callback):
    """Logs `train/lr`, the learning rate of the first parameter group, and `train/loss`, the total loss."""

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        # By the end of the batch, the scheduler has set the next step's rate.
        module.log("train/lr", float(trainer.optimizers[0].param_groups[0]["lr"]), batch_size=1)

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any) -> None:
        if outputs and "loss" in outputs:
            # Lightning has divided the loss by the number of accumulated batches.
            module.log("train/loss", outputs["loss"] * trainer.accumulate_grad_batches, batch_size=1)


class ValidationLog(Callback):
    """Logs one line after each validation during `fit`, so that a batch job's log shows its progress."""

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.state.fn == "fit" and trainer.progress_bar_metrics:
            metrics = ", ".join(f"{name} {value:.4g}" for name, value in trainer.progress_bar_metrics.items())
            logger.info("step %d: %s", trainer.global_step, metrics)
