"""Data quality metrics of a track, and the thresholds at which they are flagged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gazebio.analysis.events import Event, select_events
from gazebio.analysis.validity import LID_COLUMNS
from gazebio.io.tracks import POSE_COLUMNS, Track
from gazebio.signals.gaps import compute_gap_mask
from gazebio.signals.noise import estimate_noise_std
from gazebio.signals.sampling import estimate_sampling_rate_hz

_EYE_CORNER_COLUMNS = tuple(f"eye_lmk_{axis}_{index}" for index in (8, 14, 36, 42) for axis in "xy")
#: The optional track columns that `measure_quality` reads.
QUALITY_INPUT_COLUMNS = (*POSE_COLUMNS, *LID_COLUMNS, *_EYE_CORNER_COLUMNS, "faces_seen", "person")

# The thresholds of docs/analysis.md.
_MAX_MISSING_GAZE_FRACTION = 0.2
_MAX_GAP_S = 3
_MAX_DROPPED_FRACTION = 0.1
_MAX_NOISE_DEG = 1.5
_MIN_RATE_HZ = 15
MIN_EYE_WIDTH_PX = 15
_MAX_HEAD_ROTATION_DEG = 30
_MAX_MULTIPLE_FACES_FRACTION = 0.05


class Concern(NamedTuple):
    """A potential quality problem. `severity` is the ratio of a metric to its threshold, and is flagged above 1."""

    severity: float
    description: str


@dataclass(frozen=True)
class QualityMetrics:
    """The quality metrics of one track. A metric is NaN if the track lacks the columns for it."""

    #: Without the pauses between blocks.
    duration_s: float
    #: Of the real samples, without repeated frames.
    rate_hz: float
    #: The fractions of the frames with a face, and with gaze.
    face_share: float
    gaze_share: float
    #: The longest "loss" or "closed" event; blinks are excluded.
    longest_gap_s: float
    #: The fraction of the duration in which the recording has no frames.
    dropped_share: float
    noise_deg: float
    blinks_per_minute: float
    eye_width_px: float
    #: The median angle between the head's forward direction and the camera axis.
    head_turn_deg: float
    #: The fraction of the detector's runs that found more than one face.
    others_share: float
    #: Whether the recording is truncated.
    partial: bool
    #: The number of identity changes of the tracked face.
    person_changes: float = np.nan
    #: The fraction of the frames that repeat the previous one, as padding or in a freeze.
    repeated_share: float = 0.0

    def rank_concerns(self) -> list[Concern]:
        """Return a concern for each available metric, by decreasing severity. The descriptions are table values."""
        missing_fraction = 1 - self.gaze_share
        change_count = "once" if self.person_changes == 1 else f"{self.person_changes:.0f} times"
        # Binary conditions have fixed severities. Two ratios are capped, so that they never outrank those conditions.
        gap_severity = min(self.longest_gap_s / _MAX_GAP_S, 3)
        multiple_faces_severity = min(self.others_share / _MAX_MULTIPLE_FACES_FRACTION, 2)
        candidates = [
            (6.0 if self.face_share == 0 else np.nan, "no face was found"),
            (5.0 if self.partial else 0.0, "the recording breaks off"),
            (4.0 if self.person_changes > 0 else np.nan, f"the person changes {change_count}"),
            (missing_fraction / _MAX_MISSING_GAZE_FRACTION, f"no gaze in {missing_fraction:.0%} of frames"),
            (gap_severity, f"a gap of {self.longest_gap_s:.1f} s"),
            (self.dropped_share / _MAX_DROPPED_FRACTION, f"dropped frames in {self.dropped_share:.0%} of the time"),
            (self.noise_deg / _MAX_NOISE_DEG, f"noise of {self.noise_deg:.1f}°"),
            (_MIN_RATE_HZ / self.rate_hz, f"only {self.rate_hz:.0f} frames a second"),
            (MIN_EYE_WIDTH_PX / max(self.eye_width_px, 1), f"eyes only {self.eye_width_px:.0f} px wide"),
            (self.head_turn_deg / _MAX_HEAD_ROTATION_DEG, f"head turned by {self.head_turn_deg:.0f}°"),
            (multiple_faces_severity, f"another face in {self.others_share:.0%} of the searches"),
        ]
        concerns = [Concern(severity, description) for severity, description in candidates if not np.isnan(severity)]
        return sorted(concerns, reverse=True)

    def describe_concerns(self) -> str:
        """Return the flagged concerns separated by semicolons, or "". Without a face, only the first is returned."""
        descriptions = [concern.description for concern in self.rank_concerns() if concern.severity > 1]
        return "; ".join(descriptions[:1] if self.face_share == 0 else descriptions)


def measure_quality(track: Track, events: Sequence[Event]) -> QualityMetrics:
    """Return the quality metrics of `track`, given its `events` from `detect_events`."""
    repeated_mask = track.stack_columns(["repeated"])[:, 0] > 0
    face_counts = track.stack_columns(["faces_seen"])[:, 0]
    face_counts = face_counts[np.isfinite(face_counts)]
    track = track.select_samples()
    block_times_s = [block.timestamp_s for block in track.split_blocks()]
    duration_s = float(sum(map(np.ptp, block_times_s)))
    dropped_s = float(sum(np.diff(times_s) @ compute_gap_mask(times_s) for times_s in block_times_s))
    corners_px = track.stack_columns(_EYE_CORNER_COLUMNS).reshape(-1, 2, 2, 2)  # frame, eye, corner, xy
    pitch_rad, yaw_rad = track.stack_columns(POSE_COLUMNS[3:5]).T
    return QualityMetrics(
        duration_s=duration_s,
        rate_hz=estimate_sampling_rate_hz(track.timestamp_s),
        face_share=float(track.columns["success"].mean()) if "pose_Tz" in track.columns else np.nan,
        gaze_share=float(np.isfinite(track.gaze_deg).all(1).mean()),
        longest_gap_s=max((event.duration_s for event in select_events(events, "loss", "closed")), default=0.0),
        dropped_share=dropped_s / (duration_s or np.nan),
        noise_deg=float(np.linalg.norm(estimate_noise_std(track.gaze_deg))),
        blinks_per_minute=60 * len(select_events(events, "blink")) / (duration_s or np.nan),
        eye_width_px=_compute_nanmedian(np.linalg.norm(corners_px[:, :, 0] - corners_px[:, :, 1], axis=-1)),
        head_turn_deg=_compute_nanmedian(np.degrees(np.arccos(np.cos(pitch_rad) * np.cos(yaw_rad)))),
        others_share=float((face_counts > 1).mean()) if len(face_counts) else np.nan,
        partial="partial" in track.meta,
        person_changes=len(find_identity_changes_s(track)) if "person" in track.columns else np.nan,
        repeated_share=float(repeated_mask.mean()),
    )


def find_identity_changes_s(track: Track) -> np.ndarray:
    """Return the timestamps at which the `person` column differs from its previous non-NaN value."""
    person_ids = track.stack_columns(["person"])[:, 0]
    valid_mask = np.isfinite(person_ids)
    return track.timestamp_s[valid_mask][1:][np.diff(person_ids[valid_mask]) != 0]


def _compute_nanmedian(values: np.ndarray) -> float:
    """Return `np.nanmedian(values)`, without its warning if all are NaN."""
    return float(np.nanmedian(values)) if np.isfinite(values).any() else np.nan
