"""The backbone of the detector and the landmark models: a small ResNet with a feature pyramid.

The attribute names of these modules are state-dict keys of released weights files, and must not change.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, layer_norm, pad

from gazebio.models.conv_block import ConvBlock
from gazebio.models.devices import is_host_tensor

MIN_OUTPUT_STRIDE = 8


class ResidualBlock(nn.Module):
    """ResNet's basic block (He et al., 2016)."""

    def __init__(self, in_channels: int, out_channels: int, stride: int = 1) -> None:
        super().__init__()
        self.first = ConvBlock(in_channels, out_channels, 3, stride)
        self.second = ConvBlock(out_channels, out_channels)
        keeps_shape = in_channels == out_channels and stride == 1
        self.shortcut = (
            nn.Identity() if keeps_shape else ConvBlock(in_channels, out_channels, stride, stride, linear=True)
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.second(self.first(features), self.shortcut(features))


class Backbone(nn.Module):
    """A stem, one residual block for each channel count in `widths`, and a top-down pathway to stride 8.

    Each block after the first halves the resolution; four blocks make a ResNet-10. With `refine`, one more residual
    block processes the finest output. The attribute `widths` holds the channel counts of the outputs.
    """

    def __init__(self, widths: Sequence[int], *, stem_stride: int, refine: bool) -> None:
        super().__init__()
        # The bottom-up pathway. At stride 2, a residual block would cost more than all the others together.
        self.stem = ConvBlock(1, widths[0], 2 * stem_stride, stem_stride)
        self.first = ResidualBlock(widths[0], widths[0]) if stem_stride > 2 else nn.Identity()
        self.down = nn.ModuleList(ResidualBlock(fine, coarse, 2) for fine, coarse in pairwise(widths))

        # The top-down pathway: `across` projects a level to the next finer level's channels, `up` convolves their sum.
        self.widths = [width for level, width in enumerate(widths) if stem_stride << level >= MIN_OUTPUT_STRIDE]
        self.across = nn.ModuleList(ConvBlock(coarse, fine, 1, linear=True) for fine, coarse in pairwise(self.widths))
        self.up = nn.ModuleList(ConvBlock(width, width) for width in self.widths[:-1])
        self.last = ResidualBlock(self.widths[0], self.widths[0]) if refine else nn.Identity()
        self.is_frozen = False
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return the feature maps at strides 8, 16, ... of grayscale `images` (batch, height, width), from 0 to 255.

        Each image is standardized, so its brightness and contrast do not matter.
        """
        images = images.float()
        batch_size = images.shape[0]
        padding = _compute_batch_padding(batch_size) if self.is_frozen and is_host_tensor(images) else 0
        if padding:
            padded_images = pad(images, (0, 0, 0, 0, 0, padding))
            return [feature_map[:batch_size] for feature_map in self(padded_images)]
        return self._extract_features(images)

    def freeze(self, dtype: torch.dtype) -> None:
        """Optimize for inference in `dtype`. The module can no longer be trained."""
        for module in list(self.eval().modules()):
            if isinstance(module, ConvBlock):
                module.freeze(dtype)
        self.is_frozen = True

    def _extract_features(self, images: Tensor) -> list[Tensor]:
        standardized = layer_norm(images, images.shape[1:], eps=4)
        channels_last = standardized.to(self.stem.conv.weight.dtype)[..., None].permute(0, 3, 1, 2)
        feature_maps = [self.first(self.stem(channels_last))]
        for block in self.down:
            feature_maps.append(block(feature_maps[-1]))
        feature_maps = feature_maps[-len(self.widths) :]
        for level in reversed(range(len(self.up))):
            fine, coarse = feature_maps[level], feature_maps[level + 1]
            upsampled = interpolate(self.across[level](coarse), size=fine.shape[-2:])
            feature_maps[level] = self.up[level](upsampled.add_(fine).relu_())
        return [self.last(feature_maps[0]), *feature_maps[1:]]


def _compute_batch_padding(batch_size: int) -> int:
    """Return the number of images that rounds `batch_size` up to three significant bits.

    oneDNN compiles its kernels for each batch size, which takes longer than processing a few blank images.
    """
    granularity = 1 << max((batch_size - 1).bit_length() - 3, 0)
    return -batch_size % granularity
