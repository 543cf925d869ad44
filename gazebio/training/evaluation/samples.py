"""Selection of the samples that `gazebio test` scores."""

import logging
from typing import NamedTuple

from gazebio.errors import InputError
from gazebio.training.data.datamodules.images import ImageDataModule, SamplesBySource
from gazebio.training.data.label_errors import collect_label_errors
from gazebio.training.data.samples import ImageSample
from gazebio.training.data.sources import DataSource
from gazebio.training.evaluation.settings import Split

logger = logging.getLogger(__name__)


class ScoredSamples(NamedTuple):
    samples_by_source: SamplesBySource
    split_names: list[str]  # of each source: "test", "all" or "validation"
    skipped: list[str]  # a message for each invalid label, and each image without a face


def read_scored_samples(datamodule: ImageDataModule, split: Split) -> ScoredSamples:
    """Return the samples of `split`, validated and preprocessed as for training."""
    if split == "validation":
        datamodule.setup("validate")
        return ScoredSamples(datamodule.validation_samples, [split] * len(datamodule.sources), [])

    samples_by_source = []
    split_names = []
    with collect_label_errors() as label_errors:
        for key, source in zip(datamodule.source_keys, datamodule.sources, strict=True):
            samples, split_name = _read_source(datamodule, source, split, label_errors)
            if not samples and not label_errors:
                raise source.create_empty_source_error(datamodule.root, key)
            samples_by_source.append(samples)
            split_names.append(split_name)
        samples_by_source = datamodule.select_valid_samples(samples_by_source)
        samples_by_source = [
            datamodule.preprocess_samples(samples, source)
            for samples, source in zip(samples_by_source, datamodule.sources, strict=True)
        ]

    if label_errors and not any(samples_by_source):
        raise InputError(f"No label is valid. The first: {label_errors[0]}")
    if label_errors and not datamodule.skip_bad:
        raise InputError(
            f"Invalid label: {label_errors[0]} Set data.skip_bad=true to score without the {len(label_errors)} invalid."
        )
    skipped = label_errors + datamodule.label_warnings
    if skipped:
        logger.warning("Skipped %d samples, which count in no metric. The first: %s", len(skipped), skipped[0])
    return ScoredSamples(samples_by_source, split_names, skipped)


def _read_source(
    datamodule: ImageDataModule, source: DataSource, split: Split, label_errors: list[str]
) -> tuple[list[ImageSample], str]:
    """Return the source's samples and the name of their split. A test split with only invalid labels still counts."""
    previous_error_count = len(label_errors)
    test_samples = source.read_samples(datamodule.root, test=True)
    if split == "auto" and (test_samples or len(label_errors) > previous_error_count):
        return test_samples, "test"
    return source.read_samples(datamodule.root) + test_samples, "all"
