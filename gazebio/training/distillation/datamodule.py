"""The data module of a face model that has a teacher."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gazebio.geometry.crop_transforms import estimate_face_transform
from gazebio.io.tensors import WEIGHTS_DIRECTORY
from gazebio.training.data.datamodules.landmarks import LandmarkDataModule
from gazebio.training.data.samples import ImageSample
from gazebio.training.data.sources import DataSource
from gazebio.training.distillation.hard_negatives import mine_hard_negatives
from gazebio.training.distillation.profile_synthesis import synthesize_profiles

MIN_FACE_WIDTH_PX = 36


class FaceDistillationDataModule(LandmarkDataModule):
    """Adds training faces that the landmark datasets lack. Validation uses only the published labels.

    Each box of a source with boxes becomes a face without landmarks, which `model.teacher` labels. A `rooms` source
    gains the hard negatives of the shipped models.

    Args:
        profile_share: The sampling weight of an additional source of profiles, synthesized from the first source.
        **kwargs: The arguments of `LandmarkDataModule`.
    """

    def __init__(self, profile_share: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.profile_weight = profile_share
        self.has_synthetic_samples = False

    def validate_sample(self, sample: ImageSample, source: DataSource) -> ImageSample:
        return sample if len(sample.boxes) else super().validate_sample(sample, source)

    def preprocess_samples(self, samples: list[ImageSample], source: DataSource) -> list[ImageSample]:
        if not any(len(sample.boxes) for sample in samples):
            return super().preprocess_samples(samples, source)
        return [
            ImageSample(photo.image_path, photo.subject, crop_transform=estimate_face_transform(box, self.size))
            for photo in samples
            for box in photo.boxes
            if box[2] - box[0] >= MIN_FACE_WIDTH_PX
        ]

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if self.has_synthetic_samples:
            return
        self.has_synthetic_samples = True
        for source, samples in zip(self.sources, self.training_samples, strict=True):
            if source.format == "rooms":
                samples.extend(list(mine_hard_negatives(WEIGHTS_DIRECTORY / "face.safetensors", samples)))
        if self.profile_weight:
            self._profile_directory = TemporaryDirectory()  # Deleted when this data module is garbage-collected.
            profiles = synthesize_profiles(self.training_samples[0], self.size, Path(self._profile_directory.name))
            self.training_samples.append(list(profiles))
            self.sources.append(replace(self.sources[0], share=self.profile_weight))
