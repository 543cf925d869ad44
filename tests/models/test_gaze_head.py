import pytest
import torch

from gazebio.models.gaze_head import GazeHead, swap_pairs


@pytest.fixture
def inputs():
    torch.manual_seed(0)
    return [torch.randn(4, 8), torch.randn(4, 28, 2), torch.randn(4, 2), torch.randn(4, 3)]


def test_new_head_returns_the_monocular_estimate(inputs):
    assert torch.equal(GazeHead(8)(*inputs, torch.ones(4)), inputs[2])


def test_eye_contributes_only_to_its_own_pair_and_only_if_unmasked(inputs):
    head = GazeHead(8)
    for parameter in head.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    changed_inputs = [inputs[0] + torch.tensor([1, 0, 0, 0])[:, None], *inputs[1:]]

    def find_changed_rows(partner_mask):
        return (head(*inputs, partner_mask) != head(*changed_inputs, partner_mask)).any(1).tolist()

    assert find_changed_rows(torch.ones(4)) == [True, True, False, False]
    assert find_changed_rows(torch.tensor([0, 1, 1, 1])) == [True, False, False, False]


def test_swap_pairs_keeps_an_odd_last_row():
    assert swap_pairs(torch.arange(5)).tolist() == [1, 0, 3, 2, 4]
