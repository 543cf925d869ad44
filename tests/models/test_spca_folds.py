import numpy as np
import pytest
import torch

from gazebio.models.spca import SparsePCA
from gazebio.models.spca_folds import fit_fold_components


@pytest.mark.parametrize("alpha", [0.001, 0.05, 0.9])
def test_folds_match_separate_fits(alpha):
    features = np.random.default_rng(0).normal(size=(14, 60)).cumsum(1) + 5
    fitted_mask = ~np.eye(14, dtype=bool)[:6]
    fitted_mask[0, 5:] = False

    folds = fit_fold_components(features, fitted_mask, 6, alpha)

    for mask, (embeddings, variance) in zip(fitted_mask, folds, strict=True):
        reference = SparsePCA.fit(torch.tensor(features[mask]), 6, alpha=alpha)
        np.testing.assert_allclose(variance, reference.variance, rtol=1e-3)
        np.testing.assert_allclose(embeddings, reference(torch.tensor(features)).detach(), atol=0.02)


@pytest.mark.parametrize("rank", [0, 2])
def test_component_count_is_limited_by_each_fold_s_rank(rank):
    rng = np.random.default_rng(1)
    features = (rng.normal(size=(10, rank)) @ rng.normal(size=(rank, 20))).astype(np.float32)
    features[0] = rng.normal(size=20)
    folds = fit_fold_components(features, ~np.eye(10, dtype=bool)[:2], 8, alpha=0.02)
    assert [len(fold.variance) for fold in folds] == [rank, rank + 1]
