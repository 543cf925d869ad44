"""Base datasets whose items are whole batches, for a `DataLoader` with `batch_size=None`."""

from collections.abc import Callable, Iterator, Sequence
from math import ceil

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset

from gazebio.training.data.image_cache import ImageCache
from gazebio.training.data.samples import ImageSample


class BatchDataset[BatchType](Dataset[BatchType]):
    """Batches of image samples from several sources.

    With `source_weights`, each batch is a random, augmented draw with replacement, in which a source's expected count
    is proportional to its weight. With None, the batches cover every sample once, in order and without augmentation.
    """

    def __init__(
        self,
        samples_by_source: Sequence[Sequence[ImageSample]],
        source_weights: Sequence[float] | None,
        batch_size: int,
    ) -> None:
        self.samples = [sample for samples in samples_by_source for sample in samples]
        self.batch_size = batch_size
        self.image_cache = ImageCache()
        self.cumulative_probabilities: np.ndarray | None = None
        if source_weights is not None:
            source_sizes = [len(samples) for samples in samples_by_source]
            sample_weights = np.repeat(np.divide(source_weights, source_sizes), source_sizes)
            self.cumulative_probabilities = sample_weights.cumsum() / sum(source_weights)

    def __len__(self) -> int:
        return ceil(len(self.samples) / self.batch_size)

    def __getitem__(self, index: int) -> BatchType:
        if self.cumulative_probabilities is None:
            start = index * self.batch_size
            return self.build_batch(self.samples[start : start + self.batch_size], None)
        rng = np.random.default_rng([draw_seed(), index])
        return self.build_batch(self.draw_samples(self.batch_size, rng), rng)

    def draw_samples(self, count: int, rng: np.random.Generator) -> list[ImageSample]:
        """Return `count` random samples, drawn with the weights of their sources."""
        assert self.cumulative_probabilities is not None
        return [self.samples[index] for index in self.cumulative_probabilities[:-1].searchsorted(rng.random(count))]

    def build_batch(self, samples: Sequence[ImageSample], rng: np.random.Generator | None) -> BatchType:
        """Return the crops and labels of `samples`, with geometric augmentation unless `rng` is None."""
        raise NotImplementedError


class InfiniteDataset[BatchType](IterableDataset):
    """An unbounded stream of the batches that `sample_batch` returns."""

    def __init__(self, sample_batch: Callable[[], BatchType]) -> None:
        self.sample_batch = sample_batch

    def __iter__(self) -> Iterator[BatchType]:
        while True:
            yield self.sample_batch()


def draw_seed() -> int:
    """Return a seed for NumPy from torch's generator, which is seeded separately for each run, rank and worker."""
    return int(torch.randint(2**62, ()))
