"""Per-frame measurement: face tracking, head pose, eye landmarks and gaze."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext

import numpy as np
import torch

from gazebio.geometry.camera import Camera
from gazebio.geometry.crops import ImageBatch
from gazebio.geometry.pose import Pose
from gazebio.geometry.rotations import compute_euler_angles_rad
from gazebio.io.regions import Region
from gazebio.io.video import Frame
from gazebio.models.devices import disable_tf32
from gazebio.models.face_search import FaceFits
from gazebio.models.scheme import EYE_28
from gazebio.threads import limit_threads
from gazebio.tracking.batching import FrameBatch, batch_frames, get_segment_index, prefetch
from gazebio.tracking.face_tracker import FaceTracker
from gazebio.tracking.gaze_refinement import MODEL_FEATURE_COUNT, PIXEL_FEATURE_COUNT, extract_appearance_features
from gazebio.tracking.inference_model import load_inference_model
from gazebio.tracking.measurements import FrameMeasurements
from gazebio.tracking.repeated_frames import measure_face_changes
from gazebio.tracking.settings import TrackingSettings
from gazebio.tracking.tracker_state import TrackerState

MAX_SINGLE_THREAD_CORES = 3  # with more cores than this, the eye model runs on half of them

#: The fields of `FrameMeasurements` that the eye stage fills, with their shapes per frame.
EYE_STAGE_SHAPES = {
    "gaze": (2, 3),
    "pose": (6,),
    "eyes_px": (2, len(EYE_28), 2),
    "openness": (2,),
    "quality": (2,),
    "eye_axes": (2, 3, 3),
    "appearance": (2, PIXEL_FEATURE_COUNT + MODEL_FEATURE_COUNT),
}


class GazeTracker:
    """Measures the viewer in the frames of one recording, from its start or from `state`.

    With a `core_count` above 1, the next batch is decoded while the current one is measured. With `refine` and the
    "combined" gaze method, measurements include the appearance features that `refine_gaze` needs.
    """

    def __init__(
        self, settings: TrackingSettings, core_count: int, state: TrackerState | None = None, *, refine: bool = True
    ) -> None:
        self.settings = settings
        self.core_count = core_count
        self.refines_gaze = refine and settings.gaze == "combined"
        self.model, self.device, self.weight_hashes = load_inference_model(settings)
        state = state or TrackerState(uses_extended_search=True)
        self.face_tracker = FaceTracker(self.model, settings.detector_px, state)
        self.camera: Camera | None = None  # created from the first frame's size
        self.select_region(settings.region)
        _raise_mmap_threshold()

    def select_region(self, region: Region | None) -> None:
        """Track the viewer in `region` of the recording as it is displayed; None selects `settings.region`."""
        region = region or self.settings.region
        if region and self.settings.camera.mirrored:
            left, top, right, bottom = region
            region = (1 - right, top, 1 - left, bottom)
        self.face_tracker.region = region

    def resume(self, state: TrackerState, camera: Camera | None) -> None:
        """Continue from the final `state` and `camera` of another tracker."""
        self.face_tracker.state = state
        self.camera = camera

    def measure_frames(self, frames: Iterable[Frame]) -> Iterator[FrameMeasurements]:
        """Yield the measurements of the recording's next `frames`, one batch at a time."""
        uses_prefetch = self.core_count > 1
        buffer_count = 2 if uses_prefetch else 1
        batches = batch_frames(frames, self.device, mirrored=self.settings.camera.mirrored, buffer_count=buffer_count)
        for batch in prefetch(batches) if uses_prefetch else batches:
            measurements = self.measure_batch(batch)
            state = self.face_tracker.state
            if state.previous_image:
                state.previous_image = state.previous_image.copy()  # the batch's buffer will be reused
            yield measurements

    @torch.inference_mode()
    def measure_batch(self, batch: FrameBatch, *, independent: bool = False) -> FrameMeasurements:
        """Return the measurements of the recording's next frames or, with `independent`, of unrelated images."""
        camera = self.camera = self.camera or self.settings.camera.create_camera(*batch.images.size)
        # The last digits of the face fit, which positions the eye crops, depend on the thread count.
        with limit_threads(), disable_tf32(self.device):
            if independent:
                faces, face_counts = self.face_tracker.find_largest_faces(batch.images, camera)
                face_changes = np.full(len(face_counts), np.nan)
            else:
                segment_index = get_segment_index(batch.timestamps_s[0])
                state = self.face_tracker.state
                # A worker that starts at this segment does not have the previous frame.
                previous_image = state.previous_image if segment_index == state.segment_index else None
                faces, face_counts = self.face_tracker.track_faces(batch.images, segment_index, camera)
                face_changes = measure_face_changes(batch.images, previous_image, faces.points_px)
            eye_fields = self._measure_eyes(batch.images, faces, camera)
        return FrameMeasurements(
            frame=batch.frame_numbers,
            timestamp_s=batch.timestamps_s,
            confidence=faces.confidence,
            faces_seen=face_counts,
            person=np.full(len(face_counts), np.nan),
            face_change=face_changes,
            repeated=face_changes == 0,
            face_px=faces.points_px,
            thumbnails=faces.thumbnails,
            **eye_fields,
        )

    def _measure_eyes(self, images: ImageBatch, faces: FaceFits, camera: Camera) -> dict[str, np.ndarray]:
        """Return the fields of EYE_STAGE_SHAPES for all `images`; NaN in those without a face."""
        fields = {name: np.full((len(images), *shape), np.nan, np.float32) for name, shape in EYE_STAGE_SHAPES.items()}
        face_mask = faces.confidence > 0
        if not face_mask.any():
            return fields

        images = images[face_mask]
        faces = faces.select(face_mask)
        head_pose = Pose(faces.pose[..., :3], faces.pose[..., 3])
        eye_crops = self.model.crop_eyes(images, faces.points_px, camera, head_pose)
        is_multithreaded = self.core_count > MAX_SINGLE_THREAD_CORES and self.device.type == "cpu"
        with limit_threads(self.core_count // 2) if is_multithreaded else nullcontext():
            eyes = self.model.mask_eyes_outside_frame(self.model.estimate_eyes(eye_crops), images)

        euler_angles_rad = compute_euler_angles_rad(eye_crops.rotation)
        fields["gaze"][face_mask] = np.where(eyes.valid_mask[..., None], eyes.gaze, np.nan)
        fields["pose"][face_mask] = np.concatenate([eye_crops.translation_mm, euler_angles_rad], 1)
        fields["eyes_px"][face_mask] = eyes.points_px
        fields["openness"][face_mask] = eyes.openness
        fields["quality"][face_mask] = eyes.quality
        fields["eye_axes"][face_mask] = eyes.axes
        if self.refines_gaze:
            fields["appearance"][face_mask] = extract_appearance_features(eye_crops.crops, eyes.features)
        return fields


def _raise_mmap_threshold() -> None:
    """Make glibc keep large freed blocks, since page-faulting them in again for every batch is slow.

    Its dynamic mmap threshold rises to the size of the largest block freed so far, up to 32 MiB.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)
