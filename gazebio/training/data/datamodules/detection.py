"""The data module for the face detector."""

from collections.abc import Sequence

from gazebio.training.data.datamodules.images import ImageDataModule
from gazebio.training.data.datasets import BatchDataset
from gazebio.training.data.detection_dataset import DetectionDataset
from gazebio.training.data.samples import ImageSample
from gazebio.training.data.sources import DataSource


class DetectionDataModule(ImageDataModule):
    """Scenes with face boxes, in the batches of `DetectionDataset`."""

    def validate_sample(self, sample: ImageSample, source: DataSource) -> ImageSample:
        if not sample.is_exhaustive and not len(sample.boxes):
            raise ValueError(f"format={source.format} has no boxes; use wider or coco_boxes for the detector")
        return super().validate_sample(sample, source)

    def build_dataset(
        self, samples_by_source: Sequence[Sequence[ImageSample]], source_weights: Sequence[float] | None
    ) -> BatchDataset:
        return DetectionDataset(samples_by_source, source_weights, self.batch_size)
