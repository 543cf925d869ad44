"""The data module for fine-tuning gaze on recordings of subjects who look at known targets."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader

from gazebio.analysis.projection import compute_target_gaze_deg
from gazebio.analysis.settings import Screen
from gazebio.errors import InputError
from gazebio.geometry.angles import compute_gaze_vectors
from gazebio.geometry.crop_transforms import compose_affine, create_crop_transform
from gazebio.geometry.crops import ImageBatch
from gazebio.io.labels import normalize_label
from gazebio.io.manifest import Recording, read_manifest
from gazebio.io.results import RecordingResult
from gazebio.io.targets import read_targets
from gazebio.io.tracks import Track
from gazebio.models.gaze import EyeCrops, GazeModel
from gazebio.models.settings import CameraSettings, Weights
from gazebio.study.calibration import get_calibration_source
from gazebio.study.reader import Reader
from gazebio.tracking.settings import TrackingSettings
from gazebio.training.data.batches import GazeTargetBatch, select_rows
from gazebio.training.data.datasets import draw_seed
from gazebio.training.data.eye_crops import concatenate_eye_crops, extract_eye_crops, select_face_rows
from gazebio.training.data.jitter import CropJitter
from gazebio.training.data.splits import select_validation_subjects
from gazebio.training.instantiation import call_validated

logger = logging.getLogger(__name__)

# A split by time holds out several intervals, so that training still covers the screen and any change of lighting.
MAX_VALIDATION_INTERVAL_COUNT = 3
MIN_SPLIT_PERIOD_S = 8.0
SPLIT_MARGIN_S = 0.5  # Adjacent frames are near duplicates, so neither split uses this margin around an interval.


class TargetFrames(NamedTuple):
    """The frames of one recording. `gaze` (frames, 3) points at the target, and is NaN in a blink or without one."""

    subject: str
    timestamp_s: np.ndarray
    eye_crops: EyeCrops
    gaze: Tensor


class GazeTargetDataModule(LightningDataModule):
    """Batches with the fields of `EyeCrops` and the target `gaze` (batch, 3).

    Args:
        root: A manifest. Rows without `targets` are skipped.
        screen: The arguments of a `Screen`.
        camera: The arguments of `CameraSettings`.
        weights: The arguments of the `Weights` with which the recordings are tracked.
        validate: The fraction of subjects to hold out, or their names. In a split by time, the fraction of each
            recording.
        split: "person" holds out subjects, and "time" intervals. A single subject is always split by time.
        jitter: The arguments of the `CropJitter` for training crops.
        frames: The maximum number of frames per recording, evenly spaced.
        batch_size: Frames per batch and process.
    """

    def __init__(
        self,
        root: str,
        screen: Mapping[str, Any],
        camera: Mapping[str, Any] | None = None,
        weights: Mapping[str, Any] | None = None,
        validate: list[str] | float = 0.2,
        split: Literal["person", "time"] = "person",
        jitter: Mapping[str, Any] | None = None,
        frames: int = 3000,
        batch_size: int = 32,
    ) -> None:
        super().__init__()
        if min(frames, batch_size) < 1:
            raise InputError(f"data.frames={frames} and data.batch_size={batch_size} must both be at least 1.")
        if not isinstance(validate, list) and not 0 < validate < 1:
            raise InputError(f"data.validate={validate} must be between 0 and 1, or subjects as in [p01,p07].")
        self.root = Path(root)
        self.screen = call_validated(Screen, screen, "screen")
        self.screen.size_px  # noqa: B018 - Raises for a screen without a size, before any video is tracked.
        camera_settings = call_validated(CameraSettings, camera or {}, "camera")
        self.tracking = TrackingSettings(call_validated(Weights, weights or {}, "data.weights"), camera_settings)
        self.jitter = call_validated(CropJitter, jitter or {}, "data.jitter")
        self.validate = validate
        self.split = split
        self.max_frame_count = frames
        self.batch_size = batch_size

    def prepare_data(self) -> None:
        self.setup("fit")

    def setup(self, stage: str) -> None:
        if hasattr(self, "training_frames"):
            return
        target_recordings = _list_target_recordings(self.root)
        subjects = {normalize_label(recording.subject) for recording, _ in target_recordings}
        validation_subjects = self._select_validation_subjects(subjects)
        recordings = list(self._load_frames(target_recordings))

        eye_crops = concatenate_eye_crops([recording.eye_crops for recording in recordings])
        frames = cast(GazeTargetBatch, eye_crops._asdict())
        frames["gaze"] = torch.cat([recording.gaze for recording in recordings])
        target_mask = frames["gaze"].isfinite().all(1)
        mask_pairs = [self.compute_split_masks(recording, validation_subjects) for recording in recordings]
        training_mask, validation_mask = torch.from_numpy(np.concatenate(mask_pairs, axis=1))

        training_count = int((training_mask & target_mask).sum())
        validation_count = int((validation_mask & target_mask).sum())
        if not training_count or not validation_count:
            raise InputError(
                f"{self.root}: too few frames with a target ({training_count} for training, {validation_count} for "
                "validation); use longer recordings."
            )
        # Training keeps the frames without a target, which still contribute to the self-distillation loss.
        self.training_frames = select_rows(frames, training_mask)
        self.validation_frames = select_rows(frames, validation_mask & target_mask)
        split_text = (
            f"{len(validation_subjects)} of {len(subjects)} subjects" if validation_subjects else "split by time"
        )
        logger.info("Training: %d frames. Validation: %d frames, %s.", training_count, validation_count, split_text)

    def train_dataloader(self) -> DataLoader[Any]:
        def collate_batch(indices: list[int]) -> GazeTargetBatch:
            return self.apply_jitter(select_rows(self.training_frames, indices))

        indices: Any = range(len(self.training_frames["gaze"]))
        return DataLoader(indices, self.batch_size, shuffle=True, collate_fn=collate_batch)

    def val_dataloader(self) -> DataLoader[Any]:
        rank, world_size = (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)
        indices: Any = range(rank, len(self.validation_frames["gaze"]), world_size)
        return DataLoader(indices, self.batch_size, collate_fn=partial(select_rows, self.validation_frames))

    def apply_jitter(self, frames: GazeTargetBatch) -> GazeTargetBatch:
        """Return `frames` with jittered crops and matching transforms.

        Without jitter, the model could infer the target from the eye's position in its crop.
        """
        crops = frames["crops"].flatten(0, 1).numpy()
        crop_count, height, width = crops.shape
        crop_size = (width, height)
        jitter_transforms = self.jitter.sample_transforms(np.random.default_rng(draw_seed()), crop_count, crop_size)

        identity_crop = create_crop_transform((np.array(crop_size) - 1) / 2, 1.0)
        crop_transforms = compose_affine(identity_crop, jitter_transforms)
        jittered_crops = ImageBatch.from_array(crops).warp_crops(crop_transforms, crop_size)

        def compose_with_jitter(transforms: Tensor) -> Tensor:
            composed = compose_affine(transforms.flatten(0, 1).numpy(), jitter_transforms)
            return torch.from_numpy(composed).float().unflatten(0, (-1, 2))

        return frames | {
            "crops": jittered_crops.unflatten(0, (-1, 2)),
            "crop_transforms": compose_with_jitter(frames["crop_transforms"]),
            "ray_transforms": compose_with_jitter(frames["ray_transforms"]),
        }

    def compute_split_masks(
        self, frames: TargetFrames, validation_subjects: set[str] | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the training and validation masks of one recording; `validation_subjects=None` splits it by time.

        A split by time divides the recording into equal periods and holds out the centre of each.
        """
        times_s = frames.timestamp_s
        if validation_subjects is not None:
            validation_mask = np.full(len(times_s), frames.subject in validation_subjects)
            return ~validation_mask, validation_mask
        if isinstance(self.validate, list):
            raise InputError(f"data.validate={self.validate} lists subjects, but a split by time requires a fraction.")

        duration_s = np.ptp(times_s)
        period_count = np.clip(duration_s // MIN_SPLIT_PERIOD_S, 1, MAX_VALIDATION_INTERVAL_COUNT)
        period_s = max(duration_s, SPLIT_MARGIN_S) / period_count
        distance_to_center_s = np.abs((times_s - times_s[0]) % period_s - period_s / 2)
        distance_to_interval_s = distance_to_center_s - self.validate * period_s / 2
        return distance_to_interval_s > SPLIT_MARGIN_S, distance_to_interval_s <= 0

    def _select_validation_subjects(self, subjects: set[str]) -> set[str] | None:
        """Return the subjects to hold out, or None for a split by time."""
        if self.split == "time" or len(subjects) == 1:
            return None
        if "" in subjects:
            raise InputError(f"{self.root}: `subject` is empty in some rows; set it, or set data.split=time.")
        if not isinstance(self.validate, list):
            return select_validation_subjects(subjects, self.validate)
        named_subjects = set(map(normalize_label, self.validate))
        if not named_subjects or not named_subjects < subjects:
            raise InputError(
                f"data.validate={self.validate} must be a non-empty proper subset of the subjects: "
                f"{', '.join(sorted(subjects))}."
            )
        return named_subjects

    def _load_frames(self, target_recordings: list[tuple[Recording, Path]]) -> Iterator[TargetFrames]:
        """Track each recording, and yield its frames with a face from the first target to the last."""
        schedules = {targets_path: read_targets(targets_path) for _, targets_path in target_recordings}
        model = GazeModel(self.tracking.weights, self.tracking.camera)
        entries: list[RecordingResult[Track]] = [RecordingResult(recording) for recording, _ in target_recordings]
        results = Reader(self.tracking, progress=True).load_tracks(entries)

        for (recording, targets_path), result in zip(target_recordings, results, strict=True):
            schedule = schedules[targets_path]
            track = select_face_rows(result.unwrap())
            target_mask = np.isfinite(schedule.get_positions(track.timestamp_s)[0]).all(1)
            if not target_mask.any():
                raise InputError(
                    f"{recording.location}: no face was tracked while a target of {targets_path} was shown."
                )
            start_s, end_s = track.timestamp_s[target_mask][[0, -1]]
            indices = np.flatnonzero((track.timestamp_s >= start_s) & (track.timestamp_s <= end_s))
            stride = ceil(len(indices) / self.max_frame_count)
            track = track.select_rows(indices[::stride])

            targets_px = schedule.get_positions(track.timestamp_s)[0]
            target_gaze_deg = compute_target_gaze_deg(track, targets_px, self.screen)
            target_gaze_deg = np.where(np.isfinite(track.gaze_deg), target_gaze_deg, np.nan)
            yield TargetFrames(
                normalize_label(recording.subject),
                track.timestamp_s,
                extract_eye_crops(model, recording, track),
                torch.from_numpy(compute_gaze_vectors(target_gaze_deg)).float(),
            )


def _list_target_recordings(manifest_path: Path) -> list[tuple[Recording, Path]]:
    """Return each distinct recording in which targets were shown, with the path of its target table.

    Targets may lie outside a row's interval, so a recording is used whole. Only one that shows several subjects keeps
    the intervals of its rows, which tell the subjects apart.
    """
    recordings = read_manifest(manifest_path)
    subjects_by_path = defaultdict(set)
    for recording in recordings:
        subjects_by_path[recording.path].add(normalize_label(recording.subject))

    target_recordings = {}
    for recording in recordings:
        calibration = get_calibration_source(recording, None, None)
        if not calibration or not calibration.targets_path:
            continue
        path = calibration.recording_path
        if path != recording.path:
            recording = replace(recording, path=path, name=path.name, start_s=None, end_s=None)
        elif len(subjects_by_path[path]) == 1:
            recording = replace(recording, start_s=None, end_s=None)
        key = path, calibration.targets_path, recording.start_s, recording.end_s
        target_recordings[key] = recording, calibration.targets_path
    if not target_recordings:
        raise InputError(f'{manifest_path}: no row has the path of a target table in a column "targets".')
    return list(target_recordings.values())
