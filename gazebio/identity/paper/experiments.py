"""The paper's experiments: leave-one-out accuracy against the number of components, pooled and per stimulus."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
lazy from sklearn.manifold import TSNE

from gazebio.identity.evaluation.confounds import compute_confound_accuracies
from gazebio.identity.evaluation.folds import score_features
from gazebio.identity.evaluation.metrics import ScoreMatrix
from gazebio.identity.evaluation.protocols import Fold, make_folds
from gazebio.identity.paper.fold_embeddings import embed_folds
from gazebio.identity.paper.matcher import PaperMatcher, TrajectoryProjection
from gazebio.identity.samples import BiometricSample, encode_subjects
from gazebio.identity.settings import PaperRecipe, Protocol
from gazebio.models.heads import build_head
from gazebio.threads import map_in_threads

#: Above this number of recordings, 10-fold cross-validation replaces leave-one-out, which would take hours.
MAX_LEAVE_ONE_OUT_RECORDINGS = 300
#: The number of log-spaced component counts on the accuracy curve.
CURVE_POINT_COUNT = 10
NEIGHBOR_COUNTS = (1, 3, 5, 9)
HEADS = ("knn", "svm")


class PaperExperiments:
    """Runs the paper's recipe on one study.

    Fitting projections dominates the run time, so `run` reuses the embeddings of folds that `fit` has seen.
    """

    def __init__(
        self,
        recipe: PaperRecipe,
        trained_projection: TrajectoryProjection | None,
        protocol: Protocol,
        samples: Sequence[BiometricSample],
    ) -> None:
        self.recipe = recipe
        self.trained_projection = trained_projection
        self.protocol = protocol
        self.samples = samples
        self._folds_share_projection = trained_projection is not None or protocol.fit == "all"
        self._sample_indices = {sample: index for index, sample in enumerate(samples)}
        self._stimulus_projections: dict[str | None, TrajectoryProjection] = {}
        # The embeddings of all samples and the retained component count, keyed by the samples that were fitted.
        self._embedding_cache: dict[tuple[BiometricSample, ...], tuple[Tensor, int]] = {}

    def fit(self, enrolled: Sequence[BiometricSample]) -> PaperMatcher:
        """Return a matcher for `enrolled`, with the projection that `protocol.fit` selects."""
        if self._folds_share_projection:
            stimulus = enrolled[0].stimulus if self.protocol.per_stimulus else None
            projection = self._get_stimulus_projection(stimulus)
        else:
            projection = self._fit_fold_projection(enrolled)
        return PaperMatcher(self.recipe, enrolled, projection)

    def run(self) -> list[dict[str, Any]]:
        """Return the pooled results, whose "stimulus" is None, then those of each stimulus if there are several."""
        stimuli = sorted({sample.stimulus for sample in self.samples})
        subsets = [None, *stimuli] if len(stimuli) > 1 else [None]
        return [results for results in map(self._run_stimulus, subsets) if results]

    def _select_samples(self, stimulus: str | None) -> list[BiometricSample]:
        return [sample for sample in self.samples if stimulus in (None, sample.stimulus)]

    def _get_stimulus_projection(self, stimulus: str | None) -> TrajectoryProjection:
        """Return the trained projection, or else one fitted to all samples of `stimulus` (None: of every stimulus)."""
        if self.trained_projection:
            return self.trained_projection
        if stimulus not in self._stimulus_projections:
            samples = self._select_samples(stimulus)
            self._stimulus_projections[stimulus] = TrajectoryProjection.fit(self.recipe, samples, extra_components=True)
        return self._stimulus_projections[stimulus]

    def _fit_fold_projection(self, enrolled: Sequence[BiometricSample]) -> TrajectoryProjection:
        projection = TrajectoryProjection.fit(self.recipe, enrolled, extra_components=True)
        self._embedding_cache[tuple(enrolled)] = (projection.embed(self.samples).float(), projection.component_count)
        return projection

    def _embed_folds(self, samples: Sequence[BiometricSample], folds: Sequence[Fold]) -> list[_EmbeddedFold]:
        """Embed `samples` in each of `folds`, fitting only the projections that `fit` has not."""
        keys = [tuple(samples[index] for index in fold.enrolled) for fold in folds]
        unfitted_folds = [fold for fold, key in zip(folds, keys, strict=True) if key not in self._embedding_cache]
        new_embeddings = iter(embed_folds(self.recipe, samples, unfitted_folds))
        indices = [self._sample_indices[sample] for sample in samples]
        embedded_folds = []
        for fold, key in zip(folds, keys, strict=True):
            if key in self._embedding_cache:
                embeddings, component_count = self._embedding_cache.pop(key)
                embedded_folds.append(_EmbeddedFold(fold, embeddings[indices], component_count))
            else:
                embedded_folds.append(_EmbeddedFold(fold, *next(new_embeddings)))
        return embedded_folds

    def _run_stimulus(self, stimulus: str | None) -> dict[str, Any] | None:
        """Return one entry of "paper" in metrics.json, or None if `stimulus` has no fold or no component."""
        samples = self._select_samples(stimulus)
        is_exact = len(samples) <= MAX_LEAVE_ONE_OUT_RECORDINGS
        folds = make_folds(Protocol("leave_one_out"), samples, coarse=not is_exact)
        if not folds:
            return None
        projection = self._get_stimulus_projection(stimulus)
        retained_count = projection.component_count
        if not retained_count:
            return None

        subjects, classes = encode_subjects(samples)
        embeddings = projection.embed(samples)
        if self._folds_share_projection:
            embedded_folds = [_EmbeddedFold(fold, embeddings, retained_count) for fold in folds]
        else:
            embedded_folds = self._embed_folds(samples, folds)
        validation = _CrossValidation(self.recipe, embedded_folds, classes)

        variance = projection.model.projection.variance.double().numpy()
        variance_fractions = variance / variance.sum()
        max_count = len(variance)
        ranks = validation.compute_distance_ranks(max_count)
        rank1_counts = (ranks == 1).sum(0)
        best_count = int(rank1_counts.argmax()) + 1

        def summarize_count(component_count: int | None) -> dict[str, Any]:
            """Return the results with `component_count` components; None uses each fold's retained count."""
            reported_count = component_count or retained_count
            probe_counts = validation.get_probe_component_counts(component_count, max_count)
            probe_ranks = ranks[np.arange(len(ranks)), probe_counts - 1]
            return {
                "components": reported_count,
                "variance": variance_fractions[:reported_count].sum(),
                **{head: validation.score(component_count, head=head).rank1 for head in HEADS},
                "ranks": np.bincount(probe_ranks)[1:],
            }

        log_spaced_counts = np.geomspace(1, max_count, CURVE_POINT_COUNT).round().astype(int).tolist()
        counts = sorted({retained_count, best_count, *log_spaced_counts})
        summaries = dict(zip(counts, map_in_threads(summarize_count, counts), strict=True))
        accuracies = {head: [summaries[count][head] for count in counts] for head in HEADS}
        stability, discriminability = compute_separability(embeddings.numpy(), classes)
        return {
            "stimulus": stimulus,
            "recordings": len(samples),
            "subjects": len(subjects),
            "exact": is_exact,
            "audit": compute_confound_accuracies(samples, folds),
            "variance_shares": variance_fractions,
            "density": float(projection.model.projection.support.float().mean()),
            "a_priori": summarize_count(None),
            "a_posteriori": summaries[best_count],
            "all_components": summaries[max_count],
            "accuracy": {"components": counts, **accuracies},
            "rank1_counts": rank1_counts,
            "stability": stability,
            "discriminability": discriminability,
            "top_n": {k: validation.score(None, head="knn", k=k).compute_cmc_curve() for k in NEIGHBOR_COUNTS},
            "points": {
                "subject": [sample.subject for sample in samples],
                "components": _resize_columns(embeddings.numpy(), 2),
                "tsne": _compute_tsne(embeddings[:, :retained_count].numpy()),
            },
        }


class _EmbeddedFold(NamedTuple):
    fold: Fold
    #: (samples, components), by the fold's projection.
    embeddings: Tensor
    retained_count: int

    def resolve_component_count(self, component_count: int | None) -> int:
        return component_count or max(1, self.retained_count)

    def select_components(self, component_count: int | None) -> Tensor:
        """Return the leading components in float64, or a zero column if the projection has none."""
        if not self.embeddings.shape[1]:
            return torch.zeros(len(self.embeddings), 1).double()
        return self.embeddings[:, : self.resolve_component_count(component_count)].double()


@dataclass(frozen=True)
class _CrossValidation:
    """Classification of embedded folds. A `component_count` of None means each fold's retained count."""

    recipe: PaperRecipe
    embedded_folds: list[_EmbeddedFold]
    classes: np.ndarray

    def get_probe_component_counts(self, component_count: int | None, max_count: int) -> np.ndarray:
        """Return the number of components (probes,) that is used for each probe, at most `max_count`."""
        fold_counts = [embedded.resolve_component_count(component_count) for embedded in self.embedded_folds]
        probe_counts = [len(embedded.fold.probes) for embedded in self.embedded_folds]
        return np.repeat(fold_counts, probe_counts).clip(max=max_count)

    def score(self, component_count: int | None, **head_settings: Any) -> ScoreMatrix:
        """Score all probes with the recipe's head, modified by `head_settings`."""
        head_factory = partial(build_head, replace(self.recipe, **head_settings))
        matrices = [
            score_features(embedded.fold, self.classes, embedded.select_components(component_count), head_factory)
            for embedded in self.embedded_folds
        ]
        return ScoreMatrix.concatenate(matrices)

    def compute_distance_ranks(self, max_count: int) -> np.ndarray:
        """Return the rank (probes, `max_count`) of the nearest genuine recording for 1, 2, ... components (eq. 8)."""
        ranks = []
        for fold, embeddings, _ in self.embedded_folds:
            features = _resize_columns(embeddings.double().numpy(), max_count)
            for probe_index in fold.probes:
                squared_distances = np.square(features[fold.enrolled] - features[probe_index]).cumsum(1)
                genuine_mask = self.classes[fold.enrolled] == self.classes[probe_index]
                nearest_genuine = squared_distances[genuine_mask].min(0)
                ranks.append(1 + (squared_distances[~genuine_mask] <= nearest_genuine).sum(0))
        return np.array(ranks)


def compute_separability(embeddings: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return stability and discriminability (equations 9-11) for 1, 2, ... components, each component scaled to 0-1."""
    scaled = (embeddings - embeddings.min(0)) / np.ptp(embeddings, axis=0).clip(min=1e-12)
    class_sizes = np.bincount(classes)
    class_embeddings = [scaled[classes == class_index] for class_index in range(len(class_sizes))]
    component_counts = np.arange(1, scaled.shape[1] + 1)

    # The squared distances of all ordered pairs among t rows sum to 2 t² times their variance.
    within_class_scatter = [len(rows) * rows.var(0).cumsum() for rows in class_embeddings]
    stability = 1 - np.mean(within_class_scatter, axis=0) / component_counts

    centroids = np.array([rows.mean(0) for rows in class_embeddings])
    mean_squared_distances = np.square(centroids - centroids.mean(0)) + centroids.var(0)
    discriminability = (class_sizes @ mean_squared_distances).cumsum() / (2 * len(class_sizes))
    return stability, discriminability


def _resize_columns(matrix: np.ndarray, column_count: int) -> np.ndarray:
    """Return `matrix` truncated or zero-padded to `column_count` columns."""
    return np.pad(matrix, [(0, 0), (0, column_count)])[:, :column_count]


def _compute_tsne(embeddings: np.ndarray) -> np.ndarray:
    perplexity = min(30, (len(embeddings) - 1) / 3)
    return TSNE(perplexity=perplexity, init="random", max_iter=500, random_state=0).fit_transform(embeddings)
