import torch
from torchvision.ops import box_iou, nms

from gazebio.models.ssd import compute_iou, decode_boxes, encode_boxes, suppress_batched_non_maxima, suppress_non_maxima


def create_random_boxes(count, seed):
    top_left, size = torch.rand(2, count, 2, generator=torch.Generator().manual_seed(seed)) * 50
    return torch.cat([top_left, top_left + size + 1], 1)


def test_iou_matches_torchvision():
    first, second = create_random_boxes(9, 0), create_random_boxes(7, 1)
    torch.testing.assert_close(compute_iou(first, second), box_iou(first, second))


def test_decoding_inverts_encoding():
    boxes, anchors = create_random_boxes(9, 0), create_random_boxes(9, 1)
    torch.testing.assert_close(decode_boxes(encode_boxes(boxes, anchors), anchors), boxes, atol=1e-4, rtol=0)


def test_suppression_averages_overlapping_boxes_by_score():
    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 0, 11, 10], [50, 50, 60, 60]])
    kept_boxes, kept_scores = suppress_non_maxima(boxes, torch.tensor([0.3, 0.9, 0.5]))
    torch.testing.assert_close(kept_boxes, torch.tensor([[0.75, 0, 10.75, 10], [50, 50, 60, 60]]))
    torch.testing.assert_close(kept_scores, torch.tensor([0.9, 0.5]))


def test_batched_suppression_keeps_the_same_boxes_as_torchvision():
    boxes = create_random_boxes(90, 0).view(3, 30, 4)
    scores = torch.rand(3, 30, generator=torch.Generator().manual_seed(0))
    scores[1, 4:] = 0
    scores[2] = 0
    _, kept_scores = suppress_batched_non_maxima(boxes, scores, limit=30)
    for image_boxes, image_scores, actual in zip(boxes, scores, kept_scores, strict=True):
        expected = image_scores[nms(image_boxes, image_scores, 0.3)]
        assert actual[actual > 0].tolist() == expected[expected > 0].tolist()
