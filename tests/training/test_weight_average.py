import pytest
import torch
from pytorch_lightning import LightningModule, Trainer
from torch import nn

from gazebio.training import WeightAverage


class CountingModule(LightningModule):
    """A module whose `weight` is the number of steps taken."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(()))
        self.indices = nn.Buffer(torch.arange(1000))

    def training_step(self, *_):
        return -self.weight

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=1)


def test_average_of_two_steps_leaves_integer_buffers_unchanged():
    decay = 0.9  # in float32, 0.9 * n + 0.1 * n is below n for many integers
    module = CountingModule()
    trainer = Trainer(accelerator="cpu", max_steps=2, callbacks=WeightAverage(decay), barebones=True)

    trainer.fit(module, torch.utils.data.DataLoader(range(2)))

    assert module.weight.item() == pytest.approx(decay * 1 + (1 - decay) * 2)
    assert module.indices.tolist() == list(range(1000))
