"""Filter-bank features: random nonlinear features of gaze velocity at several time scales.

Each bank maps the short segment around every frame to random features. Their mean over a window is a kernel mean
embedding of the distribution of such segments, so its size is independent of the track's length. Unlike the encoder's
embedding, these features depend on the device, so they can compare only tracks from the same tracker.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

from gazebio.identity.samples import BiometricSample, cache_per_sample
from gazebio.identity.trained_encoder import TrainedEncoder
from gazebio.models.encoder import normalise

MAX_RATE_HZ = 30
WINDOW_S = 5.0
MIN_WINDOW_COUNT = 4
#: A gap up to this long is treated as a blink. Longer gaps are excluded, with the adjacent frames.
MAX_BLINK_S = 0.5
POSITION_SCALE_DEG = 5.0


@dataclass(frozen=True)
class FilterBank:
    """`size` random filters, each with `taps` taps that are `step` frames apart.

    Velocity is compressed by asinh, in units of `scale_deg` per step. `channels` selects from signed (x, y) and
    absolute (X, Y) velocity, speed (s), the blink mask (b) and position (p, q). The activation is a cosine, or a ReLU
    if `rectified` is set.
    """

    size: int
    step: int
    taps: int
    channels: str
    scale_deg: float
    gain: float = 1.0
    rectified: bool = False

    @cached_property
    def filters(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights (channels * taps, size) and biases (size,). Each filter has random channels and taper."""
        # NumPy guarantees the legacy generator's stream, so stored galleries stay valid under any version.
        rng = np.random.RandomState(100 * self.step + self.taps + len(self.channels))
        channel_mask = rng.rand(self.size, len(self.channels)) < 0.4
        channel_mask[np.arange(self.size), rng.randint(len(self.channels), size=self.size)] = True
        widths = rng.uniform(0.6, self.taps / 2, (self.size, 1, 1))
        taper = np.exp(-0.5 * ((np.arange(self.taps) - self.taps // 2) / widths).clip(-6, 6) ** 2)
        weights = (rng.randn(*channel_mask.shape, self.taps) * channel_mask[..., None] * taper).reshape(self.size, -1)
        weights *= self.gain / np.linalg.norm(weights, axis=1, keepdims=True)
        return weights.T.astype(np.float32), rng.randn(self.size).astype(np.float32)

    def compute_features(self, gaze_deg: np.ndarray, blink_mask: np.ndarray, windows: list[np.ndarray]) -> np.ndarray:
        """Return the mean response (windows, size) over the frame indices of each of `windows`."""
        signal = self._build_channels(gaze_deg, blink_mask)
        segments = _extract_segments(signal, self.taps // 2 * self.step)[..., :: self.step]
        weights, biases = self.filters
        means = []
        for frame_indices in windows:
            response = segments[frame_indices].reshape(len(frame_indices), -1) @ weights
            if self.rectified:
                means.append(np.sqrt(np.maximum(response - np.abs(biases), 0).mean(0)))
            else:
                means.append(np.cos(response + 3 * biases).mean(0))
        return np.array(means)

    def _build_channels(self, gaze_deg: np.ndarray, blink_mask: np.ndarray) -> np.ndarray:
        """Return the filters' input (frames, channels)."""
        if self.step > 2:
            gaze_deg = uniform_filter1d(gaze_deg, self.step, axis=0, mode="nearest")
        velocity = _compute_velocity(gaze_deg, self.step) / self.scale_deg
        velocity_x, velocity_y = np.arcsinh(velocity.T)
        speed = np.arcsinh(np.hypot(*velocity.T))
        position_x, position_y = (gaze_deg - np.median(gaze_deg, axis=0)).T / POSITION_SCALE_DEG
        channels = {
            "x": velocity_x,
            "y": velocity_y,
            "X": np.abs(velocity_x) - 1,
            "Y": np.abs(velocity_y) - 1,
            "s": speed - 1,
            "b": 3 * blink_mask,
            "p": position_x,
            "q": position_y,
        }
        return np.stack([channels[name] for name in self.channels], 1, dtype=np.float32)


#: Applied to the raw track, so they are sensitive to noise.
RAW_BANKS = (
    FilterBank(size=448, step=1, taps=15, channels="xys", scale_deg=0.1),
    FilterBank(size=128, step=1, taps=15, channels="s", scale_deg=0.3),
    FilterBank(size=192, step=4, taps=7, channels="xys", scale_deg=0.1, rectified=True),
)
DENOISED_BANKS = (
    FilterBank(size=256, step=2, taps=11, channels="xys", scale_deg=1.0, gain=1.2),
    FilterBank(size=256, step=1, taps=15, channels="xysb", scale_deg=0.5, gain=1.2),
    FilterBank(size=256, step=2, taps=5, channels="xysb", scale_deg=0.5, gain=1.2),
    FilterBank(size=128, step=2, taps=5, channels="xypq", scale_deg=1.0, gain=1.2),
    FilterBank(size=192, step=4, taps=7, channels="XYsb", scale_deg=1.0, gain=1.2),
)
_RAW_FEATURE_COUNT = sum(bank.size for bank in RAW_BANKS)
#: The columns of the raw and of the denoised features in the result of `compute_filter_bank_features`.
FEATURE_SLICES = (slice(_RAW_FEATURE_COUNT), slice(_RAW_FEATURE_COUNT, None))


@cache_per_sample
def compute_jitter_deg(sample: BiometricSample) -> float:
    """Return the median gaze displacement between consecutive valid frames."""
    return float(np.median(np.hypot(*np.diff(sample.gaze_deg[sample.valid_mask], axis=0).T)))


@cache_per_sample
@torch.no_grad()
def compute_filter_bank_features(sample: BiometricSample, rate_hz: float, encoder: TrainedEncoder) -> np.ndarray:
    """Return the raw and denoised features (windows, features) of `sample`, resampled to `rate_hz`."""
    signal, scale_deg = normalise(torch.from_numpy(sample.resample(sample.gaze_deg, rate_hz)))
    missing_mask = signal[2].numpy() > 0
    # A morphological opening removes the blinks from the mask, and a wider dilation adds a margin.
    blink_size = 2 * round(MAX_BLINK_S * rate_hz / 2) + 1
    long_gap_mask = maximum_filter1d(minimum_filter1d(missing_mask, blink_size), blink_size + 4)
    blink_mask = missing_mask & ~long_gap_mask

    frame_indices = np.flatnonzero(~long_gap_mask)
    if len(frame_indices) < MIN_WINDOW_COUNT:
        frame_indices = np.arange(len(long_gap_mask))
    window_count = max(MIN_WINDOW_COUNT, round(len(frame_indices) / rate_hz / WINDOW_S))
    windows = np.array_split(frame_indices, min(window_count, len(frame_indices)))

    # The denoiser expects the same scale on both axes.
    mean_scale_deg = scale_deg.mean()
    signal[:2] *= scale_deg / mean_scale_deg
    raw_deg = (signal[:2] * mean_scale_deg).T.numpy()
    denoised_deg = (encoder.network.denoiser(signal[None])[0] * mean_scale_deg).T.numpy()
    raw_features = [bank.compute_features(raw_deg, blink_mask, windows) for bank in RAW_BANKS]
    denoised_features = [bank.compute_features(denoised_deg, blink_mask, windows) for bank in DENOISED_BANKS]
    return np.hstack(raw_features + denoised_features)


def _compute_velocity(gaze_deg: np.ndarray, step: int) -> np.ndarray:
    """Return the central difference over `step` frames."""
    padded = _pad_edges(gaze_deg, step // 2, step - step // 2)
    return padded[step:] - padded[:-step]


def _extract_segments(signal: np.ndarray, radius: int) -> np.ndarray:
    """Return the segment (frames, channels, 2 * radius + 1) around each frame."""
    return sliding_window_view(_pad_edges(signal, radius, radius), 2 * radius + 1, axis=0)


def _pad_edges(signal: np.ndarray, left_count: int, right_count: int) -> np.ndarray:
    return signal.take(np.arange(-left_count, len(signal) + right_count), axis=0, mode="clip")
