"""Lightning modules, data modules and the training loop.

The names exported here are the stable `_target_` paths of experiment files, such as `gazebio.training.LandmarkModule`,
and the types that a user's dataset, callback or module handles.
"""

lazy from gazebio.training.data.batches import DetectionBatch, GazeTargetBatch, LandmarkBatch
lazy from gazebio.training.data.datamodules.components import ComponentsDataModule
lazy from gazebio.training.data.datamodules.detection import DetectionDataModule
lazy from gazebio.training.data.datamodules.eye_identity import EyeIdentityDataModule
lazy from gazebio.training.data.datamodules.gaze_targets import GazeTargetDataModule
lazy from gazebio.training.data.datamodules.identity import IdentityDataModule
lazy from gazebio.training.data.datamodules.landmarks import LandmarkDataModule
lazy from gazebio.training.data.samples import ImageSample
lazy from gazebio.training.distillation.datamodule import FaceDistillationDataModule
lazy from gazebio.training.modules.components import ComponentsModule
lazy from gazebio.training.modules.detector import DetectorModule
lazy from gazebio.training.modules.eye_identity import EyeIdentityModule
lazy from gazebio.training.modules.gaze import GazeModule
lazy from gazebio.training.modules.identity import IdentityModule
lazy from gazebio.training.modules.landmarks import LandmarkModule
lazy from gazebio.training.modules.optimizer import Muon
lazy from gazebio.training.modules.schedules import CosineSchedule, TrapezoidSchedule
lazy from gazebio.training.weight_average import WeightAverage

__all__ = [
    "ComponentsDataModule",
    "ComponentsModule",
    "CosineSchedule",
    "DetectionBatch",
    "DetectionDataModule",
    "DetectorModule",
    "EyeIdentityDataModule",
    "EyeIdentityModule",
    "FaceDistillationDataModule",
    "GazeModule",
    "GazeTargetBatch",
    "GazeTargetDataModule",
    "IdentityDataModule",
    "IdentityModule",
    "ImageSample",
    "LandmarkBatch",
    "LandmarkDataModule",
    "LandmarkModule",
    "Muon",
    "TrapezoidSchedule",
    "WeightAverage",
]
