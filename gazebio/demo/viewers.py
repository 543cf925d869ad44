"""Simulated viewers, who differ only in the statistics of their eye movements."""

from dataclasses import dataclass

import numpy as np

FRAME_RATE_HZ = 30
SCREEN_HALF_SIZE_DEG = np.array([20.0, 11.0])
_CORRECTIVE_SACCADE_DELAY_S = 0.15
_BLINK_CLOSURES = np.array([0.5, 1.0, 1.0, 0.7, 0.3])  # the eyelid closure in each frame of a blink


@dataclass(frozen=True)
class ViewerProfile:
    """The statistics of one viewer's eye movements."""

    fixation_s: float  # the median fixation duration
    saccade_deg: float  # the median saccade amplitude
    axis_deg: float  # the preferred saccade axis, clockwise from horizontal
    undershoot: float  # the fraction of the amplitude that is left to a corrective saccade
    blinks_per_min: float


VIEWERS = {
    "skimmer": ViewerProfile(fixation_s=0.22, saccade_deg=6, axis_deg=0, undershoot=0.0, blinks_per_min=6),
    "darter": ViewerProfile(fixation_s=0.28, saccade_deg=17, axis_deg=10, undershoot=0.05, blinks_per_min=12),
    "dweller": ViewerProfile(fixation_s=0.90, saccade_deg=7, axis_deg=-20, undershoot=0.05, blinks_per_min=18),
    "sweeper": ViewerProfile(fixation_s=0.70, saccade_deg=20, axis_deg=0, undershoot=0.25, blinks_per_min=10),
    "climber": ViewerProfile(fixation_s=0.40, saccade_deg=11, axis_deg=90, undershoot=0.10, blinks_per_min=12),
}


def simulate_gaze(profile: ViewerProfile, duration_s: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's yaw and pitch (N, 2) in degrees, and its eyelid closure (N,), from 0 (open) to 1."""
    frame_count = round(duration_s * FRAME_RATE_HZ)
    timestamps_s = np.arange(frame_count) / FRAME_RATE_HZ
    fixation_deg = rng.uniform(-0.5, 0.5, 2) * SCREEN_HALF_SIZE_DEG
    drift_deg = rng.normal(0, 0.02, (frame_count, 2)).cumsum(0)
    gaze_deg = fixation_deg + drift_deg
    onset_s = 0.0
    while onset_s < duration_s:
        onset_s += profile.fixation_s * rng.lognormal(0, 0.3)
        step_deg = _sample_target_deg(profile, fixation_deg, rng) - fixation_deg
        elapsed_s = timestamps_s - onset_s
        gaze_deg += _compute_saccade_deg(elapsed_s, step_deg * (1 - profile.undershoot))
        gaze_deg += _compute_saccade_deg(elapsed_s - _CORRECTIVE_SACCADE_DELAY_S, step_deg * profile.undershoot)
        fixation_deg = fixation_deg + step_deg
    blink_onset_mask = rng.random(frame_count) < profile.blinks_per_min / 60 / FRAME_RATE_HZ
    closure = np.convolve(blink_onset_mask, _BLINK_CLOSURES)[:frame_count].clip(max=1)
    return gaze_deg, closure


def _sample_target_deg(profile: ViewerProfile, fixation_deg: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the next fixation (2,), on the screen. An outward saccade that would leave the screen is reversed."""
    angle_rad = np.radians(profile.axis_deg) + rng.vonmises(0, 3)
    amplitude_deg = profile.saccade_deg * rng.lognormal(0, 0.25)
    step_deg = amplitude_deg * np.array([np.cos(angle_rad), np.sin(angle_rad)]) * rng.choice([-1, 1])
    leaves_screen = (np.abs(fixation_deg + step_deg) > SCREEN_HALF_SIZE_DEG).any()
    if leaves_screen and fixation_deg @ step_deg > 0:
        step_deg = -step_deg
    return (fixation_deg + step_deg).clip(-SCREEN_HALF_SIZE_DEG, SCREEN_HALF_SIZE_DEG)


def _compute_saccade_deg(elapsed_s: np.ndarray, step_deg: np.ndarray) -> np.ndarray:
    """Return the displacement (N, 2) at `elapsed_s` (N,) after the onset of a saccade by `step_deg` (2,)."""
    duration_s = 0.021 + 0.0022 * np.hypot(*step_deg)  # the saccadic main sequence
    progress = (elapsed_s / duration_s).clip(0, 1)
    smoothstep = progress**2 * (3 - 2 * progress)
    return smoothstep[:, None] * step_deg
