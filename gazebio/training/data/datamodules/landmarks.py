"""The data module for the face and eye landmark models."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gazebio.analysis.settings import Screen
from gazebio.errors import InputError
from gazebio.models.clnf import CLNF
from gazebio.models.scheme import FACE_68, PUPIL, WFLW_98, WFLW_INDICES_OF_68, WFLW_SHARED_INDICES, LandmarkScheme
from gazebio.models.settings import CameraSettings, Weights
from gazebio.training.data.datamodules.images import ImageDataModule, SamplesBySource
from gazebio.training.data.datasets import BatchDataset
from gazebio.training.data.eye_pair_dataset import EyePairDataset
from gazebio.training.data.eyes import add_default_pupil, add_eye_crop_transform, rotate_to_visual_axis
from gazebio.training.data.face_gaze import EyeSampleExtractor
from gazebio.training.data.jitter import CropJitter
from gazebio.training.data.label_errors import report_label_errors
from gazebio.training.data.landmark_dataset import LandmarkDataset
from gazebio.training.data.landmark_order import find_misordered_points
from gazebio.training.data.procrustes import (
    compute_mean_shape,
    compute_median_shape,
    impute_missing_points,
    is_reflected,
)
from gazebio.training.data.readers import RENDERED_EYE_FORMATS
from gazebio.training.data.samples import FaceGazeSample, ImageSample
from gazebio.training.data.schemes import (
    NAMED_SCHEMES,
    build_scheme,
    is_eye_scheme,
    load_frontal_head_shape,
    load_scheme_config,
)
from gazebio.training.data.sources import DataSource
from gazebio.training.instantiation import call_validated

logger = logging.getLogger(__name__)

MAX_MEAN_SHAPE_SAMPLES = 2000
MIN_HEAD_POINT_COUNT = 6  # Head pose estimation requires this many points on the 3D head.


class LandmarkDataModule(ImageDataModule):
    """Faces or eyes with landmarks, in the batches of `LandmarkDataset`.

    Args:
        scheme: A key of `NAMED_SCHEMES`, or a `SchemeConfig` as a mapping, a YAML file or "auto".
        size: The width and height of a crop, in pixels.
        jitter: The arguments of a `CropJitter`.
        screen: The arguments of a `Screen`, for the targets of a `gaze_csv` source.
        camera: The arguments of the `CameraSettings` of its images.
        weights: The arguments of the `Weights` that locate its eyes.
        **kwargs: The arguments of `ImageDataModule`.

    A custom `scheme`, and the `mean_shape` of a face scheme, are set when the labels are read.
    """

    scheme: LandmarkScheme
    mean_shape: np.ndarray

    def __init__(
        self,
        scheme: str | Mapping[str, Any],
        size: Sequence[int],
        jitter: Mapping[str, Any],
        screen: Mapping[str, Any] | None = None,
        camera: Mapping[str, Any] | None = None,
        weights: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.size = (size[0], size[1])
        self.jitter = call_validated(CropJitter, jitter, "data.jitter")
        if isinstance(scheme, str) and scheme in NAMED_SCHEMES:
            self.scheme = NAMED_SCHEMES[scheme]
            self.scheme_config = None
            self.is_eye = is_eye_scheme(self.scheme)
        else:
            self.scheme_config = load_scheme_config(scheme)
            self.is_eye = False
        self.has_network_format = False
        self.eye_extractor = EyeSampleExtractor(
            call_validated(Weights, weights or {}, "data.weights"),
            call_validated(CameraSettings, camera or {}, "camera"),
            call_validated(Screen, screen or {}, "screen"),
        )
        self.geometry_keys = [
            *(f"screen.{name}" for name in screen or ()),
            *(f"camera.{name}" for name in camera or ()),
        ]

    def adopt_network_format(self, network: CLNF) -> None:
        """Take the scheme, crop size and mean shape from `network` in order to score it, and keep unusual labels."""
        self.scheme = network.scheme
        self.point_count = len(network.scheme)
        self.size = network.size
        self.mean_shape = network.shape_model.mean[:, :2].cpu().double().numpy()
        self.has_network_format = True

    def select_valid_samples(self, samples_by_source: SamplesBySource) -> SamplesBySource:
        if self.is_eye:
            samples_by_source = self._extract_eyes(samples_by_source)
        if self.has_network_format:
            return super().select_valid_samples(samples_by_source)
        is_named_scheme = self.scheme_config is None
        self.point_count = len(self.scheme) if is_named_scheme else self._infer_point_count(samples_by_source)
        samples_by_source = super().select_valid_samples(samples_by_source)
        points = np.array(
            [sample.points for samples in samples_by_source for sample in samples if sample.points is not None]
        )

        if self.is_eye:
            has_pupil_labels = len(points) > 0 and np.isfinite(points[:, PUPIL]).any()
            if has_pupil_labels:
                return samples_by_source
            return [[add_default_pupil(eye) for eye in eyes] for eyes in samples_by_source]

        if not len(points):
            return [[] for _ in samples_by_source]
        reference_shape = self._fit_face_scheme(points)
        return [
            [face for face in faces if self._check_point_order(face, reference_shape)] for faces in samples_by_source
        ]

    def validate_sample(self, sample: ImageSample, source: DataSource) -> ImageSample:
        if isinstance(sample, FaceGazeSample):
            raise ValueError(f"format={source.format} has only gaze labels, which require experiment=eye")
        points = sample.points
        if points is None:
            if len(sample.boxes):
                raise ValueError(f"format={source.format} has only boxes, which require experiment=detector")
            return super().validate_sample(sample, source)

        if source.points is not None:
            points = self._map_to_scheme(points, source.points)
            sample = replace(sample, points=points, points_3d=None)
        if len(points) != self.point_count and self.has_network_format:
            points = self._select_shared_points(points)
            sample = replace(sample, points=points)
        if len(points) != self.point_count:
            matching_names = (name for name, scheme in NAMED_SCHEMES.items() if len(scheme) == len(points))
            raise ValueError(
                f"{len(points)} points, but the scheme has {self.point_count}; "
                f"if all labels have {len(points)}, set data.scheme={next(matching_names, 'auto')}"
            )
        if self.is_eye:
            eye_width_px = np.linalg.norm(np.diff(self.scheme.get_outer_corners(points), axis=0))
            if not eye_width_px > 1:  # NaN if a corner is unlabelled.
                raise ValueError(f"both eye corners, the points {list(self.scheme.corners)}, must be labelled")
        return super().validate_sample(sample, source)

    def preprocess_samples(self, samples: list[ImageSample], source: DataSource) -> list[ImageSample]:
        if source.format in RENDERED_EYE_FORMATS:
            samples = [rotate_to_visual_axis(eye) for eye in samples]
        if self.is_eye:
            return [add_eye_crop_transform(eye, self.size) for eye in samples]
        return [self._add_face_crop_transform(face) for face in samples]

    def build_dataset(
        self, samples_by_source: Sequence[Sequence[ImageSample]], source_weights: Sequence[float] | None
    ) -> BatchDataset:
        dataset_class = EyePairDataset if self.is_eye else LandmarkDataset
        return dataset_class(samples_by_source, source_weights, self.batch_size, self.scheme, self.size, self.jitter)

    def _extract_eyes(self, samples_by_source: SamplesBySource) -> SamplesBySource:
        """Replace each `FaceGazeSample` by its two eyes. An image in which no face is found is skipped."""
        faces = [sample for samples in samples_by_source for sample in samples if isinstance(sample, FaceGazeSample)]
        if not faces:
            if self.geometry_keys and all(source.format != "gaze_csv" for source in self.sources):
                raise InputError(f"{self.geometry_keys[0]} has no effect without a gaze_csv source; remove it.")
            return samples_by_source
        if any(face.target_px is not None for face in faces):
            self.eye_extractor.screen.require_dimensions()

        logger.info("Locating the eyes in %d face images.", len(faces))
        eyes_by_face: dict[ImageSample, list[ImageSample]] = {face: [] for face in faces}
        for face in faces:
            with report_label_errors(face.location):
                eyes_by_face[face] = self.eye_extractor.extract_eyes(face, self.size)
                if not eyes_by_face[face]:
                    self.label_warnings.append(f"{face.location}: no face was found in {face.image_path}.")
        if len(self.label_warnings) == len(faces):
            raise InputError(f"{self.label_warnings[0]} Nor in any other image; each must show a whole face.")
        return [
            [eye for sample in samples for eye in eyes_by_face.get(sample, [sample])] for samples in samples_by_source
        ]

    def _infer_point_count(self, samples_by_source: SamplesBySource) -> int:
        """Return the most common point count in the first source that has landmarks and no `points` mapping.

        If there is no such source, the highest index in the mappings determines the count.
        """
        for source, samples in zip(self.sources, samples_by_source, strict=True):
            counts = Counter(len(sample.points) for sample in samples if sample.points is not None)
            if counts and source.points is None:
                return counts.most_common(1)[0][0]
        return 1 + max(max(source.points or [0]) for source in self.sources)

    def _map_to_scheme(self, points: np.ndarray, scheme_indices: Sequence[int]) -> np.ndarray:
        """Return an array (point_count, 2) with `points` at `scheme_indices` and NaN elsewhere; -1 drops a point."""
        if len(points) != len(scheme_indices) or max(scheme_indices) >= self.point_count:
            raise ValueError(
                f"the source's `points` must list {len(points)} indices, each less than {self.point_count}"
            )
        indices = np.array(scheme_indices)
        keep_mask = indices >= 0
        scheme_points = np.full((self.point_count, 2), np.nan)
        scheme_points[indices[keep_mask]] = points[keep_mask]
        return scheme_points

    def _select_shared_points(self, points: np.ndarray) -> np.ndarray:
        """Return WFLW's `points` for a 68-point network, or the reverse, with NaN for the points that differ."""
        indices_68 = list(WFLW_SHARED_INDICES)
        shared_indices = {len(FACE_68): indices_68, len(WFLW_98): [WFLW_INDICES_OF_68[index] for index in indices_68]}
        if {len(points), self.point_count} != shared_indices.keys():
            raise ValueError(
                f"{len(points)} points, but the weights have {self.point_count}; "
                "set the source's `points` to the model's index of each point, or -1"
            )
        return self._map_to_scheme(points[shared_indices[len(points)]], shared_indices[self.point_count])

    def _fit_face_scheme(self, points: np.ndarray) -> np.ndarray:
        """Set `mean_shape` and a custom `scheme` from `points` (samples, n, 2); return the shape to check order by."""
        subsampled_points = points[:: 1 + len(points) // MAX_MEAN_SHAPE_SAMPLES]
        self.mean_shape = compute_mean_shape(subsampled_points)
        if self.scheme_config is not None:
            self.scheme = build_scheme(self.scheme_config, self.mean_shape, mirror=self.jitter.mirror)
            if len(self.scheme.head) < MIN_HEAD_POINT_COUNT:
                logger.warning(
                    "data.scheme has no eye corners or under %d head points; `gazebio infer` cannot use this model.",
                    MIN_HEAD_POINT_COUNT,
                )
        elif self.scheme is FACE_68:
            head_shape = load_frontal_head_shape()
            if np.isnan(points).any():
                self.mean_shape = head_shape
            return head_shape
        return compute_median_shape(subsampled_points, self.mean_shape)

    def _check_point_order(self, face: ImageSample, reference_shape: np.ndarray) -> bool:
        """Return whether the points are in order. A reflected face is a label error, and a misordered one a warning."""
        if face.points is None:
            return True
        if is_reflected(face.points, self.mean_shape):
            with report_label_errors(face.location):
                raise ValueError("the points are reflected relative to the mean shape: left and right are swapped")
            return False
        misordered_indices = find_misordered_points(face.points, reference_shape)
        if misordered_indices:
            self.label_warnings.append(
                f"{face.location}: points {misordered_indices} are out of order; the sample sheet shows the indices."
            )
        return not misordered_indices

    def _add_face_crop_transform(self, face: ImageSample) -> ImageSample:
        """Return `face` with a crop of the whole face, as in tracking, even if only some points are labelled."""
        if face.points is None:
            return face
        points = impute_missing_points(face.points, self.mean_shape)
        return replace(face, crop_transform=self.scheme.compute_crop_transform(points, self.size))
