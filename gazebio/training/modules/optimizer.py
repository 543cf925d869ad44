"""The Muon optimizer."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from gazebio.models.devices import select_fast_dtype

NEWTON_SCHULZ_STEPS = 4
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)  # Jordan et al. 2024


class Muon(torch.optim.AdamW):
    """Muon (Jordan et al. 2024) for 2D convolution kernels, and AdamW for other parameters; matrices get half the rate.

    `torch.optim.Muon` accepts only matrices, and a second optimizer would disable Lightning's automatic optimization.

    Args:
        params: Parameters or parameter groups, as for any optimizer.
        momentum: Muon's momentum.
        betas: AdamW's decay rates.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float,
        weight_decay: float = 0.0,
        momentum: float = 0.92,
        betas: tuple[float, float] = (0.9, 0.98),
    ) -> None:
        entries = list(params)
        input_groups: list[dict[str, Any]] = entries if isinstance(entries[0], dict) else [{"params": entries}]
        groups: list[dict[str, Any]] = []
        for group in input_groups:
            parameters = list(group["params"])
            for ndim in sorted({parameter.ndim for parameter in parameters}, reverse=True):
                members = [parameter for parameter in parameters if parameter.ndim == ndim]
                group_lr = group.get("lr", lr) / (2 if ndim == 2 else 1)
                groups.append(group | {"params": members, "lr": group_lr, "kernel_momentum": momentum})
        # On a GPU, Lightning expects a fused optimizer to unscale float16 gradients, which `_update_kernel` does not.
        super().__init__(groups, lr=lr, weight_decay=weight_decay, betas=betas, fused=groups[0]["params"][0].is_cpu)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.ndim == 4 and parameter.grad is not None:
                    self._update_kernel(parameter, group["lr"], group["weight_decay"], group["kernel_momentum"])
                    parameter.grad = None  # so that AdamW skips it
        super().step()
        return loss

    def _update_kernel(self, kernel: Any, lr: float, weight_decay: float, momentum: float) -> None:
        """Apply orthogonalized Nesterov momentum and decoupled weight decay to `kernel` (out, in, height, width)."""
        state = self.state[kernel]
        if not state:
            # AdamW reads `step` from every state that it loads.
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(kernel.data))
        mean_gradient = state["momentum"].lerp_(kernel.grad, 1 - momentum)
        direction = kernel.grad.lerp(mean_gradient, momentum).permute(0, 2, 3, 1)
        update = orthogonalize_matrix(direction.flatten(1)).reshape(direction.shape).permute(0, 3, 1, 2)
        # This scale matches the RMS of AdamW's updates, so that both share one learning rate.
        scale = 0.2 * max(len(kernel), kernel[0].numel()) ** 0.5
        kernel.data.mul_(1 - lr * weight_decay)
        kernel.data.sub_(update, alpha=lr * scale)


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Return `matrix` with all singular values near 1, by a quintic Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrix = (matrix / (matrix.norm() + 1e-9)).to(select_fast_dtype(matrix.device))
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix
