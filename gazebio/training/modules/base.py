"""The base class of every Lightning module: named loss weights, and a configurable optimizer and scheduler."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, NonNegativeFloat
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.optim.lr_scheduler import ReduceLROnPlateau

from gazebio.errors import InputError, suggest_choice
from gazebio.training.instantiation import get_target_class, instantiate_config, select_accepted_arguments
from gazebio.validation import validate_setting

type LossWeights = Mapping[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]]


@dataclass(frozen=True)
class OptimizationConfig:
    """The config sections `optimizer` and `scheduler`. One without a `_target_` updates the module's default.

    Attributes:
        backbone_lr_scale: The learning rate of the backbone's own layers, relative to that of the others.
        metric: The validation metric on which `ReduceLROnPlateau` steps.
    """

    optimizer: Mapping[str, Any] = field(default_factory=dict)
    scheduler: Mapping[str, Any] = field(default_factory=dict)
    backbone_lr_scale: float = 1.0
    metric: str = "val/error"


class TrainingModule(LightningModule):
    """A module that minimizes a weighted sum of named losses.

    The attribute `optimization` is no constructor argument, because a checkpoint stores those, and must not be able to
    name a class to import.

    Args:
        lr, weight_decay: The defaults of `optimizer.lr` and `optimizer.weight_decay`.
        loss_weights: Replacements for entries of `default_loss_weights`.
    """

    kind: str  # "detector", "face", "eye" or "identity"
    default_loss_weights: dict[str, float] = {}
    default_optimizer: ClassVar[Mapping[str, Any]] = {"_target_": "gazebio.training.Muon"}
    default_scheduler: ClassVar[Mapping[str, Any]] = {"_target_": "gazebio.training.TrapezoidSchedule"}

    def __init__(self, lr: float, weight_decay: float = 0.0, loss_weights: LossWeights | None = None) -> None:
        super().__init__()
        for name in loss_weights or {}:
            if name not in self.default_loss_weights:
                suggestion = suggest_choice(name, self.default_loss_weights)
                raise InputError(f'Unknown setting "model.loss_weights.{name}". {suggestion}')
        self.lr = lr
        self.weight_decay = weight_decay
        self.loss_weights = {**self.default_loss_weights, **(loss_weights or {})}
        self.optimization = OptimizationConfig()

    def sum_losses(self, losses: Mapping[str, Tensor]) -> Tensor:
        """Log each of `losses` times its weight as `train/<name>`, and return the sum of these products."""
        weighted_losses = {f"train/{name}": self.loss_weights[name] * loss for name, loss in losses.items()}
        self.log_dict(weighted_losses, batch_size=1)
        return torch.stack(list(weighted_losses.values())).sum()

    def get_parameter_groups(self, lr: float) -> list[dict[str, Any]]:
        """Return the parameters to optimize, as groups with their learning rates, for the base rate `lr`."""
        return [{"params": list(self.parameters()), "lr": lr}]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = self._build_optimizer()
        config = _merge_with_default(self.optimization.scheduler, self.default_scheduler)
        scheduler_class = get_target_class(config, "scheduler")
        defaults = select_accepted_arguments(scheduler_class, total_steps=self.trainer.estimated_stepping_batches)
        scheduler = instantiate_config(defaults | config, "scheduler", optimizer)
        options = {"interval": "step", "monitor": self.optimization.metric, "strict": False}
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, **options}}  # type: ignore[return-value]

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        if not isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step()

    def on_validation_end(self) -> None:
        """Step a plateau scheduler. Lightning would step it by epochs or batches, which validations do not follow."""
        if self.trainer.state.fn != "fit" or self.trainer.sanity_checking:
            return
        scheduler = self.lr_schedulers()
        if isinstance(scheduler, ReduceLROnPlateau):
            metric = self.optimization.metric
            if metric not in self.trainer.callback_metrics:
                raise InputError(f"metric={metric} is not logged by this run, but the scheduler steps on it.")
            scheduler.step(self.trainer.callback_metrics[metric])

    def _build_optimizer(self) -> torch.optim.Optimizer:
        config = _merge_with_default(self.optimization.optimizer, self.default_optimizer)
        optimizer_class = get_target_class(config, "optimizer")
        config = select_accepted_arguments(optimizer_class, lr=self.lr, weight_decay=self.weight_decay) | config
        lr = validate_setting(NonNegativeFloat, config.get("lr", self.lr), "optimizer.lr")
        groups = []
        for group in self.get_parameter_groups(lr):
            # Biases and normalization gains get no weight decay. They come first, as every optimizer gives them the
            # base rate, and the first group's rate is logged.
            matrices = [parameter for parameter in group["params"] if parameter.ndim > 1]
            vectors = [parameter for parameter in group["params"] if parameter.ndim <= 1]
            groups += [group | {"params": vectors, "weight_decay": 0.0}, group | {"params": matrices}]
        return instantiate_config(config, "optimizer", [group for group in groups if group["params"]])


def _merge_with_default(config: Mapping[str, Any], default: Mapping[str, Any]) -> dict[str, Any]:
    if config.get("_target_"):
        return dict(config)
    return {**default, **config, "_target_": default["_target_"]}
