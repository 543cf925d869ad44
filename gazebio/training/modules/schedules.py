"""Learning-rate schedules with a linear warmup, which step once for each optimizer step."""

import math

from pydantic import PositiveFloat, PositiveInt
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR


class TrapezoidSchedule(LambdaLR):
    """A warmup, a constant rate, and a linear decay to 0 over the last `decay_fraction` of `total_steps`."""

    def __init__(
        self,
        optimizer: Optimizer,
        total_steps: float,
        max_warmup_steps: PositiveInt = 100,
        decay_fraction: PositiveFloat = 0.8,
    ) -> None:
        def compute_factor(step: int) -> float:
            decay_factor = (1 - step / total_steps) / decay_fraction
            return min(_compute_warmup_factor(step, total_steps, max_warmup_steps), decay_factor)

        super().__init__(optimizer, compute_factor)


class CosineSchedule(LambdaLR):
    """A warmup, and half a cosine that reaches 0 after `total_steps` (Loshchilov and Hutter, 2017)."""

    def __init__(self, optimizer: Optimizer, total_steps: float, max_warmup_steps: PositiveInt = 100) -> None:
        def compute_factor(step: int) -> float:
            decay_factor = (1 + math.cos(math.pi * step / total_steps)) / 2
            return min(_compute_warmup_factor(step, total_steps, max_warmup_steps), decay_factor)

        super().__init__(optimizer, compute_factor)


def _compute_warmup_factor(step: int, total_steps: float, max_warmup_steps: int) -> float:
    """Return a factor that rises to 1 over a tenth of `total_steps`, or over `max_warmup_steps` if that is fewer."""
    warmup_steps = min(max_warmup_steps, 1 + total_steps / 10)
    return min((step + 1) / warmup_steps, 1)
