"""Embeddings of a study by a projection that is refitted in each fold."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gazebio.identity.evaluation.protocols import Fold
from gazebio.identity.paper.matcher import (
    TrajectoryProjection,
    count_retained_components,
    select_trajectory_format,
    stack_trajectories,
)
from gazebio.identity.samples import BiometricSample
from gazebio.identity.settings import PaperRecipe
from gazebio.models.smoothing import SavitzkyGolay
from gazebio.models.spca_folds import fit_fold_components
from gazebio.threads import map_in_threads

#: Folds are fitted in batches of this range of sizes. Fewer are faster one by one, and batches run in parallel.
MIN_BATCH_SIZE = 8
MAX_BATCH_SIZE = 128


class FoldEmbeddings(NamedTuple):
    embeddings: Tensor  # (samples, components), including the components that are not retained
    retained_count: int


def embed_folds(recipe: PaperRecipe, samples: Sequence[BiometricSample], folds: Sequence[Fold]) -> list[FoldEmbeddings]:
    """Return the embeddings of all `samples` by the projection that is fitted to each fold's enrolled samples."""
    # A fold's enrolled samples set its rate and length, so only folds that agree in both have the same features.
    indices_by_format = defaultdict(list)
    for index, fold in enumerate(folds):
        indices_by_format[select_trajectory_format(recipe, _get_enrolled(samples, fold))].append(index)
    can_batch = recipe.alpha > 0 and recipe.cardinality is None
    index_batches = []
    for indices in indices_by_format.values():
        is_batched = can_batch and len(indices) >= MIN_BATCH_SIZE
        index_batches += np.array_split(indices, ceil(len(indices) / MAX_BATCH_SIZE) if is_batched else len(indices))

    fold_batches = [[folds[index] for index in indices] for indices in index_batches]
    batch_results = map_in_threads(partial(_embed_batch, recipe, samples), fold_batches)
    results_by_index: dict[int, FoldEmbeddings] = {}
    for indices, results in zip(index_batches, batch_results, strict=True):
        results_by_index |= dict(zip(indices, results, strict=True))
    return [results_by_index[index] for index in range(len(folds))]


def _embed_batch(
    recipe: PaperRecipe, samples: Sequence[BiometricSample], folds: Sequence[Fold]
) -> list[FoldEmbeddings]:
    """Embed `samples` for `folds` that have one trajectory format."""
    enrolled = _get_enrolled(samples, folds[0])
    if len(folds) == 1:
        projection = TrajectoryProjection.fit(recipe, enrolled, extra_components=True)
        return [FoldEmbeddings(projection.embed(samples).float(), projection.component_count)]

    trajectories = stack_trajectories(samples, *select_trajectory_format(recipe, enrolled))
    features = SavitzkyGolay(recipe.smoothing_length, recipe.smoothing_order)(trajectories).flatten(1)
    fitted_mask = np.array([np.isin(np.arange(len(samples)), fold.enrolled) for fold in folds])
    component_count = max(recipe.components or 0, recipe.max_components)
    return [
        FoldEmbeddings(torch.from_numpy(embeddings), count_retained_components(recipe, torch.from_numpy(variance)))
        for embeddings, variance in fit_fold_components(features.numpy(), fitted_mask, component_count, recipe.alpha)
    ]


def _get_enrolled(samples: Sequence[BiometricSample], fold: Fold) -> list[BiometricSample]:
    return [samples[index] for index in fold.enrolled]
