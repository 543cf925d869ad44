"""Batches of eye crops in pairs, as the gaze head takes them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from gazebio.training.data.batches import LandmarkBatch
from gazebio.training.data.landmark_dataset import LandmarkDataset
from gazebio.training.data.samples import ImageSample


class EyePairDataset(LandmarkDataset):
    """A `LandmarkDataset` whose rows 2k and 2k + 1 are the two eyes of one face where the key `has_partner` is True.

    In training, an eye without a partner is followed by another such eye of its source, so that the sources keep their
    weights. The batch size is rounded down to an even number.
    """

    def __init__(self, samples_by_source: Sequence[Sequence[ImageSample]], *args: Any, **kwargs: Any) -> None:
        super().__init__(samples_by_source, *args, **kwargs)
        self.batch_size -= self.batch_size % 2
        self.partner_candidates: dict[ImageSample, list[ImageSample]] = {}
        self.pairs: set[tuple[ImageSample, ImageSample]] = set()
        paired_eyes: list[ImageSample] = []
        single_eyes: list[ImageSample] = []
        for samples in samples_by_source:
            pairs, singles = _group_pairs(samples)
            for first, second in pairs:
                self.partner_candidates |= {first: [second], second: [first]}
                self.pairs |= {(first, second), (second, first)}
                paired_eyes += [first, second]
            self.partner_candidates |= dict.fromkeys(singles, singles)
            single_eyes += singles
        if self.cumulative_probabilities is None:
            self.samples = paired_eyes + single_eyes

    def draw_samples(self, count: int, rng: np.random.Generator) -> list[ImageSample]:
        samples = []
        for sample in super().draw_samples(count // 2, rng):
            candidates = self.partner_candidates[sample]
            samples += [sample, candidates[rng.integers(len(candidates))]]
        return samples

    def build_batch(self, samples: Sequence[ImageSample], rng: np.random.Generator | None) -> LandmarkBatch:
        has_partner = torch.zeros(len(samples), dtype=torch.bool)
        for index in range(0, len(samples) - 1, 2):
            first, second = samples[index : index + 2]
            if (first, second) in self.pairs:
                has_partner[index : index + 2] = True
        return super().build_batch(samples, rng) | {"has_partner": has_partner}


def _group_pairs(samples: Sequence[ImageSample]) -> tuple[list[list[ImageSample]], list[ImageSample]]:
    """Return the pairs of samples that have one `pair_id`, and the remaining samples."""
    groups = defaultdict(list)
    for sample in samples:
        groups[sample.pair_id or sample].append(sample)
    pairs = [group for group in groups.values() if len(group) == 2]
    return pairs, [*group for group in groups.values() if len(group) != 2]
