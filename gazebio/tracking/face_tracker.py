"""Detecting the viewer's face and tracking it through batches of frames."""

import numpy as np

from gazebio.geometry.camera import Camera
from gazebio.geometry.crops import ImageBatch
from gazebio.io.regions import Region
from gazebio.models.face_search import (
    MAX_CANDIDATE_COUNT,
    MAX_DRIFT,
    MIN_CONFIDENCE,
    MIN_INITIAL_CONFIDENCE,
    FaceFits,
    SearchConfig,
    compute_crop_drift,
    contains_point,
    find_faces,
    is_in_region,
    refit_until_converged,
)
from gazebio.models.gaze import GazeModel
from gazebio.tracking.batching import MAX_BATCH_FRAMES
from gazebio.tracking.keyframes import KeyframeInterpolator
from gazebio.tracking.tracker_state import TrackerState

SEARCH_INTERVAL_FRAMES = 4  # while the viewer is lost
FACE_COUNT_INTERVAL_FRAMES = 256  # while the viewer is tracked, to find bystanders
EXTENDED_SEARCH_INTERVAL = 8  # searches
EXTENDED_SEARCH_SCALE = 3  # of the detector's input, to find small faces
MIN_EXTENDED_SEARCH_CONFIDENCE = 0.8
MIN_UPRIGHT_CONFIDENCE = 0.85  # an upside-down face can be fitted as an upright one with a lower confidence
MAX_BYSTANDER_COUNT = 2 * MAX_CANDIDATE_COUNT
SIZE_RATIO_RANGE = (0.6, 1.6)  # of two fits of the same face

# Drifts are fractions of the crop's width.
MIN_CROP_UPDATE_DRIFT = 0.03  # the crop stays fixed up to here, so that a static face gets a static fit
INTERPOLATOR_RESET_DRIFT = 0.1
MAX_KEYFRAME_DRIFT = 0.3  # beyond this, pixels and landmarks are no longer linearly related

# A tracking step grows after each success, and is one frame after a failure, so that an intermittent face does not
# cause the same frames to be fitted repeatedly.
INITIAL_STEP_FRAMES = 16
STEP_GROWTH_FACTOR = 4
MAX_STEP_FRAMES = 1024


class FaceTracker:
    """Tracks the viewer: the largest face when tracking starts, for as long as it can be fitted.

    A face seen together with the viewer is a bystander, and never becomes the viewer. When all faces have left the
    frame, any face can become the viewer again. Faces whose center is outside `region` are ignored.
    """

    _camera: Camera

    def __init__(self, model: GazeModel, detector_px: int, state: TrackerState) -> None:
        self.state = state
        self.region: Region | None = None  # in the tracked frames, which are flipped for a mirrored camera
        self._model = model
        self._default_config = SearchConfig(detector_px)

    def track_faces(self, images: ImageBatch, segment_index: int, camera: Camera) -> tuple[FaceFits, np.ndarray]:
        """Return the viewer's fit and the number of faces in each of the next frames, which lie in one segment.

        Landmarks are NaN where the viewer is lost, and counts are NaN where the detector did not run.
        """
        self._camera = camera
        if segment_index != self.state.segment_index:
            self._start_segment(images[:1], segment_index)
        state = self.state
        faces = FaceFits.create_missing(len(images), len(self._model.face.scheme))
        face_counts = np.full(len(images), np.nan)

        index = 0
        while index < len(images):
            frame_index = state.frame_count + index
            previous_image = images[index - 1 : index] if index else state.previous_image
            fits = None
            if state.is_tracking and previous_image:
                fits = self._track_step(images[index : index + state.step_frame_count], previous_image)
                if fits is None:
                    self._count_faces(previous_image)
            if fits is None and (state.is_tracking or frame_index >= state.next_search_frame):
                state.next_search_frame = frame_index + (1 if state.is_tracking else SEARCH_INTERVAL_FRAMES)
                state.next_count_frame = frame_index + FACE_COUNT_INTERVAL_FRAMES
                image = images[index : index + 1]
                detections = self._search_faces(image)
                face_counts[index] = len(detections)
                fits = self._reacquire_viewer(detections, image)
            if fits is None:
                index += 1
            else:
                stop = index + len(fits.confidence)
                faces.assign(slice(index, stop), fits)
                index = stop

        state.frame_count += len(images)
        state.previous_image = images[-1:] if state.is_tracking else None
        if state.is_tracking and state.frame_count >= state.next_count_frame:
            face_counts[-1] = self._count_faces(images[-1:])
            state.next_count_frame = state.frame_count + FACE_COUNT_INTERVAL_FRAMES
        return faces, face_counts

    def find_largest_faces(self, images: ImageBatch, camera: Camera) -> tuple[FaceFits, np.ndarray]:
        """Return the largest face and the number of faces in each of the unrelated `images`, by the default search."""
        self._camera = camera
        region_px = self._compute_region_px()
        detections = find_faces(
            self._model.detector, self._model.face, images, self._default_config, region_px=region_px
        )
        faces = FaceFits.create_missing(len(images), len(self._model.face.scheme))
        face_counts = np.array([len(image_faces) for image_faces in detections], float)
        indices = np.flatnonzero(face_counts)
        if len(indices):
            largest_faces = FaceFits.concatenate([detections[index][0] for index in indices])
            faces.assign(indices, self._add_head_pose(largest_faces))
        return faces, face_counts

    def _start_segment(self, image: ImageBatch, segment_index: int) -> None:
        """Reset the state if that keeps the viewer, so that a worker without the state gets the same result."""
        detections = self._detect_faces(image, self._default_config) if self.state.is_tracking else []
        largest_face_px = detections[0].points_px[0] if detections else np.full((1, 2), np.nan)
        if self.state.can_reset(largest_face_px):
            self.state = TrackerState()
        self.state.segment_index = segment_index

    def _track_step(self, images: ImageBatch, previous_image: ImageBatch) -> FaceFits | None:
        """Return the viewer's fits in `images` before the first failure, or None if a single frame fails."""
        state = self.state
        assert state.crop_transform is not None and state.last_fit is not None
        face_model = self._model.face
        crop_transform = state.crop_transform
        if (
            state.interpolator is None
            or state.interpolator.is_full
            or self._compute_drift(state.interpolator.crop_transform, crop_transform) > INTERPOLATOR_RESET_DRIFT
        ):
            state.interpolator = KeyframeInterpolator(crop_transform, face_model.size, previous_image, state.last_fit)
        interpolator = state.interpolator

        def fit_frames(indices: np.ndarray) -> FaceFits:
            crop_transforms = np.tile(crop_transform, (len(indices), 1, 1))
            return self._add_head_pose(refit_until_converged(face_model, images[indices], crop_transforms))

        def is_reliable(keyframe_fits: FaceFits) -> bool:
            drift = self._compute_drift(interpolator.crop_transform, keyframe_fits.crop_transforms)
            return bool(((drift < MAX_KEYFRAME_DRIFT) & (keyframe_fits.confidence >= MIN_INITIAL_CONFIDENCE)).all())

        fits = interpolator.interpolate(images, fit_frames, is_reliable) or fit_frames(np.arange(len(images)))
        tracked_mask = (fits.confidence >= MIN_CONFIDENCE) & is_in_region(fits.points_px, self._compute_region_px())
        tracked_count = int(np.cumprod(tracked_mask).sum())
        if tracked_count:
            self._update_viewer(fits.select(slice(tracked_count - 1, tracked_count)), tracked_count)
        if tracked_count == len(images):
            state.step_frame_count = min(STEP_GROWTH_FACTOR * state.step_frame_count, MAX_STEP_FRAMES)
        else:
            state.step_frame_count = 1
        if tracked_count == 0 and len(images) == 1:
            return None
        return fits.select(slice(tracked_count))

    def _search_faces(self, image: ImageBatch) -> list[FaceFits]:
        """Return the faces in `image`, largest first, using the extended search until the first face is found."""
        state = self.state
        detections = self._detect_faces(image, state.search_config or self._default_config)
        attempt_index, remainder = divmod(state.search_count, EXTENDED_SEARCH_INTERVAL)
        state.search_count += 1
        if not state.uses_extended_search:
            return detections
        if detections:
            detections = self._resolve_upside_down(detections, image)
        elif remainder == 0:
            detections = self._run_extended_search(image, attempt_index)
        state.uses_extended_search = not detections
        return detections

    def _run_extended_search(self, image: ImageBatch, attempt_index: int) -> list[FaceFits]:
        """Search `image` rotated or at a higher resolution: in every way on attempt 0, and in one way on later ones."""
        side_px = self._default_config.side_px
        configs = [SearchConfig(side_px, quarter_turns) for quarter_turns in (1, 3, 2)]
        configs.append(SearchConfig(min(EXTENDED_SEARCH_SCALE * side_px, max(image.size))))
        if attempt_index:
            configs = [configs[attempt_index % len(configs)]]
        for config in configs:
            candidates = self._detect_faces(image, config)
            detections = [face for face in candidates if face.confidence[0] >= MIN_EXTENDED_SEARCH_CONFIDENCE]
            if detections:
                self.state.search_config = config
                return detections
        return []

    def _resolve_upside_down(self, detections: list[FaceFits], image: ImageBatch) -> list[FaceFits]:
        """Return `detections`, unless the largest has a low confidence and is a confident face when upside down."""
        if detections[0].confidence[0] >= MIN_UPRIGHT_CONFIDENCE:
            return detections
        config = SearchConfig(self._default_config.side_px, quarter_turns=2)
        rotated = self._detect_faces(image, config)
        is_confident = rotated and rotated[0].confidence[0] >= MIN_UPRIGHT_CONFIDENCE
        if is_confident and _have_similar_size(rotated[0], detections[0]):
            self.state.search_config = config
            return rotated
        return detections

    def _count_faces(self, image: ImageBatch) -> int:
        """Return the number of faces in a frame that shows the viewer, and record the other faces as bystanders."""
        config = self.state.search_config or self._default_config
        bystanders = self._detect_faces(image, config, exclude_px=self.state.last_center_px)
        self.state.bystanders = _deduplicate_faces([*bystanders, *self.state.bystanders])
        return 1 + len(bystanders)

    def _reacquire_viewer(self, detections: list[FaceFits], image: ImageBatch) -> FaceFits | None:
        """Restart tracking on the viewer among `detections`, update the bystanders, and return the viewer's fit."""
        state = self.state
        # The detector can miss a bystander who is still present, so each is also fitted at its last position.
        refits = [refit_until_converged(self._model.face, image, face.crop_transforms) for face in state.bystanders]
        present = [face for face in refits if face.confidence[0] >= MIN_CONFIDENCE]
        bystanders = [*present, *state.bystanders] if present or detections else []

        viewer = self._select_viewer(detections, bystanders)
        if viewer:
            bystanders = [face for face in [*detections, *bystanders] if not _is_same_face(viewer, face)]
        else:
            # A new face that has not been seen together with the viewer can still become the viewer.
            bystanders = [face for face in detections if _matches_any(face, bystanders)] + bystanders
        state.bystanders = _deduplicate_faces(bystanders)

        state.crop_transform = None
        state.interpolator = None
        state.step_frame_count = INITIAL_STEP_FRAMES
        if viewer:
            viewer = self._add_head_pose(viewer)
            state.crop_age_frames = 0
            self._update_viewer(viewer, frame_count=1)
        return viewer

    def _select_viewer(self, detections: list[FaceFits], bystanders: list[FaceFits]) -> FaceFits | None:
        """Return the face at the viewer's last position, or else the largest that is not among `bystanders`.

        In the frame where tracking fails, only the former is accepted, so that a frame without a face always separates
        two people at different positions.
        """
        center_px = self.state.last_center_px
        for face in detections:
            if center_px is not None and contains_point(face.points_px[0], center_px):
                return face
        if self.state.is_tracking:
            return None
        return next((face for face in detections if not _matches_any(face, bystanders)), None)

    def _update_viewer(self, fit: FaceFits, frame_count: int) -> None:
        """Record the viewer's `fit` in the last of `frame_count` new frames, and move the crop if the face has drifted.

        A fit depends slightly on its crop. So small drifts move the crop only once per full batch, at the same frames
        whether they arrive in batches or one at a time.
        """
        state = self.state
        state.last_fit = fit
        elapsed_batch_count, state.crop_age_frames = divmod(state.crop_age_frames + frame_count, MAX_BATCH_FRAMES)
        max_drift = MIN_CROP_UPDATE_DRIFT if elapsed_batch_count else MAX_DRIFT
        target = fit.crop_transforms[0]
        if state.crop_transform is None or self._compute_drift(state.crop_transform, target) > max_drift:
            state.crop_transform = target

    def _detect_faces(
        self, image: ImageBatch, config: SearchConfig, exclude_px: np.ndarray | None = None
    ) -> list[FaceFits]:
        region_px = self._compute_region_px()
        return find_faces(self._model.detector, self._model.face, image, config, exclude_px, region_px=region_px)[0]

    def _compute_region_px(self) -> np.ndarray | None:
        """Return the corners (2, 2) of `region`. A side at the frame's edge is open, as a face can overflow it."""
        if self.region is None:
            return None
        corners = np.reshape(self.region, (2, 2))
        corners_px = corners * (self._camera.width, self._camera.height)
        return np.where(corners == [[0], [1]], [[-np.inf], [np.inf]], corners_px)

    def _add_head_pose(self, fits: FaceFits) -> FaceFits:
        rotation, translation_mm = self._model.estimate_head_pose(fits.points_px, self._camera)
        return fits._replace(pose=np.concatenate([rotation, translation_mm[..., None]], -1))

    def _compute_drift(self, crop_transform: np.ndarray, target_transforms: np.ndarray) -> np.ndarray:
        return compute_crop_drift(crop_transform, target_transforms, self._model.face.size[0])


def _deduplicate_faces(faces: list[FaceFits]) -> list[FaceFits]:
    """Return the first fit of each distinct face in `faces`, up to MAX_BYSTANDER_COUNT."""
    distinct_faces: list[FaceFits] = []
    for face in faces:
        if not _matches_any(face, distinct_faces):
            distinct_faces.append(face)
    return distinct_faces[:MAX_BYSTANDER_COUNT]


def _matches_any(face: FaceFits, candidates: list[FaceFits]) -> bool:
    return any(_is_same_face(face, candidate) for candidate in candidates)


def _is_same_face(first: FaceFits, second: FaceFits) -> bool:
    """Return whether each of two single fits contains the other's center, and their sizes are similar."""
    first_px = first.points_px[0]
    second_px = second.points_px[0]
    is_overlapping = contains_point(first_px, second_px.mean(0)) and contains_point(second_px, first_px.mean(0))
    return is_overlapping and _have_similar_size(first, second)


def _have_similar_size(first: FaceFits, second: FaceFits) -> bool:
    size_ratio = first.points_px[0].std(0).sum() / second.points_px[0].std(0).sum()
    return SIZE_RATIO_RANGE[0] < size_ratio < SIZE_RATIO_RANGE[1]
