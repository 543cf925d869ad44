import pytest
import torch

from gazebio.io.tensors import WEIGHTS_DIRECTORY
from gazebio.models.clnf import CLNF
from gazebio.models.patch_experts import PatchResponses


def load_shipped_model(kind):
    return CLNF.load(WEIGHTS_DIRECTORY / f"{kind}.safetensors", kind)


def test_shape_fit_gradients_match_finite_differences():
    torch.manual_seed(0)
    model = load_shipped_model("eye").double()
    mean_points_px = 15 * model.shape_model.mean[:, :2, None]
    vote_weights = torch.cat([torch.randn(28, 2, 2), mean_points_px], 2).requires_grad_()
    features = torch.cat([torch.randn(1, 3, 2), torch.ones(1, 3, 1)], 2).double()
    maps = 0.1 + torch.rand(1, 28, 3).double().requires_grad_()
    landmark_weights = 0.1 + torch.rand(1, 28).double().requires_grad_()

    def fit_shape(maps, vote_weights, landmark_weights):
        return model.fit_shape(PatchResponses(maps, features, vote_weights), landmark_weights)

    assert torch.autograd.gradcheck(fit_shape, (maps, vote_weights, landmark_weights), fast_mode=True)


@pytest.mark.parametrize("kind", ["face", "eye"])
def test_numpy_fit_matches_tensor_fit(kind):
    torch.manual_seed(0)
    model = load_shipped_model(kind)
    crops = 255 * torch.rand(3, *model.size[::-1])
    actual = [torch.tensor(field) for field in model.fit_numpy(crops)]
    torch.testing.assert_close(actual, list(model(crops)), atol=2e-3, rtol=1e-3)
