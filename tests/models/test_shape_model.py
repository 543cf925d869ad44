import torch

from gazebio.geometry.rotations import convert_axis_angle_to_matrix
from gazebio.models.head_shape import load_head_shape
from gazebio.models.shape_model import ShapeParameters


def test_fit_recovers_the_shape_despite_a_downweighted_outlier():
    torch.manual_seed(0)
    shape_model = load_head_shape()
    expected = ShapeParameters(
        scale=torch.full((4,), 0.5),
        rotation=convert_axis_angle_to_matrix(0.4 * torch.randn(4, 3)),
        shift=torch.randn(4, 2),
        deformation=torch.randn(4, 40),
    )
    targets = shape_model(expected)
    targets[:, 32] += 20
    weights = torch.ones(4, 68)
    weights[:, 32] = 1e-5

    parameters = shape_model.initialize_parameters(targets)
    for _ in range(5):
        parameters = shape_model.update_parameters(parameters, targets, weights, prior=1e-3)

    torch.testing.assert_close(shape_model(parameters), shape_model(expected), atol=0.1, rtol=0)
    torch.testing.assert_close(parameters.rotation, expected.rotation, atol=0.03, rtol=0)
