import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import confusion_matrix, roc_auc_score, top_k_accuracy_score

from gazebio.identity.evaluation.metrics import (
    ScoreMatrix,
    compute_eer,
    compute_error_rates,
    compute_roc_auc,
    compute_true_accept_rate,
    downsample_curve,
)


def make_score_matrix(true_classes, scores):
    return ScoreMatrix(np.arange(len(true_classes)), np.asarray(true_classes), np.asarray(scores, float))


@pytest.fixture(scope="module")
def gaussian_matrix():
    """Impostor scores from N(0, 1) and genuine scores from N(2, 1)."""
    true_classes = np.arange(3000) % 6
    noise = np.random.default_rng(0).normal(size=(3000, 6))
    return make_score_matrix(true_classes, noise + 2 * np.eye(6)[true_classes])


def test_identification_metrics_match_scikit_learn(gaussian_matrix):
    true_classes = gaussian_matrix.true_classes
    scores = gaussian_matrix.scores
    expected_accuracies = [top_k_accuracy_score(true_classes, scores, k=k) for k in (1, 2, 3)]
    assert gaussian_matrix.compute_cmc_curve()[:3] == pytest.approx(expected_accuracies)
    expected_counts = confusion_matrix(true_classes, scores.argmax(1))
    np.testing.assert_array_equal(gaussian_matrix.compute_confusion_matrix(), expected_counts)


def test_auc_matches_scikit_learn(gaussian_matrix):
    genuine_mask = np.eye(6)[gaussian_matrix.true_classes]
    expected = roc_auc_score(genuine_mask.ravel(), gaussian_matrix.scores.ravel())
    assert compute_roc_auc(gaussian_matrix.compute_det_curve()) == pytest.approx(expected)


def test_error_rates_match_gaussian_closed_form(gaussian_matrix):
    curve = gaussian_matrix.compute_det_curve()
    low, high = gaussian_matrix.compute_eer_interval()
    assert low < compute_eer(curve) < high < low + 0.03
    assert compute_eer(downsample_curve(curve)) == pytest.approx(norm.cdf(-1), abs=0.01)
    assert compute_true_accept_rate(curve, 0.05) == pytest.approx(norm.sf(norm.isf(0.05) - 2), abs=0.02)


@pytest.mark.parametrize(
    ("genuine_scores", "false_accept_rates", "false_reject_rates"),
    [
        ([-np.inf, 2, 3, 3], [1, 0.5, 0, 0], [0.25, 0.25, 0.5, 1]),  # thresholds 1, 2, 3 and infinity
        ([-np.inf], [1, 0.5, 0], [1, 1, 1]),
    ],
)
def test_negative_infinity_is_rejected_at_every_threshold(genuine_scores, false_accept_rates, false_reject_rates):
    curve = compute_error_rates(np.array(genuine_scores), np.array([1.0, 2.0]))
    assert curve.false_accept_rate.tolist() == false_accept_rates
    assert curve.false_reject_rate.tolist() == false_reject_rates


@pytest.mark.parametrize(
    ("genuine_scores", "impostor_scores", "expected"), [([3, 4], [1, 2], 0), ([1, 2], [3, 4], 1), ([1, 1], [1], 0.5)]
)
def test_eer_matches_manual_calculation(genuine_scores, impostor_scores, expected):
    assert compute_eer(compute_error_rates(np.array(genuine_scores), np.array(impostor_scores))) == expected


def test_tied_scores_give_chance_accuracy_among_enrolled_subjects():
    matrix = make_score_matrix([0] * 2000, [[1, 1, np.nan, 1, 1]] * 2000)
    assert matrix.compute_chance_level() == 0.25
    assert matrix.rank1 == pytest.approx(0.25, abs=0.03)


def test_bootstrap_resamples_subjects_instead_of_probes():
    # Five of ten subjects are always identified. A bootstrap over the 1000 probes would give 0.47 to 0.53.
    true_classes = np.arange(1000) % 10
    low, high = make_score_matrix(true_classes, np.eye(10)[true_classes % 5]).compute_rank1_interval()
    assert low < 0.25
    assert high > 0.75


def test_perfect_accuracy_has_the_wilson_interval():
    interval = make_score_matrix(np.arange(10), np.eye(10)).compute_rank1_interval()
    assert interval == pytest.approx((10 / (10 + 1.96**2), 1))
