"""Tracking settings and their defaults."""

from dataclasses import dataclass
from typing import Literal

from gazebio.errors import InputError
from gazebio.io.regions import Region, check_region
from gazebio.io.video import DEFAULT_SEQUENCE_FPS
from gazebio.models.settings import CameraSettings, GazeMethod, Weights


@dataclass(frozen=True)
class TrackingSettings:
    """The models, camera and hardware with which recordings are tracked.

    `gaze` is "combined" for the gaze head's estimate from both eyes and the head pose, "learned" for the eye model's
    from each eye alone, or a sphere at a fixed offset in the head, for both eyes ("eyeball") or the right eye only
    ("paper"). `detector_px` is the longer side of the face detector's input. `sequence_fps` is the
    frame rate of image sequences. `stream` is the index of the video stream to read. `region` is left, top, right and
    bottom, as fractions of the upright frame: the viewer is the largest face whose center lies in it.
    """

    weights: Weights = Weights()
    camera: CameraSettings = CameraSettings()
    gaze: GazeMethod = "combined"
    detector_px: int = 320
    sequence_fps: float = DEFAULT_SEQUENCE_FPS
    device: str = "auto"
    precision: Literal["auto", "float32"] = "auto"
    stream: int = 0
    region: Region | None = None

    def __post_init__(self) -> None:
        if self.region is not None:
            check_region(self.region)
        if not 64 <= self.detector_px <= 2048:
            raise InputError(f"detector_px={self.detector_px} must be from 64 to 2048 pixels.")
        if self.stream < 0:
            raise InputError(f"stream={self.stream} must be at least 0, the index of the first video stream.")
        if not 0 < self.sequence_fps <= 10_000:
            raise InputError(f"sequence_fps={self.sequence_fps:g} must be a frame rate above 0 and at most 10000.")


@dataclass(frozen=True)
class JobSettings:
    """The output format, time range and parallelism of `infer`.

    A job processes every `shards`-th recording, starting at index `shard`.
    """

    format: Literal["csv", "parquet"] = "csv"
    start_s: float | None = None
    end_s: float | None = None
    workers: int | None = None
    overwrite: bool = False
    shard: int = 0
    shards: int = 1

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"workers={self.workers} must be at least 1; omit it to use every core.")
        if not 0 <= self.shard < self.shards:
            raise InputError(f"shard={self.shard} must be from 0 to shards - 1, and shards={self.shards}.")
        start_s = self.start_s or 0
        if start_s < 0:
            raise InputError(f"start_s={start_s} must be at least 0, the start of the recording.")
        if self.end_s is not None and self.end_s <= start_s:
            raise InputError(f"end_s={self.end_s} must be greater than start_s={start_s}.")
