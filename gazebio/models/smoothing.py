"""Savitzky-Golay smoothing as a differentiable layer."""

import torch
from torch import Tensor, nn


class SavitzkyGolay(nn.Module):
    """Savitzky-Golay filter: a least-squares polynomial of degree `order` over a sliding window of `length` samples.

    The edges are evaluated on the polynomials of the first and the last window, as in SciPy's `mode="interp"`.
    """

    #: (length, length); maps the samples of a window to the values of their fitted polynomial.
    hat_matrix: Tensor

    def __init__(self, length: int, order: int) -> None:
        super().__init__()
        positions = torch.linspace(-1, 1, length, dtype=torch.float64)
        vandermonde = positions[:, None] ** torch.arange(order + 1)
        basis = torch.linalg.qr(vandermonde).Q
        self.register_buffer("hat_matrix", basis @ basis.T, persistent=False)

    def forward(self, signal: Tensor) -> Tensor:
        """Return `signal` (..., samples) smoothed along its last axis, which must have at least `length` samples."""
        hat_matrix = self.hat_matrix.to(signal.dtype)
        length = len(hat_matrix)
        center = length // 2
        window_count = signal.shape[-1] - length + 1

        kernel = hat_matrix[center]
        interior = signal[..., :window_count] * kernel[0]
        for tap in range(1, length):
            interior = interior.addcmul(signal[..., tap : tap + window_count], kernel[tap])

        left_edge = signal[..., :length] @ hat_matrix[:center].T
        right_edge = signal[..., -length:] @ hat_matrix[center + 1 :].T
        return torch.cat([left_edge, interior, right_edge], -1)
