"""Gaze maps: where a subject looks in each time bin of a stimulus, relative to the other enrolled subjects."""

from collections.abc import Sequence

import numpy as np

from gazebio.identity.samples import BiometricSample, cache_per_sample

RATE_HZ = 15
CELL_DEG = 2.0
#: The map is periodic with this width and height, so it needs no origin.
FIELD_DEG = (48, 28)
BIN_DURATION_S = 0.7
MAX_BIN_COUNT = 86
RIDGE = 1.0
#: Scores are scaled down below this number of recordings, where an impostor can resemble one by chance.
FULL_WEIGHT_RECORDING_COUNT = 30
#: The maximum number of recordings in the covariance estimate, which keeps the cost linear in the gallery size.
MAX_BASIS_SIZE = 256
#: Subjects look at the center at the onset of every stimulus, so these bins do not distinguish stimuli.
ONSET_BIN_COUNT = 3
MIN_AGREEMENT = 0.15


class GazeMapRegressor:
    """Ridge regression from gaze maps to subjects, for the recordings of one stimulus."""

    def __init__(self, samples: Sequence[BiometricSample], classes: np.ndarray, center: bool) -> None:
        self.center = center
        self.classes, class_indices = np.unique(classes, return_inverse=True)
        self.bin_count = max(len(compute_gaze_map(sample, center)) for sample in samples)
        maps = self._stack_maps(samples)
        valid_counts = maps.any(2).sum(0, dtype=np.float32).clip(min=1)
        self.mean_map = maps.sum(0) / valid_counts[:, None]

        self._group_dynamics = _extract_dynamics(maps.sum(0))
        # Leave-one-out, because a probe is not part of the group either.
        agreements = [
            _compute_cosine(dynamics, self._group_dynamics - dynamics) for dynamics in map(_extract_dynamics, maps)
        ]
        self._agreement_threshold = max(MIN_AGREEMENT, 0.5 * float(np.median(agreements)))

        features = self._center_maps(maps)
        class_sums = np.zeros((len(self.classes), features.shape[1]), np.float32)
        for class_index, row in zip(class_indices, features, strict=True):
            class_sums[class_index] += row
        # The Woodbury identity gives (XᵀX + λI)⁻¹ from the smaller Gram matrix of the recordings.
        basis = features[np.linspace(0, len(features) - 1, min(len(features), MAX_BASIS_SIZE)).astype(int)]
        gram = basis @ basis.T
        ridge = RIDGE * float(gram.diagonal().mean()) + 1e-3 * self.bin_count
        dual_weights = np.linalg.solve(gram + ridge * np.eye(len(gram), dtype=np.float32), basis @ class_sums.T)
        scale = min(1, len(samples) / FULL_WEIGHT_RECORDING_COUNT)
        self.weights = (class_sums.T - basis.T @ dual_weights) / ridge * scale

    def score(self, probes: Sequence[BiometricSample]) -> np.ndarray:
        """Return the zero-centered scores (probes, classes) for `self.classes`."""
        return self._center_maps(self._stack_maps(probes)) @ self.weights

    def compute_agreement(self, probe: BiometricSample) -> float:
        """Return the cosine between the gaze dynamics of `probe` and the group's, or 0 if it is below the threshold."""
        agreement = _compute_cosine(_extract_dynamics(self._stack_maps([probe])[0]), self._group_dynamics)
        return agreement if agreement > self._agreement_threshold else 0.0

    def _stack_maps(self, samples: Sequence[BiometricSample]) -> np.ndarray:
        """Return the gaze maps (samples, bins, cells), truncated or zero-padded to `self.bin_count`."""
        gaze_maps = [compute_gaze_map(sample, self.center)[: self.bin_count] for sample in samples]
        stacked = np.zeros((len(gaze_maps), self.bin_count, gaze_maps[0].shape[1]), np.float32)
        for index, gaze_map in enumerate(gaze_maps):
            stacked[index, : len(gaze_map)] = gaze_map
        return stacked

    def _center_maps(self, maps: np.ndarray) -> np.ndarray:
        """Return the flattened deviations from the mean map. A bin without gaze has no deviation."""
        return ((maps - self.mean_map) * maps.any(2, keepdims=True)).reshape(len(maps), -1)


@cache_per_sample
def compute_gaze_map(sample: BiometricSample, center: bool) -> np.ndarray:
    """Return the square root of the gaze density (bins, cells). A bin without gaze is all zeros."""
    gaze_deg = sample.truncate(MAX_BIN_COUNT * BIN_DURATION_S).resample(sample.gaze_deg, RATE_HZ)
    time_s = np.arange(len(gaze_deg)) / RATE_HZ
    valid_mask = np.isfinite(gaze_deg).all(1)
    bin_times_s = np.arange(0, time_s[-1] + 1e-6, BIN_DURATION_S)
    time_weights = _apply_gaussian((bin_times_s[:, None] - time_s[valid_mask]) / BIN_DURATION_S)

    origin_deg = sample.gaze_deg[sample.valid_mask].mean(0) if center else 0
    x_weights, y_weights = map(_compute_cell_weights, (gaze_deg[valid_mask] - origin_deg).T, FIELD_DEG, strict=True)
    cell_count = x_weights.shape[1] * y_weights.shape[1]
    cell_weights = (x_weights[:, :, None] * y_weights[:, None]).reshape(len(x_weights), cell_count)

    density = time_weights @ cell_weights
    total = density.sum(1, keepdims=True)
    return np.sqrt(density / np.maximum(total, 1)) * (total > 1)


def _compute_cell_weights(positions_deg: np.ndarray, period_deg: float) -> np.ndarray:
    """Return the weights (frames, cells) of the cells along one periodic axis."""
    offsets_deg = positions_deg[:, None] - np.arange(0, period_deg, CELL_DEG)
    wrapped_deg = (offsets_deg + period_deg / 2) % period_deg - period_deg / 2
    return _apply_gaussian(wrapped_deg / CELL_DEG)


def _extract_dynamics(gaze_map: np.ndarray) -> np.ndarray:
    """Return `gaze_map` flattened, without its temporal mean, which reflects the center bias common to all stimuli."""
    bins = gaze_map[ONSET_BIN_COUNT:]
    valid_mask = bins.any(1, keepdims=True)
    return ((bins - bins.sum(0) / max(1, int(valid_mask.sum()))) * valid_mask).ravel()


def _compute_cosine(a: np.ndarray, b: np.ndarray) -> float:
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-9))


def _apply_gaussian(distance: np.ndarray) -> np.ndarray:
    return np.exp(-np.minimum(distance**2, 20), dtype=np.float32)
