"""The callback of `callbacks=ema`."""

from functools import partial
from typing import Annotated

from pydantic import Field
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import WeightAveraging
from torch import Tensor


class WeightAverage(WeightAveraging):
    """An exponential moving average of the parameters and floating-point buffers, which ends with the fit.

    By then the module has the average. Lightning's callback would also swap it in for the final validation, although
    early stopping may have restored other weights, which are the ones that the run saves.
    """

    def __init__(self, decay: Annotated[float, Field(ge=0, le=1)] = 0.99) -> None:
        super().__init__(avg_fn=partial(_update_average, decay))

    def teardown(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        self._average_model = None


def _update_average(decay: float, average: Tensor, current: Tensor, _: Tensor | int) -> Tensor:
    """Return the next average. Integers, such as indices and labels, are copied: their average would be truncated."""
    return current.lerp(average, decay) if current.is_floating_point() else current
