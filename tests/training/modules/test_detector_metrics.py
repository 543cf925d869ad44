import torch
from sklearn.metrics import average_precision_score

from gazebio.training.modules.detector import compute_average_precision, match_anchors, match_detections


def test_anchors_on_an_ignored_box_are_neither_positive_nor_background():
    anchors = torch.tensor([[0.0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]])
    positive_mask, background_mask, _ = match_anchors(anchors, anchors[None, :2] + 1, torch.tensor([[True, False]]))
    assert positive_mask.tolist() == [[True, False, False]]
    assert background_mask.tolist() == [[False, False, True]]


def test_duplicate_detection_is_a_false_positive():
    face, ignored, background = torch.tensor([[[0.0, 0, 10, 10]], [[20, 0, 30, 10]], [[40, 0, 50, 10]]])
    assert match_detections(torch.cat([face, face, ignored, background]), face, ignored).tolist() == [1, 0, -1, 0]


def test_average_precision_matches_scikit_learn_for_decreasing_precision():
    labels = torch.tensor([1.0, 1, 0, 1, 0, 0, 0, 1])
    scores = torch.linspace(1, 0, 8)
    assert abs(compute_average_precision(scores, labels, 4) - average_precision_score(labels, scores)) < 1e-6
