import math
from itertools import product

import numpy as np
import pytest
from scipy.signal import savgol_filter
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from gazebio.identity.evaluation.protocols import make_folds
from gazebio.identity.paper.experiments import compute_separability
from gazebio.identity.paper.fold_embeddings import MIN_BATCH_SIZE, embed_folds
from gazebio.identity.paper.matcher import PaperMatcher, TrajectoryProjection
from gazebio.identity.settings import PaperRecipe, Protocol
from tests.identity.simulated import simulate_samples


def compute_reference_features(samples, frame_count):
    padded = [np.pad(np.nan_to_num(sample.right_eye), [(0, frame_count), (0, 0)]) for sample in samples]
    trajectories = np.array([vectors[:frame_count].T for vectors in padded], float)
    return savgol_filter(trajectories, 11, 3).reshape(len(samples), -1)


@pytest.mark.parametrize(
    ("head", "classifier"), [("knn", KNeighborsClassifier(1)), ("svm", SVC(C=10, gamma="auto", break_ties=True))]
)
def test_matcher_equals_scipy_and_scikit_learn_pipeline(head, classifier):
    enrolled = simulate_samples("1", seconds=4) + simulate_samples("2", seconds=3, seed=1)
    probes = simulate_samples("3", seconds=5, seed=2) + simulate_samples("4", seconds=2, seed=3)
    pipeline = make_pipeline(PCA(0.95), StandardScaler(), classifier)
    pipeline.fit(compute_reference_features(enrolled, 120), [sample.subject for sample in enrolled])
    expected = pipeline.predict(compute_reference_features(probes, 120))

    matcher = PaperMatcher(PaperRecipe(alpha=0, head=head), enrolled)
    np.testing.assert_array_equal(np.array(matcher.subjects)[matcher.score(probes).argmax(1)], expected)


def test_separability_equals_explicit_sums():
    embeddings = np.random.default_rng(0).random((7, 3))
    # Every component already ranges from 0 to 1.
    embeddings[0] = 0
    embeddings[1] = 1
    classes = np.array([0, 0, 0, 1, 1, 2, 2])
    component_count = 2
    groups = [embeddings[classes == class_index, :component_count] for class_index in range(3)]
    subject_stabilities = [
        1 - sum(math.dist(x, y) ** 2 for x, y in product(group, group)) / (2 * len(group) * component_count)
        for group in groups
    ]
    centroid_scatter = sum(len(a) / 3 * math.dist(a.mean(0), b.mean(0)) ** 2 for a, b in product(groups, groups))

    stability, discriminability = compute_separability(embeddings, classes)
    assert stability[component_count - 1] == pytest.approx(np.mean(subject_stabilities))
    assert discriminability[component_count - 1] == pytest.approx(centroid_scatter / (2 * 3))


def test_batched_folds_equal_separate_projections():
    samples = simulate_samples(seconds=2)
    samples[1:] = [sample.truncate(1.5) for sample in samples[1:]]  # The fold without the first is shorter.
    folds = make_folds(Protocol("leave_one_out"), samples)
    recipe = PaperRecipe(max_components=3, variance=0.7)
    assert len(folds) > MIN_BATCH_SIZE
    for fold, (embeddings, retained_count) in zip(folds, embed_folds(recipe, samples, folds), strict=True):
        projection = TrajectoryProjection.fit(recipe, [samples[index] for index in fold.enrolled])
        np.testing.assert_allclose(embeddings, projection.embed(samples), atol=0.01)
        assert retained_count == projection.component_count
