import numpy as np
import pytest
import torch
from scipy.signal import savgol_filter

from gazebio.models.smoothing import SavitzkyGolay


@pytest.mark.parametrize(("length", "order", "frame_count"), [(11, 3, 50), (11, 3, 11), (5, 2, 9), (1, 0, 4)])
def test_smoothing_matches_scipy_including_edges(length, order, frame_count):
    signal = np.random.default_rng(0).normal(size=(2, 3, frame_count))
    smoothed = SavitzkyGolay(length, order)(torch.tensor(signal))
    np.testing.assert_allclose(smoothed, savgol_filter(signal, length, order), atol=1e-10)
