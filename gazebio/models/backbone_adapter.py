"""Any image network as the backbone of the detector or a landmark model, and its description in a weights file."""

import inspect
import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, layer_norm

from gazebio.errors import InputError
from gazebio.models.backbone import MIN_OUTPUT_STRIDE, Backbone, ResidualBlock
from gazebio.models.backbone_zoo import HeightWidth
from gazebio.models.conv_block import ConvBlock
from gazebio.models.settings import BackboneNames, list_backbone_names
from gazebio.targets import import_target, select_named_target

#: The only classes that a weights file can select by itself.
BUILT_IN_TARGETS = ("gazebio.models.backbone_zoo.TorchvisionResNet", "gazebio.models.backbone_zoo.TimmModel")
INPUT_SCALE_RANGE = (0.25, 8)
PROBE_SIZE_PX = (128, 128)  # of the trial input, for a network whose input size varies


@dataclass(frozen=True)
class BackboneConfig:
    """A backbone other than the default one.

    Attributes:
        target: The import path of its class.
        arguments: The constructor's arguments, as JSON values.
        input_scale: The factor by which images are resized for it.
    """

    target: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    input_scale: float = 1.0

    def __post_init__(self) -> None:
        min_scale, max_scale = INPUT_SCALE_RANGE
        if not min_scale <= self.input_scale <= max_scale:
            raise InputError(f"backbone.input_scale={self.input_scale} must be from {min_scale} to {max_scale}.")

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], backbone_names: BackboneNames) -> Self:
        """Return the config of a file's `settings`, whose class must be built in or among `backbone_names`."""
        stored_target = str(settings["target"])
        is_built_in = stored_target in BUILT_IN_TARGETS
        target = (
            stored_target if is_built_in else select_named_target(stored_target, list_backbone_names(backbone_names))
        )
        if target is None:
            raise InputError(
                f"the backbone is the class {stored_target!r}, and gazebio imports no class that a file names; "
                "if you trust that code, name it yourself with weights.backbone=MODULE.CLASS."
            )
        arguments = _disable_download(settings["arguments"])
        if "pretrained" in inspect.signature(import_target(target, "weights.backbone")).parameters:
            arguments["pretrained"] = False  # its default may be true
        return cls(target, arguments, settings["input_scale"])

    def to_settings(self) -> dict[str, Any]:
        """Return the JSON values from which `from_settings` rebuilds the architecture."""
        return {"target": self.target, "arguments": _disable_download(self.arguments), "input_scale": self.input_scale}

    def scale_size(self, size: Sequence[int]) -> HeightWidth:
        """Return the size at which the network receives images of `size` (height, width)."""
        return round(size[0] * self.input_scale), round(size[1] * self.input_scale)

    def build_network(self, image_size: HeightWidth | None) -> nn.Module:
        """Return a new network. A constructor that has the parameter `image_size` gets the scaled size, or None."""
        constructor = import_target(self.target, "backbone._target_")
        arguments = dict(self.arguments)
        if "image_size" in inspect.signature(constructor).parameters:
            arguments["image_size"] = image_size and self.scale_size(image_size)
        network = constructor(**arguments)
        if not isinstance(network, nn.Module):
            raise InputError(
                f"backbone._target_={self.target} must be a torch.nn.Module, not {type(network).__name__}."
            )
        return network


class BackboneAdapter(nn.Module):
    """A feature pyramid (Lin et al., 2017) that gives the network of `config` the interface of `Backbone`.

    That `network` maps standardized images (batch, 1, height, width) to a feature map (batch, channels, rows, columns),
    or to a list of them from fine to coarse. A trial run finds their channel counts and strides.

    Args:
        widths: The channel counts of the outputs, at strides 8, 16, ...
        image_size: The size of every input, or None if it varies.
    """

    def __init__(self, config: BackboneConfig, widths: Sequence[int], image_size: HeightWidth | None) -> None:
        super().__init__()
        self.config = config
        self.widths = list(widths)
        self.inference_dtype = torch.float32
        self.network = config.build_network(image_size)

        probe_size = image_size or PROBE_SIZE_PX
        feature_maps = self._probe_network(probe_size)
        strides = [probe_size[1] / feature_map.shape[3] for feature_map in feature_maps]
        self.map_indices_by_level = _assign_maps_to_levels(strides, len(widths))
        self.lateral = nn.ModuleList(
            ConvBlock(sum(feature_maps[index].shape[1] for index in indices), width, 1, linear=True)
            for indices, width in zip(self.map_indices_by_level, widths, strict=True)
        )
        self.top_down = nn.ModuleList(
            ConvBlock(widths[level + 1], widths[level], 1, linear=True) for level in range(len(widths) - 1)
        )
        self.output = nn.ModuleList(ResidualBlock(width, width) for width in widths)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return the feature maps at strides 8, 16, ... of grayscale `images` (batch, height, width), from 0 to 255."""
        is_reduced = self.inference_dtype != torch.float32
        with torch.autocast(images.device.type, self.inference_dtype) if is_reduced else nullcontext():
            feature_maps = self._run_network(images)
            outputs: list[Tensor] = []
            for level in reversed(range(len(self.widths))):
                stride = MIN_OUTPUT_STRIDE << level
                grid_size = [(side + stride - 1) // stride for side in images.shape[1:]]
                inputs = [_resize_map(feature_maps[index], grid_size) for index in self.map_indices_by_level[level]]
                features = self.lateral[level](torch.cat(inputs, 1))
                if outputs:
                    features = features + interpolate(self.top_down[level](outputs[0]), grid_size)
                outputs.insert(0, self.output[level](features.relu()))
            return outputs

    def freeze(self, dtype: torch.dtype) -> None:
        """Switch to inference under autocast to `dtype`, which unlike a cast is safe for layers of any kind."""
        self.eval()
        self.inference_dtype = dtype

    def _run_network(self, images: Tensor) -> list[Tensor]:
        standardized = layer_norm(images.float(), images.shape[1:], eps=4)[:, None]
        if self.config.input_scale != 1:
            standardized = interpolate(standardized, self.config.scale_size(images.shape[1:]), mode="bilinear")
        output = self.network(standardized)
        if isinstance(output, Mapping):  # as from torchvision's `create_feature_extractor`
            return list(output.values())
        return [output] if isinstance(output, Tensor) else list(output)

    @torch.no_grad()
    def _probe_network(self, size: HeightWidth) -> list[Tensor]:
        """Return the network's feature maps for a blank image, or raise `InputError` if it violates the interface."""
        requirement = (
            f"backbone._target_={self.config.target} must map images {(1, 1, *self.config.scale_size(size))} "
            "to feature maps (batch, channels, rows, columns)"
        )
        self.network.eval()
        try:
            feature_maps = self._run_network(torch.zeros(1, *size))
        except (AssertionError, RuntimeError, TypeError) as error:
            raise InputError(f"{requirement}, but it raised: {' '.join(str(error).split())}") from error
        self.network.train()
        shapes = [tuple(getattr(feature_map, "shape", ())) for feature_map in feature_maps]
        if not shapes or any(len(shape) != 4 for shape in shapes):
            raise InputError(f"{requirement}, but it returned the shapes {shapes}.")
        return feature_maps


def build_backbone(
    config: BackboneConfig | None,
    widths: Sequence[int],
    *,
    stem_stride: int,
    refine: bool,
    image_size: HeightWidth | None = None,
) -> Backbone | BackboneAdapter:
    """Return the default `Backbone` or, with a `config`, an adapter whose outputs have the same shapes."""
    if config is None:
        return Backbone(widths, stem_stride=stem_stride, refine=refine)
    output_widths = [width for level, width in enumerate(widths) if stem_stride << level >= MIN_OUTPUT_STRIDE]
    return BackboneAdapter(config, output_widths, image_size)


def _disable_download(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return `arguments` with `pretrained` off: a weights file already contains every tensor."""
    return {name: False if name == "pretrained" else value for name, value in dict(arguments).items()}


def _assign_maps_to_levels(strides: Sequence[float], level_count: int) -> list[list[int]]:
    """Return, for each pyramid level, the indices of the feature maps whose `strides` are nearest to its own.

    Maps finer than the first level are unused, maps coarser than the last join it, and a level without a map of its
    own takes the nearest. The last map is always used, so that every layer gets a gradient.
    """
    map_levels = [round(math.log2(stride / MIN_OUTPUT_STRIDE)) for stride in strides]
    map_levels = [min(level, level_count - 1) for level in map_levels]
    map_levels[-1] = max(map_levels[-1], 0)
    indices_by_level = []
    for level in range(level_count):
        distances = [abs(map_level - level) for map_level in map_levels]
        indices_by_level.append([index for index, distance in enumerate(distances) if distance == min(distances)])
    return indices_by_level


def _resize_map(feature_map: Tensor, size: list[int]) -> Tensor:
    if list(feature_map.shape[2:]) == size:
        return feature_map
    return interpolate(feature_map, size, mode="area" if feature_map.shape[3] > size[1] else "bilinear")
