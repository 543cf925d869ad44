import numpy as np
import pytest
import torch
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from gazebio.models.heads import KnnHead, SvmHead, compute_soft_nearest_neighbor_loss, standardize


def make_blobs(class_count):
    """Return embeddings from a Gaussian mixture, their classes, and random probes."""
    rng = np.random.default_rng(class_count)
    classes = rng.permutation(np.arange(60) % class_count)
    embeddings = rng.normal(size=(class_count, 4))[classes] + rng.normal(size=(60, 4))
    return torch.tensor(embeddings), torch.tensor(classes), torch.tensor(rng.normal(size=(40, 4)))


def test_standardize_matches_scikit_learn():
    embeddings, _, probes = make_blobs(3)
    embeddings[:, 0] = 2  # a constant column
    np.testing.assert_allclose(standardize(probes, embeddings), StandardScaler().fit(embeddings).transform(probes))


@pytest.mark.parametrize(("class_count", "k"), [(5, 1), (2, 3), (2, 7)])
def test_knn_matches_scikit_learn(class_count, k):
    embeddings, classes, probes = make_blobs(class_count)
    expected = KNeighborsClassifier(k).fit(embeddings, classes).predict(probes)
    np.testing.assert_array_equal(KnnHead(embeddings, classes, k)(probes).argmax(1), expected)


@pytest.mark.parametrize("class_count", [2, 3, 6])
def test_svm_matches_scikit_learn(class_count):
    embeddings, classes, probes = make_blobs(class_count)
    reference = SVC(C=10, gamma="auto", break_ties=True).fit(embeddings, classes)
    scores = SvmHead(embeddings, classes, 10)(probes)
    np.testing.assert_array_equal(scores.argmax(1), reference.predict(probes))
    if class_count > 2:
        np.testing.assert_allclose(scores * (class_count - 1), reference.decision_function(probes), atol=1e-8)


def test_gradients_match_finite_differences():
    embeddings, classes, probes = make_blobs(3)
    for head in (KnnHead(embeddings, classes), SvmHead(embeddings, classes, 10)):
        assert torch.autograd.gradcheck(head, probes[:2].clone().requires_grad_())
    sessions = torch.arange(9) % 2
    arguments = (embeddings[:9].clone().requires_grad_(), classes[:9], sessions, 0.5)
    assert torch.autograd.gradcheck(compute_soft_nearest_neighbor_loss, arguments)


def test_soft_nearest_neighbor_loss_ignores_same_session_pairs():
    # Already standardized. Rows 0 and 1 share a class and a session; row 2 is that class's other session.
    embeddings = torch.tensor([[-1.0], [-1], [1], [1]])
    classes = torch.tensor([0, 0, 0, 1])
    sessions = torch.tensor([0, 0, 1, 0])
    expected = (2 * np.log(2) - np.log(2 * np.exp(-4) / (2 * np.exp(-4) + 1))) / 3
    loss = compute_soft_nearest_neighbor_loss(embeddings, classes, sessions, temperature=1)
    assert float(loss) == pytest.approx(expected, rel=1e-5)
