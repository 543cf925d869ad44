"""The settings of `GazeModel`: its weights files, its camera and its gaze method."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from gazebio.errors import InputError
lazy from gazebio.geometry.camera import Camera
lazy from gazebio.io.calibration import read_camera_calibration
lazy from gazebio.io.tensors import resolve_weights_path

#: The import paths, as MODULE.CLASS, of the user's own backbones that weights files may use.
BackboneNames = str | tuple[str, ...] | None
GazeMethod = Literal["combined", "learned", "eyeball", "paper"]

MAX_ASPECT_RATIO_ERROR = 0.01  # relative, between a calibration and the frames
MAX_PRINCIPAL_POINT_OFFSET = 0.15  # from the image's center, as a fraction of its width


def list_backbone_names(backbone_names: BackboneNames) -> list[str]:
    return [backbone_names] if isinstance(backbone_names, str) else list(backbone_names or ())


@dataclass(frozen=True)
class Weights:
    """The weights files, or the directories of the runs or sweeps that trained them. None selects the shipped file.

    `backbone` names the class of each user-defined backbone in these files, which they cannot import themselves.
    """

    detector: Path | None = None
    face: Path | None = None
    eye: Path | None = None
    backbone: BackboneNames = None

    def resolve_paths(self) -> dict[str, Path]:
        """Return the paths for "detector", "face" and "eye", with the shipped files substituted for None."""
        paths = {"detector": self.detector, "face": self.face, "eye": self.eye}
        return {kind: resolve_weights_path(path, kind) for kind, path in paths.items()}


class CalibratedIntrinsics(NamedTuple):
    """The contents of a camera calibration file."""

    image_size: tuple[int, int] | None  # width, height
    pinhole_px: tuple[float, float, float, float]  # fx, fy, cx, cy
    distortion: tuple[float, ...]


@dataclass(frozen=True)
class CameraSettings:
    """The camera's intrinsics. Without `fov_deg` or `calibration`, the focal length is OpenFace's default.

    Attributes:
        fov_deg: The horizontal field of view.
        calibration: The path of a camera calibration file, which describes unmirrored frames.
        mirrored: Whether the recording is mirrored. Its frames are then flipped horizontally before tracking.
    """

    fov_deg: float | None = None
    calibration: Path | None = None
    mirrored: bool = False

    def __post_init__(self) -> None:
        if self.fov_deg is not None and self.calibration is not None:
            raise InputError("camera.fov_deg and camera.calibration are mutually exclusive; set only one of them.")
        if self.fov_deg is not None and not 5 <= self.fov_deg <= 170:
            raise InputError(
                f"camera.fov_deg={self.fov_deg:g}: the horizontal field of view must be from 5 to 170 degrees."
            )

    def read_calibration(self) -> CalibratedIntrinsics | None:
        """Return the contents of the file `calibration`, or None if there is none."""
        if self.calibration is None:
            return None
        matrix, distortion, image_size = read_camera_calibration(Path(self.calibration))
        (fx, _, cx), (_, fy, cy), _ = matrix.tolist()
        return CalibratedIntrinsics(image_size, (fx, fy, cx, cy), tuple(distortion.tolist()))

    def create_camera(self, width: int, height: int, calibration: CalibratedIntrinsics | None = None) -> Camera:
        """Return the intrinsics for frames of `width` x `height`, rescaling a calibration of another resolution.

        Passing the result of `read_calibration` as `calibration` avoids reading the file.
        """
        calibration = calibration or self.read_calibration()
        if calibration is None:
            return Camera.from_image_size(width, height, self.fov_deg)
        camera = Camera(*(calibration.image_size or (width, height)), *calibration.pinhole_px, calibration.distortion)
        aspect_ratio_error = abs(camera.width * height / (camera.height * width) - 1)
        # If the file has no image size, an off-center principal point is the only sign of another resolution.
        principal_point_offset = abs(camera.cx / camera.width - 0.5)
        if aspect_ratio_error > MAX_ASPECT_RATIO_ERROR or principal_point_offset > MAX_PRINCIPAL_POINT_OFFSET:
            raise InputError(
                f"{self.calibration}: camera.calibration does not match frames of {width}x{height}; "
                "calibrate in the recording's capture mode, and store image_width and image_height in the file."
            )
        return camera.resize(width, height)


@dataclass(frozen=True)
class ModelExportSettings:
    """The model that `export_model` writes, its `format`, and the `width` and `height` of the frames that it takes."""

    weights: Weights = Weights()
    camera: CameraSettings = CameraSettings()
    gaze: GazeMethod = "combined"
    format: Literal["pt2", "onnx"] = "pt2"
    width: int = 1280
    height: int = 720
    overwrite: bool = False

    def __post_init__(self) -> None:
        if self.format not in ("pt2", "onnx"):
            raise InputError(f"format={self.format} is unknown; choose pt2 or onnx.")
        if not (32 <= self.width <= 8192 and 32 <= self.height <= 8192):
            raise InputError(f"width={self.width} and height={self.height} must each be from 32 to 8192 pixels.")
