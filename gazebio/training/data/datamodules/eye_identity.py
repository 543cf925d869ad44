"""The data module for training the eye model with an identity loss: one pair of eye-crop sequences per subject."""

import random
from typing import NamedTuple

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader

from gazebio.errors import InputError
from gazebio.identity.labels import normalize_labels
from gazebio.identity.samples import BiometricSample, group_by_subject
from gazebio.io.manifest import Recording
from gazebio.io.tracks import Track
from gazebio.models.encoder import ENCODER_RATE_HZ
from gazebio.models.gaze import EyeCrops, GazeModel
from gazebio.signals.resampling import find_nearest_samples
from gazebio.study.reader import Reader
from gazebio.training.data.datasets import InfiniteDataset
from gazebio.training.data.eye_crops import concatenate_eye_crops, extract_eye_crops, select_face_rows, select_frames
from gazebio.training.data.splits import select_validation_recordings


class EyeSequences(NamedTuple):
    """Sequences of equal length at `ENCODER_RATE_HZ`."""

    eye_crops: EyeCrops  # (sequences * frames, ...): the sequences, concatenated
    valid_mask: Tensor  # (sequences, frames): the frames in which the track has gaze


class EyeIdentityDataModule(LightningDataModule):
    """An unbounded stream of `EyeSequences`. Each subject's last session, or else last recording, is held out.

    Args:
        root: A manifest of videos, or of gazebio tracks whose source videos can be found.
        people: Subjects per batch, each with two sequences.
        seconds: The maximum duration of a sequence.
    """

    def __init__(self, root: str, people: int = 5, seconds: float = 4.0) -> None:
        super().__init__()
        if people < 2:
            raise InputError(f"data.people={people} must be at least 2.")
        if seconds < 1:
            raise InputError(f"data.seconds={seconds} must be at least 1.")
        self.root = root
        self.subject_count = people
        self.frame_count = round(seconds * ENCODER_RATE_HZ)
        #: Each recording as a single sequence.
        self.sequences: dict[BiometricSample, EyeSequences] = {}

    def setup(self, stage: str) -> None:
        if self.sequences:
            return
        self.sequences = _load_sequences(self.root)
        samples_by_subject = group_by_subject(list(self.sequences))
        self.validation_samples = [
            sample
            for subject_samples in samples_by_subject.values()
            for sample in select_validation_recordings(subject_samples, min_training_count=1)
        ]
        self.training_samples = [sample for sample in self.sequences if sample not in self.validation_samples]
        if len(samples_by_subject) < 2 or not self.validation_samples:
            raise InputError(f"{self.root}: training requires two subjects, and two recordings of at least one.")
        min_length = min(self.sequences[sample].valid_mask.shape[1] for sample in self.training_samples)
        self.frame_count = min(self.frame_count, min_length)

    def train_dataloader(self) -> DataLoader:
        return DataLoader(InfiniteDataset(self.sample_batch), batch_size=None)

    def val_dataloader(self) -> DataLoader:
        """Return a loader with one placeholder batch; the validation step reads `sequences` directly."""
        return DataLoader([0])  # type: ignore[arg-type]

    def sample_batch(self) -> EyeSequences:
        """Return a batch whose sequences 2i and 2i + 1 are of one subject, from different sessions if possible."""
        subjects = list(group_by_subject(self.training_samples).values())
        segments = []
        for subject_samples in random.sample(subjects, min(self.subject_count, len(subjects))):
            first_sample = random.choice(subject_samples)
            other_session_samples = [sample for sample in subject_samples if sample.session != first_sample.session]
            second_sample = random.choice(other_session_samples or subject_samples)
            segments.append(self._sample_segment(first_sample))
            segments.append(self._sample_segment(second_sample))
        return EyeSequences(
            concatenate_eye_crops([segment.eye_crops for segment in segments]),
            torch.cat([segment.valid_mask for segment in segments]),
        )

    def _sample_segment(self, sample: BiometricSample) -> EyeSequences:
        """Return `frame_count` consecutive frames of a recording, from a random start."""
        eye_crops, valid_mask = self.sequences[sample]
        start = random.randrange(valid_mask.shape[1] - self.frame_count + 1)
        frame_slice = slice(start, start + self.frame_count)
        return EyeSequences(select_frames(eye_crops, frame_slice), valid_mask[:, frame_slice])


def _load_sequences(root: str) -> dict[BiometricSample, EyeSequences]:
    """Track or read each recording of the study at `root`, and return its eye crops."""
    reader = Reader(progress=True)
    model = GazeModel()
    samples = []
    sequences = []
    for result in reader.load_tracks(reader.list_recordings(root, require_subject=True)):
        track = result.unwrap()
        samples.append(BiometricSample.from_track(result.recording, track))
        sequences.append(_extract_sequence(model, result.recording, select_face_rows(track)))
    return dict(zip(normalize_labels(samples), sequences, strict=True))


def _extract_sequence(model: GazeModel, recording: Recording, track: Track) -> EyeSequences:
    """Return the eye crops of `track`, resampled to `ENCODER_RATE_HZ` by nearest frame."""
    eye_crops = extract_eye_crops(model, recording, track)
    indices, is_near = find_nearest_samples(track.timestamp_s, ENCODER_RATE_HZ)
    valid_mask = np.isfinite(track.gaze_deg[indices]).all(1) & is_near
    return EyeSequences(select_frames(eye_crops, torch.from_numpy(indices)), torch.from_numpy(valid_mask)[None])
