"""The data module for the identity encoder: one pair of augmented gaze segments per subject."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader

from gazebio.errors import InputError
from gazebio.identity.samples import BiometricSample, group_by_subject
from gazebio.identity.trained_encoder import compute_encoder_input
from gazebio.models.encoder import ENCODER_RATE_HZ
from gazebio.models.settings import GazeMethod
from gazebio.tracking.settings import TrackingSettings
from gazebio.training.data.datasets import InfiniteDataset
from gazebio.training.data.gaze_augmentation import augment_gaze
from gazebio.training.data.splits import group_simultaneous_recordings, select_validation_recordings
from gazebio.training.data.studies import load_training_study

#: A standardized signal whose median frame-to-frame step is below this counts as noise-free.
MAX_CLEAN_STEP = 0.05
#: The augmentation strength for any other signal, which already has tracker noise.
NOISY_SIGNAL_STRENGTH = 0.4
AUGMENTATION_PROBABILITY = 0.8
DEVICE_SWITCH_PROBABILITY = 0.75
#: The fraction of a subject's only recording that is used for training; the remainder is held out.
TRAINING_TIME_FRACTION = 0.7


class GazePairBatch(NamedTuple):
    """Rows 2i and 2i + 1 belong to one subject, and the rows of each study are contiguous."""

    augmented: Tensor  # (rows, 3, frames)
    clean: Tensor  # (rows, 3, frames): the same interval from a noise-free tracker, valid where `has_clean`
    has_clean: Tensor  # (rows,)
    study_row_counts: list[int]


class StudySplit(NamedTuple):
    """The training and validation recordings of one study."""

    training: list[BiometricSample]
    validation: list[BiometricSample]


class _GazeSegment(NamedTuple):
    """One row of a batch, before augmentation."""

    signal: Tensor
    clean_signal: Tensor
    has_clean: bool
    augmentation_strength: float


@dataclass(frozen=True)
class _RecordingGroup:
    """The encoder inputs (3, frames) of simultaneous recordings. `clean_signal` is the noise-free one, if any."""

    session: str
    signals: list[Tensor]
    clean_signal: Tensor | None

    @classmethod
    def from_samples(cls, samples: Sequence[BiometricSample]) -> _RecordingGroup:
        signals = [compute_encoder_input(sample)[0] for sample in samples]
        median_steps = [float(signal[:2].diff().norm(dim=0).median()) for signal in signals]
        clean_signal = signals[int(np.argmin(median_steps))] if min(median_steps) < MAX_CLEAN_STEP else None
        return cls(samples[0].session, signals, clean_signal)


class IdentityDataModule(LightningDataModule):
    """An unbounded stream of `GazePairBatch`es. Subjects are contrasted only within their study.

    Recordings that differ only in the manifest's `device` column are treated as simultaneous.

    Args:
        root: A manifest, or a list with one per study.
        gaze: The gaze method with which videos are tracked. For other tracking settings, run `infer` first.
        people: Subjects per batch and study, as one number or one per study.
        seconds: The maximum duration of a segment.
        validate: Whether to hold out each subject's last session, or else last recording, or else the end of the only
            recording.
    """

    def __init__(
        self,
        root: str | list[str],
        gaze: GazeMethod = TrackingSettings.gaze,
        people: int | list[int] = 16,
        seconds: float = 28.0,
        validate: bool = True,
    ) -> None:
        super().__init__()
        self.roots = [root] if isinstance(root, str) else root
        self.subject_counts = [people] * len(self.roots) if isinstance(people, int) else people
        if len(self.subject_counts) != len(self.roots) or min(self.subject_counts) < 2:
            raise InputError(f"data.people={people} must be at least 2, as one number or one per entry of data.root.")
        if seconds < 1:
            raise InputError(f"data.seconds={seconds} must be at least 1.")
        self.tracking = TrackingSettings(gaze=gaze)
        self.max_duration_s = seconds
        self.validate = validate
        self.studies: list[StudySplit] = []

    def setup(self, stage: str) -> None:
        if self.studies:
            return
        self.studies = [self._split_study(load_training_study(root, self.tracking)) for root in self.roots]
        self._subjects_by_study = [_group_recordings(study.training) for study in self.studies]
        median_frame_count = max(
            np.median([_compute_max_segment_length(groups) for groups in subjects])
            for subjects in self._subjects_by_study
        )
        self._frame_count = int(np.clip(median_frame_count, ENCODER_RATE_HZ, self.max_duration_s * ENCODER_RATE_HZ))

    def train_dataloader(self) -> DataLoader:
        return DataLoader(InfiniteDataset(self.sample_batch), batch_size=None)

    def val_dataloader(self) -> DataLoader:
        """Return a loader of indices into `studies`, so that each study is one validation step."""
        return DataLoader(range(len(self.studies)), batch_size=None)  # type: ignore[arg-type]

    def sample_batch(self) -> GazePairBatch:
        """Return one pair of segments for each of a random subset of each study's subjects."""
        sampled_subjects_by_study = [
            random.sample(subjects, min(count, len(subjects)))
            for subjects, count in zip(self._subjects_by_study, self.subject_counts, strict=True)
        ]
        segments = [
            segment
            for subjects in sampled_subjects_by_study
            for groups in subjects
            for segment in self._sample_pair(groups)
        ]
        signals, clean_signals, has_clean, strengths = zip(*segments, strict=True)
        return GazePairBatch(
            augmented=augment_gaze(torch.stack(signals), torch.tensor(strengths)),
            clean=torch.stack(clean_signals),
            has_clean=torch.tensor(has_clean),
            study_row_counts=[2 * len(subjects) for subjects in sampled_subjects_by_study],
        )

    def _sample_pair(self, groups: list[_RecordingGroup]) -> Iterator[_GazeSegment]:
        """Yield two segments of one subject, from different sessions or else different recordings if possible.

        Both get the same random mirroring and playback speed, so each draw acts as a new subject.
        """
        first_group = random.choice(groups)
        other_groups = [group for group in groups if group is not first_group]
        other_session_groups = [group for group in other_groups if group.session != first_group.session]
        second_group = random.choice(other_session_groups or other_groups or groups)

        channel_signs = torch.tensor([[random.choice((-1.0, 1.0))], [random.choice((-1.0, 1.0))], [1]])
        frame_offsets = torch.arange(self._frame_count) * np.exp(random.gauss(0, 0.08))
        first_start = random.random()
        first_device = random.choice((0, 1))
        second_start = first_start + random.uniform(0.4, 0.6)
        second_device = first_device + (random.random() < DEVICE_SWITCH_PROBABILITY)

        def extract_segment(signal: Tensor, start_fraction: float) -> Tensor:
            length = signal.shape[1]
            frame_indices = (start_fraction * length + frame_offsets).round().long() % length
            return channel_signs * signal[:, frame_indices]

        for group, start_fraction, device_index in (
            (first_group, first_start, first_device),
            (second_group, second_start, second_device),
        ):
            signal = group.signals[device_index % len(group.signals)]
            clean_signal = signal if group.clean_signal is None else group.clean_signal
            strength = 1.0 if signal is group.clean_signal else NOISY_SIGNAL_STRENGTH
            yield _GazeSegment(
                extract_segment(signal, start_fraction),
                extract_segment(clean_signal, start_fraction),
                has_clean=group.clean_signal is not None,
                augmentation_strength=strength if random.random() < AUGMENTATION_PROBABILITY else 0.0,
            )

    def _split_study(self, samples: list[BiometricSample]) -> StudySplit:
        split = StudySplit([], [])
        for subject_samples in group_by_subject(samples).values():
            if not self.validate:
                split.training.extend(subject_samples)
                continue
            validation_samples = select_validation_recordings(subject_samples, min_training_count=1)
            if validation_samples:
                split.training.extend(sample for sample in subject_samples if sample not in validation_samples)
                split.validation.extend(validation_samples)
                continue
            for sample in subject_samples:
                training_sample, validation_sample = _split_by_time(sample)
                split.training.append(training_sample)
                split.validation.append(validation_sample)
        return split


def _group_recordings(samples: Sequence[BiometricSample]) -> list[list[_RecordingGroup]]:
    """Return each subject's groups of simultaneous recordings."""
    return [
        [_RecordingGroup.from_samples(group) for group in group_simultaneous_recordings(subject_samples)]
        for subject_samples in group_by_subject(samples).values()
    ]


def _compute_max_segment_length(groups: list[_RecordingGroup]) -> float:
    """Return the frame count at which two segments of one subject can still be disjoint."""
    frame_count = groups[0].signals[0].shape[1]
    return frame_count if len(groups) > 1 else frame_count / 2


def _split_by_time(sample: BiometricSample) -> tuple[BiometricSample, BiometricSample]:
    """Return the first `TRAINING_TIME_FRACTION` of `sample`, and the remainder with its time starting at 0."""
    head = sample.truncate(TRAINING_TIME_FRACTION * sample.duration_s)
    start = len(head.time_s)
    tail = replace(
        sample,
        time_s=sample.time_s[start:] - sample.time_s[start],
        gaze_deg=sample.gaze_deg[start:],
        right_eye=sample.right_eye[start:],
        cache={},
    )
    return head, tail
