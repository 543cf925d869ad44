"""The default recipe: encoder embeddings, filter-bank features and gaze maps, classified by k-NN or an SVM."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from gazebio.identity.recipes.discriminant import Discriminant, compute_group_means
from gazebio.identity.recipes.filter_banks import (
    FEATURE_SLICES,
    MAX_RATE_HZ,
    WINDOW_S,
    compute_filter_bank_features,
    compute_jitter_deg,
)
from gazebio.identity.recipes.gaze_maps import GazeMapRegressor
from gazebio.identity.samples import BiometricSample, encode_subjects, select_common_rate_hz
from gazebio.identity.settings import DefaultRecipe
from gazebio.identity.trained_encoder import TrainedEncoder, embed_sample
from gazebio.io.labels import normalize_label
from gazebio.models.heads import build_head, reorder_scores

#: A probe below this fraction of the gallery's sampling rate is scored by a matcher that is refitted at a lower rate.
MIN_RATE_FRACTION = 0.8
#: The lower rates are quantized to powers of this factor, because each requires another fit.
RATE_STEP = 0.7
WEBCAM_TRACKER_KINDS = ("gazebio", "openface", "userwgaze")

#: The stored name of each feature set: the embedding, and the filter-bank features of the raw and the denoised track.
#: The per-feature-set constants below follow this order.
FEATURE_SET_TENSOR_PREFIXES = ("embedding", "raw", "steady")
RAW_FEATURE_SET_INDEX = 1
#: The stored tensor name of each field of `Discriminant`.
DISCRIMINANT_TENSOR_NAMES = {
    "stimulus_means": "centres",
    "enrolled_features": "rows",
    "feature_std": "spread",
    "whitening": "whitening",
}

#: The weights of the feature sets, interpolated at the gallery's median jitter.
WEIGHTS_BY_JITTER_DEG = {
    0.3: (0.1, 0.65, 0.25),
    0.7: (0.27, 0.15, 0.58),
    1.2: (0.27, 0.1, 0.63),
    1.7: (0.18, 0.02, 0.8),
}
#: The weights for a probe from another device. They sum to less than 1, so that impostor scores do not increase.
CROSS_DEVICE_WEIGHTS = (0.32, 0.0, 0.16)
#: The typical standard deviation of impostor scores, interpolated at the gallery's median jitter.
IMPOSTOR_STD_BY_JITTER_DEG = {0.3: 0.081, 0.7: 0.11}
#: Nearly all long probes from the gallery's device are within these distances of a template.
INLIER_DISTANCES = (0.85, 0.8, 0.8)


class DefaultMatcher:
    """Scores probes against the subjects of `samples`."""

    def __init__(
        self,
        recipe: DefaultRecipe,
        samples: Sequence[BiometricSample],
        encoder: TrainedEncoder | None = None,
        rate_hz: int | None = None,
        discriminants: Sequence[Discriminant] = (),
    ) -> None:
        self.recipe = recipe
        self.samples = samples
        self.encoder = encoder or TrainedEncoder.load_shipped()
        self.subjects, self._classes = encode_subjects(samples)
        stimuli = [normalize_label(sample.stimulus) for sample in samples]
        self._index_by_stimulus = {stimulus: index for index, stimulus in enumerate(sorted(set(stimuli)))}
        self._stimulus_indices = np.array([self._index_by_stimulus[stimulus] for stimulus in stimuli])
        self.rate_hz = rate_hz or select_common_rate_hz(samples, MAX_RATE_HZ)
        self.discriminants = discriminants or self._fit_discriminants()
        self._templates = [
            compute_group_means(discriminant.enrolled_features, self._classes) for discriminant in self.discriminants
        ]
        jitter_deg = np.median([compute_jitter_deg(sample) for sample in samples])
        self._weights = _interpolate_table(WEIGHTS_BY_JITTER_DEG, jitter_deg)
        self.prior_impostor_std = float(_interpolate_table(IMPOSTOR_STD_BY_JITTER_DEG, jitter_deg))
        self._regressors: dict[str, GazeMapRegressor] = {}
        self._lower_rate_matchers: dict[int, DefaultMatcher] = {}

    @classmethod
    def restore(
        cls,
        recipe: DefaultRecipe,
        samples: Sequence[BiometricSample],
        encoder: TrainedEncoder | None,
        tensors: Mapping[str, Tensor],
        settings: Mapping[str, Any],
    ) -> Self:
        """Rebuild the matcher from the result of `get_state()`."""
        discriminants = []
        for prefix in FEATURE_SET_TENSOR_PREFIXES:
            arrays = {field: tensors[f"{prefix}.{name}"].numpy() for field, name in DISCRIMINANT_TENSOR_NAMES.items()}
            discriminants.append(Discriminant(**arrays))
        return cls(recipe, samples, encoder, settings["rate_hz"], discriminants)

    def get_state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Return the tensors and the settings of the encoder and the discriminants, to store."""
        tensors, settings = self.encoder.get_state()
        for prefix, discriminant in zip(FEATURE_SET_TENSOR_PREFIXES, self.discriminants, strict=True):
            for field, name in DISCRIMINANT_TENSOR_NAMES.items():
                tensors[f"{prefix}.{name}"] = torch.from_numpy(getattr(discriminant, field))
        return tensors, settings | {"rate_hz": self.rate_hz}

    def score(self, probes: Sequence[BiometricSample]) -> np.ndarray:
        """Return the scores (probes, subjects). Each row is independent of the other probes."""
        batches: dict[tuple[int, str], list[int]] = {}
        for index, probe in enumerate(probes):
            stimulus = normalize_label(probe.stimulus) or self._infer_stimulus(probe)
            batches.setdefault((self._select_rate_hz(probe), stimulus), []).append(index)
        scores = np.zeros((len(probes), len(self.subjects)))
        for (rate_hz, stimulus), indices in batches.items():
            scores[indices] = self._get_matcher(rate_hz)._score_batch([probes[index] for index in indices], stimulus)
        return scores

    def _fit_discriminants(self) -> list[Discriminant]:
        embeddings = np.array([embed_sample(sample, self.encoder) for sample in self.samples])
        windows = [compute_filter_bank_features(sample, self.rate_hz, self.encoder) for sample in self.samples]
        discriminants = [Discriminant.from_whitened(embeddings, self._classes, self._stimulus_indices)]
        for columns in FEATURE_SLICES:
            features = [sample_windows[:, columns] for sample_windows in windows]
            discriminant = Discriminant.fit(features, self._classes, self._stimulus_indices, self.recipe.shrinkage)
            discriminants.append(discriminant)
        return discriminants

    def _score_batch(self, probes: Sequence[BiometricSample], stimulus: str) -> np.ndarray:
        """Score probes of one `stimulus` at this matcher's rate."""
        centered = self._extract_centered_features(probes, stimulus)
        inlier_weights = self._compute_inlier_weights(centered, np.array([probe.gaze_s for probe in probes]))
        # The raw features are the most sensitive to a change of device.
        same_device = inlier_weights[RAW_FEATURE_SET_INDEX]
        cross_device_factors = np.divide(CROSS_DEVICE_WEIGHTS, self._weights)[:, None, None]
        factors = inlier_weights * (same_device + (1 - same_device) * cross_device_factors)
        vectors = self._concatenate_features(centered, factors)

        similarities = vectors @ self._template_vectors.T
        head_scores = self._head(_scale_to_unit_variance(vectors))
        scores = reorder_scores(head_scores, torch.from_numpy(similarities)).numpy()
        if self.recipe.crowd_weight and stimulus in self._index_by_stimulus:
            regressor = self._get_regressor(stimulus)
            scores[:, regressor.classes] += self.recipe.crowd_weight * same_device * regressor.score(probes)
        return scores

    def _extract_centered_features(self, probes: Sequence[BiometricSample], stimulus: str) -> list[np.ndarray]:
        """Return each feature set (probes, features), minus the gallery's mean for `stimulus`."""
        embeddings = np.array([embed_sample(probe, self.encoder) for probe in probes])
        means = np.array([compute_filter_bank_features(probe, self.rate_hz, self.encoder).mean(0) for probe in probes])
        feature_sets = [embeddings, *(means[:, columns] for columns in FEATURE_SLICES)]
        stimulus_index = self._index_by_stimulus.get(stimulus, -1)
        return [
            features - discriminant.stimulus_means[stimulus_index]
            for features, discriminant in zip(feature_sets, self.discriminants, strict=True)
        ]

    def _compute_inlier_weights(self, centered: Sequence[np.ndarray], gaze_s: np.ndarray) -> np.ndarray:
        """Return weights (feature sets, probes, 1) that fall from 1 towards 0 for probes far from every template.

        Cosine similarity ignores distance, so an outlier would otherwise match the most atypical subject.
        """
        inlier_distances = np.outer(INLIER_DISTANCES, np.sqrt(1 + 2 * WINDOW_S / gaze_s))
        distances = [
            discriminant.compute_distances(features, templates)
            for discriminant, features, templates in zip(self.discriminants, centered, self._templates, strict=True)
        ]
        return (inlier_distances / np.maximum(inlier_distances, distances))[..., None] ** 4

    def _concatenate_features(
        self, centered: Sequence[np.ndarray], factors: np.ndarray | Sequence[float] = (1, 1, 1)
    ) -> np.ndarray:
        """Return vectors whose dot products are the weighted mean of the feature sets' cosine similarities."""
        weights = self._weights * [1, self.recipe.detail_weight, self.recipe.detail_weight]
        weights = weights / weights.sum()
        blocks = [
            weight**0.5 * factor * discriminant.compute_directions(features)
            for discriminant, features, weight, factor in zip(
                self.discriminants, centered, weights, factors, strict=True
            )
        ]
        return np.hstack(blocks)

    @cached_property
    def _template_vectors(self) -> np.ndarray:
        return self._concatenate_features(self._templates)

    @cached_property
    def _head(self) -> nn.Module:
        """The classifier. 1-NN uses each subject's mean, which is less noisy than a single recording."""
        if self.recipe.head == "knn" and self.recipe.k == 1:
            vectors = self._template_vectors
            classes = np.arange(len(self.subjects))
        else:
            enrolled_features = [discriminant.enrolled_features for discriminant in self.discriminants]
            vectors = self._concatenate_features(enrolled_features)
            classes = self._classes
        return build_head(self.recipe, _scale_to_unit_variance(vectors), torch.from_numpy(classes))

    def _infer_stimulus(self, probe: BiometricSample) -> str:
        """Return the enrolled stimulus whose gaze maps agree best with an unlabeled `probe`, or "" if none agrees."""
        if "" in self._index_by_stimulus:
            return ""
        agreement, stimulus = max(
            (self._get_regressor(stimulus).compute_agreement(probe), stimulus) for stimulus in self._index_by_stimulus
        )
        return stimulus if agreement else ""

    def _select_rate_hz(self, probe: BiometricSample) -> int:
        step_count = max(0, math.ceil(math.log(probe.rate_hz / (MIN_RATE_FRACTION * self.rate_hz), RATE_STEP)))
        return max(1, round(self.rate_hz * RATE_STEP**step_count))

    def _get_matcher(self, rate_hz: int) -> DefaultMatcher:
        if rate_hz == self.rate_hz:
            return self
        if rate_hz not in self._lower_rate_matchers:
            self._lower_rate_matchers[rate_hz] = DefaultMatcher(self.recipe, self.samples, self.encoder, rate_hz)
        return self._lower_rate_matchers[rate_hz]

    def _get_regressor(self, stimulus: str) -> GazeMapRegressor:
        if stimulus not in self._regressors:
            indices = np.flatnonzero(self._stimulus_indices == self._index_by_stimulus[stimulus])
            samples = [self.samples[index] for index in indices]
            center = self.recipe.centre
            if center is None:
                # Webcam gaze is uncalibrated: its offset depends on the face and the seating position.
                center = any(sample.tracker.get("kind") in WEBCAM_TRACKER_KINDS for sample in samples)
            self._regressors[stimulus] = GazeMapRegressor(samples, self._classes[indices], center)
        return self._regressors[stimulus]


def _interpolate_table(table: Mapping[float, Any], key: float) -> np.ndarray:
    """Return the scalar or tuple values of `table`, linearly interpolated at `key` and constant beyond its range."""
    keys = list(table)
    return np.apply_along_axis(lambda values: np.interp(key, keys, values), 0, list(table.values()))


def _scale_to_unit_variance(unit_vectors: np.ndarray) -> Tensor:
    """Scale `unit_vectors` to the per-feature variance of 1 that the heads expect."""
    return torch.from_numpy(unit_vectors * unit_vectors.shape[1] ** 0.5)
