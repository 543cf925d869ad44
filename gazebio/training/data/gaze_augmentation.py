"""Augmentation of gaze signals with the errors of a camera and its tracker, drawn separately for each signal.

A signal is the output (batch, 3, frames) of `encoder.normalise`: standardized yaw and pitch, and a channel that is 1
in missing frames.
"""

import torch
from torch import Tensor
from torch.nn import functional

from gazebio.models.encoder import interpolate_gaps

SMOOTHING_TAP_COUNT = 12


def augment_gaze(signal: Tensor, strength: Tensor) -> Tensor:
    """Return `signal` with calibration error, blink errors, noise, lag and dropped frames.

    `strength` (batch,), from 0 to 1, scales every effect except the calibration error.
    """
    strength = strength[:, None, None]
    gaze = _perturb_calibration(signal[:, :2])
    gaze, missing_mask = _perturb_blinks(gaze, signal[:, 2:], strength)
    noise = _sample_noise(gaze.shape) * strength
    # Some trackers smooth their noise, and all leave a residual.
    gaze = _apply_exponential_smoothing(gaze + noise, strength) + 0.3 * noise * _sample_uniform(gaze, 0, 1) ** 2
    gaze = gaze / (1 + noise.var(2, keepdim=True)).sqrt()
    return _drop_frames(torch.cat([gaze, missing_mask], 1), strength)


def add_gaze_noise(signal: Tensor) -> Tensor:
    """Return `signal` with additive noise only, which is white with probability 0.5.

    Missing frames get less noise, like the interpolated gaps of a real track.
    """
    gaze, missing_mask = signal.split([2, 1], 1)
    white_noise = torch.randn_like(gaze) * _sample_uniform(gaze, 0, 0.35)
    is_white = _sample_uniform(gaze, 0, 1) < 0.5
    noise = white_noise.where(is_white, _sample_noise(gaze.shape))
    return torch.cat([gaze + noise * (1 - 0.7 * missing_mask), missing_mask], 1)


def _perturb_calibration(gaze: Tensor) -> Tensor:
    """Apply a random gain, offset, crosstalk between the axes, and gain asymmetry between the two directions."""
    mixing_matrix = torch.eye(2) + torch.randn(len(gaze), 2, 2) * torch.tensor([[0.1, 0.05], [0.08, 0.12]])
    asymmetry, offset = 0.1 * torch.randn(2, len(gaze), 2, 1)
    smooth_magnitude = (1 + gaze**2).sqrt() - 1
    return mixing_matrix @ (gaze + asymmetry * smooth_magnitude) + offset


def _perturb_blinks(gaze: Tensor, missing_mask: Tensor, strength: Tensor) -> tuple[Tensor, Tensor]:
    """Return `gaze` and `missing_mask` as from a tracker that misses blinks, lengthens them, or drops open eyes."""
    # An undetected blink appears as a mostly vertical gaze spike.
    is_undetected = _sample_uniform(gaze, 0, 1) < 0.25 * strength
    spike = torch.randn(len(gaze), 2, 1) * torch.tensor([[0.2], [1.0]])
    gaze = gaze + is_undetected * spike * functional.avg_pool1d(missing_mask, 3, 1, 1)

    is_dilated = _sample_uniform(gaze, 0, 1) < 0.3 * strength
    dilated_mask = functional.max_pool1d(missing_mask, 3, 1, 1)
    missing_mask = torch.where(is_dilated, dilated_mask, missing_mask) * ~is_undetected

    dropout_mask = torch.rand_like(missing_mask) < 0.02 * strength * _sample_uniform(gaze, -2, 1)
    return gaze, missing_mask.maximum(dropout_mask)


def _sample_noise(shape: torch.Size) -> Tensor:
    """Return a random mixture of white and power-law noise, in units of the signal's standard deviation."""
    batch_size, _, frame_count = shape
    frequencies = torch.fft.rfftfreq(frame_count).clamp(min=0.003)
    power_law = frequencies ** -(0.3 + 0.6 * torch.rand(batch_size, 1, 1))
    power_law_rms = power_law.square().mean(2, keepdim=True).sqrt()
    white_level, power_law_level = torch.rand(2, batch_size, 1, 1)
    amplitude_spectrum = 0.3 * white_level + 0.25 * power_law_level**2 * power_law / power_law_rms
    axis_gains = (0.3 * torch.randn(batch_size, 2, 1)).exp()
    return torch.fft.irfft(torch.fft.rfft(torch.randn(shape)) * amplitude_spectrum, frame_count) * axis_gains


def _apply_exponential_smoothing(gaze: Tensor, strength: Tensor) -> Tensor:
    """Filter a third of the signals with a causal exponential moving average."""
    decay = (strength * _sample_uniform(gaze, -1.4, 0.7)).clamp(min=0)
    kernels = decay ** torch.arange(SMOOTHING_TAP_COUNT - 1, -1, -1)
    kernels = kernels / kernels.sum(2, keepdim=True)
    padded_gaze = functional.pad(gaze, (SMOOTHING_TAP_COUNT - 1, 0), "replicate")
    return functional.conv1d(padded_gaze.transpose(0, 1), kernels, groups=len(gaze)).transpose(0, 1)


def _drop_frames(signal: Tensor, strength: Tensor) -> Tensor:
    """Resample a third of the signals irregularly, keeping at least 30% of the frames and interpolating the rest."""
    keep_fraction = 1 - (strength * _sample_uniform(signal, -1.4, 0.7)).clamp(min=0)
    phase_steps = (keep_fraction * (0.5 + torch.rand_like(signal[:, :1]))).where(keep_fraction < 1, 1)
    # A frame is kept where the accumulated phase passes an integer.
    keep_mask = phase_steps.cumsum(2).floor().diff(prepend=-keep_fraction) > 0
    return interpolate_gaps(signal, keep_mask)


def _sample_uniform(signal: Tensor, low: float, high: float) -> Tensor:
    """Return one uniform random value (batch, 1, 1) per signal."""
    return low + (high - low) * torch.rand(len(signal), 1, 1)
