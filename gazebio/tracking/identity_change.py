"""Detecting that the tracked face is another person's, after a loss of tracking or an abrupt change of appearance.

This is not face recognition: it correlates low-resolution thumbnails within one recording, and stores nothing. A false
change costs more than a missed one, because identification discards the gaze of all but one person.
"""

from functools import cache
from itertools import pairwise

import numpy as np

from gazebio.geometry.arrays import compute_norm, dot
from gazebio.models.face_search import THUMBNAIL_SIZE_PX
from gazebio.tracking.measurements import FrameMeasurements

# A similarity is the dot product of two unit descriptors, and motion is 1 - the similarity of consecutive frames.
# More motion than this starts a new interval. A face moves further between the frames of a slower camera.
MAX_CONTINUOUS_MOTIONS = (0.15, 0.22)
FRAME_INTERVALS_S = (0.05, 0.1)
MAX_TEMPLATE_SIMILARITY = 0.9  # a descriptor becomes a template if no template is this similar
MIN_MATCH_SIMILARITY = 0.55  # to the best template, for the same person without motion
MOTION_TOLERANCE = 1.0  # lowers that threshold per unit of motion
MIN_RETRACTION_SIMILARITY = 0.82  # of any later frame to a template of the previous person
MAX_TEMPLATE_COUNT = 64
TEMPLATE_INTERVAL_S = 0.25  # between candidate templates
MATCH_FRAME_COUNT = 30  # at the start of an interval, compared with the templates
PROFILE_YAW_RAD = 0.5  # beyond this, the face contour is uncertain, and the thumbnail jumps with it
DETAIL_SIZE_PX = 16  # the central region of a thumbnail whose details are compared
DESCRIPTOR_LENGTH = DETAIL_SIZE_PX**2 + THUMBNAIL_SIZE_PX**2
ILLUMINATION_SIGMA_PX = 2.0


class IdentityChangeDetector:
    """Numbers the people of one recording from 1, in order of appearance."""

    def __init__(self) -> None:
        self._person = 1
        self._needs_verification = False  # whether there was a discontinuity since the last comparison
        self._recent_motion = 0.0
        self._previous_descriptor = np.zeros((1, DESCRIPTOR_LENGTH))
        self._previous_profile_side = np.zeros(1)
        self._previous_time_s = np.zeros(1)
        self._templates = np.zeros((0, DESCRIPTOR_LENGTH))  # descriptors of the current person

    def assign_person_numbers(self, measurements: FrameMeasurements) -> FrameMeasurements:
        """Return the recording's next `measurements` with `person` set; it is NaN in frames without a face."""
        descriptors = _compute_descriptors(measurements.thumbnails)
        profile_sides = _compute_profile_sides(measurements.pose)
        # A frame without a face has a zero descriptor, so it is a discontinuity, as is the frame after it.
        similarities = dot(descriptors, np.concatenate([self._previous_descriptor, descriptors[:-1]]))[:, 0]
        same_profile_mask = profile_sides * np.concatenate([self._previous_profile_side, profile_sides[:-1]]) > 0
        frame_intervals_s = np.diff(measurements.timestamp_s, prepend=self._previous_time_s)
        max_motions = np.interp(frame_intervals_s, FRAME_INTERVALS_S, MAX_CONTINUOUS_MOTIONS)
        discontinuity_mask = (1 - similarities > max_motions) & ~same_profile_mask

        person = np.full(measurements.frame_count, np.nan)
        interval_starts = np.flatnonzero(discontinuity_mask[1:]) + 1
        previous_templates = self._templates[:0]  # of the person before the last change in `measurements`
        for start, stop in pairwise([0, *interval_starts, measurements.frame_count]):
            self._needs_verification |= discontinuity_mask[start]
            if not measurements.confidence[start]:
                continue
            # A face that enters the frame looks different in every frame, so a one-frame interval decides nothing.
            inner_start = start + 1 if discontinuity_mask[start] else start
            if inner_start < stop:
                if self._is_new_person(descriptors[start:stop], similarities[inner_start:stop]):
                    self._person += 1
                    previous_templates = self._templates
                    self._templates = self._templates[:0]
                # The change was an occlusion or an expression if the same face later matches the previous person.
                if _compute_best_similarity(descriptors[start:stop], previous_templates) >= MIN_RETRACTION_SIMILARITY:
                    person[person == self._person] -= 1
                    self._person -= 1
                    self._templates = np.vstack([previous_templates, self._templates])
                    previous_templates = previous_templates[:0]
                self._add_templates(descriptors[start:stop], measurements.timestamp_s[start:stop])
                self._needs_verification = False
                self._recent_motion = 1 - similarities[inner_start:stop][-3:].min()
            person[start:stop] = self._person

        self._previous_descriptor = descriptors[-1:]
        self._previous_profile_side = profile_sides[-1:]
        self._previous_time_s = measurements.timestamp_s[-1:]
        return measurements._replace(person=person)

    def _is_new_person(self, descriptors: np.ndarray, similarities: np.ndarray) -> bool:
        """Return whether the start of a continuous interval differs from the current person's templates."""
        if not self._needs_verification or not len(self._templates):
            return False
        motion = max(self._recent_motion, 1 - np.median(similarities[:MATCH_FRAME_COUNT]))
        threshold = MIN_MATCH_SIMILARITY - MOTION_TOLERANCE * motion
        return _compute_best_similarity(descriptors[:MATCH_FRAME_COUNT], self._templates) < threshold

    def _add_templates(self, descriptors: np.ndarray, times_s: np.ndarray) -> None:
        """Add one of `descriptors` per TEMPLATE_INTERVAL_S, from the last, unless a template is already similar."""
        _, candidate_indices = np.unique((times_s[-1] - times_s[::-1]) // TEMPLATE_INTERVAL_S, return_index=True)
        for descriptor in descriptors[::-1][candidate_indices]:
            if _compute_best_similarity(descriptor, self._templates) < MAX_TEMPLATE_SIMILARITY:
                self._templates = np.vstack([self._templates, descriptor])[-MAX_TEMPLATE_COUNT:]


def _compute_best_similarity(descriptors: np.ndarray, templates: np.ndarray) -> float:
    return (descriptors @ templates.T).max(initial=-1)


def _compute_descriptors(thumbnails: np.ndarray) -> np.ndarray:
    """Return unit vectors (frames, `DESCRIPTOR_LENGTH`) whose dot product is the mean of two correlations.

    That of the high-pass filtered centers tolerates a change of illumination. That of the whole thumbnails, with hair
    and background, tolerates a change of pose or expression, and partial occlusion.
    """
    log_intensity = np.log(thumbnails.clip(0) + 16)
    blur = _build_blur_matrix()
    high_pass = log_intensity - blur @ log_intensity @ blur.T
    margin = (THUMBNAIL_SIZE_PX - DETAIL_SIZE_PX) // 2
    details = high_pass[:, margin:-margin, margin:-margin]
    centered = log_intensity - log_intensity.mean((1, 2), keepdims=True)
    parts = [images.reshape(len(thumbnails), -1) for images in (details, centered)]
    return np.hstack([part / (compute_norm(part) + 1e-3) for part in parts]) / 2**0.5


def _compute_profile_sides(pose: np.ndarray) -> np.ndarray:
    """Return the sign of the yaw relative to the line of sight for a head in profile, else 0; NaN without a face."""
    yaw_rad = pose[:, 4] - np.atan2(pose[:, 0], pose[:, 2])
    return np.sign(yaw_rad) * (abs(yaw_rad) > PROFILE_YAW_RAD)


@cache
def _build_blur_matrix() -> np.ndarray:
    """Return the matrix of a Gaussian blur along one axis of a thumbnail."""
    positions_px = np.arange(THUMBNAIL_SIZE_PX, dtype=np.float32)
    distances_px = np.subtract.outer(positions_px, positions_px)
    weights = np.exp(-(distances_px**2) / (2 * ILLUMINATION_SIGMA_PX**2))
    return weights / weights.sum(1, keepdims=True)
