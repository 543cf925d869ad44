import pytest
import torch
from torch.distributions import MultivariateNormal

from gazebio.models.patch_experts import GaussianRandomField, PatchResponses


def test_field_likelihood_matches_multivariate_normal():
    torch.manual_seed(0)
    field = GaussianRandomField(5, 4)
    points_px = torch.randn(2, 1, 2) * 5
    maps = torch.rand(2, 1, 20)
    distribution = MultivariateNormal(maps, precision_matrix=field.compute_precision())
    log_density = distribution.log_prob(field.render_target_maps(points_px))
    constant = 0.5 * torch.tensor(2 * torch.pi).log()
    torch.testing.assert_close(field.compute_negative_log_likelihood(maps, points_px), -log_density / 20 - constant)


def test_field_filter_is_positive_for_neighbors_and_negative_for_distant_cells():
    impulse_response = GaussianRandomField(9, 9).compute_filter()[40].view(9, 9)
    assert impulse_response[4, 4] > impulse_response[4, 5] > impulse_response[5, 5] > 0 > impulse_response[4, 8]


def test_mean_shift_moves_to_the_nearer_peak():
    responses = PatchResponses(
        maps=torch.ones(1, 1, 2),
        features=torch.tensor([[[0.0, 0, 1], [80, 0, 1]]]),  # cells at x = 0 and x = 80
        vote_weights=torch.tensor([[[1.0, 0, 3], [0, 1, 0]]]),  # an offset of 3 px in x
    )
    assert responses.compute_votes_px().tolist() == [[[[3, 83], [0, 0]]]]
    assert responses.compute_mean_shift()[0, 0, 0] == 43
    assert responses.compute_mean_shift(torch.tensor([[[70.0, 0]]]))[0, 0, 0] == pytest.approx(83)
