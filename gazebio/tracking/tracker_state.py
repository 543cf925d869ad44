"""The state that the face tracker carries from one batch of frames to the next."""

from dataclasses import dataclass, field

import numpy as np

from gazebio.geometry.crops import ImageBatch
from gazebio.models.face_search import FaceFits, SearchConfig, contains_point
from gazebio.tracking.keyframes import KeyframeInterpolator


@dataclass
class TrackerState:
    """Everything that `FaceTracker` keeps of past frames. It can be pickled, to resume in another process."""

    #: Until the first face is found, frames are also searched rotated and at a higher resolution.
    uses_extended_search: bool = False
    #: The configuration that found the first face, if it was not the default.
    search_config: SearchConfig | None = None
    segment_index: int | None = None
    frame_count: int = 0
    search_count: int = 0
    #: The values of `frame_count` from which the next search for the viewer, and the next face count, are due.
    next_search_frame: int = 0
    next_count_frame: int = 0
    #: The transform (2, 3) of the viewer's face crop; None while the viewer is lost.
    crop_transform: np.ndarray | None = None
    #: The frames tracked since `crop_transform` was last checked for small drifts.
    crop_age_frames: int = 0
    #: The viewer's most recent fit, which is kept while the viewer is lost.
    last_fit: FaceFits | None = None
    bystanders: list[FaceFits] = field(default_factory=list)
    #: The last frame of the previous batch; None if the viewer was lost in it.
    previous_image: ImageBatch | None = None
    interpolator: KeyframeInterpolator | None = None
    #: The maximum number of frames in the next tracking step.
    step_frame_count: int = 1

    @property
    def is_tracking(self) -> bool:
        return self.crop_transform is not None

    @property
    def last_center_px(self) -> np.ndarray | None:
        """The center (2,) of the viewer's most recent fit."""
        return None if self.last_fit is None else self.last_fit.crop_transforms[0, :, 2]

    def can_reset(self, largest_face_px: np.ndarray) -> bool:
        """Return whether an empty state would track the same viewer as this one.

        `largest_face_px` (points, 2) is the face on which an empty state would start, or NaN if there is none.
        """
        if self.uses_extended_search or self.search_config:
            return False
        if self.crop_transform is None:
            return not self.bystanders
        return contains_point(largest_face_px, self.crop_transform[:, 2])
