import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA

from gazebio.models.smoothing import SavitzkyGolay
from gazebio.models.spca import SparsePCA, iterate_inverse_power
from gazebio.models.trajectory import TrajectoryModel


@pytest.fixture
def random_walks():
    return torch.tensor(np.random.default_rng(0).normal(size=(30, 90)).cumsum(1) + 5)


def test_zero_alpha_matches_scikit_learn_pca(random_walks):
    spca = SparsePCA.fit(random_walks, 29, alpha=0)
    reference = PCA(29).fit(random_walks.numpy())
    np.testing.assert_allclose(spca.loadings.detach(), reference.components_, atol=1e-8)
    np.testing.assert_allclose(spca.variance, reference.explained_variance_)
    probes = random_walks[:3] + 1
    np.testing.assert_allclose(spca(probes).detach(), reference.transform(probes.numpy()), atol=1e-7)
    assert spca.count_components(0.95) == PCA(0.95).fit(random_walks.numpy()).n_components_


@pytest.mark.parametrize("alpha", [0.02, 0.3, 0.9])
def test_objective_decreases_monotonically(random_walks, alpha):
    centered = (random_walks - random_walks.mean(0)).numpy()
    objectives = [objective for _, objective in iterate_inverse_power(centered, alpha)]
    assert len(objectives) > 1
    assert (np.diff(objectives) <= 1e-12).all()


def test_fit_recovers_known_supports():
    rng = np.random.default_rng(1)
    features = 0.05 * rng.normal(size=(200, 60))
    features[:, :10] += 3 * rng.normal(size=(200, 1))
    features[:, 30:35] += 2 * rng.normal(size=(200, 1))
    support = SparsePCA.fit(torch.tensor(features), 2, alpha=0.1).support
    assert [mask.nonzero()[:, 0].tolist() for mask in support] == [list(range(10)), list(range(30, 35))]


def test_variance_matches_qr_adjusted_variance(random_walks):
    spca = SparsePCA.fit(random_walks, 6, alpha=0.1)
    r_diagonal = np.linalg.qr(spca(random_walks).detach()).R.diagonal()
    np.testing.assert_allclose(spca.variance, r_diagonal**2 / (len(random_walks) - 1))


def test_fit_approximates_target_cardinality():
    features = torch.tensor(np.random.default_rng(2).normal(size=(40, 200)))
    spca = SparsePCA.fit(features, 3, alpha=0, cardinality=25)
    assert spca.support.sum(1).tolist() == pytest.approx([25] * 3, abs=2)


@pytest.mark.parametrize("rank", [0, 2])
def test_component_count_is_limited_by_rank(rank):
    rng = np.random.default_rng(3)
    features = torch.tensor(rng.normal(size=(10, rank)) @ rng.normal(size=(rank, 20)))
    assert len(SparsePCA.fit(features, 8, alpha=0).variance) == rank


def test_trajectory_model_gradients_match_finite_differences(random_walks):
    model = TrajectoryModel(SavitzkyGolay(11, 3), SparsePCA.fit(random_walks, 2, alpha=0.1))
    support = model.projection.support

    def embed_trajectories(trajectories, loadings):
        return torch.func.functional_call(model, {"projection.loadings": loadings * support}, trajectories)

    trajectories = random_walks[:1].view(1, 3, 30).requires_grad_()
    loadings = model.projection.loadings.detach().requires_grad_()
    assert torch.autograd.gradcheck(embed_trajectories, (trajectories, loadings))
