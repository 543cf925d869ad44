"""The backbones of torchvision and timm, with the interface of a user's backbone (see `BackboneAdapter`).

Weights files store the import paths and arguments of these classes, so they must not change.
"""

from typing import Any

from torch import Tensor, nn
from torch.nn.functional import interpolate, layer_norm
lazy from torchvision import models as torchvision_models

from gazebio.errors import InputError, suggest_choice

type HeightWidth = tuple[int, int]


class TorchvisionResNet(nn.Module):
    """The four stages of torchvision's ResNet `name`. `pretrained` downloads its ImageNet weights."""

    def __init__(self, name: str, pretrained: bool = False) -> None:
        super().__init__()
        names = torchvision_models.list_models(include=["resnet*", "resnext*", "wide_resnet*"])
        if name not in names:
            raise InputError(f"backbone.name={name} is not a torchvision ResNet. {suggest_choice(str(name), names)}")
        try:
            resnet = torchvision_models.get_model(name, weights="DEFAULT" if pretrained else None)
        except OSError as error:
            raise InputError(
                f"backbone.pretrained=true: cannot download torchvision's weights of {name} ({error}); "
                f"put them in $TORCH_HOME/hub/checkpoints, or use backbone=timm backbone.name={name}."
            ) from error
        # For a gray image, a convolution of three equal channels is one convolution with the sum of their kernels.
        resnet.conv1.weight = nn.Parameter(resnet.conv1.weight.detach().sum(1, keepdim=True))
        resnet.conv1.in_channels = 1
        self.stem = nn.Sequential(resnet.conv1, resnet.bn1, resnet.relu, resnet.maxpool)
        self.stages = nn.ModuleList([resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4])

    def forward(self, images: Tensor) -> list[Tensor]:
        feature_maps = [self.stem(images)]
        for stage in self.stages:
            feature_maps.append(stage(feature_maps[-1]))
        return feature_maps[1:]


class TimmModel(nn.Module):
    """The feature maps of timm's model `name`.

    Args:
        name: An architecture, optionally with the tag of its pretrained weights, as in "resnet18.a1_in1k".
        pretrained: Whether to download those weights from the Hugging Face Hub.
        drop_path_rate: The rate of stochastic depth, for an architecture that has it.
        image_size: The size of every input, or None if it varies.
    """

    def __init__(
        self, name: str, pretrained: bool = False, drop_path_rate: float = 0.0, image_size: HeightWidth | None = None
    ) -> None:
        super().__init__()
        timm = _import_timm()
        # This also rejects "hf-hub:..." and "local-dir:...", with which a weights file could make timm read a config.
        if ":" in name or not timm.is_model(name):
            closest = suggest_choice(name.partition(".")[0], timm.list_models())
            hint = closest if closest.endswith("?") else "`timm.list_models()` lists the names."
            raise InputError(f"backbone.name={name} is not a timm model. {hint}")

        options: dict[str, Any] = {"features_only": True, "in_chans": 1, "pretrained": pretrained}
        if drop_path_rate:
            options["drop_path_rate"] = drop_path_rate
        try:
            config = timm.get_pretrained_cfg(name)
            has_fixed_size = bool(config and config.fixed_input_size)  # as with position embeddings
            if has_fixed_size:
                options |= {"img_size": image_size} if image_size else {"dynamic_img_size": True}
            self.model = timm.create_model(name, **options)
            strides = self.model.feature_info.reduction()
            self.size_multiple = max(strides) if has_fixed_size else 1
            if image_size and self._round_size(image_size) != image_size:
                self.model = timm.create_model(name, **options | {"img_size": self._round_size(image_size)})
        except (AssertionError, OSError, RuntimeError, TypeError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"backbone.name={name}: timm cannot create this model with {options} ({cause}); "
                "choose another backbone.name or backbone.input_scale."
            ) from error
        self.is_isotropic = len(set(strides)) == 1  # a plain vision transformer
        self.is_channels_last = getattr(self.model, "output_fmt", None) == "NHWC"

    def forward(self, images: Tensor) -> list[Tensor]:
        if self.size_multiple > 1:
            images = interpolate(images, self._round_size((images.shape[2], images.shape[3])), mode="bilinear")
        feature_maps = self.model(images)
        if self.is_channels_last:
            return [feature_map.permute(0, 3, 1, 2) for feature_map in feature_maps]
        if self.is_isotropic:
            # timm omits the final layer normalization, without which a few tokens have very large norms.
            tokens = feature_maps[-1].permute(0, 2, 3, 1)
            return [layer_norm(tokens, tokens.shape[-1:]).permute(0, 3, 1, 2)]
        return feature_maps

    def _round_size(self, size: HeightWidth) -> HeightWidth:
        """Return `size` rounded up to whole patches. A patch embedding would drop the remaining rows and columns."""
        height, width = size
        return height + -height % self.size_multiple, width + -width % self.size_multiple


def _import_timm() -> Any:
    try:
        import timm
    except ImportError as error:
        raise InputError("backbone=timm requires the timm package; run pip install 'gazebio[timm]'.") from error
    return timm
