"""The identity encoder: maps a gaze track to a device-invariant embedding of its eye movements."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from gazebio.models.denoiser import Denoiser, DilatedStack, apply_temporal_convolutions
from gazebio.models.smoothing import SavitzkyGolay
from gazebio.models.spca import SparsePCA

ENCODER_RATE_HZ = 30
#: Shorter inputs are padded to this length, the kernel size of the first convolution.
MIN_FRAME_COUNT = 9


class IdentityEncoder(nn.Module):
    """Differentiable map from signals (batch, 3, frames), as `normalise` returns, to embeddings (batch, components).

    Dilated convolutions with a receptive field of three seconds produce frame features. Their temporal mean is whitened
    by the within-subject covariance, which is mostly due to the device, and projected by sparse PCA. `denoiser` is not
    part of the forward pass: it feeds the default recipe's filter banks.
    """

    whitening: Tensor

    def __init__(self, width: int = 64, features: int = 384, components: int = 128) -> None:
        super().__init__()
        self.denoiser = Denoiser()
        self.smoothing = SavitzkyGolay(length=7, order=2)
        self.trunk = nn.Sequential(
            nn.Conv2d(7, width, kernel_size=(1, 9), stride=(1, 3), padding=(0, 3)),
            DilatedStack(width),
            nn.Conv2d(width, features, kernel_size=1),
            nn.ReLU(),
        )
        self.register_buffer("whitening", torch.eye(features))
        loadings = torch.randn(components, features) / features**0.5
        self.projection = SparsePCA(torch.zeros(features), loadings, torch.ones(components))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @classmethod
    def restore(cls, state_dict: Mapping[str, Tensor]) -> Self:
        """Build an encoder in eval mode from `state_dict`, leaving the global random state unchanged."""
        width = len(state_dict["trunk.0.weight"])
        component_count, feature_count = state_dict["projection.loadings"].shape
        with torch.random.fork_rng([]):
            encoder = cls(width, feature_count, component_count)
        encoder.load_state_dict(state_dict)
        return encoder.eval()

    def forward(self, signal: Tensor) -> Tensor:
        frame_features = self.encode_frames(signal)
        return self.project(self.pool(frame_features, signal))

    def encode_frames(self, signal: Tensor) -> Tensor:
        """Return the features (batch, frames // 3, features) of every third frame of `signal`."""
        gaze, missing_mask = signal.split([2, 1], 1)
        smoothed_gaze = self.smoothing(gaze)
        position = 2 * (smoothed_gaze / 3).tanh()
        velocity_and_speed = compute_velocity_features(gaze, 0.1)
        smoothed_speed = compute_velocity_features(smoothed_gaze, 0.05)[:, 2:]
        channels = torch.cat([position, velocity_and_speed, smoothed_speed, 2 * missing_mask], 1)
        return apply_temporal_convolutions(self.trunk, channels.mT.contiguous())

    def pool(self, frame_features: Tensor, signal: Tensor) -> Tensor:
        """Return the whitened temporal mean (batch, features) of `frame_features`, ignoring gaps longer than blinks."""
        valid_mask = 1 - signal[:, 2:]
        weights = functional.max_pool1d(valid_mask, kernel_size=15, stride=3, padding=6) + 1e-3
        weighted_sum = (weights @ frame_features)[:, 0].to(signal.dtype)
        with torch.autocast(signal.device.type, enabled=False):
            mean = weighted_sum / weights.sum(2)
            return (mean + 1e-3).sqrt() @ self.whitening

    def project(self, pooled_features: Tensor) -> Tensor:
        """Return the embeddings (batch, components) of `pooled_features`."""
        # Differences between subjects are below the resolution of half precision.
        with torch.autocast(pooled_features.device.type, enabled=False):
            return self.projection(pooled_features)


def normalise(gaze_deg: Tensor) -> tuple[Tensor, Tensor]:
    """Return the encoder's input signal (..., 3, frames) and the scale (..., 2, 1) that was divided out, in degrees.

    `gaze_deg` (..., frames, 2) is sampled at `ENCODER_RATE_HZ`, with NaN in missing frames. The channels of the signal
    are x and y, with the device's offset and gain removed and gaps interpolated, and the missing mask.
    """
    gaze = gaze_deg.mT
    padding = max(0, MIN_FRAME_COUNT - gaze.shape[-1])
    gaze = functional.pad(gaze, (0, padding), value=torch.nan)
    valid_mask = gaze.isfinite().all(-2, keepdim=True)
    valid_count = valid_mask.sum(-1, keepdim=True).clamp(min=1)

    gaze = gaze.where(valid_mask, 0)
    mean = gaze.sum(-1, keepdim=True) / valid_count
    centered = (gaze - mean) * valid_mask
    variance = centered.square().sum(-1, keepdim=True) / valid_count
    # Shrinking towards the mean of both axes avoids amplifying the noise of an axis with little movement.
    scale_deg = (0.8 * variance + 0.2 * variance.mean(-2, keepdim=True) + 1e-6).sqrt()

    normalized = interpolate_gaps(centered / scale_deg, valid_mask)
    return torch.cat([normalized, ~valid_mask], -2), scale_deg


def interpolate_gaps(signal: Tensor, valid_mask: Tensor) -> Tensor:
    """Return `signal` (..., channels, frames), linearly interpolated where `valid_mask` (..., 1, frames) is false.

    Leading and trailing gaps take the nearest valid value.
    """
    frame_count = valid_mask.shape[-1]
    indices = torch.arange(frame_count, device=valid_mask.device).expand_as(valid_mask)
    previous_valid = indices.where(valid_mask, -1).cummax(-1).values
    next_valid = indices.where(valid_mask, frame_count).flip(-1).cummin(-1).values.flip(-1)
    left = previous_valid.where(previous_valid >= 0, next_valid)
    right = next_valid.where(next_valid < frame_count, previous_valid)

    left_values = signal.gather(-1, left.clamp(0, frame_count - 1).expand_as(signal))
    right_values = signal.gather(-1, right.clamp(0, frame_count - 1).expand_as(signal))
    return left_values + (right_values - left_values) * (indices - left) / (right - left).clamp(min=1)


def compute_velocity_features(gaze: Tensor, scale: float) -> Tensor:
    """Return asinh(v / `scale`) (batch, 3, frames) for the x velocity, y velocity and speed of `gaze`, per frame."""
    velocity = gaze.diff(prepend=gaze[..., :1])
    speed = (velocity.square().sum(1, keepdim=True) + 1e-6).sqrt()
    return (torch.cat([velocity, speed], 1) / scale).asinh()
