"""The settings of `gazebio test`, other than the experiment's `data`."""

from dataclasses import dataclass
from typing import Literal

from gazebio.errors import InputError
from gazebio.models.settings import Weights

Split = Literal["auto", "all", "validation"]


@dataclass(frozen=True)
class ScoringSettings:
    """The weights to score, and the protocol.

    Attributes:
        weights: The weights files. The experiment's `model.kind` selects the one that is scored.
        split: "auto" scores each source's test split, or the whole source if it has none. "all" scores every sample,
            and "validation" the subjects that `gazebio train` holds out with the same `data`.
        crop: Whether a face is cropped around its "labels", as in validation, or from the "detector", as in tracking.
        remove_offset: Whether to subtract one pixel offset, the median over all faces, from the face landmarks.
        detector_px: The longer side of the detector's input.
        min_face_px: The width below which the detector's metrics ignore a face.
        device: "auto", "cpu", "cuda" or "cuda:N".
    """

    weights: Weights = Weights()
    split: Split = "auto"
    crop: Literal["labels", "detector"] = "labels"
    remove_offset: bool = False
    detector_px: int = 320
    min_face_px: float = 28
    device: str = "auto"

    def __post_init__(self) -> None:
        if not 64 <= self.detector_px <= 2048:
            raise InputError(f"detector_px={self.detector_px} must be from 64 to 2048 pixels.")
        if self.min_face_px < 0:
            raise InputError(f"min_face_px={self.min_face_px:g} must be at least 0.")
