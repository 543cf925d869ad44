"""A learned edge-preserving filter for gaze: it averages within fixations and keeps saccades sharp."""

import torch
from torch import Tensor, nn
from torch.nn import functional

#: The number of frames on either side of a frame that enter its weighted mean.
KERNEL_RADIUS = 7
KERNEL_SIZE = 2 * KERNEL_RADIUS + 1
DILATIONS = (1, 2, 4, 8)


def apply_temporal_convolutions(convolutions: nn.Module, sequence: Tensor) -> Tensor:
    """Apply 2D `convolutions` of height 1 to `sequence` (batch, steps, channels); the output has the same layout.

    Conv2d replaces Conv1d because the faster channels-last memory format requires 4D tensors.
    """
    image = sequence.unsqueeze(1).permute(0, 3, 1, 2)
    return convolutions(image).permute(0, 2, 3, 1).squeeze(1)


class DilatedStack(nn.Module):
    """Residual dilated convolutions over (batch, width, 1, steps), with a receptive field of 31 steps."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Conv2d(width, width, (1, 3), padding=(0, dilation), dilation=(1, dilation)) for dilation in DILATIONS
        )

    def forward(self, features: Tensor) -> Tensor:
        features = features.relu()
        for layer in self.layers:
            features = features + layer(features).relu()
        return features


class Denoiser(nn.Module):
    """Kernel-prediction network: replaces each frame by a weighted mean of its neighbors.

    The network's input is scaled by the track's noise level. The output is a convex combination of measured
    positions, so it contains no movement that the input lacks.
    """

    def __init__(self, width: int = 48) -> None:
        super().__init__()
        # The x offset, y offset and distance of each neighbor, and the missing mask.
        input_channels = 3 * (KERNEL_SIZE - 1) + 1
        # Predicts the kernel's logits. The attribute name is a key in stored weights.
        self.weigh = nn.Sequential(
            nn.Conv2d(input_channels, width, 1), DilatedStack(width), nn.Conv2d(width, KERNEL_SIZE, 1)
        )

    def forward(self, signal: Tensor) -> Tensor:
        """Return the denoised gaze (batch, 2, frames) of `signal` (batch, 3, frames) from `encoder.normalise`."""
        gaze, missing_mask = signal.mT.split([2, 1], 2)
        padded = functional.pad(signal[:, :2], (KERNEL_RADIUS, KERNEL_RADIUS), "replicate")
        windows = padded.unfold(2, KERNEL_SIZE, 1).transpose(1, 2)  # (batch, frames, 2, KERNEL_SIZE)

        step_lengths = gaze.detach().diff(dim=1).norm(dim=2)
        noise_level = step_lengths.quantile(0.35, dim=1)[:, None, None, None] + 0.02
        neighbors = torch.cat([windows[..., :KERNEL_RADIUS], windows[..., KERNEL_RADIUS + 1 :]], 3)
        offsets = (neighbors - gaze[..., None]) / noise_level
        distances = (offsets.square().sum(2, keepdim=True) + 1e-6).sqrt()
        compressed = torch.cat([offsets / (2 + distances / 3), distances.log1p() - 1], 2)
        features = torch.cat([compressed.flatten(2), missing_mask], 2)

        kernels = apply_temporal_convolutions(self.weigh, features).to(signal.dtype).softmax(2)
        return (windows * kernels[:, :, None]).sum(3).mT
