"""The labelled image sample that every dataset reader yields."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np


@dataclass(frozen=True, eq=False)
class ImageSample:
    """One face, eye or scene. A label that the dataset lacks is None, and an unlabelled landmark is NaN.

    Attributes:
        image_path: The image file.
        subject: The group that a training/validation split keeps together.
        points: Landmarks (points, 2) in image pixels.
        points_3d: Landmarks (points, 3) in camera axes.
        crop_transform: Affine map (2, 3) from crop to image pixels. A mirrored one shows a right eye as a left eye.
        gaze: Gaze vector (3,) in the image's axes, with z along the ray from the camera to the eye.
        head_direction: The direction (3,) in which the head faces, in the axes of `gaze`.
        iris_center_px: The iris center (2,) in image pixels, where it is labelled without the iris's landmarks.
        pair_id: Equal for the two eyes of one face in one frame, exactly one of which has a mirrored crop.
        has_black_border: Whether the image is black outside a rectangle, whose edge the crops then repeat.
        is_present: Whether the crop contains a face or an eye; False for a hard negative.
        is_open: Whether the eye is open.
        boxes: Face boxes (boxes, 4) as left, top, right, bottom in image pixels.
        ignored_boxes: Regions (boxes, 4) that count as neither face nor background.
        is_exhaustive: Whether the boxes cover every face, so that the rest of the image is background.
        label_location: File and line of the label, if it is stored apart from the image.
    """

    image_path: Path
    subject: str
    points: np.ndarray | None = None
    points_3d: np.ndarray | None = None
    crop_transform: np.ndarray | None = None
    gaze: np.ndarray | None = None
    head_direction: np.ndarray | None = None
    iris_center_px: np.ndarray | None = None
    pair_id: str = ""
    has_black_border: bool = False
    is_present: bool = True
    is_open: bool | None = None
    boxes: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))
    ignored_boxes: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))
    is_exhaustive: bool = False
    label_location: str = ""

    @property
    def location(self) -> str:
        """The location that error messages give for this sample."""
        return self.label_location or str(self.image_path)


@dataclass(frozen=True, eq=False)
class FaceGazeSample(ImageSample):
    """An image of a face whose eyes are yet to be located, with one of these labels.

    Attributes:
        gaze_deg: Yaw and pitch (2,) in camera axes, as in a track.
        target_px: The point (2,) on the screen at which the subject looks.
    """

    gaze_deg: np.ndarray | None = None
    target_px: np.ndarray | None = None
