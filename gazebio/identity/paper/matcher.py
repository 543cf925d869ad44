"""The paper's recipe: the smoothed gaze trajectory is projected by sparse PCA and classified by k-NN or an SVM."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from gazebio.errors import InputError
from gazebio.identity.samples import BiometricSample, cache_per_sample, encode_subjects
from gazebio.identity.settings import PaperRecipe
from gazebio.io.tensors import load_tensors, save_tensors
from gazebio.models.heads import KnnHead, build_head, reorder_scores, standardize
from gazebio.models.smoothing import SavitzkyGolay
from gazebio.models.spca import SparsePCA, count_leading_components
from gazebio.models.trajectory import TrajectoryModel

#: The maximum size of the stacked trajectories: 1 GiB of float32.
MAX_ELEMENT_COUNT = 2**28


@dataclass(frozen=True)
class TrajectoryProjection:
    """A trajectory model with its input sampling rate and the number of components that the recipe retains."""

    model: TrajectoryModel
    rate_hz: float
    #: The window length and the polynomial degree of the Savitzky-Golay filter.
    smoothing: tuple[int, int]
    component_count: int
    #: For a trained model, the record of its training set, as `build_provenance` returns it.
    provenance: dict[str, list[Any]] = field(default_factory=dict)

    @classmethod
    def fit(cls, recipe: PaperRecipe, samples: Sequence[BiometricSample], *, extra_components: bool = False) -> Self:
        """Fit to `samples` at their median sampling rate.

        With `extra_components`, `recipe.max_components` components are fitted even if `recipe.components` is lower.
        """
        rate_hz, frame_count = select_trajectory_format(recipe, samples)
        smoothing = (recipe.smoothing_length, recipe.smoothing_order)
        smoothing_layer = SavitzkyGolay(*smoothing)
        features = smoothing_layer(stack_trajectories(samples, rate_hz, frame_count)).flatten(1)

        fitted_count = recipe.components or recipe.max_components
        if extra_components:
            fitted_count = max(fitted_count, recipe.max_components)
        spca = SparsePCA.fit(features, fitted_count, alpha=recipe.alpha, cardinality=recipe.cardinality)
        retained_count = count_retained_components(recipe, spca.variance)
        return cls(TrajectoryModel(smoothing_layer, spca), rate_hz, smoothing, retained_count)

    @classmethod
    def restore(cls, tensors: Mapping[str, Tensor], settings: Mapping[str, Any]) -> Self:
        """Rebuild the projection from the result of `get_state()`."""
        length, order = settings["smoothing"]
        model = TrajectoryModel.restore(tensors, length, order)
        component_count = len(model.projection.variance)
        return cls(model, settings["rate_hz"], (length, order), component_count, settings["trained_on"])

    @classmethod
    def load(cls, path: Path) -> Self:
        """Load a file written by `gazebio train experiment=identity_paper`."""
        try:
            return cls.restore(*load_tensors(path, "identity"))
        except (KeyError, TypeError, RuntimeError) as error:
            raise InputError(f"{path}: contains no components for the paper's recipe; remove recipe=paper.") from error

    def save(self, path: Path) -> None:
        """Write the projection with owner-only permissions, because its mean is derived from the subjects' gaze."""
        save_tensors(path, "identity", *self.get_state(), private=True)

    def get_state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Return the tensors of the retained components and the JSON-serializable settings to store."""
        settings = {"rate_hz": self.rate_hz, "smoothing": list(self.smoothing), "trained_on": self.provenance}
        return self.prune().model.state_dict(), settings

    def prune(self) -> Self:
        """Return a copy whose model has only the retained components."""
        spca = self.model.projection.truncate(self.component_count)
        return replace(self, model=TrajectoryModel(self.model.smoothing, spca))

    def build_inputs(self, samples: Sequence[BiometricSample]) -> Tensor:
        """Return the model's input (samples, 3, frames)."""
        return stack_trajectories(samples, self.rate_hz, self.model.frame_count)

    @torch.no_grad()
    def embed(self, samples: Sequence[BiometricSample]) -> Tensor:
        """Return the float64 embeddings (samples, components), including the components that are not retained."""
        return self.model(self.build_inputs(samples)).double()


class PaperMatcher:
    """Scores probes against the subjects of `samples`. Without a `projection`, one is fitted to `samples`."""

    def __init__(
        self, recipe: PaperRecipe, samples: Sequence[BiometricSample], projection: TrajectoryProjection | None = None
    ) -> None:
        self.subjects, classes = encode_subjects(samples)
        self.projection = projection or TrajectoryProjection.fit(recipe, samples)
        self._enrolled_embeddings = self._embed(samples)
        standardized = standardize(self._enrolled_embeddings, self._enrolled_embeddings)
        self._head = build_head(recipe, standardized, torch.from_numpy(classes))
        self._distance_head = KnnHead(standardized, torch.from_numpy(classes))

    def get_state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Return the tensors and the settings of the projection, to store."""
        return self.projection.get_state()

    def score(self, probes: Sequence[BiometricSample]) -> np.ndarray:
        """Return the scores (probes, subjects): negative RMS distances, permuted to the head's ranking."""
        embeddings = standardize(self._embed(probes), self._enrolled_embeddings)
        return reorder_scores(self._head(embeddings), self._distance_head(embeddings)).numpy()

    def _embed(self, samples: Sequence[BiometricSample]) -> Tensor:
        """Return the retained components, or a zero column if the enrolled data had no variance."""
        component_count = self.projection.component_count
        embeddings = self.projection.embed(samples)[:, :component_count]
        return embeddings if component_count else embeddings.new_zeros(len(samples), 1)


def select_trajectory_format(recipe: PaperRecipe, samples: Sequence[BiometricSample]) -> tuple[float, int]:
    """Return the median sampling rate of `samples`, and the frame count of the longest at that rate."""
    rate_hz = round(float(np.median([sample.rate_hz for sample in samples])), 3)
    longest_frame_count = max(len(_resample_trajectory(sample, rate_hz)) for sample in samples)
    return rate_hz, max(recipe.smoothing_length, longest_frame_count)


def count_retained_components(recipe: PaperRecipe, variance: Tensor) -> int:
    """Return how many of the components with `variance` (components,) the recipe retains."""
    return min(recipe.components or count_leading_components(variance, recipe.variance), len(variance))


def stack_trajectories(samples: Sequence[BiometricSample], rate_hz: float, frame_count: int) -> Tensor:
    """Return the right eye's gaze vectors (samples, 3, `frame_count`), truncated or zero-padded; gaps are zeros."""
    if len(samples) * 3 * frame_count > MAX_ELEMENT_COUNT:
        longest = max(samples, key=lambda sample: sample.duration_s)
        raise InputError(
            f"{len(samples)} recordings padded to {frame_count:,} frames ({longest.title}) exceed the paper recipe's "
            f"limit of {MAX_ELEMENT_COUNT:,} values; trim them with the manifest's start and end columns, or use "
            "recipe=default."
        )
    trajectories = np.zeros((len(samples), 3, frame_count), np.float32)
    for index, sample in enumerate(samples):
        vectors = _resample_trajectory(sample, rate_hz)[:frame_count]
        trajectories[index, :, : len(vectors)] = vectors.T
    return torch.from_numpy(trajectories)


@cache_per_sample
def _resample_trajectory(sample: BiometricSample, rate_hz: float) -> np.ndarray:
    """Return the right eye's gaze vectors (frames, 3) at `rate_hz`, with zeros in missing frames."""
    vectors = sample.resample(sample.right_eye, rate_hz)
    return np.where(np.isfinite(vectors).all(1, keepdims=True), vectors, 0)
