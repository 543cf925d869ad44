"""The biometric sample: the data of one recording that identification uses."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, Self

import numpy as np

from gazebio.errors import InputError
from gazebio.geometry.angles import compute_gaze_vectors
from gazebio.io.manifest import Recording
from gazebio.io.tracks import GAZE_ANGLE_COLUMNS, GAZE_VECTOR_COLUMNS, POSE_COLUMNS, Track
from gazebio.signals.gaps import compute_gap_threshold_s
from gazebio.signals.resampling import resample_nearest
from gazebio.signals.sampling import estimate_sampling_rate_hz

RIGHT_EYE_COLUMNS = GAZE_VECTOR_COLUMNS[:3]
#: The optional track columns that a sample uses.
SAMPLE_COLUMNS = (*RIGHT_EYE_COLUMNS, *POSE_COLUMNS, "person")
MAX_DURATION_S = 4 * 3600
#: Resampling interpolates across intervals up to this long, and across a single dropped frame at any rate.
MAX_INTERPOLATED_GAP_S = 0.25
MIN_RATE_HZ = 4
MAX_GAZE_ANGLE_DEG = 90
#: A track with a larger fraction of its angles beyond `MAX_GAZE_ANGLE_DEG` is assumed to be in the wrong unit.
MAX_OUT_OF_RANGE_FRACTION = 0.25


@dataclass(frozen=True, eq=False)
class BiometricSample:
    """The gaze and labels of one recording. Timestamps increase from 0, and missing frames are NaN."""

    recording: Recording
    time_s: np.ndarray  # (N,)
    gaze_deg: np.ndarray  # (N, 2), yaw and pitch
    right_eye: np.ndarray  # (N, 3), unit gaze vectors
    #: The means of `POSE_COLUMNS`; NaN if the track has no head pose.
    mean_head_pose: np.ndarray = field(default_factory=lambda: np.full(len(POSE_COLUMNS), np.nan))
    #: The source of the track: its "kind", and for gazebio's tracks the "models" hashes and the "gaze" method.
    tracker: dict[str, Any] = field(default_factory=dict)
    #: The number of frames set to NaN because they belong to another person than the one with the most gaze.
    excluded_frame_count: int = 0
    #: The results of `cache_per_sample` functions. A copy with different gaze needs a new dictionary.
    cache: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def from_track(cls, recording: Recording, track: Track) -> Self:
        """Build the sample of `track`. Gaze vectors are computed from the angles if the track has none."""
        track = track.select_samples()
        timestamps_s, unique_indices = np.unique(track.timestamp_s, return_index=True)
        time_s = timestamps_s - timestamps_s[0]
        if time_s[-1] > MAX_DURATION_S:
            raise InputError(
                f"{recording.path}: duration {time_s[-1]:g} s exceeds the limit of {MAX_DURATION_S} s; "
                "trim it with a manifest's start and end columns, or check that its timestamps are in seconds."
            )
        track, excluded_frame_count = _mask_other_persons(track.select_rows(unique_indices))

        gaze_deg = track.gaze_deg
        out_of_range_count = (np.abs(gaze_deg) > MAX_GAZE_ANGLE_DEG).sum()
        if out_of_range_count > MAX_OUT_OF_RANGE_FRACTION * np.isfinite(gaze_deg).sum():
            raise InputError(
                f"{recording.path}: over {MAX_OUT_OF_RANGE_FRACTION:.0%} of the gaze angles exceed "
                f"{MAX_GAZE_ANGLE_DEG}°; provide degrees, not pixels."
            )
        in_range_mask = (np.abs(gaze_deg) < MAX_GAZE_ANGLE_DEG).all(1)
        gaze_deg[~in_range_mask] = np.nan
        has_vectors = RIGHT_EYE_COLUMNS[0] in track.columns
        right_eye = track.stack_columns(RIGHT_EYE_COLUMNS) if has_vectors else compute_gaze_vectors(gaze_deg)
        return cls(
            recording,
            time_s,
            gaze_deg.astype(np.float32),
            right_eye.astype(np.float32),
            _compute_mean_head_pose(track),
            _get_tracker(track),
            excluded_frame_count,
        )

    @property
    def subject(self) -> str:
        return self.recording.subject

    @property
    def session(self) -> str:
        return self.recording.session

    @property
    def stimulus(self) -> str:
        return self.recording.stimulus

    @property
    def title(self) -> str:
        """The recording's name and manifest location, for messages."""
        name = self.recording.display_name
        return f"{name} ({self.recording.location})" if self.recording.location else name

    @cached_property
    def rate_hz(self) -> float:
        """The sampling rate, excluding gaps; 1 for a single frame."""
        return estimate_sampling_rate_hz(self.time_s) if len(self.time_s) > 1 else 1.0

    @property
    def duration_s(self) -> float:
        return float(self.time_s[-1]) + 1 / self.rate_hz

    @cached_property
    def valid_mask(self) -> np.ndarray:
        """The mask (N,) of frames that have gaze."""
        return np.isfinite(self.gaze_deg).all(1)

    @property
    def gaze_s(self) -> float:
        """The total duration of the valid frames."""
        return float(self.valid_mask.sum()) / self.rate_hz if len(self.time_s) > 1 else 0.0

    @property
    def exclusion_description(self) -> str:
        """A noun phrase that describes the excluded frames, or "" if there are none."""
        if not self.excluded_frame_count:
            return ""
        return f"{self.excluded_frame_count / self.rate_hz:.1f} s attributed to another person"

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the valid gaze angles, independent of the file name and the labels."""
        return hashlib.sha256(self.gaze_deg[self.valid_mask].round(2).tobytes()).hexdigest()[:16]

    def get_rejection_reason(self, min_gaze_s: float) -> str:
        """Return why the sample cannot be enrolled or matched, or "" if it can."""
        if self.gaze_s < min_gaze_s - 1e-6:
            reason = f"too little gaze: {self.gaze_s:.1f} s valid, but min_gaze_s={min_gaze_s:g}"
            return f"{reason} (excluding {self.exclusion_description})" if self.excluded_frame_count else reason
        if self.rate_hz < MIN_RATE_HZ:
            return f"too little gaze: sampled at {self.rate_hz:.1f} Hz, but at least {MIN_RATE_HZ} Hz is required"
        if np.ptp(self.gaze_deg[self.valid_mask], axis=0).max() == 0:
            return "the gaze is constant"
        return ""

    def truncate(self, duration_s: float) -> BiometricSample:
        """Return the first `duration_s` seconds, and at least one frame."""
        stop = max(1, int(np.searchsorted(self.time_s, duration_s - 1e-6)))
        if stop == len(self.time_s):
            return self
        return BiometricSample(
            self.recording,
            self.time_s[:stop],
            self.gaze_deg[:stop],
            self.right_eye[:stop],
            self.mean_head_pose,
            self.tracker,
        )

    def resample(self, values: np.ndarray, rate_hz: float) -> np.ndarray:
        """Return the per-frame `values` (N, K) resampled to `rate_hz` by nearest neighbor, as float32."""
        max_gap_s = max(MAX_INTERPOLATED_GAP_S, compute_gap_threshold_s(1 / self.rate_hz))
        return resample_nearest(self.time_s, values, rate_hz, max_gap_s).astype(np.float32)


def encode_subjects(samples: Sequence[BiometricSample]) -> tuple[list[str], np.ndarray]:
    """Return the sorted subject labels, and the class index (samples,) of each sample among them."""
    subjects = sorted({sample.subject for sample in samples})
    class_by_subject = {subject: index for index, subject in enumerate(subjects)}
    return subjects, np.array([class_by_subject[sample.subject] for sample in samples], np.int64)


def group_by_subject(samples: Sequence[BiometricSample]) -> dict[str, list[BiometricSample]]:
    """Return the samples of each subject, with the subjects sorted."""
    groups: dict[str, list[BiometricSample]] = {}
    for sample in sorted(samples, key=lambda sample: sample.subject):
        groups.setdefault(sample.subject, []).append(sample)
    return groups


def select_common_rate_hz(samples: Sequence[BiometricSample], max_rate_hz: int) -> int:
    """Return an integer rate, at most `max_rate_hz`, that 90 % of `samples` reach.

    Comparing tracks at a common rate keeps a camera's frame rate from identifying its owner.
    """
    low_rate_hz = np.quantile([sample.rate_hz for sample in samples], 0.1, method="lower")
    return min(max_rate_hz, round(low_rate_hz))


def cache_per_sample[T](function: Callable[..., T]) -> Callable[..., T]:
    """Memoize `function(sample, *args)` in `sample.cache`, so that all folds share the result."""

    @wraps(function)
    def wrapper(sample: BiometricSample, *args: Hashable) -> T:
        key = (function, *args)
        if key not in sample.cache:
            sample.cache[key] = function(sample, *args)
        return sample.cache[key]

    return wrapper


def _mask_other_persons(track: Track) -> tuple[Track, int]:
    """Return `track` with NaN in the rows of all but the `person` with most gaze, and the number of those rows."""
    person_ids = track.stack_columns(["person"])[:, 0]
    has_person = np.isfinite(person_ids)
    unique_ids, person_indices = np.unique(person_ids[has_person], return_inverse=True)
    if len(unique_ids) < 2:
        return track, 0
    gaze_counts = np.bincount(person_indices, np.isfinite(track.gaze_deg[has_person]).all(1))
    excluded_mask = has_person & (person_ids != unique_ids[gaze_counts.argmax()])
    names = track.columns.keys() & {*GAZE_ANGLE_COLUMNS, *SAMPLE_COLUMNS}
    masked_columns = {name: np.where(excluded_mask, np.nan, track.columns[name]) for name in names}
    return Track(track.columns | masked_columns, track.meta), int(excluded_mask.sum())


def _compute_mean_head_pose(track: Track) -> np.ndarray:
    poses = track.stack_columns(POSE_COLUMNS)
    valid_poses = poses[np.isfinite(poses).all(1)]
    return valid_poses.mean(0) if len(valid_poses) else np.full_like(poses[0], np.nan)


def _get_tracker(track: Track) -> dict[str, Any]:
    """Return the `BiometricSample.tracker` that the metadata of `track` describes."""
    optional_items = {"models": track.meta.get("models"), "gaze": track.meta.get("settings", {}).get("gaze")}
    return {"kind": track.meta.get("kind", "gazebio")} | {key: value for key, value in optional_items.items() if value}
