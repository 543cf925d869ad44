"""The base class of the Lightning modules that train a network on grayscale images."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from gazebio.models.backbone_adapter import BackboneAdapter
from gazebio.models.network import SerializableNetwork
from gazebio.models.settings import BackboneNames
from gazebio.training.data.batches import CropBatch
from gazebio.training.data.image_augmentation import CustomAugmentation, augment_crops
from gazebio.training.modules.base import LossWeights, TrainingModule


class VisionModule[Batch: CropBatch](TrainingModule):
    """Trains `network`. A subclass implements `compute_losses` and `validation_step`.

    The names of a subclass's submodules (`network`, `model`, `original`, `encoder`) are keys in its checkpoints.

    Args:
        lr, weight_decay, loss_weights: See `TrainingModule`.
        augmentation: The fraction of each batch that gets each built-in augmentation, or a user's own, by name.
        keep_norms: Whether to freeze the batch-norm statistics. Those of a narrow fine-tuning set would shift the
            outputs for all other inputs.
        backbone_names: The user's backbone classes, for any weights file that the module loads.
    """

    network_type: ClassVar[type[SerializableNetwork]]

    def __init__(
        self,
        network: SerializableNetwork,
        lr: float = 0.0005,
        weight_decay: float = 0.0,
        augmentation: Mapping[str, float | CustomAugmentation] | None = None,
        keep_norms: bool = False,
        loss_weights: LossWeights | None = None,
        backbone_names: BackboneNames = None,
    ) -> None:
        super().__init__(lr, weight_decay, loss_weights)
        self.save_hyperparameters(ignore=["network", "augmentation", "backbone_names"], logger=False)
        self.network = network
        self.backbone_names = backbone_names
        self.augmentation = augmentation or {}
        # A checkpoint can hold neither a user's object nor the name of a class to import.
        self.hparams["augmentation"] = {
            name: value for name, value in self.augmentation.items() if not isinstance(value, CustomAugmentation)
        }
        self.freeze_batch_norm = keep_norms
        self.train()

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: str | Path, *args: Any, **kwargs: Any) -> Self:  # type: ignore[override]
        """Load the module with `weights_only`, rebuilding its network from the settings stored in the checkpoint.

        A user's backbone class must be named again, by the keyword argument `backbone_names`.
        """
        backbone_names = kwargs.setdefault("backbone_names", None)  # never the checkpoint's own value
        checkpoint = torch.load(checkpoint_path, "cpu", weights_only=True)
        network = cls.network_type.from_settings(checkpoint["network_settings"], backbone_names)
        kwargs = {"network": network, "weights_only": True, **kwargs}
        return super().load_from_checkpoint(checkpoint_path, *args, **kwargs)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["network_settings"] = self.network.settings

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.freeze_batch_norm:
            for module in self.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.eval()
        return self

    def forward(self, images: Tensor) -> Any:
        """Return the network's output for grayscale `images` (batch, height, width), with values from 0 to 255."""
        return self.network(images)

    def predict_step(self, batch: CropBatch | list[Tensor] | Tensor, *_: int) -> Any:
        """Run `forward` on a tensor of images, a data module's batch, or the first tensor of a `TensorDataset`'s."""
        if isinstance(batch, Tensor):
            return self(batch)
        return self(batch["crops"] if isinstance(batch, dict) else batch[0])

    def augment_batch(self, batch: Batch) -> Tensor:
        """Return the augmented `batch["crops"]`."""
        return augment_crops(batch["crops"], self.augmentation)

    def compute_losses(self, crops: Tensor, batch: Batch) -> dict[str, Tensor]:
        """Return the unweighted losses for the augmented `crops` of `batch`, by their names in `loss_weights`."""
        raise NotImplementedError

    def training_step(self, batch: Batch, _: int) -> Tensor:
        return self.sum_losses(self.compute_losses(self.augment_batch(batch), batch))

    def get_parameter_groups(self, lr: float) -> list[dict[str, Any]]:
        trunk = self.network.trunk
        backbone = trunk.network if isinstance(trunk, BackboneAdapter) else trunk
        backbone_parameters = dict.fromkeys(backbone.parameters())
        other_parameters = [
            parameter for parameter in self.network.parameters() if parameter not in backbone_parameters
        ]
        return [
            {"params": other_parameters, "lr": lr},
            {"params": list(backbone_parameters), "lr": lr * self.optimization.backbone_lr_scale},
        ]

    def save(self, path: Path) -> None:
        """Write the network to a safetensors file, for `weights.<kind>`."""
        self.network.save(path, self.kind)


def compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Return the mean of the finite `values` where `mask` is nonzero, or 0 if it is zero everywhere."""
    return (values * mask).sum() / mask.sum().clamp(min=1)
