import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from gazebio.geometry.angles import compute_gaze_vectors
from gazebio.models.scheme import LandmarkScheme
from gazebio.training.evaluation import metrics


def test_nme_ignores_unlabelled_points_and_requires_the_corners():
    scheme = LandmarkScheme(mirror=(1, 0, 2), corners=(0, 1))
    true_points = torch.tensor([[[0, 0], [50, 0], [np.nan, np.nan]], [[np.nan, np.nan], [50, 0], [9, 9]]])
    points = torch.tensor([[3.0, 4], [50, 1], [99, 99]]).expand(2, 3, 2)
    assert metrics.compute_nme_percent(points, true_points, scheme).tolist() == pytest.approx([6, np.nan], nan_ok=True)


def test_auc_is_the_area_under_the_cumulative_error_distribution():
    nme = np.array([1, 2, 6, 15, np.inf])
    thresholds = np.linspace(0, 10, 10_001)
    area = np.trapezoid((nme[:, None] <= thresholds).mean(0), thresholds) / 10
    expected = {"nme": 6, "median_nme": 4, "failure_rate": 0.4, "auc": area}
    assert metrics.summarize_nme(np.append(nme, np.nan)) == pytest.approx(expected, abs=1e-4)


def test_angular_error_is_the_angle_of_a_perpendicular_rotation():
    angles_deg = np.array([0, 0.01, 30, 170])
    gaze = Rotation.from_euler("x", angles_deg[:, None], degrees=True).apply([0, 0, -2])
    errors_deg = metrics.compute_angular_error_deg(torch.tensor(gaze), torch.tensor([[0, 0, -1]]).double())
    assert errors_deg.numpy() == pytest.approx(angles_deg)


def test_subject_offsets_affect_neither_the_gain_nor_the_corrected_error():
    subjects = ["a"] * 30 + ["b"] * 10
    true_deg = np.random.default_rng(0).uniform(-5, 5, (40, 2))
    true_deg[30:] += 8
    offsets_deg = np.repeat([[2, 0], [0, -6]], [30, 10], axis=0)
    true_gaze = compute_gaze_vectors(true_deg)

    shifted = metrics.summarize_gaze(compute_gaze_vectors(true_deg + offsets_deg), true_gaze, subjects)
    scaled = metrics.summarize_gaze(compute_gaze_vectors(true_deg * (0.8, 0.5) + offsets_deg), true_gaze, subjects)

    assert shifted["gaze_deg"] == pytest.approx(3, rel=0.02)
    assert shifted["subject_mean_gaze_deg"] == pytest.approx(4, rel=0.02)
    assert shifted["gaze_without_offset_deg"] == pytest.approx(0, abs=1e-9)
    assert (scaled["gain_x"], scaled["gain_y"]) == pytest.approx((0.8, 0.5))


def test_one_frame_for_each_subject_gives_no_gain_and_no_corrected_error():
    gaze = compute_gaze_vectors(np.array([[0.0, 0], [10, 10]]))
    summary = metrics.summarize_gaze(gaze, gaze[::-1].copy(), ["a", "b"])
    assert np.isnan([summary["gain_x"], summary["gain_y"], summary["gaze_without_offset_deg"]]).all()
