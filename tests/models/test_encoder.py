import numpy as np
import pytest
import torch

from gazebio.identity.trained_encoder import TrainedEncoder
from gazebio.models.encoder import interpolate_gaps, normalise
from tests.identity.simulated import simulate_samples


@pytest.fixture
def encoder():
    return TrainedEncoder.load_shipped().network


@pytest.fixture
def gaze_deg():
    return torch.from_numpy(simulate_samples("1", "a", ["darter"])[0].gaze_deg)


def test_interpolate_gaps_matches_numpy():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(2, 50))
    valid_mask = rng.random(50) < 0.3
    indices = np.arange(50)
    expected = [np.interp(indices, indices[valid_mask], channel[valid_mask]) for channel in signal]
    actual = interpolate_gaps(torch.tensor(signal), torch.tensor(valid_mask)[None])
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_embedding_is_invariant_to_gain_and_offset(encoder, gaze_deg):
    signals, _ = normalise(torch.stack([gaze_deg, 0.4 * gaze_deg + 7]))
    original, transformed = encoder(signals).detach()
    assert (original - transformed).norm() < 1e-2 * original.norm()


def test_gradient_is_nonzero_exactly_at_valid_frames(encoder, gaze_deg):
    gaze_deg[40:45] = torch.nan
    signal, _ = normalise(gaze_deg.requires_grad_())
    (gradient,) = torch.autograd.grad(encoder(signal[None]).square().sum(), gaze_deg)
    assert torch.equal(gradient.abs().sum(1) > 0, gaze_deg.isfinite().all(1))


def test_denoiser_halves_error_on_piecewise_constant_gaze(encoder):
    torch.manual_seed(0)
    clean = torch.randn(1, 2, 30).repeat_interleave(12, 2)
    noisy = clean + 0.15 * torch.randn_like(clean)
    missing_mask = torch.zeros(1, 1, 360)
    denoised = encoder.denoiser(torch.cat([noisy, missing_mask], 1)).detach()
    assert (denoised - clean).std() < 0.55 * (noisy - clean).std()
