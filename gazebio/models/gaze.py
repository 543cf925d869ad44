"""`GazeModel`, the whole pipeline from frames to gaze.

In every array with an axis of two eyes, the eye on the image's left is first.
"""

from typing import NamedTuple, Self, get_args

import numpy as np
import torch
from torch import Tensor, nn

from gazebio.errors import InputError, suggest_choice
from gazebio.geometry.arrays import (
    Array,
    cast_like,
    compute_centroid,
    dot,
    get_namespace,
    normalize_vector,
    select_by_mask,
    sigmoid,
)
from gazebio.geometry.camera import Camera
from gazebio.geometry.crop_transforms import compute_eye_pair_transforms, map_points_to_image
from gazebio.geometry.crops import ImageBatch
from gazebio.geometry.gaze import (
    backproject_to_ray,
    compute_crop_axes,
    compute_eyeball_gaze,
    compute_mean_gaze_angles_rad,
    locate_eyeball_center_mm,
    rotate_gaze,
)
from gazebio.geometry.pose import Pose, solve_pnp
from gazebio.models.clnf import CLNF, LandmarkFit, decode_eye_extras
from gazebio.models.devices import disable_autocast, is_host_tensor
from gazebio.models.face_search import MIN_CONFIDENCE
from gazebio.models.head_shape import load_head_shape
from gazebio.models.inputs import Boxes, check_frames, convert_boxes, convert_to_grayscale
from gazebio.models.largest_face import locate_faces, use_running_statistics
from gazebio.models.scheme import EYE_28, FACE_68, IRIS, PUPIL
from gazebio.models.settings import CameraSettings, GazeMethod, Weights
from gazebio.models.ssd import SSD

# The thresholds for a valid eye.
MIN_OPENNESS = 0.5
MIN_QUALITY = 0.3
#: The quality below which an eye counts as occluded.
OCCLUDED_QUALITY = 0.1
#: The range of the sine of head yaw in which the head is clearly rotated, but the nose does not yet occlude an eye.
MODERATE_YAW_SINES = (0.25, 0.75)


class EyeCrops(NamedTuple):
    """The input of the eye stage. The first eye's crop is mirrored."""

    crops: Tensor  # (batch, 2, height, width)
    crop_transforms: Array  # (batch, 2, 2, 3), from crop pixels to frame pixels
    ray_transforms: Array  # (batch, 2, 2, 3), from crop pixels to (x/z, y/z), so that a batch can mix cameras
    rotation: Array  # (batch, 3, 3), of the head
    translation_mm: Array  # (batch, 3), of the head


class EyeEstimates(NamedTuple):
    """The output of the eye stage."""

    gaze: Array  # (batch, 2, 3), unit vectors in camera axes; finite, but meaningless outside `valid_mask`
    valid_mask: Array  # (batch, 2)
    points_px: Array  # (batch, 2, 28, 2), in the frame
    openness: Array  # (batch, 2), from 0 to 1
    quality: Array  # (batch, 2), the eye model's confidence, from 0 to 1
    axes: Array  # (batch, 2, 3, 3), from each crop's axes to camera axes
    features: Array  # (batch, 2, 128), from which the eye model regresses gaze


class GazeOutput(NamedTuple):
    """The output of `GazeModel`. For a frame without a face, `confidence` is 0 and all other fields are NaN."""

    gaze_deg: Tensor  # (batch, 2), yaw and pitch of the valid eyes' mean gaze, positive to the image's right and down
    gaze: Tensor  # (batch, 2, 3), a unit vector for each eye; NaN if the eye is closed or its quality is too low
    face_px: Tensor  # (batch, points, 2)
    eyes_px: Tensor  # (batch, 2, 28, 2)
    rotation: Tensor  # (batch, 3, 3), of the head
    translation_mm: Tensor  # (batch, 3), of the head
    openness: Tensor  # (batch, 2)
    quality: Tensor  # (batch, 2)
    confidence: Tensor  # (batch,)


class GazeModel(nn.Module):
    """Face detection, face landmarks, head pose, eye landmarks and gaze, for each frame independently.

    The output is differentiable with respect to both landmark models. The module starts in evaluation mode. Its stages,
    `estimate_head_pose`, `crop_eyes` and `estimate_eyes`, accept tensors or NumPy arrays and return the same type.

    Args:
        weights: The weights files of the `detector`, `face` and `eye` submodules.
        camera: The camera's intrinsics.
        gaze: The gaze method. "combined" is the gaze head's estimate from both eyes and the head pose, "learned" is
            the eye model's estimate from each eye alone, "eyeball" intersects the ray through the pupil with a sphere,
            and "paper" does so for the subject's right eye only. Without a gaze head, "combined" equals "learned".
    """

    head_points_mm: Tensor  # (68, 3), the mean 3D head

    def __init__(
        self, weights: Weights = Weights(), camera: CameraSettings = CameraSettings(), gaze: GazeMethod = "combined"
    ) -> None:
        super().__init__()
        if gaze not in get_args(GazeMethod):
            raise InputError(f"gaze={gaze} is unknown. {suggest_choice(str(gaze), get_args(GazeMethod))}")
        self.camera = camera
        self._calibration = camera.read_calibration()  # a compiled `forward` cannot read a file
        self.gaze_method = gaze
        paths = weights.resolve_paths()
        self.detector = SSD.load(paths["detector"], "detector", weights.backbone)
        self.face = CLNF.load(paths["face"], "face", weights.backbone)
        self.eye = CLNF.load(paths["eye"], "eye", weights.backbone)
        if len(self.face.scheme.corners) != 4 or len(self.face.scheme.head) < 6:
            raise InputError(
                f"{paths['face']}: a face model's scheme needs 4 `corners` and at least 6 `head` correspondences, "
                f"but has {len(self.face.scheme.corners)} and {len(self.face.scheme.head)}."
            )
        if len(self.eye.scheme) != len(EYE_28) or self.eye.settings["extras"] != 3:
            raise InputError(
                f"{paths['eye']}: an eye model needs {len(EYE_28)} points and extras=3 (gaze and openness), "
                f"but has {len(self.eye.scheme)} points and extras={self.eye.settings['extras']}."
            )
        self.register_buffer("head_points_mm", load_head_shape().mean, persistent=False)
        # `torch.compile` cannot resolve a `lazy import`, so these calls resolve the two that `forward` depends on.
        get_namespace(self.head_points_mm)
        CameraSettings().create_camera(*self.face.size)
        self.eval()

    def forward(self, frames: Tensor, boxes: Boxes | None = None) -> GazeOutput:
        """Return gaze, landmarks and head pose for RGB or grayscale `frames` (batch, 3 or 1, height, width).

        Values range from 0 to 255 or, for floating-point frames, from 0 to 1. `boxes` (batch, 4: left, top, right,
        bottom) locate the faces, with NaN or an empty box for no face. Without them, each frame's largest face is
        detected. If `camera.mirrored` is set, boxes and results refer to the flipped frame.
        """
        check_frames(frames, self.head_points_mm)
        if frames.shape[0] == 0:
            with use_running_statistics(self):
                placeholder_output = self(frames.new_zeros(1, *frames.shape[1:]))
            return GazeOutput(*(field[:0] for field in placeholder_output))
        boxes = None if boxes is None else convert_boxes(boxes, frames)
        grayscale = convert_to_grayscale(frames)
        grayscale = grayscale.flip(-1) if self.camera.mirrored else grayscale
        # On the CPU, OpenCV warps the crops that need no gradient, several times as fast as PyTorch.
        differentiable_images = images = ImageBatch.from_array(grayscale)
        if is_host_tensor(grayscale) and not grayscale.requires_grad:
            images = ImageBatch.from_array(grayscale.numpy())
        # The search runs without gradients, so an image pyramid that it cached would be detached from `frames`.
        search_images = ImageBatch.from_array(grayscale.detach()) if grayscale.requires_grad else images

        face_transforms, has_face = locate_faces(self.detector, self.face, search_images, boxes)
        face_fit = self.face(images.warp_crops(face_transforms, self.face.size))
        with disable_autocast(frames):
            face_px = map_points_to_image(face_fit.points_px, face_transforms)
        camera = self.camera.create_camera(*images.size, self._calibration)
        eye_crops = self.crop_eyes(differentiable_images if face_px.requires_grad else images, face_px, camera)
        eyes = self.mask_eyes_outside_frame(self.estimate_eyes(eye_crops), images)

        has_face = has_face & (face_fit.confidence >= MIN_CONFIDENCE)
        gaze_deg = compute_mean_gaze_angles_rad(eyes.gaze, eyes.valid_mask).rad2deg()
        return GazeOutput(
            gaze_deg=_fill_with_nan(gaze_deg, has_face),
            gaze=_fill_with_nan(eyes.gaze, eyes.valid_mask & has_face[:, None]),
            face_px=_fill_with_nan(face_px, has_face),
            eyes_px=_fill_with_nan(eyes.points_px, has_face),
            rotation=_fill_with_nan(eye_crops.rotation, has_face),
            translation_mm=_fill_with_nan(eye_crops.translation_mm, has_face),
            openness=_fill_with_nan(eyes.openness, has_face),
            quality=_fill_with_nan(eyes.quality, has_face),
            confidence=face_fit.confidence * has_face,
        )

    def train(self, mode: bool = True) -> Self:
        """Set the mode of the landmark models. The detector gets no gradients, and stays in evaluation mode."""
        super().train(mode)
        self.detector.eval()
        return self

    def estimate_head_pose(self, face_px: Array, camera: Camera) -> Pose:
        """Return the head pose in camera axes and millimeters, for the face landmarks `face_px` (batch, points, 2)."""
        landmark_indices, head_indices = map(list, zip(*self.face.scheme.head, strict=True))
        with disable_autocast(self.head_points_mm):
            object_points_mm = cast_like(self.head_points_mm, face_px)[head_indices]
            return solve_pnp(object_points_mm, camera.normalize_points(face_px[:, landmark_indices]))

    def crop_eyes(self, images: ImageBatch, face_px: Array, camera: Camera, pose: Pose | None = None) -> EyeCrops:
        """Return the eye stage's input for `face_px` (batch, points, 2). If `pose` is None, it is estimated."""
        crop_transforms = compute_eye_pair_transforms(face_px[:, list(self.face.scheme.corners)], self.eye.size)
        crops = images.warp_crops(crop_transforms, self.eye.size)
        ray_transforms = camera.normalize_crop_transforms(crop_transforms)
        rotation, translation_mm = pose or self.estimate_head_pose(face_px, camera)
        return EyeCrops(crops, crop_transforms, ray_transforms, rotation, translation_mm)

    def estimate_eyes(self, eye_crops: EyeCrops) -> EyeEstimates:
        """Return each eye's landmarks, gaze, openness and quality. The batch may mix frames of several recordings."""
        xp = get_namespace(eye_crops.crop_transforms)
        crops = eye_crops.crops.flatten(0, 1)
        fit = self.eye.fit_numpy(crops) if xp is np else self.eye(crops)
        crop_points_px, quality, extras, features = (field.reshape(-1, 2, *field.shape[1:]) for field in fit)
        with disable_autocast(crops):
            openness = sigmoid(decode_eye_extras(extras)[1])
            valid_mask = (openness >= MIN_OPENNESS) & (quality >= MIN_QUALITY) & ~_is_half_occluded(quality, eye_crops)
            gaze, crop_axes = self._estimate_gaze(fit, valid_mask, eye_crops)
            valid_mask = valid_mask & xp.isfinite(gaze[..., 0])
            if self.gaze_method == "paper":  # only the subject's right eye, which is on the image's left
                valid_mask[:, 1] = False
            points_px = map_points_to_image(crop_points_px, eye_crops.crop_transforms)
        # The first eye was fitted in a mirrored crop, so its points are in mirrored order.
        points_px = xp.concat([points_px[:, :1, list(EYE_28.mirror)], points_px[:, 1:]], axis=1)
        finite_gaze = xp.where(xp.isfinite(gaze), gaze, 0)
        return EyeEstimates(finite_gaze, valid_mask, points_px, openness, quality, crop_axes, features)

    @staticmethod
    def mask_eyes_outside_frame(eyes: EyeEstimates, images: ImageBatch) -> EyeEstimates:
        """Return `eyes`, with each eye whose iris center is outside the frame marked invalid and of zero quality."""
        width, height = images.size
        iris_px = compute_centroid(eyes.points_px, IRIS)
        inside_mask = (iris_px >= 0).all(-1) & (iris_px[..., 0] < width) & (iris_px[..., 1] < height)
        return eyes._replace(valid_mask=eyes.valid_mask & inside_mask, quality=eyes.quality * inside_mask)

    def freeze(self, dtype: torch.dtype = torch.float32) -> Self:
        """Optimize for inference, with the backbones in `dtype`. The model can no longer be trained or saved."""
        for network in (self.detector, self.face, self.eye):
            network.freeze(dtype)
        return self

    def _estimate_gaze(self, fit: LandmarkFit, valid_mask: Array, eye_crops: EyeCrops) -> tuple[Array, Array]:
        """Return the gaze (batch, 2, 3) by `gaze_method`, NaN where undefined, and the crop axes (batch, 2, 3, 3)."""
        crop_points_px = fit.points_px.reshape(-1, 2, len(EYE_28), 2)
        midpoint_ray = _backproject_centroid(crop_points_px, list(EYE_28.corners), eye_crops)
        crop_axes = compute_crop_axes(eye_crops.crop_transforms, midpoint_ray)
        if self.gaze_method in ("eyeball", "paper"):
            pupil_ray = _backproject_centroid(crop_points_px, PUPIL, eye_crops)
            return compute_eyeball_gaze(pupil_ray, self._locate_eyeballs_mm(midpoint_ray, eye_crops)), crop_axes
        if self.gaze_method == "learned":
            gaze_in_crop, _ = decode_eye_extras(fit.extras)
        else:
            head_direction = rotate_gaze(crop_axes.mT, -eye_crops.rotation[:, None, :, 2])
            gaze_in_crop = self.eye.predict_gaze(fit, head_direction.reshape(-1, 3), valid_mask.reshape(-1))
        return rotate_gaze(crop_axes, gaze_in_crop.reshape(-1, 2, 3)), crop_axes

    def _locate_eyeballs_mm(self, midpoint_ray: Array, eye_crops: EyeCrops) -> Array:
        """Return the eyeball centers (batch, 2, 3), at the depth that the head pose gives to the 3D head's eyes."""
        corners_mm = cast_like(self.head_points_mm, midpoint_ray)[list(FACE_68.corners)]
        midpoints_mm = compute_centroid(corners_mm.reshape(2, 2, 3))
        depth_mm = eye_crops.rotation[:, 2] @ midpoints_mm.T + eye_crops.translation_mm[:, 2:]
        return locate_eyeball_center_mm(midpoint_ray, depth_mm, eye_crops.rotation[:, None])


def _backproject_centroid(crop_points_px: Array, indices: slice | list[int], eye_crops: EyeCrops) -> Array:
    """Return the unit rays (batch, 2, 3) through the centroid of the eye landmarks `indices`."""
    centroid_px = compute_centroid(crop_points_px, indices)[:, :, None]
    return backproject_to_ray(map_points_to_image(centroid_px, eye_crops.ray_transforms))[:, :, 0]


def _fill_with_nan(values: Tensor, valid_mask: Tensor) -> Tensor:
    """Return `values` with NaN where `valid_mask`, which has the leading dimensions of `values`, is False."""
    return select_by_mask(valid_mask, values, torch.nan)


def _is_half_occluded(quality: Array, eye_crops: EyeCrops) -> Array:
    """Return a mask (batch, 1) of the faces that lack an eye which should be visible at their estimated head yaw.

    The face model fits a face with one side covered as a rotated head, which displaces the crop of the visible eye.
    """
    min_sine, max_sine = MODERATE_YAW_SINES
    yaw_sine = abs(dot(eye_crops.rotation[..., 0], normalize_vector(eye_crops.translation_mm)))
    has_occluded_eye = (quality < OCCLUDED_QUALITY).any(1)[:, None]
    return has_occluded_eye & (yaw_sine > min_sine) & (yaw_sine < max_sine)
