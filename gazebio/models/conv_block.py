"""Convolution, batch normalization and ReLU."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from gazebio.models.devices import is_host_tensor

# Up to these input sizes, as for one live frame, im2col is faster than oneDNN, which reorders the weights in each call.
MAX_IM2COL_BATCH_SIZE = 2
MAX_IM2COL_ELEMENT_COUNT = 2**15


class ConvBlock(nn.Module):
    """Convolution, batch normalization, an optional skip connection, and a ReLU unless `linear` is set."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1, *, linear: bool = False
    ) -> None:
        super().__init__()
        padding = (kernel_size - stride + 1) // 2
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(out_channels)
        self.linear = linear
        self.allows_im2col = False

    def forward(self, features: Tensor, skip: Tensor | None = None) -> Tensor:
        """Apply the block, adding `skip` before the ReLU."""
        conv = self.conv
        if self.allows_im2col and _is_small_host_tensor(features):
            output = torch.ops.aten.thnn_conv2d.default(
                features, conv.weight, conv.kernel_size, conv.bias, conv.stride, conv.padding
            )
        else:
            output = self.norm(conv(features))
        if skip is not None:
            output = output.add_(skip)
        return output if self.linear else output.relu_()

    def freeze(self, dtype: torch.dtype) -> None:
        """Fold the batch normalization into the convolution, and cast it to `dtype`."""
        self.conv = fuse_conv_bn_eval(self.conv, cast(nn.BatchNorm2d, self.norm)).to(dtype)
        self.norm = nn.Identity()
        self.allows_im2col = dtype == torch.float32


def _is_small_host_tensor(features: Tensor) -> bool:
    if not is_host_tensor(features) or features.dtype != torch.float32:
        return False
    return features.shape[0] <= MAX_IM2COL_BATCH_SIZE and features.numel() <= MAX_IM2COL_ELEMENT_COUNT
