"""The interface between the scoring of one kind of model and the outputs of `gazebio test`."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from gazebio.training.data.samples import ImageSample


class Predictions(Protocol):
    """A model's predictions for labelled samples."""

    @property
    def samples(self) -> Sequence[ImageSample]: ...

    def get_columns(self) -> dict[str, np.ndarray]:
        """Return the columns (samples,) of `samples.csv`."""

    def rank_worst(self) -> list[tuple[int, str]]:
        """Return the index and the caption of the samples for the contact sheet, worst first."""

    def summarize(self, indices: np.ndarray) -> dict[str, float]:
        """Return the metrics of the samples at `indices`, NaN where undefined. `error` is the main one."""

    def draw_tile(self, index: int) -> np.ndarray:
        """Return a square RGB tile of a sample with its labels and predictions."""


def sort_descending(errors: np.ndarray) -> list[int]:
    """Return the indices of the positive `errors`, largest first."""
    return [index for index in np.argsort(-errors, kind="stable").tolist() if errors[index] > 0]
