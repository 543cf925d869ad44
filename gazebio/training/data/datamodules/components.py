"""The data module of `experiment=identity_paper`."""

import torch
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader

from gazebio.errors import InputError
from gazebio.identity.samples import BiometricSample, group_by_subject
from gazebio.identity.settings import PaperRecipe
from gazebio.models.settings import GazeMethod
from gazebio.tracking.settings import TrackingSettings
from gazebio.training.data.splits import select_validation_recordings
from gazebio.training.data.studies import load_training_study


class ComponentsDataModule(LightningDataModule):
    """The recordings of the manifest `root`, in batches of indices into `training_samples`.

    Each subject's last session, or else last recording, is held out for validation if two recordings remain. Videos
    are tracked with the `gaze` method; for other tracking settings, run `gazebio infer` first.
    """

    def __init__(self, root: str, gaze: GazeMethod = PaperRecipe.gaze, batch_size: int = 512) -> None:
        super().__init__()
        self.root = str(root)
        self.gaze = gaze
        self.batch_size = batch_size
        self.training_samples: list[BiometricSample] = []
        self.validation_samples: list[BiometricSample] = []

    def setup(self, stage: str) -> None:
        if self.training_samples:
            return
        samples_by_subject = group_by_subject(load_training_study(self.root, TrackingSettings(gaze=self.gaze)))
        if max(map(len, samples_by_subject.values())) < 2:
            raise InputError(f"{self.root}: training requires two recordings of at least one subject.")
        for subject_samples in samples_by_subject.values():
            held_out = select_validation_recordings(subject_samples, min_training_count=2)
            self.validation_samples += held_out
            self.training_samples += [sample for sample in subject_samples if sample not in held_out]

    def train_dataloader(self) -> DataLoader:
        indices = torch.arange(len(self.training_samples))
        return DataLoader(indices, self.batch_size, shuffle=True)  # type: ignore[arg-type]

    def val_dataloader(self) -> DataLoader:
        """Return one dummy batch: the module validates on all recordings in a single step."""
        return DataLoader([0])  # type: ignore[arg-type]
