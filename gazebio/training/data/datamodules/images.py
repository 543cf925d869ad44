"""The base data module for a mixture of labelled image datasets."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader

from gazebio.errors import InputError
from gazebio.training.data.batches import CropBatch
from gazebio.training.data.custom_sources import build_source
from gazebio.training.data.datasets import BatchDataset
from gazebio.training.data.image_cache import DEFAULT_CACHE_GB, ImageCache
from gazebio.training.data.label_errors import check_labels_inside_image, collect_label_errors, report_label_errors
from gazebio.training.data.readers.layout import get_photo_name
from gazebio.training.data.samples import ImageSample
from gazebio.training.data.sources import DataSource
from gazebio.training.data.splits import select_validation_subjects

logger = logging.getLogger(__name__)

SamplesBySource = list[list[ImageSample]]
MAX_WORKERS_PER_GPU = 4
SINGLE_SUBJECT_VALIDATION_FRACTION = 0.15


class ImageDataModule(LightningDataModule):
    """Reads and validates several sources, and splits them by subject. A subclass implements `build_dataset`.

    Args:
        root: The directory that contains the sources.
        sources: The arguments of a `DataSource`, or a dataset's `_target_`, by source name.
        batch_size: Samples per batch and process.
        workers: `DataLoader` worker processes. By default 0 on the CPU, and up to `MAX_WORKERS_PER_GPU` per GPU.
        cache_gb: Memory for decoded images, divided among the workers. Other images are decoded on each access.
        skip_bad: Whether to skip invalid labels instead of raising `InputError`.
    """

    def __init__(
        self,
        root: str,
        sources: Mapping[str, Mapping[str, Any]],
        batch_size: int,
        workers: int | None = None,
        cache_gb: float = DEFAULT_CACHE_GB,
        skip_bad: bool = False,
    ) -> None:
        super().__init__()
        if batch_size < 2:
            raise InputError(f"data.batch_size={batch_size} must be at least 2.")
        if workers is not None and workers < 0:
            raise InputError(f"data.workers={workers} must be at least 0.")
        self.root = Path(str(root))
        self.batch_size = batch_size
        self.worker_count = workers
        self.cache_gb = cache_gb
        self.skip_bad = skip_bad
        self.source_keys = [f"data.sources.{name}" for name in sources]
        self.sources = [
            build_source(arguments, key) for key, arguments in zip(self.source_keys, sources.values(), strict=True)
        ]
        self.training_samples: SamplesBySource = []
        self.validation_samples: SamplesBySource = []
        #: Messages for suspicious labels. Public datasets contain a few, so they are skipped without an error.
        self.label_warnings: list[str] = []

    def prepare_data(self) -> None:
        self.setup("fit")

    def setup(self, stage: str) -> None:
        if self.training_samples:
            return
        samples_by_source, label_errors = self.read_samples()
        can_skip = all(samples_by_source)
        if label_errors and not (self.skip_bad and can_skip):
            raise InputError(_format_label_errors(label_errors, can_skip=can_skip))
        skipped_count = len(label_errors) + len(self.label_warnings)
        if skipped_count:
            logger.warning("Skipping %d invalid labels; `gazebio check-labels` lists them.", skipped_count)
        self._split_samples(samples_by_source)

    def train_dataloader(self) -> DataLoader[CropBatch]:
        weights = [source.share for source, samples in zip(self.sources, self.training_samples, strict=True) if samples]
        samples_by_source = [samples for samples in self.training_samples if samples]
        return self._build_loader(self.build_dataset(samples_by_source, weights))

    def val_dataloader(self) -> DataLoader[CropBatch]:
        dataset = self.build_dataset(self.validation_samples, None)
        rank, world_size = (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)
        # Lightning's distributed sampler repeats samples to equalize the shards, which would bias the metrics.
        batch_indices = range(rank, len(dataset), world_size) if len(dataset) >= world_size else None
        return self._build_loader(dataset, batch_indices)

    def read_samples(self) -> tuple[SamplesBySource, list[str]]:
        """Return the valid, preprocessed samples of each source, and a message for each invalid label."""
        with collect_label_errors() as label_errors:
            samples_by_source = [source.read_samples(self.root) for source in self.sources]
            for key, source, samples in zip(self.source_keys, self.sources, samples_by_source, strict=True):
                if not samples and not label_errors:
                    raise source.create_empty_source_error(self.root, key)
            samples_by_source = self.select_valid_samples(samples_by_source)
        return [
            self.preprocess_samples(samples, source)
            for samples, source in zip(samples_by_source, self.sources, strict=True)
        ], label_errors

    def select_valid_samples(self, samples_by_source: SamplesBySource) -> SamplesBySource:
        """Return the results of `validate_sample`, and report each sample that it rejects."""
        valid_samples_by_source = []
        for source, samples in zip(self.sources, samples_by_source, strict=True):
            valid_samples = []
            for sample in samples:
                with report_label_errors(sample.location):
                    valid_samples.append(self.validate_sample(sample, source))
            valid_samples_by_source.append(valid_samples)
        return valid_samples_by_source

    def validate_sample(self, sample: ImageSample, source: DataSource) -> ImageSample:
        """Return `sample` with its labels in the model's format, or raise `ValueError` if the model cannot use it."""
        check_labels_inside_image(sample)
        return sample

    def preprocess_samples(self, samples: list[ImageSample], source: DataSource) -> list[ImageSample]:
        """Return the valid `samples` of `source` with any derived fields, such as their crop transforms."""
        return samples

    def build_dataset(
        self, samples_by_source: Sequence[Sequence[ImageSample]], source_weights: Sequence[float] | None
    ) -> BatchDataset:
        """Return a training dataset, or a validation dataset if `source_weights` is None."""
        raise NotImplementedError

    def _split_samples(self, samples_by_source: SamplesBySource) -> None:
        """Set `training_samples` and `validation_samples`. A subject held out in one source is trained on in none."""
        validation_subjects = [
            source.select_validation_subjects(samples, key)
            for source, samples, key in zip(self.sources, samples_by_source, self.source_keys, strict=True)
        ]
        first_key = self.source_keys[0]
        requires_validation = self.sources[0].validate not in (0, [])
        if not any(validation_subjects) and requires_validation and len(samples_by_source[0]) > 1:
            logger.warning("%s has one subject, so it is split by image and val/error will be optimistic.", first_key)
            first_samples = [
                replace(sample, subject=sample.pair_id or get_photo_name(sample.image_path))
                for sample in samples_by_source[0]
            ]
            samples_by_source = [first_samples, *samples_by_source[1:]]
            image_names = {sample.subject for sample in first_samples}
            validation_subjects[0] = select_validation_subjects(image_names, SINGLE_SUBJECT_VALIDATION_FRACTION)

        all_validation_subjects = set().union(*validation_subjects)
        training_samples = []
        validation_samples = []
        for samples, subjects in zip(samples_by_source, validation_subjects, strict=True):
            training_samples.append([sample for sample in samples if sample.subject not in all_validation_subjects])
            validation_samples.append([sample for sample in samples if sample.subject in subjects])
        for split_name, split_samples in (("training", training_samples), ("validation", validation_samples)):
            if not any(split_samples):
                raise InputError(f"The {split_name} set is empty; add labels, or change {first_key}.validate.")

        self.training_samples = training_samples
        self.validation_samples = validation_samples
        for key, training, validation in zip(self.source_keys, training_samples, validation_samples, strict=True):
            logger.info("%s. Training: %s. Validation: %s.", key, _format_counts(training), _format_counts(validation))

    def _build_loader(self, dataset: BatchDataset, batch_indices: range | None = None) -> DataLoader[CropBatch]:
        uses_cuda = self.trainer is not None and self.trainer.strategy.root_device.type == "cuda"
        worker_count = self.worker_count
        if worker_count is None:
            worker_count = _count_gpu_workers(self.trainer.num_devices) if self.trainer and uses_cuda else 0
        dataset.image_cache = ImageCache(self.cache_gb / max(worker_count, 1))
        return DataLoader(
            dataset,
            batch_size=None,
            sampler=batch_indices,
            num_workers=worker_count,
            persistent_workers=worker_count > 0,
            pin_memory=uses_cuda,
        )


def _count_gpu_workers(gpu_count: int) -> int:
    """Return the default worker count per GPU, which leaves one CPU core for each training process."""
    cores_per_gpu = (os.process_cpu_count() or 1) // gpu_count
    return min(max(cores_per_gpu - 1, 0), MAX_WORKERS_PER_GPU)


def _format_counts(samples: Sequence[ImageSample]) -> str:
    subject_count = len({sample.subject for sample in samples})
    return f"{len(samples)} samples, {subject_count} subjects"


def _format_label_errors(label_errors: Sequence[str], *, can_skip: bool) -> str:
    sentences = [f"Invalid label: {label_errors[0]}"]
    if len(label_errors) > 1:
        sentences.append(f"`gazebio check-labels` lists all {len(label_errors)} invalid labels.")
    if can_skip:
        sentences.append("Set data.skip_bad=true to train on the valid labels only.")
    return " ".join(sentences)
