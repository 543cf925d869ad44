"""Eye samples from face images with gaze labels, cropped and posed by the stages that tracking uses."""

from functools import cached_property

import numpy as np

from gazebio.analysis.projection import compute_screen_geometry, convert_px_to_mm
from gazebio.analysis.settings import Screen
from gazebio.geometry.angles import compute_gaze_vectors
from gazebio.geometry.arrays import normalize_vector
from gazebio.geometry.crop_transforms import ImageSize, compose_affine
from gazebio.geometry.crops import ImageBatch
from gazebio.geometry.gaze import backproject_to_ray
from gazebio.geometry.rotations import compute_euler_angles_rad, compute_rotation_to_ray
from gazebio.io.images import read_image
from gazebio.io.tracks import POSE_COLUMNS, Track
from gazebio.models.face_search import find_faces
from gazebio.models.gaze import EyeCrops, GazeModel
from gazebio.models.settings import CameraSettings, Weights
from gazebio.training.data.samples import FaceGazeSample, ImageSample

EYE_OFFSETS_MM = np.array([[-31.5], [31.5]])  # along the head's x axis: half the mean interpupillary distance


class EyeSampleExtractor:
    """Turns a `FaceGazeSample` into the samples of its two eyes. The models are loaded on first use."""

    def __init__(self, weights: Weights, camera: CameraSettings, screen: Screen) -> None:
        self.weights = weights
        self.camera = camera
        self.screen = screen

    @cached_property
    def model(self) -> GazeModel:
        return GazeModel(self.weights).freeze()

    def extract_eyes(self, face: FaceGazeSample, crop_size: ImageSize) -> list[ImageSample]:
        """Return both eyes of the image's largest face, or none if no face is found."""
        image = read_image(face.image_path)
        images = ImageBatch.from_array((np.fliplr(image).copy() if self.camera.mirrored else image)[None])
        [fits] = find_faces(self.model.detector, self.model.face, images)
        if not fits:
            return []
        eye_crops = self.model.crop_eyes(images, fits[0].points_px, self.camera.create_camera(*images.size))

        ray_axes = compute_rotation_to_ray(backproject_to_ray(eye_crops.ray_transforms[0, ..., 2]))
        gaze = np.vecmat(self._compute_camera_gaze(face, eye_crops), ray_axes)
        head_direction = np.vecmat(-eye_crops.rotation[0, :, 2], ray_axes)
        scale = self.model.eye.size[0] / crop_size[0]
        crop_transforms = eye_crops.crop_transforms[0] * (scale, scale, 1)
        if self.camera.mirrored:  # A sample describes the image as it is stored.
            crop_transforms = compose_affine(np.array([[-1, 0, image.shape[1] - 1], [0, 1, 0]]), crop_transforms)
            gaze[:, 0] *= -1
            head_direction[:, 0] *= -1
        return [
            ImageSample(
                face.image_path,
                face.subject,
                crop_transform=crop_transforms[side],
                gaze=gaze[side],
                head_direction=head_direction[side],
                pair_id=face.location,
                label_location=face.location,
            )
            for side in range(2)
        ]

    def _compute_camera_gaze(self, face: FaceGazeSample, eye_crops: EyeCrops) -> np.ndarray:
        """Return each eye's unit gaze (2, 3) in camera axes: parallel for angles, and converging on a target."""
        if face.target_px is None:
            return compute_gaze_vectors(np.stack([np.asarray(face.gaze_deg)] * 2))
        pose = np.concatenate([eye_crops.translation_mm, compute_euler_angles_rad(eye_crops.rotation)], 1)
        track = Track({"timestamp": np.zeros(1), **dict(zip(POSE_COLUMNS, pose.T, strict=True))})
        midpoint_mm, camera_to_screen = compute_screen_geometry(track, self.screen)
        target_mm = np.append(convert_px_to_mm(face.target_px, self.screen), 0)
        midpoint_to_target_mm = (target_mm - midpoint_mm) @ camera_to_screen
        return normalize_vector(midpoint_to_target_mm - EYE_OFFSETS_MM * eye_crops.rotation[0, :, 0])
